package gate

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// queue is the requests of one namespace, and the turns that it has had.
type queue struct {
	namespace string
	requests  []Request
	lastTurn  time.Time
	turns     int
}

// inTurn yields requests as the namespaces take turns: first the one with the fewest
// rollouts under way, then the one that has waited longest for a turn, then the one with
// the oldest change. It sees what the caller has reserved in between.
func (s *slots) inTurn(requests []Request, isAwaited func(Request) bool) iter.Seq[Request] {
	compare := func(a, b *queue) int {
		return cmp.Or(
			trueFirst(s.repeats(a.requests[0]), s.repeats(b.requests[0])),
			cmp.Compare(s.movingIn[a.namespace], s.movingIn[b.namespace]),
			a.lastTurn.Compare(b.lastTurn), cmp.Compare(a.turns, b.turns),
			oldestChange(a.requests[0]).Compare(oldestChange(b.requests[0])), cmp.Compare(a.namespace, b.namespace))
	}
	return func(yield func(Request) bool) {
		queues := s.queues(requests, isAwaited)
		slices.SortFunc(queues, compare)
		for len(queues) > 0 {
			q := queues[0]
			before := s.begun[q.namespace]
			if !yield(q.requests[0]) {
				return
			}
			if s.begun[q.namespace] > before {
				q.lastTurn = stamp(s.Now)
				q.turns++
			}
			q.requests = q.requests[1:]
			queues = queues[1:]
			if len(q.requests) > 0 {
				i, _ := slices.BinarySearchFunc(queues, q, compare)
				queues = slices.Insert(queues, i, q)
			}
		}
	}
}

func (s *slots) queues(requests []Request, isAwaited func(Request) bool) (all []*queue) {
	slices.SortStableFunc(requests, func(a, b Request) int {
		return cmp.Or(trueFirst(s.repeats(a), s.repeats(b)), trueFirst(isAwaited(a), isAwaited(b)),
			oldestChange(a).Compare(oldestChange(b)))
	})
	byNamespace := map[string]*queue{}
	oldest := s.Now
	for _, request := range requests {
		namespace := request.Workload.Namespace
		if byNamespace[namespace] == nil {
			byNamespace[namespace] = &queue{namespace: namespace}
			all = append(all, byNamespace[namespace])
		}
		byNamespace[namespace].requests = append(byNamespace[namespace].requests, request)
		oldest = earliest(oldest, oldestChange(request))
	}
	// Only a turn that was taken while someone in this queue was waiting counts as one.
	for workload := range s.Histories {
		q := byNamespace[workload.Namespace]
		for _, attempt := range s.history(workload).Attempts {
			if q != nil && !attempt.At.Before(stamp(oldest)) {
				q.lastTurn = latest(q.lastTurn, attempt.At)
				q.turns++
			}
		}
	}
	return all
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
