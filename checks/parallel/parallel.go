// Package parallel is how checks and the engine start goroutines. It passes a panic on to the caller, where the
// engine turns it into a finding.
package parallel

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Limit is the number of calls that Map makes at once.
const Limit = 16

// Map calls do for every item, and returns the results in their order.
func Map[Item, Out any](items []Item, do func(Item) Out) []Out {
	results := make([]Out, len(items))
	if len(items) == 1 {
		results[0] = do(items[0])
		return results
	}
	var next atomic.Int64
	workers := make([]func(), min(Limit, len(items)))
	for i := range workers {
		workers[i] = func() {
			for i := next.Add(1) - 1; i < int64(len(items)); i = next.Add(1) - 1 {
				results[i] = do(items[i])
			}
		}
	}
	Do(workers...)
	return results
}

// Each is Map for calls that return nothing.
func Each[Item any](items []Item, do func(Item)) {
	Map(items, func(item Item) struct{} {
		do(item)
		return struct{}{}
	})
}

// Do runs all tasks at once, and waits for them.
func Do(tasks ...func()) {
	var (
		running  sync.WaitGroup
		panicked atomic.Pointer[string]
	)
	for _, task := range tasks {
		running.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					panicked.CompareAndSwap(nil, new(fmt.Sprintf("%v\n%s", cause, debug.Stack())))
				}
			}()
			task()
		})
	}
	running.Wait()
	if cause := panicked.Load(); cause != nil {
		panic(*cause)
	}
}
