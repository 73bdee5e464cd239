package revisions

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestNewPasswordCrashesTheApplication(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	setPassword(s, "first")
	app := []objects.Tweak{
		optIn, objects.EnvFromSecret("db"), objects.Shell(`[ "$PASSWORD" != wrong ] && exec sleep 3600`),
	}
	canary, other := s.Deploy("a", app...), s.Deploy("b", app...)
	baseline(s)
	config := limits(s, "soak: 5s")

	setPassword(s, "wrong")
	for range 2 {
		fix := s.Run(config, "fix").Exits(1)
		assert.Contains(t, fix.Expect(revision, canary, "failed/RolloutFailed").Message, "crash-looping")
		fix.Expect(revision, other, "failed/Halted")
		assert.Equal(t, 1, rollouts(s, canary))
		assert.Zero(t, rollouts(s, other))
	}
	assert.Contains(t, s.Run("", "status").Exits(0).WritesNothing().Stdout, "crash-looping")

	setPassword(s, "corrected")
	fix := s.Run(config, "fix").Exits(0)

	assert.Equal(t, []string{"a", "b"}, []string{fix.Landed()[0].Name, fix.Landed()[1].Name})
	for _, deployment := range []*appsv1.Deployment{canary, other} {
		fix.Expect(revision, deployment, "fixed/SourceChanged")
		assert.Equal(t, "corrected\n", s.Exec(s.Pod(deployment), objects.App, "sh", "-c", "echo $PASSWORD"))
	}
}

func TestResumeLiftsAHalt(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	fleet := newFleet(s, 2)
	setPassword(s, "second")
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if pod.Labels[dbLabel] != "" && pod.Labels[objects.AppLabel] == fleet[0].Name {
			return hollow.CrashLooping
		}
		return hollow.Ready
	})
	s.Run(quick(s), "fix").Exits(1).Expect(revision, fleet[1], "failed/Halted")
	s.Run(quick(s), "check").Exits(1).WritesNothing().Expect(revision, fleet[0], "failed/RolloutFailed")

	s.Run("", "resume", "--source", "secret/another").Exits(0).WritesNothing()
	s.Run("", "resume", "--only", "sidecar").Exits(0).WritesNothing()
	s.Run("namespaces: [another]", "resume").Exits(0).WritesNothing()
	assert.Contains(t, s.Run("", "resume", "--source", "secret/db").Exits(0).Stdout, fleet[0].Name)

	s.Run(quick(s), "fix").Exits(0).Expect(revision, fleet[1], "fixed/SourceChanged")
}

func TestRolloutThatNeverEndsHalts(t *testing.T) {
	t.Parallel()
	for cause, deadline := range map[string]struct {
		restarts string
		progress int32
	}{
		"it was not done in 3s":                {"deadline: 3s", 600},
		"exceeded its progressDeadlineSeconds": {"deadline: 10m", 3},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			fleet := newFleet(s, 2)
			s.Update(fleet[0], func() { fleet[0].Spec.ProgressDeadlineSeconds = &deadline.progress })
			setPassword(s, "second")
			rolledPodsAre(s, hollow.Unready)

			fix := s.Run(limits(s, deadline.restarts), "fix").Exits(1)

			assert.Contains(t, fix.Expect(revision, fleet[0], "failed/RolloutFailed").Message, cause)
			fix.Expect(revision, fleet[1], "failed/Halted")
		})
	}
}

func TestFailureIsReportedAlthoughTheLeaseIsRefused(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := newShop(s)
	setPassword(s, "second")
	rolledPodsAre(s, hollow.Creating)
	s.Run(quick(s), "fix", "--no-wait").Exits(0)
	rolledPodsAre(s, hollow.CrashLooping)
	readOnly := s.LeastPrivileged(quick(s), "--read-only")
	s.Eventually("the new pod crashes", func() bool { return s.RunWith(readOnly, quick(s), "check").ExitCode == 1 })

	fix := s.RunWith(readOnly, quick(s), "fix").Exits(1)

	fix.Expect(revision, shop, "failed/RolloutFailed")
	assert.Equal(t, 1, reasons(fix)["unknown/LedgerUnavailable"])
}

func TestWorkloadThatCrashedBeforeHaltsNothing(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	fleet := newFleet(s, 2)
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if pod.Labels[objects.AppLabel] == fleet[0].Name {
			return hollow.CrashLooping
		}
		return hollow.Ready
	})
	s.Eventually("it crashes", func() bool { return s.ContainerStatus(s.Pod(fleet[0]), objects.App).RestartCount > 0 })

	for _, password := range []string{"second", "third"} {
		s.NextSecond()
		setPassword(s, password)
		fix := s.Run(quick(s), "fix").Exits(1)
		assert.Contains(t, fix.Expect(revision, fleet[0], "failed/RolloutFailed").Message, "nothing is halted")
		fix.Expect(revision, fleet[1], "fixed/SourceChanged")
	}
}
