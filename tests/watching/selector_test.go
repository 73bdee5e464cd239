package watching

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// watchProxies watches under a sidecar entry that selects pods by the label mesh=on. more is further keys of it.
func watchProxies(s *scenario.Scenario, more string) scenario.Watcher {
	config := s.Config("audit: false\nrevisions: {enabled: false}\n"+
		"sidecars: [{selector: mesh=on, container: proxy, expect: [{image: {}, matches: .}], %s}]", more)
	return s.Watch(s.LeastPrivileged(config, "--watch"), config)
}

func TestASelectedPodWithNoWorkloadComesChangesAndGoes(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	w := watchProxies(s, "")
	awaitVerdicts(s, w, "warning/NoPods")

	bare := objects.Pod("bare", objects.Hollow(), objects.Sidecar("proxy", "idle"), objects.PodLabeled("mesh", "on"))
	s.Create(bare)
	awaitVerdicts(s, w, "ok/Healthy")

	s.Update(bare, func() { metav1.SetMetaDataAnnotation(&bare.ObjectMeta, "driftmend.io/ignore", "true") })
	awaitVerdicts(s, w, "skipped/Ignored")

	require.NoError(t, s.Cluster.Kube.CoreV1().Pods(s.Namespace).
		Delete(t.Context(), bare.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	awaitVerdicts(s, w)
}

// An injector gives pods labels that their template lacks, and the workload's own metadata stays the same.
func TestAWorkloadIsSelectedByTheLabelOfItsPodAlone(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	s.Deploy("api", objects.Hollow(), objects.Sidecar("proxy", "idle"), objects.PodLabeled("mesh", "on"))
	web := s.Deploy("web", objects.Hollow())
	w := watchProxies(s, "")

	pod := s.Pod(web)
	s.Update(pod, func() { pod.Labels["mesh"] = "on" })

	w.Await("sidecar", web, "drifted/SidecarMissing")
	assert.Equal(t, 1, w.Passes())
}

func TestANamespaceJoinsAndLeavesAnEntrysNamespaceSelector(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	s.Deploy("web", objects.Hollow(), objects.PodLabeled("mesh", "on"))
	w, namespace := watchProxies(s, "namespaceSelector: mesh="+s.Namespace), objects.Namespace(s.Namespace)

	s.Update(namespace, func() { namespace.Labels["mesh"] = s.Namespace })
	awaitVerdicts(s, w, "drifted/SidecarMissing")

	s.Update(namespace, func() { delete(namespace.Labels, "mesh") })
	awaitVerdicts(s, w)
}
