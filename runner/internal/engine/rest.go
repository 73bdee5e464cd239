package engine

import (
	"maps"
	"sync"
	"time"

	"github.com/driftmend/driftmend/runner/internal/findings"
)

const (
	// A unit is busy if it has had work for busyAfter, with no gap longer than lull.
	busyAfter, lull = 2 * time.Second, 250 * time.Millisecond
	// busyRest is how long a busy unit pauses between two observations.
	busyRest = time.Second
)

// rests slows down a unit whose objects never stop changing, so that other namespaces seldom find the API server
// and the gate at work on it. Its own events are merged meanwhile, and none is lost.
type rests struct {
	mu      sync.Mutex
	streaks map[findings.Key]streak
}

// streak is a unit's time of unbroken work, which includes its rests.
type streak struct{ began, ends time.Time }

// left returns how much longer a unit is to rest.
func (r *rests) left(key findings.Key, now time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return max(r.streaks[key].ends.Sub(now), 0)
}

func (r *rests) worked(key findings.Key, began, ended time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.streaks[key]
	if began.Sub(s.ends) > lull {
		s.began = began
		maps.DeleteFunc(r.streaks, func(_ findings.Key, other streak) bool { return ended.Sub(other.ends) > busyAfter })
	}
	if s.ends = ended; began.Sub(s.began) >= busyAfter {
		s.ends = ended.Add(busyRest)
	}
	if r.streaks == nil {
		r.streaks = map[findings.Key]streak{}
	}
	r.streaks[key] = s
}
