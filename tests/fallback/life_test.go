package fallback

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestBadValueIsSurvivedAndThenCorrected(t *testing.T) {
	t.Parallel()
	s := newStory(t, scenario.NewWithPods(t))
	db := s.protectedDB()
	canary, spared := s.Deploy("a", picky), s.Deploy("b", picky, objects.Replicas(2))
	s.fix().Exits(0)
	s.fixUntilCopied("first-value")
	s.fix().Exits(0).WritesNothing().Expect("revision", db, "ok/Healthy")

	s.set("second-value")
	s.fix().Exits(0)
	assert.Equal(t, "first-value", s.copied(), "the new value is on probation")
	s.fixUntilCopied("second-value")

	s.set(bad)
	halt := s.fix().Exits(1)
	halt.Expect("revision", db, "fixed/FallingBack")
	assert.Contains(t, halt.Expect("revision", spared, "failed/Halted").Message, "its new pods get the last good copy")
	s.runOn("second-value", canary, spared)

	// A container that restarts in place reads the source, whatever the policy does.
	restarted := s.Pods(spared)[0]
	s.StopContainer(restarted, objects.App)
	s.Eventually("it has crashed on the value", func() bool {
		status := s.ContainerStatus(restarted, objects.App)
		return status.RestartCount > 0 && status.State.Running == nil
	})
	s.Eventually("it is evicted", func() bool {
		return len(s.fix().Exits(1).Landed().To("pods", restarted.Name)) > 0
	})
	s.runOn("second-value", spared)

	s.drain(canary, spared)
	s.Update(spared, func() { spared.Spec.Replicas = new(int32(3)) })
	s.runOn("second-value", canary, spared)
	for range 4 {
		s.NextSecond() // The pods outlast the probation.
	}
	still := s.fix().Exits(1).RepairsNothing()
	still.Expect("revision", db, "warning/FallingBack")
	assert.Contains(t, still.Expect("revision", canary, "failed/RolloutFailed").Message, "it has 1 pod on Secret")
	assert.Contains(t, still.Finding("revision", spared).Message, "it has 3 pods on Secret")
	assert.Equal(t, "second-value", s.copied())
	s.Get(db)
	assert.Equal(t, bad, string(db.Data["V"]), "the source is not written")

	s.set("third-value")
	corrected := s.fix().Exits(0)
	corrected.Expect("revision", spared, "fixed/SourceChanged")
	assert.Len(t, corrected.Landed().To("deployments", "a"), 1)
	assert.Empty(t, s.redirects())
	s.runOn("third-value", canary, spared)
	s.fixUntilCopied("third-value")
}

func TestSecondBadValueThenRevertThenOptOut(t *testing.T) {
	t.Parallel()
	s := newStory(t, scenario.NewWithPods(t))
	db := s.protectedDB()
	canary, spared := s.Deploy("a", picky, objects.EnvFromSecret("db")), s.Deploy("b", picky)
	s.fixUntilCopied("first-value")
	s.set(bad)
	s.fix().Exits(1)
	s.runOn("first-value", canary)

	s.NextSecond()
	s.UpdateSecret("db", objects.Data{"V": bad, "OTHER": "no-cure"})
	again := s.fix().Exits(1)
	assert.Len(t, again.Landed().To("deployments", "a"), 1, "the canary has tried the real source")
	assert.Empty(t, again.Landed().To("deployments", "b"))
	s.runOn("first-value", canary, spared)
	assert.Len(t, s.redirects(), 1)

	s.set("first-value")
	reverted := s.fix().Exits(0).RepairsNothing()
	assert.Contains(t, reverted.Expect("revision", canary, "ok/Healthy").Message, "it has 1 pod on Secret")
	assert.Empty(t, s.redirects())

	s.Update(db, func() { db.Annotations = nil })
	assert.Contains(t, s.fix().Exits(0).Expect("revision", db, "warning/NotProtected").Message, s.Pod(canary).Name)
	assert.Equal(t, "first-value", s.copied(), "a pod still names the copy")
	s.drain(canary)
	s.runOn("first-value", canary)
	s.fix().Exits(0).Expect("revision", db, "fixed/FallbackOver")
	assert.Empty(t, s.copied())
	assert.Empty(t, s.fix().Exits(0).WritesNothing().Findings("revision", db))
}

func TestWatcherFallsBackAndMovesOn(t *testing.T) {
	t.Parallel()
	// The chart grants the watches, and its own pod never starts, since the node lacks its image.
	s := newStory(t, scenario.NewWithPods(t), "--set", "mode=watch", "--set", "image.pullPolicy=Never")
	db := s.Secret("db", objects.Data{"V": "first-value"})
	s.NextSecond()
	canary, spared := s.Deploy("a", picky), s.Deploy("b", picky)
	w := s.Watch(s.account, s.config)

	s.Update(db, func() { protected(db) })
	s.Eventually("the first copy is made", func() bool { return s.copied() == "first-value" })
	s.set(bad)
	w.Await("revision", db, "fixed/FallingBack")
	s.drain(spared)
	s.runOn("first-value", canary, spared)

	late := objects.Deployment("late", picky)
	s.Create(late)
	s.Eventually("a new user is redirected too", func() bool {
		return secretOf(s.admitted(podOf("late", picky))) == "db-last-good"
	})
	s.runOn("first-value", late)
	s.Eventually("the metrics tell of the pods on the copy", func() bool {
		return strings.Count(w.Get("/metrics"), "driftmend_on_last_good_since_timestamp_seconds{kind=") == 3
	})
	explained := s.Run(s.config, "explain", "--workload", s.Namespace+"/deployment/b").Exits(0)
	assert.Contains(t, explained.Stdout, "it has run on Secret "+s.Namespace+"/db-last-good since ")

	s.set("second-value")
	s.Eventually("the correction is copied", func() bool { return s.copied() == "second-value" })
	s.runOn("second-value", canary, spared, late)
	w.Stop()
	events, err := s.Cluster.Kube.CoreV1().Events(s.Namespace).
		List(t.Context(), metav1.ListOptions{FieldSelector: "source=driftmend"})
	require.NoError(t, err)
	assert.Contains(t, events.String(), "db-last-good, since ")
}

func TestResumeGivesTheCanaryTheSourceAgain(t *testing.T) {
	t.Parallel()
	for name, resume := range map[string]func(story, *appsv1.Deployment){
		"command": func(s story, _ *appsv1.Deployment) { s.Run(s.config, "resume").Exits(0) },
		"annotation": func(s story, canary *appsv1.Deployment) {
			s.Update(canary, func() { canary.Annotations["driftmend.io/resume"] = "now" })
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, _, canary, spared := haltedStory(t)
			s.SetHollowBehavior(nil)

			resume(s, canary)
			fix := s.fix().Exits(0)

			for _, workload := range []*appsv1.Deployment{canary, spared} {
				assert.Len(t, fix.Landed().To("deployments", workload.Name), 1)
				assert.Equal(t, "db", secretOf(s.Pod(workload)))
			}
		})
	}
}

func TestOptOutDuringAHaltEndsTheRedirectAndKeepsTheCopyForItsPods(t *testing.T) {
	t.Parallel()
	s, db, canary, _ := haltedStory(t)

	s.Update(db, func() { db.Annotations["driftmend.io/fallback"] = "false" })
	fix := s.fix().Exits(1).RepairsNothing()

	fix.Expect("revision", canary, "failed/RolloutFailed")
	assert.Empty(t, s.redirects())
	assert.Equal(t, "first-value", s.copied())
}

func TestSourceThatIsDeletedAndMadeAgainKeepsItsCopy(t *testing.T) {
	t.Parallel()
	s, db, canary, spared := haltedStory(t)

	s.Delete(db)
	s.fix().RepairsNothing()
	assert.Len(t, s.redirects(), 1)

	s.NextSecond()
	s.Create(protected(objects.Secret("db", objects.Data{"V": bad})))
	s.fix().Exits(1)
	s.drain(spared)
	s.WaitRolledOut(canary, spared)
	assert.Equal(t, "db-last-good", secretOf(s.Pod(spared)))
	assert.Equal(t, "first-value", s.copied())

	s.Delete(db)
	s.Delete(canary)
	s.Delete(spared)
	s.Eventually("nothing is left of the fallback", func() bool {
		s.fix()
		return s.copied() == "" && len(s.redirects()) == 0
	})
}

func TestUninstallDuringAHaltRedirectsNoMorePods(t *testing.T) {
	t.Parallel()
	s, _, _, _ := haltedStory(t)
	newPodGets := func(name string) {
		s.Eventually("a new pod gets "+name, func() bool { return secretOf(s.admitted(podOf("b", picky))) == name })
	}

	s.UninstallChart()
	newPodGets("db")
	assert.Equal(t, "first-value", s.copied(), "the canary's pod still names it")

	s.InstallChart(s.config)
	newPodGets("db-last-good")
	s.SetHollowBehavior(nil)
	s.set("second-value")
	s.fix().Exits(0)
	newPodGets("db")
}

func TestLostLedgerEndsTheRedirectAndRestartsNothing(t *testing.T) {
	t.Parallel()
	s, db, canary, _ := haltedStory(t)
	shard := objects.Secret("driftmend-ledger-0", nil)
	shard.Namespace = s.StateNamespace
	s.Delete(shard)

	fix := s.fix().Exits(0).RepairsNothing()

	fix.Expect("revision", canary, "warning/SuspectedStale")
	assert.Empty(t, s.redirects())
	for range 4 {
		s.NextSecond() // The pods outlast the probation.
	}
	assert.Contains(t, s.fix().Finding("revision", db).Message, "has pods from before its last change")
	assert.Equal(t, "first-value", s.copied())
}

func TestRunWithAnotherConfigLeavesTheFallbackAloneUntilTheHaltEnds(t *testing.T) {
	t.Parallel()
	s, _, canary, _ := haltedStory(t)
	other := s.Config("audit: false\nrestarts: {settle: 0s, soak: 0s}")

	s.Run(other, "fix").Exits(1).RepairsNothing()
	assert.Len(t, s.redirects(), 1)

	s.SetHollowBehavior(nil)
	s.set("second-value")
	assert.Len(t, s.Run(other, "fix").Exits(0).Landed().To("deployments", "a"), 1)
	assert.Equal(t, "db", secretOf(s.Pod(canary)))
}

func TestPauseAndNoRestartsKeepADownPod(t *testing.T) {
	t.Parallel()
	s := newStory(t, scenario.New(t))
	s.protectedDB()
	user := []objects.Tweak{objects.Hollow(), optIn, objects.EnvFromSecretKey("db", "V")}
	s.Deploy("a", append(user, objects.Annotated("driftmend.io/canary", "true"))...)
	paused := s.Deploy("b", append(user, objects.Annotated("driftmend.io/paused", "true"))...)
	s.fixUntilCopied("first-value")
	s.crashOnNewPods()
	s.set(bad)
	s.NextSecond()
	s.drain(paused)
	down := s.Pod(paused)

	assert.Empty(t, s.fix().Exits(1).Landed().To("pods", down.Name))
	s.Update(paused, func() { delete(paused.Annotations, "driftmend.io/paused") })
	s.fix("--no-restarts").RepairsNothing()
	assert.Len(t, s.fix().Exits(1).Landed().To("pods", down.Name), 1)
}

func TestSourceThatIsReplacedWithoutItsAnnotationIsStillProtected(t *testing.T) {
	t.Parallel()
	s := newStory(t, scenario.New(t))
	db := s.protectedDB()
	web := s.Deploy("web", objects.Hollow(), optIn, objects.EnvFromSecretKey("db", "V"))
	s.fixUntilCopied("first-value")
	s.crashOnNewPods()

	s.Update(db, func() { db.Annotations, db.Data["V"] = nil, []byte(bad) })
	s.fix().Exits(1).Expect("revision", db, "fixed/FallingBack")

	s.WaitRolledOut(web)
	assert.Equal(t, "db-last-good", secretOf(s.Pod(web)))
}

func TestRedirectEndsWithItsHaltAlsoUnderAMisspeltAnnotation(t *testing.T) {
	t.Parallel()
	s, db, canary, _ := haltedStory(t)
	s.SetHollowBehavior(nil)
	s.NextSecond()

	s.Update(db, func() { db.Annotations["driftmend.io/fallback"], db.Data["V"] = "ture", []byte("second-value") })
	s.fix()

	assert.Empty(t, s.redirects())
	assert.Equal(t, "db", secretOf(s.Pod(canary)))
}

func TestNamespaceThatLeavesTheScopeIsRedirectedNoMore(t *testing.T) {
	t.Parallel()
	s, _, _, _ := haltedStory(t)
	other := s.NewNamespace()
	redirected := func() bool { return secretOf(s.admitted(podOf("b", picky))) != "db" }
	for _, scope := range []string{"namespaces: [" + other + "]", "excludeNamespaces: [" + s.Namespace[:8] + "*]"} {
		s.InstallChart(restarts, "--set", "publish=false")
		s.Eventually("it is redirected", redirected)

		s.UpgradeChart(restarts+"\n"+scope, "--set", "publish=false")

		s.Eventually(scope+" ends that", func() bool { return !redirected() })
	}
	s.UninstallChart()
}

func TestCopyKeepsNothingThatCouldCarryItsValuesOff(t *testing.T) {
	t.Parallel()
	s := newStory(t, scenario.New(t))
	s.protectedDB()
	planted := objects.Secret("db-last-good", nil)
	planted.Labels = map[string]string{"driftmend.io/last-good": "true", "replicate": "true"}
	planted.Annotations = map[string]string{"example.com/replicate-to": "elsewhere"}
	s.Create(planted)
	s.Deploy("web", objects.Hollow(), optIn, objects.EnvFromSecretKey("db", "V"))

	s.fixUntilCopied("first-value")

	s.Get(planted)
	assert.Empty(t, planted.Annotations)
	assert.Len(t, planted.Labels, 1)
}

func TestRealPodsThroughAResumeANewSourceAnUninstallAndAnOptOut(t *testing.T) {
	t.Parallel()
	s := newStory(t, scenario.NewWithPods(t))
	db := s.protectedDB()
	canary, spared := s.Deploy("a", picky), s.Deploy("b", picky)
	newPodGets := func(name string) {
		s.Eventually("a new pod gets "+name, func() bool { return secretOf(s.admitted(podOf("b", picky))) == name })
	}
	s.fixUntilCopied("first-value")
	s.set(bad)
	s.fix().Exits(1)
	s.runOn("first-value", canary, spared)

	s.NextSecond()
	s.Run(s.config, "resume").Exits(0)
	again := s.fix().Exits(1).Landed()
	assert.Len(t, append(again.To("deployments", "a"), again.To("deployments", "b")...), 1, "one tries the source again")
	s.runOn("first-value", canary, spared)

	s.Delete(db)
	s.fix().RepairsNothing()
	s.NextSecond()
	db = protected(objects.Secret("db", objects.Data{"V": bad}))
	s.Create(db)
	s.fix().Exits(1)
	s.drain(spared)
	s.runOn("first-value", canary, spared)

	s.UninstallChart()
	newPodGets("db")
	s.RestartContainer(s.Pod(spared), objects.App)
	s.runOn("first-value", canary, spared)

	s.InstallChart(s.config)
	newPodGets("db-last-good")
	s.Update(db, func() { db.Annotations["driftmend.io/fallback"] = "false" })
	s.fix().Exits(1).RepairsNothing()
	newPodGets("db")
	s.RestartContainer(s.Pod(canary), objects.App)
	s.runOn("first-value", canary, spared)
}
