package sidecars_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

const (
	reload = "{http: {port: 9901, path: /reload}}"
	hangUp = `{exec: [kill, -HUP, "1"]}`
	evict  = "{evict: {}}"
	roll   = "{restart: {}}"
)

func ladderOf(s *scenario.Scenario, steps ...string) string {
	return configOf(s, proxyProbes+", repair: ["+strings.Join(steps, ", ")+"]")
}

func TestLadderStopsAtTheStepThatWorks(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web := staleProxy(s, proxy())
	pod := s.Pod(web)
	// The touch goes unheard, the first call is refused, and the command works.
	config := ladderOf(s, "{touch: configmap/proxy-config}", "{http: {port: 9901, path: /absent}}", hangUp, reload, evict)

	fix := s.Run(config, "fix")

	assert.Zero(t, fix.ExitCode)
	fix.Expect(check, web, "fixed/ConfigMismatch")
	assert.Contains(t, fix.Finding(check, web).Evidence, "then exec kill -HUP 1: ")
	assert.Equal(t, []string{"patch configmaps " + s.Namespace + "/proxy-config 200"}, fix.Repairs.Strings())
	assert.Equal(t, 2, strings.Count(s.Logs(pod, "proxy"), "config loaded"))
	requireAtRest(t, s, config)
}

func TestLadderThatDoesNotTakeNamesEachStep(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web := staleProxy(s, proxy("-fail-reload"))

	fix := s.Run(ladderOf(s, "{touch: secret/absent}", reload, "{exec: [sh, -c, exit 7]}", hangUp), "fix")

	assert.Equal(t, 1, fix.ExitCode)
	finding := fix.Finding(check, web)
	assert.Equal(t, "failed/RepairFailed", finding.Verdict())
	assert.Equal(t, []string{
		"the sidecar proxy does not have the current content of ConfigMap " + s.Namespace + "/proxy-config",
		"touch secret/absent failed: Secret " + s.Namespace + "/absent does not exist, and driftmend creates no Secret",
		"http POST :9901/reload failed: it returned status 500",
		"exec sh -c exit 7 failed: it exited 7",
		"exec kill -HUP 1 had no effect",
	}, strings.Split(finding.Message, "; "))
	fix.RepairsNothing()
}

func TestShortTimeoutStillEndsTheLadder(t *testing.T) {
	t.Parallel()
	for name, last := range map[string][]string{"fixed/ConfigMismatch": {evict, roll}, "failed/RepairFailed": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario.NewWithPods(t)
			web := staleProxy(s, proxy())
			pod := s.Pod(web)
			// A container that has just started keeps a touch worth repeating.
			s.RestartContainer(pod, objects.App)

			fix := s.Run(ladderOf(s, append([]string{"{touch: configmap/other}"}, last...)...), "fix", "--timeout=55s")

			assert.Equal(t, name, fix.PartFinding(check, web, pod.Name).Verdict())
			assert.Greater(t, len(fix.Repairs.To("configmaps", "other")), 1)
			assert.Equal(t, 1, s.ReplicaSets(web), "an eviction that works needs no rollout")
		})
	}
}

func TestSidecarThatIsNotListeningYetIsWaitedFor(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web := staleProxy(s, proxy("-listen-after-file=/tmp/listen"))
	pod := s.Pod(web)

	running := s.Start(ladderOf(s, reload, evict), "fix")
	s.Eventually("it waits", func() bool { return strings.Contains(running.Stderr(), "is not listening yet") })
	s.Exec(pod, "proxy", "touch", "/tmp/listen")
	fix := running.Wait()

	fix.Expect(check, web, "fixed/ConfigMismatch")
	fix.RepairsNothing()
}

func TestCallWaitsForItsPort(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web := staleProxy(s, proxy("-listen-after-file=/tmp/listen"))
	pod := s.Pod(web)

	running := s.Start(configOf(s, `container: proxy, source: configmap/proxy-config, repair: [`+reload+`, `+evict+`],
  expect: [{file: /config/config.yaml, equalsKey: config.yaml}, {log: {}, matches: config loaded}]`), "fix")
	s.Eventually("it has called twice", func() bool {
		return strings.Count(running.Stderr(), "nothing is listening") >= 2
	})
	s.Exec(pod, "proxy", "touch", "/tmp/listen")
	fix := running.Wait()

	fix.Expect(check, web, "fixed/ConfigMismatch")
	fix.RepairsNothing()
}

func TestEvictionReplacesOnePodAtATime(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web := staleProxy(s, proxy("-fail-reload"), objects.Replicas(2))
	old, config := s.Pods(web), ladderOf(s, reload, "{evict: {afterRefusal: true}}")

	fix := s.Run(config, "fix")

	assert.Zero(t, fix.ExitCode)
	for _, pod := range old {
		assert.Equal(t, "fixed/ConfigMismatch", fix.PartFinding(check, web, pod.Name).Verdict())
	}
	require.Len(t, evictions(fix), 2)
	assert.Len(t, fix.Repairs, 2)
	assert.Equal(t, 1, s.ReplicaSets(web))
	served := 0
	for _, pod := range s.Pods(web) {
		assert.Equal(t, "upstream: new\n", loadedConfig(s, pod))
		if len(fix.Requests.To("pods", pod.Name).Where(func(e audit.Event) bool {
			return e.Subresource == "portforward" && e.Time.Before(evictions(fix)[1].Time)
		})) > 0 {
			served++
		}
	}
	assert.Equal(t, 1, served, "the first replacement is probed before the second eviction")
	requireAtRest(t, s, config)
}

func TestEvictedStatefulPodKeepsItsName(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.ConfigMap("proxy-config", objects.Data{"config.yaml": "upstream: old\n"})
	web := objects.StatefulSet("web", proxy())
	s.Create(web)
	s.WaitRolledOut(web)
	outdate(s, web)
	config := strings.Replace(ladderOf(s, evict), "/deployment/", "/statefulset/", 1)

	fix := s.Run(config, "fix")

	assert.Equal(t, "fixed/ConfigMismatch", fix.PartFinding(check, web, "web-0").Verdict())
	assert.Len(t, evictions(fix), 1)
	requireAtRest(t, s, config)
}

func TestRestartRollsTheWorkloadOnce(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web := staleProxy(s, proxy(), objects.Replicas(2))
	old, config := s.Pods(web), ladderOf(s, roll)

	held := s.Run(config, "fix", "--no-restarts")
	assert.Equal(t, "pending/RestartsDisabled", held.PartFinding(check, web, old[0].Name).Verdict())
	held.RepairsNothing()

	fix := s.Run(config, "fix")

	assert.Zero(t, fix.ExitCode)
	for _, pod := range old {
		assert.Equal(t, "fixed/ConfigMismatch", fix.PartFinding(check, web, pod.Name).Verdict())
	}
	assert.Equal(t, []string{"patch deployments " + s.Namespace + "/web 200"}, fix.Repairs.Strings())
	assert.Equal(t, 2, s.ReplicaSets(web))
	assert.Contains(t, web.Spec.Template.Labels, "revision.driftmend.io/restart")
	requireAtRest(t, s, config)
}

func TestRevisionAndSidecarShareOneRollout(t *testing.T) {
	t.Parallel()
	for name, step := range map[string]string{"evict": evict, "restart": roll} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario.NewWithPods(t)
			s.ConfigMap("proxy-config", objects.Data{"config.yaml": "upstream: old\n"})
			web := s.Deploy("web", proxy(), objects.Annotated("driftmend.io/revisions", "true"))
			pod, config := s.Pod(web), ladderOf(s, step)
			require.Zero(t, s.Run(config, "fix").ExitCode)
			outdate(s, web)

			fix := s.Run(config, "fix")

			assert.Equal(t, "fixed", fix.Finding("revision", web).Status)
			assert.Equal(t, "fixed", fix.PartFinding(check, web, pod.Name).Status)
			assert.Equal(t, []string{"patch deployments " + s.Namespace + "/web 200"}, fix.Repairs.Strings())
			assert.Equal(t, 2, s.ReplicaSets(web))
			requireAtRest(t, s, config)
		})
	}
}

func TestDisruptionBudgetRefusesTheEviction(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web := staleProxy(s, proxy())
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: web.Spec.Selector, MinAvailable: new(intstr.FromInt32(1))},
	}
	s.Create(budget)
	s.Eventually("the budget counts the pod", func() bool {
		s.Get(budget)
		return budget.Status.CurrentHealthy == 1
	})
	pod, config := s.Pod(web), ladderOf(s, evict)

	// More runs than restarts.maxPerWorkloadPerHour, since a refusal spends none.
	for range 4 {
		refused := s.Run(config, "fix")
		assert.Zero(t, refused.ExitCode)
		refused.Expect(check, web, "pending/DisruptionBudget")
		assert.Equal(t, []string{"create pods/eviction " + s.Namespace + "/" + pod.Name + " 429"}, refused.Repairs.Strings())
	}
	assert.Equal(t, pod.UID, s.Pod(web).UID)

	s.Delete(budget)
	assert.Equal(t, "fixed/ConfigMismatch", s.Run(config, "fix").PartFinding(check, web, pod.Name).Verdict())
}

func TestPodUnderTwoDisruptionBudgets(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web := staleProxy(s, proxy())
	budget := func(name string) *policyv1.PodDisruptionBudget {
		return &policyv1.PodDisruptionBudget{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       policyv1.PodDisruptionBudgetSpec{Selector: web.Spec.Selector, MinAvailable: new(intstr.FromInt32(0))},
		}
	}
	kept, second := budget("web"), budget("all")
	s.Create(kept, second)
	pod, config := s.Pod(web), ladderOf(s, evict)

	refused := s.Run(config, "fix").Exits(1)

	finding := refused.Expect(check, web, "failed/RepairRejected")
	assert.Contains(t, finding.Message, "more than one PodDisruptionBudget")
	assert.Contains(t, finding.Hint, "only one matches")
	assert.Equal(t, []string{"create pods/eviction " + s.Namespace + "/" + pod.Name + " 500"}, refused.Repairs.Strings())

	s.Delete(second)
	s.Eventually("the budget counts the pod", func() bool {
		s.Get(kept)
		return kept.Status.DisruptionsAllowed == 1
	})
	assert.Equal(t, "fixed/ConfigMismatch", s.Run(config, "fix").PartFinding(check, web, pod.Name).Verdict())
}

func TestCrashLoopingSidecarIsOnlyReported(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.ConfigMap("proxy-config", objects.Data{"config.yaml": "upstream: new\n"})
	web := objects.Deployment("web", proxy("-config=/absent"))
	s.Create(web)
	s.Eventually("the sidecar has crashed twice", func() bool {
		for _, pod := range s.Pods(web) {
			for _, status := range pod.Status.ContainerStatuses {
				if status.RestartCount >= 2 {
					return true
				}
			}
		}
		return false
	})

	for range 2 {
		fix := s.Run(ladderOf(s, "{touch: configmap/proxy-config}", evict), "fix")
		assert.Equal(t, 1, fix.ExitCode)
		fix.Expect(check, web, "drifted/SidecarCrashLooping")
		fix.RepairsNothing()
	}
}

func TestLookingChangesNothing(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web := staleProxy(s, proxy())
	pod := s.Pod(web)

	for step, diff := range map[string]string{
		"{touch: configmap/proxy-config}": "patch ConfigMap " + s.Namespace + "/proxy-config",
		"{touch: configmap/absent}":       "create empty ConfigMap " + s.Namespace + "/absent",
		"{touch: secret/absent}":          "patch Secret " + s.Namespace + "/absent",
		reload:                            "http POST :9901/reload",
		hangUp:                            "exec kill -HUP 1",
		evict:                             "evict Pod " + s.Namespace + "/" + pod.Name,
		roll:                              "+ revision.driftmend.io/restart",
	} {
		look, rehearsal := s.Run(ladderOf(s, step), "check"), s.Run(ladderOf(s, step), "fix", "--dry-run")
		for _, run := range []scenario.Result{look, rehearsal} {
			assert.Equal(t, "drifted/ConfigMismatch", run.Finding(check, web).Verdict(), step)
			assert.Empty(t, run.Writes.Strings(), step)
		}
		assert.Contains(t, strings.Join(rehearsal.Finding(check, web).Diff, "\n"), diff)
	}
	assert.Equal(t, "upstream: old\n", loadedConfig(s, s.Pod(web)))
}

func TestNoCheckRollsAPodThatCouldNotStart(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	s.ConfigMap("settings", objects.Data{"period": "5m"})
	web := s.Deploy("web", objects.Hollow(), objects.EnvFromConfigMap("settings"),
		objects.Annotated("driftmend.io/revisions", "true"))
	config := configOf(s, "container: app, source: configmap/settings, requires: [{key: period, format: duration}]")
	s.Run(config, "fix").Exits(0)
	s.UpdateConfigMap("settings", objects.Data{"period": "soon"})

	s.Run(config, "fix").Exits(0).RepairsNothing().Expect("revision", web, "pending/SourceInvalid")
}
