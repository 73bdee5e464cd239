package restarts

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestHealthyRolloutTakesLongerThanTheDeadline(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	cache := objects.StatefulSet("cache", objects.Replicas(4), reading(s, "db"), scratch("/data"),
		objects.Shell(`[ $PASSWORD = first ] || sleep 4; touch /data/warm; exec sleep 3600`), readyIf(`[ -e /data/warm ]`))
	s.Create(cache)
	s.WaitRolledOut(cache)
	config := configFor("deadline: 15s", s)
	baseline(s, config)

	set(s, "db", "second")

	// Four pods that each warm up for four seconds take longer than fifteen.
	s.Run(config, "fix").Exits(0).Expect(revision, cache, fixed)
}

func TestApplicationDiesAfterItWasReady(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	app := []objects.Tweak{
		reading(s, "db"), scratch("/data"), objects.Shell(`until [ -e /data/die ]; do sleep 0.2; done; exit 1`),
	}
	first, second := s.Deploy("a", app...), s.Deploy("b", app...)
	config := configFor("maxPerRun: 1", s)
	baseline(s, config)
	set(s, "db", "bad")
	s.Run(config, "fix").Exits(0).Expect(revision, first, fixed)

	pod := s.Pod(first)
	s.Exec(pod, objects.App, "sh", "-c", "(sleep 1; touch /data/die) >/dev/null 2>&1 &")
	s.Eventually("it crash-loops", func() bool {
		status := s.ContainerStatus(pod, objects.App)
		return status.RestartCount > 0 && status.State.Running == nil
	})

	for _, command := range []string{"check", "fix"} {
		later := s.Run(config, command).Exits(1).RepairsNothing()
		assert.Contains(t, later.Expect(revision, first, "failed/RolloutFailed").Message, "after it had been ready")
		later.Expect(revision, second, "failed/Halted")
	}
	set(s, "db", "corrected")
	heals(s, config)
}

func TestCrashAfterProbationIsNotTheSourcesFault(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	first, second := hollowReader(s, "a", "db"), hollowReader(s, "b", "db")
	config := configFor("maxPerRun: 1, probation: 1ms", s)
	baseline(s, config)
	set(s, "db", "second")
	s.Run(config, "fix").Exits(0)

	rolledPodsAre(s, hollow.CrashLooping, first.Name)
	s.Eventually("it crash-loops", func() bool { return s.ContainerStatus(s.Pod(first), objects.App).RestartCount > 0 })

	s.Run(config, "fix").Exits(0).Expect(revision, second, fixed)
}

func TestHaltLiftsByItself(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	first, second := hollowReader(s, "a", "db"), hollowReader(s, "b", "db")
	baseline(s, configFor("", s))
	setFatal(s, "db")
	failed := s.Run(configFor("", s), "fix").Exits(1).Expect(revision, first, "failed/RolloutFailed")
	require.Contains(t, failed.Hint, "correct the source")

	// The database that the pods could not reach is back.
	s.SetHollowBehavior(nil)
	s.WaitRolledOut(first)

	early := s.Run(configFor("probation: 1h", s), "fix").Exits(1).RepairsNothing()
	assert.Contains(t, early.Expect(revision, first, "failed/RolloutFailed").Evidence, "the halt lifts at")
	config := configFor("probation: 2s", s)
	s.Eventually("the other is rolled", func() bool {
		return slices.Contains(rolled(s.Run(config, "fix")), nameOf(second))
	})
	heals(s, config)
}

func TestARecreatedWorkloadAnswersForItsHalt(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	first, second := hollowReader(s, "a", "db"), hollowReader(s, "b", "db")
	config := configFor("probation: 2s", s)
	baseline(s, config)
	setFatal(s, "db")
	s.Run(config, "fix").Exits(1).Expect(revision, first, "failed/RolloutFailed")

	s.Delete(first)
	s.Run(config, "fix").Exits(1).Expect(revision, second, "failed/Halted")
	s.Eventually("its pods are gone", func() bool {
		left, err := s.Cluster.Kube.CoreV1().Pods(s.Namespace).
			List(t.Context(), metav1.ListOptions{LabelSelector: objects.AppLabel + "=a"})
		require.NoError(t, err)
		return len(left.Items) == 0
	})
	// The cause lay elsewhere, so the pods of the restored workload become ready.
	s.SetHollowBehavior(nil)
	s.NextSecond()
	first = s.Deploy("a", objects.Hollow(), objects.Annotated("driftmend.io/revisions", "true"),
		objects.EnvFromSecret("db"))

	early := s.Run(configFor("probation: 1h", s), "fix").Exits(1).RepairsNothing()
	assert.Contains(t, early.Expect(revision, first, "failed/RolloutFailed").Evidence, "the halt lifts at")
	s.Eventually("the other is rolled", func() bool {
		return slices.Contains(rolled(s.Run(config, "fix")), nameOf(second))
	})
	heals(s, config)
}

func TestSoakRunsOnOurOwnClock(t *testing.T) {
	t.Parallel()
	for _, skew := range []string{"-1m", "1h"} {
		t.Run(skew, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			skewed := func(w *objects.Workload) {
				metav1.SetMetaDataAnnotation(&w.Template.ObjectMeta, hollow.SkewAnnotation, skew)
			}
			for _, name := range []string{"a", "b"} {
				s.Deploy(name, objects.Hollow(), skewed, reading(s, "db"))
			}
			config := configFor("soak: 5s", s)
			baseline(s, config)
			set(s, "db", "second")

			fix := s.Run(config, "fix").Exits(0)

			patches := fix.Landed()
			require.Len(t, patches, 2)
			assert.GreaterOrEqual(t, patches[1].Time.Sub(patches[0].Time), 5*time.Second)
			s.Run(config, "fix").Exits(0).WritesNothing()
		})
	}
}

func TestChangeThatIsDatedInTheFutureSettles(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := hollowReader(s, "shop", "db")
	config := configFor("settle: 2s", s)
	baseline(s, config)
	set(s, "db", "second")
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "db"}}
	s.Update(secret, func() {
		// The API server ignores a change of the time alone.
		secret.ManagedFields[0].Manager = "restore"
		secret.ManagedFields[0].Time = new(metav1.NewTime(time.Now().AddDate(1, 0, 0)))
	})
	require.True(t, secret.ManagedFields[0].Time.After(time.Now()))

	s.Run(config, "fix").Exits(0).Expect(revision, shop, fixed)
}

// The chart's post-hook is these two commands.
func TestPostHookMeetsAHalt(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := hollowReader(s, "shop", "db")
	config := configFor("", s)
	baseline(s, config)
	setFatal(s, "db")

	s.Run(config, "fix", "--lenient").Exits(0)
	wait := s.Run(config, "wait").Exits(1)

	wait.Expect(revision, shop, "failed/RolloutFailed")
	looks := 0
	for _, request := range wait.Requests {
		if request.Verb == "list" && request.Resource == "secrets" {
			looks++
		}
	}
	assert.Equal(t, 1, looks, "each look reads the ledger")
}
