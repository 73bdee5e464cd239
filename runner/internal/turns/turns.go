// Package turns shares a budget among namespaces, by one rule: they take turns. So one namespace with many
// items does not crowd out the others.
package turns

import (
	"cmp"
	"iter"
	"maps"
	"slices"
)

// Take yields items in the order of their turns, and keeps the order within each namespace. All items of no namespace
// come first, since they are about the cluster's trust. Then it is always the turn of the namespace whose next item
// compares lowest. That is asked again after each of its turns, so compare can go by what it has had so far.
func Take[Item any](items []Item, namespaceOf func(Item) string, compare func(a, b Item) int) iter.Seq[Item] {
	byNext := func(a, b []Item) int {
		x, y := namespaceOf(a[0]), namespaceOf(b[0])
		if x == "" || y == "" {
			return cmp.Compare(x, y)
		}
		return cmp.Or(compare(a[0], b[0]), cmp.Compare(x, y))
	}
	return func(yield func(Item) bool) {
		byNamespace := map[string][]Item{}
		for _, item := range items {
			byNamespace[namespaceOf(item)] = append(byNamespace[namespaceOf(item)], item)
		}
		queues := slices.SortedFunc(maps.Values(byNamespace), byNext)
		for len(queues) > 0 && yield(queues[0][0]) {
			rest := queues[0][1:]
			if queues = queues[1:]; len(rest) > 0 {
				i, _ := slices.BinarySearchFunc(queues, rest, byNext)
				queues = slices.Insert(queues, i, rest)
			}
		}
	}
}

// Interleave is Take where all turns count the same: it returns the first item of each namespace, then the second of
// each, and so on.
func Interleave[Item any](items []Item, namespaceOf func(Item) string) (inTurn []Item) {
	had := Spent{}
	for item := range Take(items, namespaceOf, func(a, b Item) int { return had[namespaceOf(a)] - had[namespaceOf(b)] }) {
		inTurn = append(inTurn, item)
		had[namespaceOf(item)]++
	}
	return inTurn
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
