package parallel

import "sync"

// Slots bounds the calls in flight, however deeply the work is nested. A large namespace can use all of them. If its
// calls then stall, the others still advance, since each namespace also has one slot of its own.
type Slots struct {
	shared chan struct{}
	// own holds a channel for each namespace.
	own sync.Map
}

// NewSlots returns so many shared slots.
func NewSlots(count int) *Slots { return &Slots{shared: make(chan struct{}, count)} }

// Do calls work once a slot is free for the namespace.
func (s *Slots) Do(namespace string, work func()) {
	own, _ := s.own.LoadOrStore(namespace, make(chan struct{}, 1))
	taken := own.(chan struct{})
	select {
	case taken <- struct{}{}:
	case s.shared <- struct{}{}:
		taken = s.shared
	}
	defer func() { <-taken }()
	work()
}
