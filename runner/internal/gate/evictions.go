package gate

import (
	"cmp"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/method"
)

// noSuccessor is stored in the ledger, and lostAPod compares it, so it must not be reworded.
const noSuccessor = "a pod has gone and no successor has come, so no further pod is evicted"

// lostAPod reports whether an attempt has evicted a pod of an owner that was not replaced. It may be closed by now.
func lostAPod(attempt ledger.Attempt) bool {
	return attempt.Standstill != nil && attempt.Standstill.Obstacle == noSuccessor
}

// operatorMakesPods keeps an operator that is down from costing each of its workloads a pod. It goes by one
// namespace, so that no team can stop another's restarts. The breaker covers the cluster.
func (a *admission) operatorMakesPods(request Request) Decision {
	workload := request.Workload
	if !workload.Kind.IsOwner() {
		return Decision{}
	}
	for _, other := range a.recorded {
		isSibling := other != workload && other.Kind == workload.Kind && other.Namespace == workload.Namespace
		if last := a.last(other); isSibling && last.Blocked() && lostAPod(last) {
			decision := pending(ReasonAwaitingCanary, "it waits until the evicted pod of "+other.String()+" is replaced")
			decision.Hint = "see the finding about " + other.String()
			return decision
		}
	}
	return Decision{}
}

// nextEvictionAt has a canary's first successor stay ready for the soak. The rest would otherwise all be gone before a
// value that fails after some seconds has shown that.
func (r *review) nextEvictionAt() (at time.Time) {
	var dates []time.Time
	for _, pod := range r.users() {
		dates = append(dates, pod.Since)
	}
	if !r.attempt.Canary || r.Soak == 0 || len(dates) == 0 {
		return at
	}
	// The dates are cut to whole seconds, hence the extra one.
	return earliest(dates...).Add(r.Soak + time.Second)
}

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
