// Package method holds the ways to restart a workload. Each says what it writes, whether that write is still
// in effect, and which pods it has made.
package method

import (
	"context"
	"fmt"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// A Method is how one attempt replaces pods.
type Method interface {
	// String names the attempt in a sentence, as in "the rollout of Deployment shop/web".
	fmt.Stringer
	// Write begins it, if the workload is still as it was read. Diff shows that write to a reader.
	Write(ctx context.Context, writer kube.Writer, workload *apps.Workload) error
	Diff(workload *apps.Workload) []string
	// Effect says what has become of the write.
	Effect(apps.Rollout) Effect
	// Sort has Current hold the pods that count toward its end, and Old those that it has yet to replace.
	Sort(apps.Rollout) apps.Rollout
	// Made reports whether a pod is one that it has brought about.
	Made(*apps.Pod) bool
	// Extent says who replaces how many pods.
	Extent() Extent
}

// Effect is what a workload shows of an attempt's write.
type Effect int

const (
	// NotSeen means that it shows no trace of the write, which may never have landed.
	NotSeen Effect = iota
	// InEffect means that the pods are being replaced, or have been.
	InEffect
	// TakenBack means that the write has landed, and someone has undone it.
	TakenBack
	// Overtaken means that someone else's deploy came after it, so the pods say nothing about our change.
	Overtaken
	// CalledOff means that no more pods will be replaced, as when the workload is paused.
	CalledOff
)

// Extent is how far one write of a method goes.
type Extent int

const (
	// AllPods are replaced by the workload's controller.
	AllPods Extent = iota
	// PodByPod means that driftmend evicts each pod in turn, so it goes on only while some run follows it.
	PodByPod
	// OnePod is evicted, and the others stay.
	OnePod
)

// Of returns the method of a workload's attempt.
func Of(workload checks.Object, attempt ledger.Attempt) Method {
	switch {
	case attempt.Eviction != nil:
		return evictPod{workload, attempt}
	case attempt.ByAge == nil:
		return label{workload, attempt}
	case attempt.ByAge.Method == apps.ByEviction:
		return evictAll{byAge{workload, attempt}}
	}
	return restartAt{byAge{workload, attempt}}
}

// Choose returns an attempt that says only how a restart which begins now is to be made. pods are the
// workload's live ones.
func Choose(restart checks.Restart, workload *apps.Workload, pods []*apps.Pod, now time.Time) ledger.Attempt {
	attempt := ledger.Attempt{State: ledger.Intended, Labels: restart.Labels}
	if restart.Evict != nil {
		attempt.Labels = nil
		attempt.Eviction = &ledger.Eviction{Pod: restart.Evict.Name, UID: restart.Evict.UID, Youngest: youngest(pods).UTC()}
		return attempt
	}
	if len(attempt.Labels) == 0 {
		attempt.Labels = map[string]string{checks.RestartLabel: now.UTC().Format("20060102T150405Z")}
	}
	if workload.RestartBy != apps.ByLabel {
		attempt.ByAge = &ledger.ByAge{
			Method: workload.RestartBy, Cutoff: cutoff(restart, workload, pods, now).UTC(), Template: workload.TemplateHash(),
		}
	}
	if workload.Kind.IsOwner() {
		attempt.ByAge.Size, attempt.ByAge.Spared = workload.Desired, restart.Spared
	}
	return attempt
}

// missing is the effect of a write that a workload does not show.
func missing(attempt ledger.Attempt) Effect {
	if attempt.State == ledger.Intended {
		return NotSeen
	}
	return TakenBack
}

func youngest(pods []*apps.Pod) (created time.Time) {
	for _, pod := range pods {
		if pod.Created.After(created) {
			created = pod.Created
		}
	}
	return created
}

func versionOf(workload *apps.Workload) kube.Version {
	return kube.Version{Object: workload.Object, ResourceVersion: workload.ResourceVersion}
}

// Repeat has an attempt write what an earlier one did, whose write may yet land. Either write then passes for it.
func Repeat(earlier, attempt ledger.Attempt, sameCauses bool) ledger.Attempt {
	if earlier.ByAge != nil && attempt.ByAge != nil && sameCauses {
		attempt.ByAge = earlier.ByAge
	}
	if earlier.Labels[checks.RestartLabel] != "" && attempt.Labels[checks.RestartLabel] != "" {
		attempt.Labels = earlier.Labels
	}
	return attempt
}
