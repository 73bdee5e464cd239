package revision

import (
	"github.com/driftmend/driftmend/checks/parallel"
)

// inSlots is parallel.Map for the requests of one namespace.
func inSlots[Item, Out any](slots *parallel.Slots, namespace string, items []Item, do func(Item) Out) []Out {
	return parallel.Map(items, func(item Item) (out Out) {
		slots.Do(namespace, func() { out = do(item) })
		return out
	})
}
