package method

import (
	"context"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// evictPod evicts one pod, whose successor gets what it lacked.
type evictPod struct {
	workload checks.Object
	attempt  ledger.Attempt
}

func (m evictPod) pod() checks.Object { return m.workload.Sibling(checks.Pod, m.attempt.Eviction.Pod) }

func (m evictPod) String() string { return "the eviction of pod " + m.pod().Name }

func (evictPod) Extent() Extent { return OnePod }

func (m evictPod) Write(ctx context.Context, writer kube.Writer, _ *apps.Workload) error {
	return writer.Evict(ctx, m.pod(), m.attempt.Eviction.UID)
}

func (m evictPod) Diff(*apps.Workload) []string { return []string{"evict " + m.pod().String()} }

func (m evictPod) Effect(rollout apps.Rollout) Effect {
	stays := slices.ContainsFunc(rollout.Live(), func(pod *apps.Pod) bool { return pod.UID == m.attempt.Eviction.UID })
	if stays && m.attempt.State == ledger.Intended {
		return NotSeen
	}
	return InEffect
}

// Sort owes nothing to the pods of older templates, or to the deadline of a rollout that the workload may be in.
func (evictPod) Sort(rollout apps.Rollout) apps.Rollout {
	workload := *rollout.Workload
	workload.StalledAt = time.Time{}
	leaving := slices.DeleteFunc(slices.Clone(rollout.Old), func(pod *apps.Pod) bool { return !pod.Terminating })
	rollout.Workload, rollout.Current, rollout.Leaving = &workload, rollout.Live(), slices.Concat(rollout.Leaving, leaving)
	rollout.Held, rollout.Old = nil, nil
	return rollout
}

func (m evictPod) Made(pod *apps.Pod) bool { return pod.Created.After(m.attempt.Eviction.Youngest) }
