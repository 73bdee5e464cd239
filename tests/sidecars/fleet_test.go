package sidecars_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/images"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// meshEntry is the manual's example, for the fixture's injector and the namespaces that joinMesh has labelled.
func meshEntry(t *testing.T, s *scenario.Scenario) string {
	return strings.NewReplacer("mesh=on", "mesh="+s.Namespace, "mesh-proxy", backend.SidecarName,
		`:1\.24\.2`, regexp.QuoteMeta(images.Fixture)).
		Replace(example(t, "Example: every proxy of a mesh")) + "audit: false\nrevisions: {enabled: false}\n" + quickRestarts
}

func joinMesh(s *scenario.Scenario) {
	namespace := objects.Namespace(s.Namespace)
	s.Update(namespace, func() { namespace.Labels["mesh"] = s.Namespace })
}

func TestOneEntryReplacesEveryPodThatMissedItsInjectionOrHasAnOldProxy(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	joinMesh(s)
	mesh := brokenInjector(s, backend.InjectPath)
	missed := s.Deploy("missed", objects.Hollow(), objects.Replicas(2))
	optedOut := s.Deploy("opted-out", objects.Hollow(), objects.PodLabeled("mesh.example.com/inject", "false"))
	db := objects.StatefulSet("db", objects.Hollow())
	outside := objects.Deployment("outside", objects.Hollow())
	bare := objects.Pod("bare", objects.Hollow())
	outside.Namespace = s.NewNamespace()
	s.Create(db, outside, bare)
	s.WaitRolledOut(db, outside)
	mesh.mend(t, s)
	current, old := s.Deploy("current", objects.Hollow()), s.Deploy("old", objects.Hollow())
	oldPod := s.Pod(old)
	s.Update(oldPod, func() { oldPod.Spec.Containers[1].Image = "localhost/proxy:old" })
	config := meshEntry(t, s)

	look := s.RunWith(s.LeastPrivileged(config, "--read-only"), config, "check").Exits(1).WritesNothing()
	assert.Empty(t, look.Requests.Forbidden().Strings())
	assert.Equal(t, []string{"drifted/SidecarMissing", "drifted/SidecarMissing"}, verdicts(look.Findings(check, missed)))
	assert.Contains(t, look.Expect(check, old, "drifted/ImageMismatch").Evidence,
		"image localhost/proxy:old does not match")

	fix := s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(1)

	assert.Empty(t, fix.Requests.Forbidden().Strings())
	assert.Len(t, fix.Landed(), 3, "one patch for each workload")
	assert.Empty(t, evictions(fix).Strings())
	assert.Contains(t, verdicts(fix.Findings(check, missed)), "fixed/SidecarMissing")
	assert.Contains(t, verdicts(fix.Findings(check, db)), "fixed/SidecarMissing")
	assert.Equal(t, "fixed/ImageMismatch", fix.PartFinding(check, old, oldPod.Name).Verdict())
	fix.Expect(check, current, "ok/Healthy")
	assert.Empty(t, fix.Findings(check, optedOut))
	assert.Empty(t, fix.Findings(check, outside))
	ownerless := fix.Expect(check, bare, "drifted/SidecarMissing")
	assert.Contains(t, ownerless.Message, "driftmend cannot replace the pod, since no workload owns it")
	assert.Contains(t, ownerless.Hint, "replace the pod yourself")

	require.NoError(t, s.Cluster.Kube.CoreV1().Pods(s.Namespace).
		Delete(t.Context(), bare.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	replacement := objects.Pod("replacement", objects.Hollow())
	s.Create(replacement)
	s.Eventually("the replacement runs", func() bool {
		s.Get(replacement)
		return replacement.Status.Phase == corev1.PodRunning
	})
	requireAtRest(t, s, config)
}

func TestInjectorThatAnswersButAddsAnotherSidecarStopsAFleetsRestarts(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	brokenInjector(s, backend.InjectPath).mend(t, s)
	var fleet []*appsv1.Deployment
	for i := range 5 {
		fleet = append(fleet, s.Deploy(fmt.Sprint("web-", i), objects.Hollow()))
	}
	config := s.Config("audit: false\nrevisions: {enabled: false}\n" +
		"sidecars: [{selector: app, container: log-shipper, repair: [{evict: {}}]}]\n" +
		"restarts: {settle: 0s, soak: 0s, maxConcurrent: 1}")

	first := s.RunWith(s.LeastPrivileged(config), config, "fix", "--dial=address").Exits(1)

	assert.Empty(t, first.Requests.Forbidden().Strings())
	assert.Len(t, evictions(first), 3)
	second := s.Run(config, "fix").Exits(1).RepairsNothing()
	var all []string
	for _, workload := range fleet {
		all = append(all, second.Finding(check, workload).Verdict())
	}
	assert.ElementsMatch(t, []string{
		"failed/RestartIneffective", "failed/RestartIneffective", "failed/RestartIneffective",
		"failed/Halted", "failed/Halted",
	}, all)
}

func TestSelectedPodWithNoWorkloadIsReloadedInPlace(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.ConfigMap("proxy-config", objects.Data{"config.yaml": "upstream: old\n"})
	bare := objects.Pod("bare", proxy())
	s.Create(bare)
	s.WaitForLog(bare, "proxy", "config loaded")
	s.UpdateConfigMap("proxy-config", objects.Data{"config.yaml": "upstream: new\n"})
	config := s.Config("audit: false\nsidecars: [{selector: app=bare, %s, repair: [%s, %s]}]", proxyProbes, reload, evict)

	s.Run(config, "fix").Exits(0).RepairsNothing().Expect(check, bare, "fixed/ConfigMismatch")

	assert.Equal(t, "upstream: new\n", loadedConfig(s, bare))
}

func TestSourceThatAnotherContainerUsesIsStillRolled(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.ConfigMap("proxy-config", objects.Data{"config.yaml": "upstream: old\n"})
	s.NextSecond()
	alone := s.Deploy("alone", optedIn, proxy())
	shared := s.Deploy("shared", optedIn, objects.MountConfigMap("proxy-config", "/config"), proxy())
	joinMesh(s)
	config := s.Config("audit: false\nsidecars: [{selector: app, namespaceSelector: mesh=$NS, %s, repair: [%s]}]",
		proxyProbes, reload) + quickRestarts
	s.Run(config, "fix").Exits(0)
	outdate(s, alone)

	fix := s.Run(config, "fix").Exits(0)

	fix.Expect(check, alone, "fixed/ConfigMismatch")
	fix.Expect("revision", shared, "fixed/SourceChanged")
	assert.Equal(t, 1, s.ReplicaSets(alone))
	assert.Equal(t, 2, s.ReplicaSets(shared))
}

func TestSelectorThatMatchesNoPodIsReported(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)

	fix := s.Run(s.Config("audit: false\nsidecars: [{selector: ap=web, container: proxy}]"), "fix").
		Exits(0).RepairsNothing()

	require.Equal(t, []string{"warning/NoPods"}, verdicts(fix.Report.Findings))
	assert.Contains(t, fix.Report.Findings[0].Message, `the selector "ap=web" for the sidecar proxy matches no pod`)
}

func TestValidateWarnsOfASourceWithNoProbe(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)

	unprobed := s.Run(configOf(s, "container: proxy, source: configmap/proxy-config"), "validate").Exits(0)

	assert.Contains(t, unprobed.Stderr, "sidecars[0] has a source and no probe of it")
	assert.Empty(t, s.Run(configOf(s, proxyProbes), "validate").Exits(0).Stderr)
}

func TestMisspeltRestartByHoldsBackASidecarsRestart(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web := s.Deploy("web", objects.Hollow(), objects.Annotated("driftmend.io/restart-by", "Evict"))
	brokenInjector(s, backend.InjectPath).mend(t, s)

	fix := s.Run(configOf(s, "container: "+backend.SidecarName+", repair: [{restart: {}}]"), "fix").
		Exits(1).RepairsNothing()

	fix.Expect(check, web, "failed/InvalidAnnotation")
}
