package checks

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Parallelism is the number of calls that InParallel makes at once.
const Parallelism = 16

// InParallel calls do for every item, and returns the results in their order.
func InParallel[Item, Out any](items []Item, do func(Item) Out) []Out {
	results := make([]Out, len(items))
	if len(items) == 1 {
		results[0] = do(items[0])
		return results
	}
	var next atomic.Int64
	workers := make([]func(), min(Parallelism, len(items)))
	for i := range workers {
		workers[i] = func() {
			for i := next.Add(1) - 1; i < int64(len(items)); i = next.Add(1) - 1 {
				results[i] = do(items[i])
			}
		}
	}
	Concurrently(workers...)
	return results
}

// Each is InParallel for calls that return nothing.
func Each[Item any](items []Item, do func(Item)) {
	InParallel(items, func(item Item) struct{} {
		do(item)
		return struct{}{}
	})
}

// Concurrently runs all tasks at once, and waits for them. It passes a panic on
// to its caller, where the engine can turn it into a finding. In a goroutine of
// its own, a panic would end the process with exit code 2.
func Concurrently(tasks ...func()) {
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
