package method

import (
	"context"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// byAge is what the methods share that change no template. Nothing marks their new pods but the time of
// their creation.
type byAge struct {
	workload checks.Object
	attempt  ledger.Attempt
}

// cutoff returns the time before which a pod must have been created to be replaced.
func cutoff(restart checks.Restart, workload *apps.Workload, pods []*apps.Pod, now time.Time) time.Time {
	// An eviction goes by the API server's dates alone. By our clock, a successor could seem as old as
	// the pod that it replaced.
	after := lastToReplace(restart, pods).Add(time.Second)
	if workload.RestartBy != apps.ByRestartAt {
		return after
	}
	// Argo's controller ignores a time that it has dealt with before.
	now = now.Truncate(time.Second)
	dealtWith := slices.MinFunc([]time.Time{workload.RestartedAt, now}, time.Time.Compare)
	return slices.MaxFunc([]time.Time{after, now, dealtWith.Add(time.Second)}, time.Time.Compare)
}

func lastToReplace(restart checks.Restart, pods []*apps.Pod) time.Time {
	if restart.YoungestStale != nil {
		return restart.YoungestStale.Created
	}
	return youngest(pods)
}

// TooSoon reports whether a restart that goes by the age of pods must wait for the next second. The API
// keeps whole seconds, so a new pod could not be told from an old one, or from the change.
func TooSoon(restart checks.Restart, workload *apps.Workload, pods []*apps.Pod, now time.Time) bool {
	last := lastToReplace(restart, pods)
	for _, input := range restart.Inputs {
		if input.Changed.After(last) {
			last = input.Changed
		}
	}
	return restart.Evict == nil && workload.RestartBy != apps.ByLabel && last.Unix() == now.Unix()
}

func (m byAge) String() string { return "the restart of " + m.workload.String() }

func (m byAge) Sort(rollout apps.Rollout) apps.Rollout {
	sorted := rollout.ByAge(m.attempt.ByAge.Cutoff, m.attempt.ByAge.Spared...)
	// A pod of an owner that has gone with no successor must count as missing.
	sorted.Workload.Desired = max(sorted.Workload.Desired, m.attempt.ByAge.Size)
	return sorted
}

// Made leaves out the pods that came after the attempt had failed, which may have other values.
func (m byAge) Made(pod *apps.Pod) bool {
	failure := m.attempt.Failure
	return !pod.Created.Before(m.attempt.ByAge.Cutoff) && (failure == nil || !pod.Created.After(failure.At))
}

func (m byAge) isOld(pod *apps.Pod) bool {
	return pod.Created.Before(m.attempt.ByAge.Cutoff) && !slices.Contains(m.attempt.ByAge.Spared, pod.UID)
}

func (m byAge) oldPodsLeft(rollout apps.Rollout) bool {
	return slices.ContainsFunc(rollout.Live(), m.isOld)
}

// effect is that of a write which has landed. stopped is set if no further pod will be replaced.
func (m byAge) effect(rollout apps.Rollout, stopped bool) Effect {
	switch {
	case rollout.Workload.TemplateHash() != m.attempt.ByAge.Template:
		return Overtaken
	case rollout.Workload.Frozen(), stopped && m.oldPodsLeft(rollout):
		return CalledOff
	}
	return InEffect
}

// restartAt sets spec.restartAt of an Argo Rollout, which has Argo's controller evict the older pods.
type restartAt struct{ byAge }

func (restartAt) Extent() Extent { return AllPods }

func (m restartAt) Write(ctx context.Context, writer kube.Writer, workload *apps.Workload) error {
	return kube.SetRestartAt(ctx, writer, versionOf(workload), m.attempt.ByAge.Cutoff)
}

func (m restartAt) Diff(*apps.Workload) []string {
	return []string{"patch " + m.workload.String(), "+ spec.restartAt: " + prose.Time(m.attempt.ByAge.Cutoff)}
}

func (m restartAt) Effect(rollout apps.Rollout) Effect {
	// Argo's controller sets restartedAt when it ends a restart, and also when it drops one.
	ended := !rollout.Workload.RestartedAt.Before(m.attempt.ByAge.Cutoff)
	// Someone else's restart, or a deployer that removes the field afterwards, does no harm.
	if !rollout.Workload.RestartAt.Equal(m.attempt.ByAge.Cutoff) && !ended && m.oldPodsLeft(rollout) {
		return missing(m.attempt)
	}
	return m.effect(rollout, ended)
}

// evictAll evicts one pod after another, and leaves the workload as it is.
type evictAll struct{ byAge }

func (evictAll) Extent() Extent { return PodByPod }

// Write does nothing. The stored attempt is all that it takes, and the gate names each pod when its turn comes.
func (evictAll) Write(context.Context, kube.Writer, *apps.Workload) error { return nil }

func (m evictAll) Diff(*apps.Workload) []string {
	return []string{"evict each pod of " + m.workload.String() + " in turn"}
}

func (m evictAll) Effect(rollout apps.Rollout) Effect {
	workload := rollout.Workload
	return m.effect(rollout, workload.RestartBy != apps.ByEviction || checks.Ignored(workload.Annotations))
}
