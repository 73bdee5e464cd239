package restart

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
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
	// shards holds the versions that watches have told of, by the name of each shard. If this run has seen
	// them all, there is no need to read at readAt, unless mustRead is set.
	shards   map[string]string
	mustRead bool
}

func (in *inbox) put(change func(*news)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.evicted == nil {
		in.evicted = map[checks.Object]error{}
	}
	if in.shards == nil {
		in.shards = map[string]string{}
	}
	change(&in.news)
}

// take leaves what is about reading the ledger.
func (in *inbox) take() (taken news) {
	in.put(func(n *news) { taken, *n = *n, news{readAt: n.readAt, shards: n.shards, mustRead: n.mustRead} })
	return taken
}

// takeRead reports whether the ledger is to be read now.
func (in *inbox) takeRead(book *ledger.Ledger) (now bool) {
	in.put(func(n *news) {
		if !isDue(n.readAt) {
			return
		}
		now = n.mustRead
		for shard, version := range n.shards {
			now = now || !book.HasSeen(shard, version)
		}
		n.readAt, n.shards, n.mustRead = time.Time{}, nil, false
	})
	return now
}

// nextRead returns when takeRead is due, or zero.
func (in *inbox) nextRead() (at time.Time) {
	in.put(func(n *news) { at = n.readAt })
	return at
}

func isDue(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }
