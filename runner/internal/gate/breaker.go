package gate

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// trouble is a rollout that has failed or is blocked, and has not recovered.
type trouble struct {
	workload checks.Object
	since    time.Time
	blocked  bool
}

func troubleOf(workload checks.Object, attempt ledger.Attempt) (t trouble, is bool) {
	switch {
	case attempt.Breaker == ledger.Excused:
	case attempt.State == ledger.Halting:
		return trouble{workload: workload, since: attempt.Failure.At}, true
	case attempt.Blocked():
		return trouble{workload: workload, since: attempt.Standstill.Since, blocked: true}, true
	}
	return trouble{}, false
}

// reviewBreaker trips the breaker for as long as enough namespaces have trouble that
// began together. It marks those attempts, since driftmend status knows no policy.
func (s *halts) reviewBreaker() {
	var all []trouble
	for _, workload := range s.recorded {
		if t, is := troubleOf(workload, s.last(workload)); is {
			all = append(all, t)
		}
	}
	s.tripped = s.Breaker.together(all)
	members := sets.New[checks.Object]()
	for _, t := range s.tripped {
		members.Insert(t.workload)
	}
	for _, workload := range s.recorded {
		switch marked := s.last(workload).Breaker == ledger.Tripped; {
		case members.Has(workload) && !marked:
			s.amend(workload, func(a *ledger.Attempt) { a.Breaker = ledger.Tripped })
		case marked && !members.Has(workload):
			s.amend(workload, func(a *ledger.Attempt) { a.Breaker = "" })
		}
	}
}

// together returns the troubles that lie in a span of Within with those of enough other namespaces.
func (b Breaker) together(all []trouble) (found []trouble) {
	if b.Namespaces == 0 {
		return nil
	}
	slices.SortStableFunc(all, func(a, b trouble) int { return a.since.Compare(b.since) })
	// The span is all[first:last+1]. Those before taken are in found, or never will be.
	inSpan := map[string]int{}
	first, taken := 0, 0
	for last, t := range all {
		inSpan[t.workload.Namespace]++
		for ; t.since.Sub(all[first].since) > b.Within; first++ {
			namespace := all[first].workload.Namespace
			inSpan[namespace]--
			if inSpan[namespace] == 0 {
				delete(inSpan, namespace)
			}
		}
		if len(inSpan) >= b.Namespaces {
			found = append(found, all[max(first, taken):last+1]...)
			taken = last + 1
		}
	}
	return found
}

// breakerStatus is pending while the breaker rests on blocked rollouts that are short of
// their deadline. A cluster autoscaler that needs a few minutes should page nobody.
func (s *halts) breakerStatus() checks.Status {
	lasting := slices.DeleteFunc(slices.Clone(s.tripped), func(t trouble) bool {
		return t.blocked && s.Now.Sub(t.since) <= s.Deadline
	})
	if len(s.Breaker.together(lasting)) == 0 {
		return checks.Pending
	}
	return checks.Failed
}
