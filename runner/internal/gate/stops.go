package gate

import (
	"cmp"
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// failuresPerNamespace is the number of failed workloads at which the fault is taken
// to lie in their namespace, and all of its restarts stop.
const failuresPerNamespace = 3

// stops is all that holds back restarts because others went wrong. The gate and driftmend status both go by it.
type stops struct {
	// all holds the halts in the order in which they were added.
	all []halt
	// bySource holds the one that holds back a source or, with no namespace, all of its copies.
	bySource map[checks.Object]halt
	// failed holds each namespace's failed workloads, less those that are recovering.
	failed map[string][]checks.Object
	// tripped holds the workloads whose trouble has tripped the breaker.
	tripped []trouble
}

func newStops() stops {
	return stops{bySource: map[checks.Object]halt{}, failed: map[string][]checks.Object{}}
}

func (s *stops) add(h halt) {
	for _, cause := range h.Causes {
		reach := cause.Source
		if cause.Fingerprint != nil {
			reach.Namespace = ""
		}
		if other, halted := s.bySource[reach]; !halted || other.recovering {
			s.bySource[reach] = h
		}
	}
	if !h.recovering && h.Breaker != ledger.Excused {
		s.failed[h.Workload.Namespace] = append(s.failed[h.Workload.Namespace], h.Workload)
	}
	s.all = append(s.all, h)
}

// of returns the halt on a source, or on all of its copies.
func (s *stops) of(source checks.Object) (halt, bool) {
	if h, found := s.bySource[source]; found {
		return h, true
	}
	h, found := s.bySource[checks.Object{Kind: source.Kind, Name: source.Name}]
	return h, found
}

// ofNamespace returns the stop of a namespace in which too many workloads have failed.
func (s *stops) ofNamespace(namespace string) (Stop, bool) {
	if failed := s.failed[namespace]; len(failed) >= failuresPerNamespace {
		return namespaceStop(failed), true
	}
	return Stop{}, false
}

// stopped returns the decision on a request that a stop holds back. It takes a hint of its own: the stop's
// hint is for an operator, and a decision ends up in an Event, whose reader may have no rights beyond that
// namespace.
func (s *stops) stopped(status checks.Status, stop Stop, hint string) Decision {
	decision := Decision{Status: status, Reason: ReasonHalted, Message: stop.Message, Hint: hint}
	for _, h := range s.all {
		if !h.liftsAt.IsZero() && slices.Contains(stop.Workloads, h.Workload) {
			decision.Due = earliest(cmp.Or(decision.Due, h.liftsAt), h.liftsAt)
		}
	}
	return decision
}
