package gate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/method"
)

const (
	// blockedAfter is how long an obstacle must last. A pod is often unschedulable
	// for a moment, until the one that it replaces has gone.
	blockedAfter = 15 * time.Second
	// yieldAfter is how long any rollout may stand still before other namespaces get its slot.
	yieldAfter = 2 * time.Minute
)

// judgeUnfinished tells a rollout that is slow from one that its causes have broken,
// and from one that is blocked. remaining is what it still lacks.
func (r *review) judgeUnfinished(remaining string) {
	state := r.Workloads[r.workload]
	leftovers := leftBehind(r.history(r.workload), r.rollout)
	if len(leftovers) > 0 && (r.rollout.Workload.Ordered || r.still() >= blockedAfter) {
		r.plan.Evict[r.workload] = leftovers[0]
	}
	if next := nextToEvict(r.awaited(), r.Now); next != nil && r.method.Extent() == method.PodByPod {
		if at := r.nextEvictionAt(); r.Now.Before(at) {
			r.noteStandstill(obstacle{})
			r.underWay(fmt.Sprintf("its first new pod must stay ready for %s", r.Soak), Poll, ForRollout, at)
			return
		}
		// If it has stood still, that is only because no run was there to go on.
		r.plan.Evict[r.workload] = next
		if state.EvictionErr == nil {
			r.moved, r.changed = r.Now, r.Now
			r.noteStandstill(obstacle{})
			r.underWay(remaining, Poll, ForRollout, time.Time{})
			return
		}
	}
	unready := where(r.users(), func(pod *apps.Pod) bool {
		return !pod.Ready && pod.Stuck == nil && state.Clues.nodeDown(pod) == ""
	})
	if len(unready) > 0 {
		r.judgeUnready(unready, remaining)
		return
	}

	o := findObstacle(r.rollout, state, r.plan.Evict[r.workload], r.moved, r.Now)
	patience := min(blockedAfter, r.Deadline)
	if o.mayPass {
		patience = r.Deadline / 2
	}
	stillBlocked := r.attempt.Blocked() && !r.moved.After(r.attempt.Standstill.Since)
	switch {
	case r.still() >= patience || stillBlocked || r.overdue():
		r.noteStandstill(o)
		r.blocked(o)
	case o.reported && !o.mayPass:
		r.noteStandstill(obstacle{})
		r.blocked(o)
	default:
		r.noteStandstill(obstacle{})
		r.underWay(remaining, Poll, ForRollout, r.nextThreshold(patience))
	}
}

// judgeUnready decides about a rollout that waits for new pods which have started with its causes.
func (r *review) judgeUnready(unready []*apps.Pod, remaining string) {
	if r.attempt.Blocked() {
		// What blocked it has gone only now, so these pods get the whole deadline.
		r.moved, r.changed = r.Now, r.Now
		r.update(func(a *ledger.Attempt) { a.Progress.At = stamp(r.Now) })
	}
	r.noteStandstill(obstacle{})
	if !r.overdue() {
		r.underWay(cmp.Or(refusalIn(unready[0]), remaining), Poll, ForRollout, r.nextThreshold(r.Deadline))
		return
	}
	// A pod that turned unready only after the deadline, while no run was observing it, had taken the change well.
	inTime := where(unready, func(pod *apps.Pod) bool {
		return !pod.Since.After(r.moved.Add(r.Deadline)) || pod.Since.After(r.Now)
	})
	if len(inTime) == 0 && r.attempt.Steady.Seen.IsZero() {
		r.mark(r.workload, ledger.Closed)
		return
	}
	limit := fmt.Sprintf("it was not done in %s from its last progress", r.Deadline)
	if r.still() <= r.Deadline {
		limit = "it exceeded its progressDeadlineSeconds"
	}
	r.fail(r.workload, ReasonRolloutFailed, limit+": "+whyUnready(slices.Concat(inTime, unready)[0]))
}

// overdue reports whether our deadline has passed since the last progress, or the workload's own has.
func (r *review) overdue() bool {
	return r.still() > r.Deadline || !r.rollout.Workload.StalledAt.Before(r.moved)
}

// nextThreshold returns when the rollout, if it does not move, will have stood still for patience or will
// yield its slot.
func (r *review) nextThreshold(patience time.Duration) time.Time {
	if yields := r.changed.Add(yieldAfter); r.Now.Before(yields) {
		return earliest(yields, r.moved.Add(patience))
	}
	return r.moved.Add(patience)
}

// noteStandstill stores whether the rollout stands still, so that runs which do not observe
// it know of that. The first obstacle is kept: Kubernetes rewords its reason at each retry.
func (r *review) noteStandstill(o obstacle) {
	var now *ledger.Standstill
	if o.what != "" {
		now = &ledger.Standstill{Since: r.moved.UTC(), Obstacle: o.what, Cure: o.cure}
	} else if r.Now.Sub(r.changed) >= yieldAfter {
		now = &ledger.Standstill{Since: r.changed.UTC()}
	}
	was := r.attempt.Standstill
	beganOrEnded := (was == nil) != (now == nil)
	changed := was != nil && now != nil && (r.attempt.Blocked() != (o.what != "") || now.Since.After(was.Since))
	if beganOrEnded || changed {
		r.update(func(a *ledger.Attempt) { a.Standstill, a.Breaker = now, "" })
	}
}

// blocked has a run wait for a blocked rollout only while that may well pass, or
// while its deadline is yet to come in this run.
func (r *review) blocked(o obstacle) {
	deadline := r.moved.Add(r.Deadline)
	decision := Decision{
		Status: checks.Pending, Reason: ReasonRolloutBlocked, Attempt: new(r.attempt), Due: deadline,
		Message: r.method.String() + " is blocked: " + o.what, Hint: o.cure, Evidence: r.Workloads[r.workload].Clues.Unread,
	}
	switch {
	case r.overdue():
		decision.Status, decision.Due = checks.Drifted, time.Time{}
	case !r.attempt.Blocked():
		decision.Wait, decision.Next = ForRollout, Poll
		decision.Due = r.moved.Add(min(blockedAfter, r.Deadline))
	case r.still() < yieldAfter || r.lastsUntil(deadline):
		decision.Wait, decision.Next = ForRollout, Poll
	}
	// Our eviction is about to free it.
	if r.plan.Evict[r.workload] != nil && r.Workloads[r.workload].EvictionErr == nil {
		decision.Wait, decision.Next = ForRollout, Poll
	}
	r.plan.Decisions[r.workload] = decision
}
