// Package memo computes a value once per key.
package memo

import (
	"sync"
	"sync/atomic"
)

// Cache remembers results and errors. Its zero value is ready for concurrent use.
type Cache[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]*entry[V]
}

type entry[V any] struct {
	get  func() (V, error)
	done atomic.Bool
}

// Get returns the result of the first compute that was given for key.
func (c *Cache[K, V]) Get(key K, compute func() (V, error)) (V, error) {
	e, _ := c.entry(key, compute)
	defer e.done.Store(true)
	return e.get()
}

func (c *Cache[K, V]) entry(key K, compute func() (V, error)) (e *entry[V], isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[K]*entry[V]{}
	}
	if isNew = c.entries[key] == nil; isNew {
		c.entries[key] = &entry[V]{get: sync.OnceValues(compute)}
	}
	return c.entries[key], isNew
}

// Value is Get for a compute that cannot fail.
func (c *Cache[K, V]) Value(key K, compute func() V) V {
	value, _ := c.Get(key, func() (V, error) { return compute(), nil })
	return value
}

// Offer stores value unless key already has one, or is about to.
func (c *Cache[K, V]) Offer(key K, value V) {
	if e, isNew := c.entry(key, func() (V, error) { return value, nil }); isNew {
		e.done.Store(true)
	}
}

// Peek returns a value that has been computed, and with no error. It waits for none.
func (c *Cache[K, V]) Peek(key K) (value V, found bool) {
	c.mu.Lock()
	e := c.entries[key]
	c.mu.Unlock()
	if e == nil || !e.done.Load() {
		return value, false
	}
	value, err := e.get()
	return value, err == nil
}
