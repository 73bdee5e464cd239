package turns

import (
	"maps"
	"sync"
	"time"
)

const (
	// restFactor is how many times as long as it has worked a namespace rests, once it has used up its credit.
	restFactor = 9
	// credit is the work that it may do at a stretch.
	credit = 2 * time.Second
	// shortestRest lets its events gather, and longestRest keeps its own restarts moving.
	shortestRest, longestRest = time.Second, 30 * time.Second
)

// Rests limits each key to a tenth of the time, so that a busy namespace seldom delays the others. The zero value
// is ready for concurrent use.
type Rests[Key comparable] struct {
	mu       sync.Mutex
	accounts map[Key]account
	sweptAt  time.Time
}

// account says when all work will have been paid for by rest, and until when no more may begin.
type account struct{ paidAt, restsUntil time.Time }

// Worked notes work that ends now.
func (r *Rests[Key]) Worked(key Key, length time.Duration, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.accounts == nil {
		r.accounts = map[Key]account{}
	}
	if now.Sub(r.sweptAt) > longestRest {
		r.sweptAt = now
		maps.DeleteFunc(r.accounts, func(_ Key, a account) bool { return a.paidAt.Before(now) })
	}
	const allowed = restFactor * credit
	a := r.accounts[key]
	// The time that the work took was no rest.
	owed := min(max(a.paidAt.Sub(now)+length, 0)+restFactor*length, allowed+longestRest)
	if a.paidAt = now.Add(owed); owed > allowed {
		a.restsUntil = now.Add(max(owed-allowed, shortestRest))
	}
	r.accounts[key] = a
}

// Wake ends a rest early. What is owed is added to the next.
func (r *Rests[Key]) Wake(key Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a, found := r.accounts[key]; found {
		r.accounts[key] = account{paidAt: a.paidAt}
	}
}

// Left returns how much longer one has to rest.
func (r *Rests[Key]) Left(key Key, now time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return max(r.accounts[key].restsUntil.Sub(now), 0)
}

// Resting returns all that have to rest now, and until when.
func (r *Rests[Key]) Resting(now time.Time) map[Key]time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	resting := map[Key]time.Time{}
	for key, a := range r.accounts {
		if a.restsUntil.After(now) {
			resting[key] = a.restsUntil
		}
	}
	return resting
}
