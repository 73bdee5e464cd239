package gate

import (
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// failuresPerNamespace is the number of failed workloads at which the fault is taken
// to lie in their namespace, and all of its restarts stop.
const failuresPerNamespace = 3

// stops is all that holds back restarts because others went wrong.
type stops struct {
	// halts holds the failure that holds back a source or, with no namespace, all of its copies.
	halts map[checks.Object]halt
	// failed holds each namespace's failed workloads, less those that are recovering.
	failed map[string][]checks.Object
	// tripped holds the workloads whose trouble has tripped the breaker.
	tripped []trouble
	// lifting holds when each halt whose workload is well again will end.
	lifting map[checks.Object]time.Time
}

func newStops() stops {
	return stops{halts: map[checks.Object]halt{}, failed: map[string][]checks.Object{}, lifting: map[checks.Object]time.Time{}}
}

func (s *stops) addHalt(h halt) {
	for _, cause := range h.attempt.Causes {
		reach := cause.Source
		if cause.Fingerprint != nil {
			reach.Namespace = ""
		}
		if other, halted := s.halts[reach]; !halted || other.recovering {
			s.halts[reach] = h
		}
	}
	if !h.recovering && h.attempt.Breaker != ledger.Excused {
		s.failed[h.workload.Namespace] = append(s.failed[h.workload.Namespace], h.workload)
	}
	if !h.liftsAt.IsZero() {
		s.lifting[h.workload] = h.liftsAt
	}
}

func (s *stops) haltOf(source checks.Object) (h halt, found bool) {
	if h, found = s.halts[source]; !found {
		h, found = s.halts[checks.Object{Kind: source.Kind, Name: source.Name}]
	}
	return h, found
}

// halted rules on a request that someone else's failure holds back. A failed workload whose source
// was corrected, and those that it follows, pass all but that source's halts, or nothing could recover.
func (p *planner) halted(request Request) Decision {
	workload := request.Workload.Object
	recovers := p.retrying.Has(workload) || p.precedesRetry(workload)
	var awaited Decision
	for _, cause := range request.Causes {
		h, isHalted := p.haltOf(cause.Source)
		switch {
		case !isHalted, h.recovering && p.awaitsPredecessor(h.workload):
		case h.recovering:
			awaited = pending(ReasonAwaitingCanary, "it waits for "+h.workload.String()+", which failed before, to go first")
		// Otherwise two copies that failed at once would each wait for the other to be corrected.
		case recovers && h.workload.Namespace != workload.Namespace:
		default:
			decision := p.stopped(checks.Failed, haltStop(h, []ledger.Cause{cause}), teamCure(h, workload.Namespace))
			if h.attempt.Failure.Reason == ReasonRolloutFailed && slices.ContainsFunc(h.attempt.Causes, func(failed ledger.Cause) bool {
				return sameVersion(failed, cause) || matches(failed.Fingerprint, request, cause)
			}) {
				decision.Message, decision.Evidence = decision.Message+"; "+p.exposure(request), p.mountedFiles(request, cause)
			}
			return decision
		}
	}
	switch failed := p.failed[workload.Namespace]; {
	case recovers:
		return Decision{}
	case len(failed) >= failuresPerNamespace:
		return p.stopped(checks.Failed, namespaceStop(failed), namespaceCure(resumeCommand(failed[0], p.history(failed[0]).Last())+"; likewise for the others"))
	case len(p.tripped) > 0:
		return p.stopped(p.breakerStatus(), breakerStop(p.tripped), "restarts go on as those rollouts recover; or "+askOperator+"run driftmend resume")
	}
	return awaited
}

// newPodsGetIt is why a workload that is spared a bad value is not safe from it.
const newPodsGetIt = "any pod or container that starts now gets the new value"

// exposure says how much a halt spares a workload.
func (p *planner) exposure(request Request) string {
	if crash := crashIn(p.Workloads[request.Workload.Object].Live()); crash != "" {
		return newPodsGetIt + ", and " + crash
	}
	return "its running pods are spared, but " + newPodsGetIt
}

// mountedFiles says whether a halted value has reached running pods all the same.
func (p *planner) mountedFiles(request Request, cause ledger.Cause) string {
	switch {
	case len(request.Labels) == 0:
		// Only the check that asks with labels knows how the pods read the source.
		return ""
	case !slices.Contains(request.Mounted, cause.Source):
		return "its running pods have no mounted file that follows the source"
	case p.Now.Sub(cause.Changed) < checks.KubeletRefresh:
		return "its mounted files have the new value already, or will by " + cause.Changed.Add(checks.KubeletRefresh).UTC().Format(time.RFC3339)
	}
	return "its mounted files already have the new value"
}

// reportUnwellUsers decides about the workloads that a halt could not spare: their pods have
// started on the halted value by themselves, as after a drain, so no check asks for a restart.
func (p *planner) reportUnwellUsers() {
	for workload, state := range p.Workloads {
		for _, source := range state.UnwellWith {
			h, isHalted := p.haltOf(source)
			if !isHalted || h.recovering || p.sourceChangedSince(h.attempt.Causes) || state.Err != nil || p.plan.Decisions[workload].Status != "" {
				continue
			}
			decision := p.stopped(checks.Failed, haltStop(h, []ledger.Cause{{Input: checks.Input{Source: source}}}), teamCure(h, workload.Namespace))
			trouble := crashIn(state.Live())
			if trouble == "" {
				// They may only be starting, or be up between two crashes.
				decision.Status, trouble = checks.Pending, "one is unready, or has crashed lately"
			}
			decision.Message, decision.AboutPods = "that value is halted, and "+trouble+"; "+decision.Message, true
			p.plan.Decisions[workload] = decision
		}
	}
}

// stopped takes a hint of its own. That of the stop is for an operator, and a decision
// ends up in an Event, whose reader may have no rights beyond that namespace.
func (s *stops) stopped(status checks.Status, stop Stop, hint string) Decision {
	decision := Decision{Status: status, Reason: ReasonHalted, Message: stop.Message, Hint: hint}
	for _, workload := range stop.Workloads {
		if at, lifts := s.lifting[workload]; lifts && (decision.Due.IsZero() || at.Before(decision.Due)) {
			decision.Due = at
		}
	}
	return decision
}
