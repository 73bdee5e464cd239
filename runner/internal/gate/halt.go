package gate

import (
	"fmt"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// halt is a failed attempt that holds back a source.
type halt struct {
	workload checks.Object
	attempt  ledger.Attempt
	// recovering is set once the source has changed again, while the failed
	// workload shows whether that helps.
	recovering bool
	// gone is set if the failed workload has been deleted.
	gone bool
	// liftsAt, unless zero, is when it ends if the workload stays well.
	liftsAt time.Time
}

// reviewProbation fails an attempt that was done, if its pods have begun to crash.
func (p *planner) reviewProbation(workload checks.Object) {
	attempt := p.history(workload).Last()
	state, inScope := p.Workloads[workload]
	if !inScope || state.gone(attempt) {
		return
	}
	if state.Err != nil {
		p.plan.Decisions[workload] = Decision{Status: checks.Unknown, Err: state.Err, Attempt: &attempt}
		return
	}
	// After someone else's deploy, a crash says nothing about our change.
	ours := state.shows(attempt) && !state.overtaken(attempt)
	if crash := crashIn(usersOf(attempt, PodsOf(attempt, state.Rollout))); ours && crash != "" && !attempt.WasCrashing {
		p.fail(workload, ReasonRolloutFailed, "after it had been ready, "+crash)
	}
}

// reviewHalt lifts a workload's halt if it may, and else puts it in force.
func (p *planner) reviewHalt(workload checks.Object) {
	h := halt{workload: workload, attempt: p.history(workload).Last()}
	state, inScope := p.Workloads[workload]
	// A workload that is created again, as by a restore, starts on the halted content, and so answers for the halt.
	gone := inScope && state.absent()
	visible := inScope && !gone && state.Err == nil
	requested := state.Request != nil
	moved := p.sourceChangedSince(h.attempt.Causes)
	watched := p.anyWatched(h.attempt.Causes)
	h.gone = gone || !inScope && h.attempt.Breaker == ledger.Excused
	rolledOut := visible && p.hasRolledOut(state, h.attempt)
	if rolledOut {
		h.liftsAt = p.endOfRecovery(workload, h.attempt)
	}

	switch {
	case gone && (moved || !watched && !p.anyRecorded(h.attempt.Causes)):
		// Nothing has cleared its content, so copies of that stay known as bad.
		p.mark(workload, ledger.Closed)
		return
	case visible && h.attempt.Failure.Reason == ReasonIneffective && p.cured(workload, h.attempt),
		rolledOut && (moved || !watched && len(state.Unhealthy) == 0),
		!h.liftsAt.IsZero() && !p.Now.Before(h.liftsAt),
		visible && moved && p.cannotGoFirst(state, h.attempt):
		p.lift(workload)
		return
	case visible && moved && requested:
		h.recovering = true
		p.retrying.Insert(workload)
	case visible && moved && crashIn(state.Current) == "" && p.Now.Sub(lastChange(h.attempt, state)) <= p.Deadline:
		h.recovering = true
		p.plan.Decisions[workload] = Decision{
			Status: checks.Pending, Reason: ReasonRollingOut, Attempt: &h.attempt, Wait: ForRollout, Next: Poll,
			Message: describe(workload, h.attempt) + " had failed, and is going on with the source's new content",
		}
	case inScope:
		decision := Decision{
			Status: checks.Failed, Reason: h.attempt.Failure.Reason, Attempt: &h.attempt, Hint: teamCure(h, workload.Namespace), Due: h.liftsAt,
			Message: fmt.Sprintf("%s failed: %s; restarts for %s are halted", describe(workload, h.attempt), h.attempt.Failure.Message, sources(h.attempt.Causes)),
		}
		if !h.liftsAt.IsZero() {
			decision.Evidence = "its pods are ready now, and if they stay so the halt lifts at " + h.liftsAt.UTC().Format(time.RFC3339)
		}
		p.plan.Decisions[workload] = decision
	}
	if gone && h.attempt.Breaker != ledger.Excused {
		// It can never recover, so it must not keep its namespace or the cluster stopped.
		p.amend(workload, func(a *ledger.Attempt) { a.Breaker = ledger.Excused })
		h.attempt.Breaker = ledger.Excused
	}
	p.addHalt(h)
}

// cannotGoFirst reports whether a failed workload is kept from taking its corrected source, so
// that others must not wait for it. A team's windows may keep its own namespace waiting, but no other.
func (p *planner) cannotGoFirst(state WorkloadState, failed ledger.Attempt) bool {
	if state.Workload.Frozen() || p.teams.objection(state).Status != "" {
		return true
	}
	return failed.FailedOnCopy() && closedUntil(p.Windows, p.Now).IsZero() && p.teams.outsideWindows(state).Status != ""
}

// hasRolledOut reports whether a failed attempt has come to its end after all.
func (p *planner) hasRolledOut(state WorkloadState, failed ledger.Attempt) bool {
	if crashIn(state.Current) != "" {
		return false
	}
	if evictsAll(failed) && !p.sourceChangedSince(failed.Causes) {
		// Its halt keeps the other pods from being evicted, so the new ones must speak for it.
		successors := PodsOf(failed, state.Rollout).Current
		return len(successors) > 0 && ready(successors) == len(successors)
	}
	return state.Request == nil && state.WithoutDeleted(p.Now).Remaining(min(failed.Pods, state.Workload.Desired), 0, p.Now) == ""
}

// endOfRecovery returns when a failed workload that is rolled out will have been
// well for long enough to lift its halt. It is zero if it is not well.
func (p *planner) endOfRecovery(workload checks.Object, failed ledger.Attempt) time.Time {
	state := p.Workloads[workload]
	if ready(state.Current) == 0 || !p.cured(workload, failed) {
		return time.Time{}
	}
	since := earliest(readySince(PodsOf(failed, state.Rollout), max(min(failed.Pods, state.Workload.Desired), 1)), p.Now)
	// The dates are cut to whole seconds, hence the extra one.
	return latest(since, earliest(failed.Failure.At, p.Now)).Add(max(p.Probation, p.Soak) + time.Second)
}

// lift ends a halt. Content that has been corrected stays known as bad, for its copies in other namespaces.
func (p *planner) lift(workload checks.Object) {
	p.amend(workload, func(a *ledger.Attempt) {
		a.State, a.Breaker = ledger.Closed, ""
		a.Causes = withoutFingerprints(a.Causes, func(cause ledger.Cause) bool { return !p.sourceChangedSince([]ledger.Cause{cause}) })
	})
}

// lastChange returns when a failed workload's new pods last did anything.
func lastChange(failed ledger.Attempt, state WorkloadState) time.Time {
	at := failed.Failure.At
	for _, pod := range state.Current {
		at = latest(at, pod.Created, pod.Since)
	}
	return at
}

// anyRecorded also holds for a source that this run could not read, or does not track.
func (p *planner) anyRecorded(causes []ledger.Cause) bool {
	return slices.ContainsFunc(causes, func(cause ledger.Cause) bool { return p.Recorded[cause.Source] != nil })
}

func (p *planner) anyWatched(causes []ledger.Cause) bool {
	return slices.ContainsFunc(causes, func(cause ledger.Cause) bool { return len(p.Versions[sourceKeyOf(cause)]) > 0 })
}

// cured reports whether every check that must find an attempt's pods healthy has run, and does.
func (p *planner) cured(workload checks.Object, attempt ledger.Attempt) bool {
	return !slices.ContainsFunc(attempt.Recheck, func(check string) bool {
		return !slices.Contains(p.Checks, check) || slices.ContainsFunc(p.Workloads[workload].Unhealthy, func(c UnhealthyFinding) bool { return c.Check == check })
	})
}
