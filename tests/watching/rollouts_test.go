package watching

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/driftmend/driftmend/tests/internal/argo"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// deployByReference runs a Rollout on the Secret db, whose workloadRef names a Deployment. A test that
// calls it runs alone: other watchers would answer the arrival of the CRD with a pass.
func deployByReference(
	t *testing.T, s *scenario.Scenario, tweaks ...objects.Tweak,
) (*unstructured.Unstructured, *appsv1.Deployment) {
	var crd apiextensionsv1.CustomResourceDefinition
	require.NoError(t, yaml.Unmarshal([]byte(argo.CRD), &crd))
	_, err := s.Cluster.Extensions.ApiextensionsV1().CustomResourceDefinitions().
		Create(t.Context(), &crd, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		require.NoError(t, err)
	}
	s.EventuallySucceeds("Rollouts are served", func() error {
		_, err := s.Cluster.Dynamic.Resource(argo.Resource).List(t.Context(), metav1.ListOptions{})
		return err
	})
	go argo.StandIn{Kube: s.Cluster.Kube, Dynamic: s.Cluster.Dynamic}.Run(t.Context())

	s.Secret("db", objects.Data{"PASSWORD": "first"})
	template := objects.Deployment("template",
		append(tweaks, objects.Hollow(), objects.EnvFromSecret("db"), objects.Replicas(0))...)
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&argo.Rollout{
		TypeMeta:   metav1.TypeMeta{APIVersion: argo.Resource.GroupVersion().String(), Kind: "Rollout"},
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec: argo.Spec{
			Replicas: 1, Selector: template.Spec.Selector, Strategy: argo.Strategy{Canary: &argo.Canary{}},
			WorkloadRef: &argo.WorkloadRef{APIVersion: "apps/v1", Kind: "Deployment", Name: template.Name},
		},
	})
	require.NoError(t, err)
	rollout := &unstructured.Unstructured{Object: content}
	s.Create(template, rollout)
	s.Eventually("the Rollout is healthy", func() bool {
		s.Get(rollout)
		phase, _, err := unstructured.NestedString(rollout.Object, "status", "phase")
		return err == nil && phase == "Healthy"
	})
	s.NextSecond()
	return rollout, template
}

// A label does not move the Deployment's generation, so Argo's controller writes nothing to the Rollout either.
func TestARolloutOptsInAndOutByTheDeploymentThatItRefersTo(t *testing.T) {
	s := scenario.New(t)
	rollout, template := deployByReference(t, s)
	config := s.Config("audit: false\nrevisions: {selector: tracked=yes}\nrestarts: {settle: 0s, soak: 0s}")
	w := s.Watch(s.LeastPrivileged(config, "--watch"), config)

	s.Update(template, func() { metav1.SetMetaDataLabel(&template.ObjectMeta, "tracked", "yes") })
	w.Await("revision", rollout, "ok/Healthy")
	rotateDB(s)
	w.Await("revision", rollout, "fixed/SourceChanged")

	s.Update(template, func() { delete(template.Labels, "tracked") })
	awaitVerdicts(s, w)
	assert.Equal(t, 1, w.Passes())
	assert.Len(t, w.Stop().Landed(), 1)
}
