package restart

import (
	"cmp"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/gate"
)

// poller keeps the gate's decisions, and has their workloads observed again when time could have changed them.
type poller struct {
	store     *findings.Store
	began     time.Time
	decisions map[checks.Object]gate.Decision
	// stored is set if the run may act on the decisions. Only then does it wait for them.
	stored bool
	// watched are polled along with the rollouts, although no run waits for them.
	watched []checks.Object
	// pollAt is when the rollouts are next observed, and dueAt when the clock next changes a decision. Either
	// may be zero.
	pollAt, dueAt time.Time
}

// rollouts returns the workloads whose pods are changing. Those that merely wait their turn are not among them.
func (p *poller) rollouts() (workloads []checks.Object) {
	for workload, decision := range p.decisions {
		if decision.Next.Polls() {
			workloads = append(workloads, workload)
		}
	}
	return workloads
}

func (p *poller) recheckWhatIsDue() {
	if isDue(p.pollAt) {
		p.pollAt = time.Time{}
		p.store.Recheck(append(p.rollouts(), p.watched...)...)
	}
	if !isDue(p.dueAt) {
		return
	}
	for workload, decision := range p.decisions {
		// A queued workload is observed when its turn comes, but an attempt is judged only on a new observation.
		hasAttempt := decision.Attempt != nil || decision.Next.Polls()
		if hasAttempt && isDue(decision.Due) && !decision.Due.Before(p.dueAt) {
			p.store.Recheck(workload)
		}
	}
	p.dueAt = time.Time{}
}

// adopt replaces the decisions by those of a plan, but for the workloads that it has left undecided. done holds
// those whose attempt it has ended well.
func (p *poller) adopt(plan gate.Plan, input gate.Input, stored bool, done []checks.Object) {
	decisions, ended := map[checks.Object]gate.Decision{}, map[checks.Object]gate.Decision{}
	for workload := range input.Undecided {
		if decision, found := p.decisions[workload]; found {
			decisions[workload] = decision
		}
	}
	for workload, decision := range plan.Decisions {
		before := p.decisions[workload]
		if stored && before.Next.Polls() && decision.Next.Polls() && decision.Message != before.Message {
			// A rollout has moved on. Its new pods take requests now, long before it ends.
			p.store.Changed(workload.Sibling(checks.Service, ""), time.Time{})
		}
		if decision.Next == gate.ObserveNow {
			p.store.Recheck(workload)
		}
		if decision.Next == gate.Ended && stored {
			ended[workload] = decision
		}
		if decision.Status != checks.Fixed {
			decisions[workload] = decision
		}
	}
	p.decisions, p.stored, p.watched = decisions, stored, plan.Watch
	p.store.Decided(decisions, ended, done)
	p.setTimes(input.Now)
}

// setTimes goes by when the decisions were made, since one may have fallen due while the plan was being stored.
func (p *poller) setTimes(decided time.Time) {
	// The longest pause grows with the number of rollouts under way.
	const perRollout, least, most = 900 * time.Millisecond, 2 * time.Second, 5 * time.Second
	longest := min(max(time.Duration(len(p.rollouts()))*perRollout, least), most)
	next := p.store.Poll(p.wait(), cmp.Or(p.store.LastWrite(), p.began), longest, 0)
	if p.pollAt.IsZero() || next.Before(p.pollAt) {
		p.pollAt = next
	}
	for _, decision := range p.decisions {
		if p.store.Repairs && decision.Due.After(decided) && (p.dueAt.IsZero() || decision.Due.Before(p.dueAt)) {
			p.dueAt = decision.Due
		}
	}
}

// wait returns the strongest reason that the decisions give a run to go on.
func (p *poller) wait() (wait gate.Wait) {
	if !p.stored {
		return gate.NoWait
	}
	anyWait, queued := gate.NoWait, false
	for workload, decision := range p.decisions {
		anyWait = max(anyWait, decision.Wait)
		if p.store.Attends(workload) || decision.Attempt != nil && p.store.Only.Includes(workload, decision.Attempt.Causes) {
			wait, queued = max(wait, decision.Wait), queued || slices.Contains(waitsForOthers, decision.Reason)
		}
	}
	if queued {
		return anyWait
	}
	return wait
}

// waitsForOthers holds the reasons that the end of another workload's rollout may change.
var waitsForOthers = []checks.Reason{
	gate.ReasonAwaitingCanary, gate.ReasonAwaitingPredecessor, gate.ReasonConcurrencyLimit,
}
