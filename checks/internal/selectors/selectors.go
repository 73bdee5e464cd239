// Package selectors merges the label selectors of many workloads, so that a few
// list requests return the objects of all of them and little else.
package selectors

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Beyond these limits one unfiltered list is used. The API server scans the
// whole namespace for each selector, and a URL must stay short.
const (
	maxSelectors = 100
	maxLists     = 8
	maxLength    = 16 << 10
)

// A List is one request, which serves some of the selectors.
type List struct {
	// Selector is empty for everything. It may select more than was asked for.
	Selector string
	groups   []*group
}

// group holds selectors whose matchLabels have the same keys. A request can ask
// for any of several values of a key, but not for either of two keys.
type group struct {
	keys    []string
	members []member
	// byValues spares comparing each object with each of thousands of selectors.
	byValues map[string][]member
}

type member struct {
	index       int
	matchLabels map[string]string
	selector    labels.Selector
}

// Merge returns the lists that serve all of selectors, each exactly once.
// A nil selector selects everything.
func Merge(selectors []*metav1.LabelSelector) []List {
	var groups []*group
	byKeys := map[string]*group{}
	for i, selector := range selectors {
		m := member{index: i, selector: parse(selector)}
		if selector != nil {
			m.matchLabels = selector.MatchLabels
		}
		keys := slices.Sorted(maps.Keys(m.matchLabels))
		id := strings.Join(keys, ",")
		if len(keys) == 0 {
			// With only matchExpressions, it can share a list only with its equals.
			id = "(" + m.selector.String() + ")"
		}
		g := byKeys[id]
		if g == nil {
			g = &group{keys: keys, byValues: map[string][]member{}}
			byKeys[id], groups = g, append(groups, g)
		}
		values := g.values(m.matchLabels)
		g.members, g.byValues[values] = append(g.members, m), append(g.byValues[values], m)
	}
	if len(selectors) > maxSelectors || len(groups) > maxLists {
		return []List{{groups: groups}}
	}
	lists := make([]List, len(groups))
	for i, g := range groups {
		lists[i] = List{Selector: g.selector().String(), groups: []*group{g}}
		if len(lists[i].Selector) > maxLength {
			return []List{{groups: groups}}
		}
	}
	return lists
}

// Matching returns the indexes of the list's selectors that match an object's labels.
func (l List) Matching(set labels.Set) (indexes []int) {
	for _, g := range l.groups {
		for _, m := range g.byValues[g.values(set)] {
			if m.selector.Matches(set) {
				indexes = append(indexes, m.index)
			}
		}
	}
	return indexes
}

func (g *group) values(set map[string]string) string {
	values := make([]string, len(g.keys))
	for i, key := range g.keys {
		values[i] = set[key]
	}
	return strings.Join(values, ",")
}

func (g *group) selector() labels.Selector {
	if len(g.members) == 1 || len(g.keys) == 0 {
		return g.members[0].selector
	}
	var merged metav1.LabelSelector
	for _, key := range g.keys {
		var values []string
		for _, m := range g.members {
			values = append(values, m.matchLabels[key])
		}
		slices.Sort(values)
		merged.MatchExpressions = append(merged.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: slices.Compact(values)})
	}
	return parse(&merged)
}

// parse selects everything in place of an invalid selector, which old API servers
// could store. That is safe, since callers go on to check who owns each object.
func parse(selector *metav1.LabelSelector) labels.Selector {
	if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil && selector != nil {
		return parsed
	}
	return labels.Everything()
}
