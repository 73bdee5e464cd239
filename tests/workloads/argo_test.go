package workloads

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/driftmend/driftmend/tests/internal/argo"
	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// This test is not parallel, so it runs before any other has installed the CRD.
func TestClusterWithoutTheRolloutCRD(t *testing.T) {
	s := scenario.New(t)
	if _, err := s.Cluster.Dynamic.Resource(argo.Resource).List(t.Context(), metav1.ListOptions{}); err == nil {
		t.Skip("an earlier round of the tests has installed it")
	}
	config := fmt.Sprintf("audit: false\nnamespaces: [%s, %s, %s]", s.Namespace, s.NewNamespace(), s.NewNamespace())

	check := s.Run(config, "check").Exits(0)

	assert.Empty(t, check.Report.Findings)
	assert.Len(t, check.Requests.Where(func(e audit.Event) bool { return e.Resource == "rollouts" }), 1)
}

func TestRolloutIsRestartedWithoutAnUpdate(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		shape
		optIn objects.Tweak
	}{
		"canary":                  {shape{}, optIn},
		"blue-green":              {shape{blueGreen: true}, objects.Annotated("reloader.stakater.com/auto", "true")},
		"canary, workloadRef":     {shape{workloadRef: true}, objects.Annotated("reloader.stakater.com/auto", "true")},
		"blue-green, workloadRef": {shape{blueGreen: true, workloadRef: true}, optIn},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario.NewWithPods(t)
			setPassword(s, "first")
			web := deployRollout(t, s, "web", test.shape, objects.Replicas(2), test.optIn, onDB)
			config, hash := limits(s, "")+"compat: {reloader: true}", web.read().Status.CurrentPodHash
			baseline(s, config)
			setPassword(s, "second")
			assert.Contains(t, s.Run(config, "fix", "--dry-run").Finding(revision, web).Diff[1], "+ spec.restartAt")

			fix := s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(0)

			fix.Expect(revision, web, fixed)
			assert.Equal(t, []string{"patch rollouts " + s.Namespace + "/web 200"}, fix.Landed().Strings())
			assert.Equal(t, hash, web.read().Status.CurrentPodHash)
			require.Len(t, web.pods(), 2)
			for _, pod := range web.pods() {
				assert.Equal(t, "second", passwordIn(s, pod))
			}
			s.Run(config, "fix").Exits(0).WritesNothing().Expect(revision, web, "ok/Healthy")
		})
	}
}

func TestRolloutIsPausedInTheMiddleOfAnUpdate(t *testing.T) {
	t.Parallel()
	for name, form := range map[string]shape{"canary": {}, "blue-green": {blueGreen: true, workloadRef: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			setPassword(s, "first")
			web := deployRollout(t, s, "web", form, objects.Hollow(), objects.Replicas(2), optIn, onDB)
			web.update()
			config, before := limits(s, ""), web.pods()
			baseline(s, config)

			setPassword(s, "second")
			s.Run(config, "fix").Exits(0).Expect(revision, web, fixed)

			web.waitFor("Paused", len(before))
			for _, pod := range web.pods() {
				assert.NotContains(t, uidsOf(before), string(pod.UID))
			}
		})
	}
}

func TestBadValueCrashesARollout(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	web := deployRollout(t, s, "web", shape{}, objects.Hollow(), objects.Replicas(2), optIn, onDB)
	other := s.Deploy("other", objects.Hollow(), optIn, onDB, objects.Annotated("driftmend.io/after", "rollout/web"))
	config := limits(s, "")
	baseline(s, config)
	newPodsAre(s, hollow.CrashLooping, append(web.pods(), s.Pods(other)...))

	setPassword(s, "bad")
	halted := s.Run(config, "fix").Exits(1)
	halted.Expect(revision, web, "failed/RolloutFailed")
	halted.Expect(revision, other, "failed/Halted")

	// The pod that crashes goes on doing so, and Argo's controller evicts nothing while one is unavailable.
	crashed := web.pods()
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		for _, old := range crashed {
			if old.UID == pod.UID && !old.Status.ContainerStatuses[0].Ready {
				return hollow.CrashLooping
			}
		}
		return hollow.Ready
	})
	s.NextSecond()
	setPassword(s, "corrected")
	fix := s.Run(config, "fix").Exits(0)

	fix.Expect(revision, web, fixed)
	fix.Expect(revision, other, fixed)
	assert.Len(t, evictions(fix), 1)
}

func TestRolloutBehindAWebhook(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.Create(objects.Service("policy"))
	deployRollout(t, s, "policy", shape{workloadRef: true}, objects.Replicas(2), objects.SelfSigning(s.Service("policy")))
	s.WaitForEndpoints("policy", 2)
	webhook := objects.ValidatingWebhook(s.Service("policy"), nil)
	s.Create(webhook)
	config := s.Config(`audit: false
revisions: {enabled: false}
caBundles: [{target: validatingwebhookconfiguration/%[1]s, servedBy: $NS/rollout/policy}]
webhooks: [{target: validatingwebhookconfiguration/%[1]s, workload: $NS/rollout/policy}]`, webhook.Name)
	runner := s.LeastPrivileged(config)

	s.RunWith(runner, config, "fix").Exits(0).Expect("ca-bundle", webhook, "fixed/EmptyBundle")
	s.RunWith(runner, config, "wait").Exits(0)
}

func TestRolloutBehindAnAPI(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	leaf := pki.NewCA("ca").Issue(s.Service("api").DNSNames())
	s.LocalBackend("api", leaf)
	api := objects.APIService(s.Service("api"), leaf.Root().PEM())
	s.Create(api)
	s.WaitAPIAnswers(api)
	backend := deployRollout(t, s, "backend", shape{}, objects.Hollow(), objects.Replicas(2))
	config := s.Config("audit: false\nrevisions: {enabled: false}\n"+
		"apis: [{apiService: %s, workload: $NS/rollout/backend}]", api.Name)

	backend.update()
	s.RunWith(s.LeastPrivileged(config), config, "check").Exits(0).Expect("api-ready", api, "ok/Healthy")

	backend.tell("abort")
	backend.waitFor("Degraded", 2)
	assert.Contains(t, s.Run(config, "wait", "--timeout=5s").Exits(1).Finding("api-ready", api).Message, "RolloutAborted")
}

func TestSidecarOfARollout(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	setPassword(s, "first")
	web := deployRollout(t, s, "web", shape{}, onDB)
	s.NextSecond()
	setPassword(s, "second")
	config := limits(s, "") + fmt.Sprintf(`revisions: {enabled: false}
sidecars: [{workload: %s/rollout/web, container: app, source: secret/db, `+
		`expect: [{exec: [env], containsKey: PASSWORD}], repair: [{restart: {}}]}]`, s.Namespace)
	old := web.pods()[0]

	fix := s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(0)

	assert.Equal(t, "fixed/ConfigMismatch", fix.PartFinding("sidecar", web, old.Name).Verdict())
	assert.Equal(t, "second", passwordIn(s, web.pods()[0]))
}

func TestRolloutWithoutATemplateFailsAlone(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	web := deployRollout(t, s, "web", shape{}, objects.Hollow(), optIn, onDB)
	orphan := deployRollout(t, s, "orphan", shape{workloadRef: true}, objects.Hollow())
	s.Update(orphan.Unstructured, func() {
		require.NoError(t, unstructured.SetNestedField(orphan.Object, "true",
			"metadata", "annotations", "driftmend.io/revisions"))
	})
	s.Delete(orphan.deployment)

	check := s.Run(limits(s, ""), "check").Exits(1)

	check.Expect(revision, web, "ok/Healthy")
	assert.Contains(t, check.Expect(revision, orphan, "failed/InvalidTemplate").Message,
		"which its workloadRef names, does not exist")
}
