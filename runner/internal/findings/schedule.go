package findings

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/repair"
)

// schedule has a subject's key worked on when there is next something to do about it.
func (st *Store) schedule(s *subject) {
	st.active.Insert(s)
	s.pollAt = time.Time{}
	switch {
	case s.writes > 0 || s.state == abandoned:
	case s.state != current, st.Repairs && len(st.harmless(s, repair.Due)) > 0:
		st.enqueue(s.key, s.object, 0)
	default:
		s.pollAt = st.nextPoll(s)
		st.enqueueWhenDue(s)
	}
}

func (st *Store) enqueue(key Key, object checks.Object, delay time.Duration) {
	st.Enqueue(key, delay)
	if key.Unit == (checks.Object{}) {
		// A pass attends to everything.
		return
	}
	if st.todo[key] == nil {
		st.todo[key] = sets.New[checks.Object]()
	}
	st.todo[key].Insert(object)
}

func (st *Store) enqueueWhenDue(s *subject) {
	if at := earliest(s.pollAt, s.retryAt); !at.IsZero() {
		st.enqueue(s.key, s.object, time.Until(at))
	}
}

// earliest takes the zero time for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func isDue(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }

// nextPoll returns when a subject is observed again because the run waits for it to change, or zero.
func (st *Store) nextPoll(s *subject) (at time.Time) {
	const longestPause = 2 * time.Second
	for _, p := range s.findings {
		if wait, since := p.Wait(); wait != gate.NoWait && attends(st.Only, st.index, p) {
			at = earliest(at, st.Poll(wait, since, longestPause, s.posted.Sub(s.began)))
		}
	}
	return at
}

// Poll returns when to observe again what the run waits for, or zero if it does not wait, or has no time left
// for an observation that takes so long. The pause grows with the time since that last had cause to change.
func (o Options) Poll(wait gate.Wait, since time.Time, longestPause, takes time.Duration) time.Time {
	const shortestPause = 100 * time.Millisecond
	// Pausing for as long as an observation takes leaves the API server half its time.
	at := time.Now().Add(min(max(time.Since(since)/2, takes, shortestPause), longestPause))
	if !o.Repairs || wait == gate.NoWait || wait == gate.ForRollout && o.NoWait || !o.Limits.LastsUntil(at.Add(2*takes)) {
		return time.Time{}
	}
	return at
}

// Take returns a key's work: the objects to observe, and the orders for the harmless repairs that are due. The
// caller must End each order. trustUnknown is set while a broken webhook may yet be found.
func (st *Store) Take(key Key, trustUnknown bool) (focus map[checks.Object]bool, orders []*Order) {
	st.mu.Lock()
	defer st.mu.Unlock()
	todo := st.todo[key]
	delete(st.todo, key)
	focus = map[checks.Object]bool{}
	var ready []*subject
	for object := range todo {
		s := st.subjects[subjectKey{key.Check, object}]
		if s != nil && s.writes == 0 && isDue(earliest(s.pollAt, s.retryAt)) {
			s.wake()
			st.active.Insert(s)
			st.rounds.latest = nil
		}
		switch {
		case s == nil || s.isOutdated():
			focus[object] = true
		case s.state == current:
			ready = append(ready, s)
			// The queue keeps only the first of the times that a key is asked for.
			st.enqueueWhenDue(s)
		}
	}
	if !st.Repairs {
		return focus, nil
	}
	orders = slices.DeleteFunc(st.orders(ready, repair.Due), func(o *Order) bool { return st.givesWay(o, trustUnknown) })
	for _, o := range orders {
		o.begin()
	}
	return focus, orders
}

// wake ages a subject whose time has come. A retry starts its repairs anew, as a later run would.
func (s *subject) wake() {
	if isDue(s.retryAt) {
		s.retryAt, s.evictionBlocked = time.Time{}, false
		for _, p := range s.findings {
			p.StartOver(time.Now())
		}
	}
	s.state, s.pollAt = max(s.state, aged), time.Time{}
}

// Awaiting reports whether the run waits for any finding to change, or has put a repair off for a moment.
func (st *Store) Awaiting() bool {
	return st.Repairs && st.anyActive(func(s *subject) bool {
		return !s.pollAt.IsZero() || s.state == current && len(st.harmless(s, repair.Due)) > 0
	})
}

// WorthBatching reports whether the gate should wait for findings that are about to be observed again. It should not
// if a namespace that has none of those asks for a restart of which the gate has yet to hear.
func (st *Store) WorthBatching() bool {
	outdated, asking := st.newsByNamespace()
	return outdated.Has("") || outdated.Len() > 0 && outdated.IsSuperset(asking)
}

// HasNewRequest reports whether a restart is asked for of which the gate has yet to hear.
func (st *Store) HasNewRequest() bool {
	_, asking := st.newsByNamespace()
	return asking.Len() > 0
}

func (st *Store) newsByNamespace() (outdated, asking sets.Set[string]) {
	st.mu.Lock()
	defer st.mu.Unlock()
	outdated, asking = sets.New[string](), sets.New[string]()
	for s := range st.active {
		if s.isOutdated() {
			outdated.Insert(s.object.Namespace)
		}
		if s.heard || s.state != current {
			continue
		}
		for _, p := range s.findings {
			if request, asks := p.Request(); asks && st.restarts.decisions[request.Workload].Status == "" {
				asking.Insert(s.object.Namespace)
			}
		}
	}
	return outdated, asking
}

func (st *Store) anyActive(is func(*subject) bool) bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	for s := range st.active {
		if is(s) {
			return true
		}
	}
	return false
}
