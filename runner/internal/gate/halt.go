package gate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// haltAllAt is the number of halted sources at which the fault is taken to lie
// elsewhere, and every restart stops.
const haltAllAt = 3

const hintHalted = "correct the source, and the failed workload goes first; or run driftmend resume"

// halt is a failed attempt that holds back a source.
type halt struct {
	workload checks.Object
	attempt  ledger.Attempt
	// recovering is set once the source has changed again, while the failed
	// workload shows whether that helps.
	recovering bool
}

// reviewHalt lifts a workload's halt if it may, and else puts it in force.
func (p *planner) reviewHalt(workload checks.Object) {
	h := halt{workload: workload, attempt: p.history(workload).Last()}
	state, inScope := p.Workloads[workload]
	gone := inScope && state.gone(h.attempt)
	visible := inScope && !gone && state.Err == nil
	requested := state.Request != nil
	moved := p.sourceChangedSince(h.attempt.Causes)
	watched := p.anyWatched(h.attempt.Causes)
	rolledOut := visible && !requested && state.WithoutDeleted(p.Now).Remaining(min(h.attempt.Pods, state.Workload.Desired), 0, p.Now) == ""

	switch {
	case gone && (moved || !watched && !p.anyRecorded(h.attempt.Causes)),
		visible && h.attempt.Failure.Reason == ReasonIneffective && p.cured(workload, h.attempt),
		rolledOut && (moved || !watched && len(p.Workloads[workload].Unhealthy) == 0),
		visible && moved && (state.Workload.Paused || state.Workload.OnDelete):
		p.mark(workload, ledger.Closed)
		return
	case visible && moved && requested:
		h.recovering = true
		p.retrying.Insert(workload)
	case visible && moved && crashIn(state.Current) == "" && p.Now.Sub(lastProgress(h.attempt, state)) <= p.Deadline:
		h.recovering = true
		p.plan.Decisions[workload] = Decision{
			Status: checks.Pending, Reason: ReasonRollingOut, Attempt: &h.attempt, Wait: ForRollout, Next: Poll,
			Message: describe(workload, h.attempt) + " had failed, and is going on with the source's new content",
		}
	case inScope:
		p.plan.Decisions[workload] = Decision{
			Status: checks.Failed, Reason: h.attempt.Failure.Reason, Attempt: &h.attempt, Hint: hintHalted,
			Message: fmt.Sprintf("%s failed: %s; restarts for %s are halted", describe(workload, h.attempt), h.attempt.Failure.Message, sources(h.attempt.Causes)),
		}
	}
	for _, cause := range h.attempt.Causes {
		if other, halted := p.halts[cause.Source]; !halted || other.recovering {
			p.halts[cause.Source] = h
		}
	}
}

func lastProgress(failed ledger.Attempt, state WorkloadState) time.Time {
	latest := failed.Failure.At
	for _, pod := range state.Current {
		latest = slices.MaxFunc([]time.Time{latest, pod.Created, pod.Since}, time.Time.Compare)
	}
	return latest
}

// anyRecorded also holds for a source that this run could not read, or does not track.
func (p *planner) anyRecorded(causes []ledger.Cause) bool {
	return slices.ContainsFunc(causes, func(cause ledger.Cause) bool { return p.Recorded[cause.Source].Salt != nil })
}

func (p *planner) anyWatched(causes []ledger.Cause) bool {
	return slices.ContainsFunc(causes, func(cause ledger.Cause) bool { return len(p.Versions[sourceKeyOf(cause)]) > 0 })
}

// cured reports whether every check that found a restart useless has run, and
// is content now.
func (p *planner) cured(workload checks.Object, attempt ledger.Attempt) bool {
	return !slices.ContainsFunc(attempt.Recheck, func(check string) bool {
		return !slices.Contains(p.Checks, check) || slices.ContainsFunc(p.Workloads[workload].Unhealthy, func(c UnhealthyFinding) bool { return c.Check == check })
	})
}

// halted rules on a request that someone else's failure holds back.
func (p *planner) halted(request Request) Decision {
	retrying := p.retrying.Has(request.Workload.Object)
	var awaited Decision
	for _, cause := range request.Causes {
		switch h, isHalted := p.halts[cause.Source]; {
		case isHalted && h.recovering:
			awaited = pending(ReasonAwaitingCanary, "it waits for "+h.workload.String()+", which failed before, to go first")
		case isHalted:
			return Decision{
				Status: checks.Failed, Reason: ReasonHalted, Hint: hintHalted,
				Message: fmt.Sprintf("restarts for %s are halted, since %s failed: %s", cause.Source, describe(h.workload, h.attempt), h.attempt.Failure.Message),
			}
		}
	}
	if retrying {
		return Decision{}
	}
	inForce := 0
	for _, h := range p.halts {
		if !h.recovering {
			inForce++
		}
	}
	if inForce >= haltAllAt {
		return Decision{
			Status: checks.Failed, Reason: ReasonHalted, Message: fmt.Sprintf("all restarts are halted, because rollouts failed for %d different sources", inForce),
			Hint: "driftmend status lists them, and driftmend resume lifts them",
		}
	}
	return awaited
}

func sources(causes []ledger.Cause) string {
	var names []string
	for _, cause := range causes {
		if name := cause.Source.String(); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}
