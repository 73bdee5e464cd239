package gate

import (
	"cmp"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/method"
)

// nextToEvict returns the pod that a restart by eviction may take now: none until the
// last one is gone and its successor is available. Unready pods go first.
func nextToEvict(pods apps.Rollout, now time.Time) *apps.Pod {
	old, successors := pods.Old, pods
	successors.Old = nil
	if len(old) == 0 {
		return nil
	}
	oldPodTerminating := len(where(old, isLive)) < len(old)
	podMissing := len(pods.Live()) < pods.Workload.Desired
	if oldPodTerminating || podMissing || successors.Remaining(len(pods.Current), 0, now) != "" {
		return nil
	}
	return slices.MinFunc(old, func(a, b *apps.Pod) int {
		// By falling name, as a StatefulSet's own controller would go.
		return cmp.Or(trueFirst(!a.Ready, !b.Ready), cmp.Compare(len(b.Name), len(a.Name)), cmp.Compare(b.Name, a.Name))
	})
}

// stopEvictions ends each restart by eviction whose next pod would get a value that it should not, or whose
// team has paused it. The rest of its pods then ask for a restart anew, and meet the rules.
func stopEvictions(d *draft, halts *halts) {
	for workload := range d.plan.Evict {
		last, state := d.last(workload), d.Workloads[workload]
		halted := slices.ContainsFunc(last.Causes, func(cause ledger.Cause) bool {
			h, found := halts.of(cause.Source)
			return found && !h.recovering
		})
		teamObjects := d.teams.objection(state).Status != ""
		if teamObjects || state.NamespaceErr != nil || !d.Only.Includes(workload, last.Causes) {
			delete(d.plan.Evict, workload)
		}
		superseded := state.Request != nil && !d.isAnswered(*state.Request)
		mustStop := halted || teamObjects || state.Unstartable != "" || superseded
		if mustStop && method.Of(workload, last).Extent() == method.PodByPod {
			d.mark(workload, ledger.Closed)
			delete(d.plan.Evict, workload)
			delete(d.plan.Decisions, workload)
		}
	}
}
