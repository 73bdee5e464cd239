// Package turns keeps one namespace with many items from crowding out the others.
package turns

import (
	"maps"
	"slices"
)

// Interleave returns the first item of each namespace, then the second of each, and so on.
// So where a list is cut short, one namespace's many faults do not hide another's.
func Interleave[Item any](items []Item, namespaceOf func(Item) string) []Item {
	queues := map[string][]Item{}
	for _, item := range items {
		queues[namespaceOf(item)] = append(queues[namespaceOf(item)], item)
	}
	var turns [][]Item
	for _, namespace := range slices.Sorted(maps.Keys(queues)) {
		for turn, item := range queues[namespace] {
			if turn == len(turns) {
				turns = append(turns, nil)
			}
			turns[turn] = append(turns[turn], item)
		}
	}
	return slices.Concat(turns...)
}
