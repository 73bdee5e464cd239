package restart

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/driftmend/driftmend/checks"
)

// inbox holds what other goroutines have for the coordinator's next step.
type inbox struct {
	mu sync.Mutex
	news
	// writes counts the restarts whose write is in flight.
	writes atomic.Int32
}

type news struct {
	// landed holds the workloads whose restart the API server has accepted, and evicted its answers to the
	// evictions of attempts that were under way.
	landed  []checks.Object
	evicted map[checks.Object]error
	// newPeriod is set when a run that stays has begun a scheduled pass.
	newPeriod bool
	// readAt, unless zero, is when the ledger is to be read again.
	readAt time.Time
}

func (in *inbox) put(change func(*news)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.evicted == nil {
		in.evicted = map[checks.Object]error{}
	}
	change(&in.news)
}

// take leaves readAt.
func (in *inbox) take() (taken news) {
	in.put(func(n *news) { taken, *n = *n, news{readAt: n.readAt} })
	return taken
}

// takeRead reports whether the ledger is to be read now. If not, it returns when, or zero.
func (in *inbox) takeRead() (now bool, later time.Time) {
	in.put(func(n *news) {
		if isDue(n.readAt) {
			now, n.readAt = true, time.Time{}
		}
		later = n.readAt
	})
	return now, later
}

func isDue(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }
