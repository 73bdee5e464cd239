package revision

import (
	"github.com/driftmend/driftmend/checks/parallel"
)

// slots bounds the requests that the namespaces of one observation have in
// flight, beyond the one that each may always make.
type slots chan struct{}

// inSlots is parallel.Map for the requests of one namespace. A large
// namespace can use all the shared slots. If its requests then stall, the others
// still advance, each in the slot that is its own.
func inSlots[Item, Out any](shared slots, items []Item, do func(Item) Out) []Out {
	own := make(slots, 1)
	return parallel.Map(items, func(item Item) Out {
		taken := own
		select {
		case own <- struct{}{}:
		case shared <- struct{}{}:
			taken = shared
		}
		defer func() { <-taken }()
		return do(item)
	})
}
