package backend

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/driftmend/driftmend/checks"
)

// Pod reads a pod once. The caller must not change it.
func (o *Observer) Pod(ctx context.Context, pod checks.Object) (*corev1.Pod, error) {
	return o.pods.Get(pod, func() (*corev1.Pod, error) { return checks.Get[corev1.Pod](ctx, o.cluster, pod) })
}

// AnyPod reads one of the ready pods behind a Service. It returns nil if there is none.
func (o *Observer) AnyPod(ctx context.Context, s Service) (*corev1.Pod, error) {
	ready := o.Backend(ctx, s).Ready
	if i := slices.IndexFunc(ready, func(e checks.Endpoint) bool { return e.Pod.Name != "" }); i >= 0 {
		return o.Pod(ctx, ready[i].Pod)
	}
	return nil, nil //nolint:nilnil // A Service with no pod is no failure.
}

// PodLabels returns the labels of the pods behind a Service or, with no ready pod,
// those that it selects. There are none if it leads to something other than pods.
func (o *Observer) PodLabels(ctx context.Context, s Service) (labels.Set, error) {
	return o.podLabels.Get(s, func() (labels.Set, error) {
		switch pod, err := o.AnyPod(ctx, s); {
		case err != nil:
			return nil, err
		case pod != nil:
			return pod.Labels, nil
		case o.Backend(ctx, s).Missing():
			return nil, nil
		}
		definition, err := checks.Get[corev1.Service](ctx, o.cluster, s.Object)
		if err != nil {
			return nil, err
		}
		return definition.Spec.Selector, nil
	})
}
