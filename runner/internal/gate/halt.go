package gate

import (
	"fmt"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/method"
)

// halt is a ledger.Halt with what this run sees of its workload.
type halt struct {
	ledger.Halt
	// recovering is set once the source has changed again, while the failed
	// workload shows whether that helps.
	recovering bool
	// gone is set if the failed workload has been deleted.
	gone bool
	// liftsAt, unless zero, is when it ends if the workload stays well.
	liftsAt time.Time
}

// halts lifts the halts that may end, and holds those that stay in force.
type halts struct {
	*draft
	stops
}

func newHalts(d *draft) *halts { return &halts{d, newStops()} }

// review lifts a workload's halt if it may, and else puts it in force.
func (s *halts) review(workload checks.Object) {
	s.resumeIfAsked(workload)
	failed, found := s.history(workload).Halt()
	if !found {
		return
	}
	h := halt{Halt: failed}
	state, inScope := s.Workloads[workload]
	// A workload that is created again, as by a restore, starts on the halted content, and so answers for the halt.
	gone := inScope && state.absent()
	visible := inScope && !gone && state.Err == nil
	requested := state.Request != nil
	sourceChanged := s.sourceChangedSince(h.Causes)
	watched := s.anyWatched(h.Causes)
	h.gone = gone || !inScope && h.Breaker == ledger.Excused
	rolledOut := visible && s.hasRolledOut(state, h.Attempt)
	if rolledOut {
		h.liftsAt = s.endOfRecovery(workload, h.Attempt)
	}

	cured := visible && h.Failure.Reason == ReasonIneffective && s.cured(workload, h.Attempt)
	recovered := rolledOut && (sourceChanged || !watched && len(state.Unhealthy) == 0)
	stayedWell := !h.liftsAt.IsZero() && !s.Now.Before(h.liftsAt)
	corrected := visible && sourceChanged

	switch {
	case gone && (sourceChanged || !watched && !s.anyRecorded(h.Causes)):
		// Nothing has cleared its content, so copies of that stay known as bad.
		s.mark(workload, ledger.Closed)
		return
	case cured, recovered, stayedWell, corrected && s.cannotGoFirst(state, h.Attempt):
		s.lift(workload)
		return
	case corrected && requested:
		h.recovering = true
		s.retrying.Insert(workload)
	case corrected && crashIn(state.Current) == "" && s.Now.Sub(lastChange(h.Attempt, state)) <= s.Deadline:
		h.recovering = true
		s.plan.Decisions[workload] = Decision{
			Status: checks.Pending, Reason: ReasonRollingOut, Attempt: &h.Attempt, Wait: ForRollout, Next: Poll,
			Message: method.Of(workload, h.Attempt).String() + " had failed, and is going on with the source's new content",
		}
	case inScope:
		decision := Decision{
			Status: checks.Failed, Reason: h.Failure.Reason, Attempt: &h.Attempt,
			Hint: teamCure(h, workload.Namespace), Due: h.liftsAt, Evidence: whoAndWhy(h.Attempt, state.Current),
			Message: fmt.Sprintf("%s failed: %s; restarts for %s are halted",
				method.Of(workload, h.Attempt).String(), h.Failure.Message, sources(h.Causes)),
		}
		if !h.liftsAt.IsZero() {
			decision.Evidence = prose.Clauses(decision.Evidence,
				"its pods are ready now, and if they stay so the halt lifts at "+prose.Time(h.liftsAt))
		}
		s.plan.Decisions[workload] = decision
	}
	if gone && h.Breaker != ledger.Excused {
		// It can never recover, so it must not keep its namespace or the cluster stopped.
		s.amend(workload, func(a *ledger.Attempt) { a.Breaker = ledger.Excused })
		h.Breaker = ledger.Excused
	}
	s.add(h)
}

// cannotGoFirst reports whether a failed workload is kept from taking its corrected source, so
// that others must not wait for it. A team's windows may keep its own namespace waiting, but no other.
func (s *halts) cannotGoFirst(state WorkloadState, failed ledger.Attempt) bool {
	if state.Workload.Frozen() || s.teams.objection(state).Status != "" {
		return true
	}
	return failed.FailedOnCopy() && newCalendar(s.Windows).closedUntil(s.Now).IsZero() &&
		s.teams.outsideWindows(state).Status != ""
}

// hasRolledOut reports whether a failed attempt has come to its end after all.
func (s *halts) hasRolledOut(state WorkloadState, failed ledger.Attempt) bool {
	if crashIn(state.Current) != "" || anyOnCopy(state.Current, failed.Causes) && !s.sourceChangedSince(failed.Causes) {
		return false
	}
	how := method.Of(state.Workload.Object, failed)
	if how.Extent() == method.PodByPod && !s.sourceChangedSince(failed.Causes) {
		// Its halt keeps the other pods from being evicted, so it is judged by the pods replaced so far.
		successors := how.Sort(state.Rollout).Current
		return len(successors) > 0 && ready(successors) == len(successors)
	}
	want := min(failed.Pods, state.Workload.Desired)
	return state.Request == nil && state.WithoutDeleted(s.Now).Remaining(want, 0, s.Now) == ""
}

// endOfRecovery returns when a failed workload that is rolled out will have been
// well for long enough to lift its halt. It is zero if it is not well.
func (s *halts) endOfRecovery(workload checks.Object, failed ledger.Attempt) time.Time {
	state := s.Workloads[workload]
	if ready(state.Current) == 0 || !s.cured(workload, failed) {
		return time.Time{}
	}
	pods := method.Of(workload, failed).Sort(state.Rollout)
	since := earliest(readySince(pods, max(min(failed.Pods, state.Workload.Desired), 1)), s.Now)
	// The dates are cut to whole seconds, hence the extra one.
	return latest(since, earliest(failed.Failure.At, s.Now)).Add(max(s.Probation, s.Soak) + time.Second)
}

// lift ends a halt. Content that has been corrected stays known as bad, for its copies in other namespaces.
func (s *halts) lift(workload checks.Object) {
	s.amend(workload, func(a *ledger.Attempt) {
		a.State, a.Breaker = ledger.Closed, ""
		a.Causes = withoutFingerprints(a.Causes, func(cause ledger.Cause) bool {
			return !s.sourceChangedSince([]ledger.Cause{cause})
		})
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

// anyRecorded reports whether some workload still refers to a source of causes, even one that this run
// could not read or does not track.
func (s *halts) anyRecorded(causes []ledger.Cause) bool {
	return slices.ContainsFunc(causes, func(cause ledger.Cause) bool { return s.Recorded[cause.Source] != nil })
}

func (s *halts) anyWatched(causes []ledger.Cause) bool {
	return slices.ContainsFunc(causes, func(cause ledger.Cause) bool { return len(s.Versions[KeyOf(cause)]) > 0 })
}

// cured reports whether every check that must find an attempt's pods healthy has run, and does.
func (s *halts) cured(workload checks.Object, attempt ledger.Attempt) bool {
	return !slices.ContainsFunc(attempt.Recheck, func(check string) bool {
		isFromCheck := func(finding UnhealthyFinding) bool { return finding.Check == check }
		return !slices.Contains(s.Checks, check) || slices.ContainsFunc(s.Workloads[workload].Unhealthy, isFromCheck)
	})
}

// reportUnwellUsers decides about the workloads that a halt could not spare: their pods have
// started on the halted value by themselves, as after a drain, so no check asks for a restart.
func (s *halts) reportUnwellUsers() {
	for workload, state := range s.Workloads {
		for _, source := range state.UnwellWith {
			h, isHalted := s.of(source)
			stillHalted := isHalted && !h.recovering && !s.sourceChangedSince(h.Causes)
			decided := s.plan.Decisions[workload].Status != ""
			if !stillHalted || state.Err != nil || decided {
				continue
			}
			stop := haltStop(h, []ledger.Cause{{Input: checks.Input{Source: source}}})
			decision := s.stopped(checks.Failed, stop, teamCure(h, workload.Namespace))
			trouble := crashIn(state.Live())
			if trouble == "" {
				// They may only be starting, or be up between two crashes.
				decision.Status = checks.Pending
				trouble = "one is unready, or has crashed lately"
			}
			decision.Message = "that value is halted, and " + trouble + "; " + decision.Message
			decision.AboutPods = true
			s.plan.Decisions[workload] = decision
		}
	}
}
