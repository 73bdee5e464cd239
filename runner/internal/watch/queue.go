package watch

import (
	"context"
	"maps"
	"math"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/turns"
)

const (
	// maxWaiting bounds the changes that wait for the engine. Beyond it they become one change of everything.
	maxWaiting = 10_000
	// maxWaitingIn is the same for one namespace, so that a flood there costs no pass over the others.
	maxWaitingIn = 2_000
	// burst is how many changes of one object are passed on at once. Later ones wait,
	// from shortestDelay to longestDelay, until the object has been quiet for calm.
	burst                       = 4
	shortestDelay, longestDelay = 250 * time.Millisecond, 5 * time.Second
	calm                        = 2 * time.Second
)

// queue merges the events about each object, and slows those about one that never
// rests. Without that, every observation of it would be outdated before it could be acted on.
type queue struct {
	// items and the keys of the maps are changes with no time and no version.
	items workqueue.TypedDelayingInterface[Change]

	mu sync.Mutex
	// waiting holds the time and the version of each change in items.
	waiting map[Change]arrival
	// waitingIn counts those by namespace.
	waitingIn turns.Spent
	recent    map[Change]pace
	sweptAt   time.Time
}

type arrival struct {
	at      time.Time
	version string
}

// pace is how often an object's changes were passed on since it was last quiet, and when the last was.
type pace struct {
	count   int
	last    time.Time
	backoff wait.Backoff
}

func newQueue() *queue {
	return &queue{
		items: workqueue.NewTypedDelayingQueue[Change](), waiting: map[Change]arrival{}, recent: map[Change]pace{},
		waitingIn: turns.Spent{},
	}
}

func (q *queue) add(change Change) {
	q.mu.Lock()
	defer q.mu.Unlock()
	version := change.Version
	change.Version = ""
	switch _, merged := q.waiting[change]; {
	case merged:
	case change.Object.Namespace != "" && q.waitingIn[change.Object.Namespace] >= maxWaitingIn:
		change = Change{Object: checks.NamespaceObject(change.Object.Namespace), Flood: true}
	case len(q.waiting) >= maxWaiting:
		change = Change{}
	}
	first, merged := q.waiting[change]
	if !merged {
		first.at = time.Now()
		q.waitingIn[change.Object.Namespace]++
		q.items.AddAfter(change, q.delay(change, first.at))
	}
	q.waiting[change] = arrival{first.at, version}
}

func (q *queue) delay(change Change, now time.Time) (delay time.Duration) {
	if now.Sub(q.sweptAt) >= calm {
		q.sweptAt = now
		maps.DeleteFunc(q.recent, func(_ Change, p pace) bool { return now.Sub(p.last) >= calm })
	}
	p, known := q.recent[change]
	if now.Sub(p.last) >= calm {
		p = pace{backoff: wait.Backoff{Duration: shortestDelay, Factor: 2, Cap: longestDelay, Steps: math.MaxInt}}
	}
	if p.count >= burst {
		delay = p.backoff.Step()
	}
	if known || len(q.recent) < maxWaiting {
		q.recent[change] = pace{p.count + 1, now.Add(delay), p.backoff}
	}
	return delay
}

// deliver sends all changes that are due as one batch, whenever the receiver is ready, until ctx ends.
func (q *queue) deliver(ctx context.Context, batches chan<- []Change) {
	context.AfterFunc(ctx, q.items.ShutDown)
	for {
		var batch []Change
		for len(batch) == 0 || q.items.Len() > 0 && len(batch) < maxWaiting {
			change, stopped := q.items.Get()
			if stopped {
				return
			}
			batch = append(batch, q.take(change))
		}
		select {
		case batches <- batch:
		case <-ctx.Done():
			return
		}
	}
}

// take gives a change its time and version. An event that comes afterwards makes a new one.
func (q *queue) take(change Change) Change {
	q.mu.Lock()
	defer q.mu.Unlock()
	arrived := q.waiting[change]
	delete(q.waiting, change)
	if q.waitingIn[change.Object.Namespace]--; q.waitingIn[change.Object.Namespace] == 0 {
		delete(q.waitingIn, change.Object.Namespace)
	}
	q.items.Done(change)
	change.At, change.Version = arrived.at, arrived.version
	return change
}
