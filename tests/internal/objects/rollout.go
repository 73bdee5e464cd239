package objects

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// rollout is the progress of any kind of workload.
type rollout struct {
	selector                    *metav1.LabelSelector
	observedGeneration          int64
	desired, updated, available int32
}

func rolloutOf(workload Object) rollout {
	switch w := workload.(type) {
	case *appsv1.Deployment:
		return rollout{
			w.Spec.Selector, w.Status.ObservedGeneration, *w.Spec.Replicas, w.Status.UpdatedReplicas, w.Status.AvailableReplicas,
		}
	case *appsv1.StatefulSet:
		return rollout{
			w.Spec.Selector, w.Status.ObservedGeneration, *w.Spec.Replicas, w.Status.UpdatedReplicas, w.Status.AvailableReplicas,
		}
	case *appsv1.DaemonSet:
		return rollout{
			w.Spec.Selector, w.Status.ObservedGeneration, w.Status.DesiredNumberScheduled,
			w.Status.UpdatedNumberScheduled, w.Status.NumberAvailable,
		}
	default:
		panic(fmt.Sprintf("%T is not a workload", workload))
	}
}

// Selector returns the label selector of a workload's pods.
func Selector(workload Object) string {
	return metav1.FormatLabelSelector(rolloutOf(workload).selector)
}

// RolledOut reads a workload again, and returns nil if all its pods are current
// and available and the old ones are gone.
func (c Client) RolledOut(ctx context.Context, workload Object) error {
	if err := c.Get(ctx, workload); err != nil {
		return err
	}
	pods, err := c.Pods(ctx, workload)
	if err != nil {
		return err
	}
	r := rolloutOf(workload)
	if r.observedGeneration < workload.GetGeneration() {
		return fmt.Errorf("generation %d is not observed", workload.GetGeneration())
	}
	if r.updated != r.desired || r.available != r.desired || len(pods) != int(r.desired) {
		return fmt.Errorf("want %d pods; %d exist, %d are updated and %d available",
			r.desired, len(pods), r.updated, r.available)
	}
	if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }) {
		return fmt.Errorf("a pod of %s is terminating", workload.GetName())
	}
	return nil
}

// Pods returns the pods that a workload of the cluster selects and that have a
// controller, terminating ones too, by name.
func (c Client) Pods(ctx context.Context, workload Object) ([]*corev1.Pod, error) {
	list, err := c.Dynamic.Resource(corev1.SchemeGroupVersion.WithResource("pods")).Namespace(workload.GetNamespace()).
		List(ctx, metav1.ListOptions{LabelSelector: Selector(workload)})
	if err != nil {
		return nil, err
	}
	var pods []*corev1.Pod
	for _, item := range list.Items {
		pod := &corev1.Pod{}
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, pod); err != nil {
			return nil, err
		}
		if metav1.GetControllerOf(pod) != nil {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}
