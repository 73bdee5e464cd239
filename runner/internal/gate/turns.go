package gate

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/turns"
)

// turnsTaken is how many turns a namespace has had, and when it had the last.
type turnsTaken struct {
	last  time.Time
	count int
}

// inTurn yields requests as the namespaces take turns: first the one with the fewest
// rollouts under way, then the one that has waited longest for a turn, then the one with
// the oldest change. It sees what the caller has reserved in between.
func (s *slots) inTurn(requests []Request, isAwaited func(Request) bool) iter.Seq[Request] {
	slices.SortStableFunc(requests, func(a, b Request) int {
		return cmp.Or(trueFirst(s.repeats(a), s.repeats(b)), trueFirst(isAwaited(a), isAwaited(b)),
			oldestChange(a).Compare(oldestChange(b)))
	})
	taken := s.turnsSoFar(requests)
	namespaceOf := func(request Request) string { return request.Workload.Namespace }
	compare := func(a, b Request) int {
		x, y := namespaceOf(a), namespaceOf(b)
		return cmp.Or(trueFirst(s.repeats(a), s.repeats(b)), cmp.Compare(s.movingIn[x], s.movingIn[y]),
			taken[x].last.Compare(taken[y].last), cmp.Compare(taken[x].count, taken[y].count),
			oldestChange(a).Compare(oldestChange(b)))
	}
	return func(yield func(Request) bool) {
		for request := range turns.Take(requests, namespaceOf, compare) {
			namespace := namespaceOf(request)
			before := s.begun[namespace]
			if !yield(request) {
				return
			}
			if s.begun[namespace] > before {
				taken[namespace] = turnsTaken{stamp(s.Now), taken[namespace].count + 1}
			}
		}
	}
}

// turnsSoFar counts only those that were taken while one of requests was waiting.
func (s *slots) turnsSoFar(requests []Request) map[string]turnsTaken {
	taken, oldest := map[string]turnsTaken{}, s.Now
	for _, request := range requests {
		taken[request.Workload.Namespace], oldest = turnsTaken{}, earliest(oldest, oldestChange(request))
	}
	for _, workload := range s.recorded {
		t, waits := taken[workload.Namespace]
		if !waits {
			continue
		}
		for _, attempt := range s.history(workload).Attempts {
			if !attempt.At.Before(stamp(oldest)) {
				t = turnsTaken{latest(t.last, attempt.At), t.count + 1}
			}
		}
		taken[workload.Namespace] = t
	}
	return taken
}

func oldestChange(request Request) time.Time {
	return slices.MinFunc(request.Causes, func(a, b ledger.Cause) int { return a.Changed.Compare(b.Changed) }).Changed
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
