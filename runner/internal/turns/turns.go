// Package turns shares a budget among namespaces, by one rule: they take turns. So one namespace with many
// items does not crowd out the others.
package turns

import (
	"maps"
	"slices"
)

// Interleave returns the first item of each namespace, then the second of each, and so on. All items
// of no namespace come before those, since they are about the cluster's trust.
func Interleave[Item any](items []Item, namespaceOf func(Item) string) []Item {
	queues := map[string][]Item{}
	for _, item := range items {
		queues[namespaceOf(item)] = append(queues[namespaceOf(item)], item)
	}
	trust := queues[""]
	delete(queues, "")
	var turns [][]Item
	for _, namespace := range slices.Sorted(maps.Keys(queues)) {
		for turn, item := range queues[namespace] {
			if turn == len(turns) {
				turns = append(turns, nil)
			}
			turns[turn] = append(turns[turn], item)
		}
	}
	return append(trust, slices.Concat(turns...)...)
}

// Share returns the items that a budget has room for.
func Share[Item any](items []Item, budget int, namespaceOf func(Item) string) []Item {
	return Interleave(items, namespaceOf)[:min(len(items), budget)]
}

// Spent counts, by namespace, the items that have had their part of a budget. It is for items that come one by one.
type Spent map[string]int

// Total returns the sum.
func (s Spent) Total() (total int) {
	for _, count := range s {
		total += count
	}
	return total
}

// Ahead returns how many of the items would go before a namespace's next, had they all come together.
func (s Spent) Ahead(namespace string) (ahead int) {
	for _, count := range s {
		ahead += min(count, s[namespace]+1)
	}
	return ahead
}

// Clone is never nil.
func (s Spent) Clone() Spent {
	clone := Spent{}
	maps.Copy(clone, s)
	return clone
}
