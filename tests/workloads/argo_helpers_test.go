package workloads

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/driftmend/driftmend/tests/internal/argo"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

var argoInstalled sync.Once

// installArgo leaves the CRDs in place after the test, for the others.
func installArgo(t *testing.T, s *scenario.Scenario) {
	argoInstalled.Do(func() {
		documents, err := argoCRDs()
		require.NoError(t, err)
		crds := s.Cluster.Extensions.ApiextensionsV1().CustomResourceDefinitions()
		for _, document := range documents {
			var crd apiextensionsv1.CustomResourceDefinition
			require.NoError(t, yaml.Unmarshal([]byte(document), &crd))
			_, err := crds.Create(t.Context(), &crd, metav1.CreateOptions{})
			require.NoError(t, err)
		}
		s.EventuallySucceeds("Rollouts are served", func() error {
			_, err := s.Cluster.Dynamic.Resource(argo.Resource).List(t.Context(), metav1.ListOptions{})
			return err
		})
		require.NoError(t, startArgo(s.Cluster))
	})
}

// shape is how a Rollout is set up. Either strategy pauses each update until someone promotes it.
type shape struct{ blueGreen, workloadRef bool }

// rollout is an Argo Rollout in a scenario.
type rollout struct {
	*unstructured.Unstructured
	t *testing.T
	s *scenario.Scenario
	// deployment has its template. It exists only if a workloadRef names it.
	deployment *appsv1.Deployment
	shape
}

// deployRollout runs one with the template and the annotations of the Deployment that tweaks describe.
func deployRollout(t *testing.T, s *scenario.Scenario, name string, form shape, tweaks ...objects.Tweak) rollout {
	installArgo(t, s)
	d := objects.Deployment(name, tweaks...)
	object := argo.Rollout{
		TypeMeta:   metav1.TypeMeta{APIVersion: argo.Resource.GroupVersion().String(), Kind: "Rollout"},
		ObjectMeta: d.ObjectMeta,
		Spec: argo.Spec{
			Replicas: *d.Spec.Replicas, Selector: d.Spec.Selector, Template: &d.Spec.Template,
			Strategy: argo.Strategy{Canary: &argo.Canary{Steps: []argo.Step{{SetWeight: 50}, {Pause: &struct{}{}}}}},
		},
	}
	if form.blueGreen {
		s.Create(objects.Service(name))
		object.Spec.Strategy = argo.Strategy{BlueGreen: &argo.BlueGreen{ActiveService: name, ScaleDownDelaySeconds: 3600}}
	}
	if form.workloadRef {
		object.Annotations, object.Spec.Template, d.Spec.Replicas = nil, nil, new(int32(0))
		object.Spec.WorkloadRef = &argo.WorkloadRef{APIVersion: "apps/v1", Kind: "Deployment", Name: name}
		s.Create(d)
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&object)
	require.NoError(t, err)
	r := rollout{Unstructured: &unstructured.Unstructured{Object: content}, t: t, s: s, deployment: d, shape: form}
	s.Create(r.Unstructured)
	s.Cleanup(func() {
		assert.NoError(t, s.Cluster.Dynamic.Resource(argo.Resource).Namespace(s.Namespace).
			Delete(context.WithoutCancel(t.Context()), name, metav1.DeleteOptions{}))
	})
	d.Namespace = s.Namespace
	r.waitFor("Healthy", int(object.Spec.Replicas))
	return r
}

func (r rollout) read() (typed argo.Rollout) {
	r.s.Get(r.Unstructured)
	require.NoError(r.t, runtime.DefaultUnstructuredConverter.FromUnstructured(r.Object, &typed))
	return typed
}

func (r rollout) pods() []*corev1.Pod { return r.s.Pods(r.deployment) }

// waitFor waits for a phase, with so many pods and all of them ready.
func (r rollout) waitFor(phase string, pods int) {
	r.s.Eventually(r.GetName()+" is "+phase, func() bool {
		ready := 0
		for _, pod := range r.pods() {
			if len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready {
				ready++
			}
		}
		return r.read().Status.Phase == phase && ready == pods && len(r.pods()) == pods
	})
}

// update deploys another template, and waits until that pauses.
func (r rollout) update() {
	pods := int(r.read().Spec.Replicas)
	if r.workloadRef {
		r.s.Update(r.deployment, func() { r.deployment.Spec.Template.Labels["release"] = "next" })
	} else {
		r.s.Update(r.Unstructured, func() {
			require.NoError(r.t, unstructured.SetNestedField(r.Object, "next",
				"spec", "template", "metadata", "labels", "release"))
		})
	}
	if r.blueGreen {
		pods *= 2
	}
	r.waitFor("Paused", pods)
}

// tell sets a flag in the status, as Argo's kubectl plugin does: abort or promoteFull.
func (r rollout) tell(flag string) {
	_, err := r.s.Cluster.Dynamic.Resource(argo.Resource).Namespace(r.s.Namespace).
		Patch(r.t.Context(), r.GetName(), types.MergePatchType,
			fmt.Appendf(nil, `{"status": {%q: true}}`, flag), metav1.PatchOptions{}, "status")
	require.NoError(r.t, err)
}
