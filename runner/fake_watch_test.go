package runner

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

// watching is a Watcher that runs until the test ends.
type watching struct {
	*Watcher
	mu      sync.Mutex
	updates []Update
}

// startWatching returns after the first pass has been reported.
func startWatching(t *testing.T, r *Runner) *watching {
	w := &watching{}
	w.Watcher = r.NewWatcher(WatchOptions{Updated: func(update Update) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.updates = append(w.updates, update)
	}})
	ended := make(chan error)
	go func() { ended <- w.Run(t.Context()) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
	elapse(3 * time.Second)
	return w
}

// elapse moves the fake clock, and lets all happen that is due by then.
func elapse(length time.Duration) {
	time.Sleep(length)
	synctest.Wait()
}

func (w *watching) all() []Update {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.updates)
}

func (w *watching) latest() map[string]int {
	all := w.all()
	return verdicts(all[len(all)-1].Report)
}

// ever counts a verdict in all updates so far.
func (w *watching) ever(verdict string) (count int) {
	for _, update := range w.all() {
		count += verdicts(update.Report)[verdict]
	}
	return count
}
