// Package memo computes a value once per key.
package memo

import "sync"

// Cache remembers results and errors. Its zero value is ready for concurrent use.
type Cache[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]func() (V, error)
}

// Get returns the result of the first compute that was given for key.
func (c *Cache[K, V]) Get(key K, compute func() (V, error)) (V, error) {
	return c.Lazy(key, compute)()
}

// Value is Get for a compute that cannot fail.
func (c *Cache[K, V]) Value(key K, compute func() V) V {
	value, _ := c.Get(key, func() (V, error) { return compute(), nil })
	return value
}

// Offer stores value unless key already has one.
func (c *Cache[K, V]) Offer(key K, value V) {
	c.Lazy(key, func() (V, error) { return value, nil })
}

// Has reports whether key has a value, or one that is yet to be computed.
func (c *Cache[K, V]) Has(key K) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[key] != nil
}

// Lazy stores compute unless key already has one, and returns a function that
// gets the result. Nothing is computed until the result is asked for.
func (c *Cache[K, V]) Lazy(key K, compute func() (V, error)) func() (V, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries == nil {
		c.entries = map[K]func() (V, error){}
	}
	if c.entries[key] == nil {
		c.entries[key] = sync.OnceValues(compute)
	}
	return c.entries[key]
}
