package engine

import (
	"context"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/driftmend/driftmend/runner/internal/findings"
)

// queue is a client-go work queue that also knows when it is idle. Each key is worked on in a goroutine of its own.
type queue struct {
	keys  workqueue.TypedRateLimitingInterface[findings.Key]
	tasks sync.WaitGroup
	// onPanic is called after a task has panicked.
	onPanic func()

	mu sync.Mutex
	// waiting holds the keys that are to be worked on now, and running counts the tasks that are.
	waiting sets.Set[findings.Key]
	running int
	// changed is closed and replaced whenever a task ends.
	changed chan struct{}
	// panicked is what the first task panicked with, and its stack.
	panicked string
}

func newQueue(onPanic func()) *queue {
	const shortestRetry, longestRetry = 2 * time.Second, 2 * time.Minute
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[findings.Key](shortestRetry, longestRetry)
	return &queue{
		keys: workqueue.NewTypedRateLimitingQueue(limiter), onPanic: onPanic,
		waiting: sets.New[findings.Key](), changed: make(chan struct{}),
	}
}

// add asks for a key to be worked on. One that is put off does not keep the queue from being idle.
func (q *queue) add(key findings.Key, delay time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if delay <= 0 {
		q.waiting.Insert(key)
	}
	q.keys.AddAfter(key, delay)
}

// run hands out keys until the queue is stopped. Once ctx has ended, they are dropped.
func (q *queue) run(ctx context.Context, work func(findings.Key)) {
	q.tasks.Go(func() {
		for key, stopped := q.keys.Get(); !stopped; key, stopped = q.keys.Get() {
			q.spawn(func() {
				defer q.keys.Done(key)
				q.mu.Lock()
				q.waiting.Delete(key)
				q.mu.Unlock()
				if ctx.Err() == nil {
					work(key)
				}
			})
		}
	})
}

// spawn runs a task. The queue is not idle until that has ended.
func (q *queue) spawn(task func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.running++
	q.tasks.Go(func() {
		defer func() { q.end(describePanic(recover())) }()
		task()
	})
}

// describePanic must be called by the function that has recovered. It returns "" if there was no panic.
func describePanic(cause any) string {
	if cause == nil {
		return ""
	}
	return fmt.Sprintf("%v\n%s", cause, debug.Stack())
}

// wake tells those who wait for a task to end that there is news.
func (q *queue) wake() { q.spawn(func() {}) }

func (q *queue) end(panicked string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if panicked != "" && q.panicked == "" {
		q.panicked = panicked
		q.onPanic()
	}
	q.running--
	close(q.changed)
	q.changed = make(chan struct{})
}

// state returns a channel that is closed when a task next ends.
func (q *queue) state() (idle bool, changed <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.running == 0 && q.waiting.Len() == 0, q.changed
}

// firstPanic returns "" if there was none.
func (q *queue) firstPanic() string {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.panicked
}

// stop waits for the tasks that are running.
func (q *queue) stop() {
	q.keys.ShutDown()
	q.tasks.Wait()
}
