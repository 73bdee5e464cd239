// Package prose formats the counts, lists, times and quotations in findings' sentences.
package prose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
)

// Count returns "1 pod" or "2 pods".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List joins the first few items, and counts the rest.
func List(items []string) string {
	const shown = 5
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

// Clauses joins those of clauses that are not empty.
func Clauses(clauses ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(clauses), func(clause string) bool { return clause == "" }), "; ")
}

// Time formats a moment as Kubernetes does.
func Time(t time.Time) string { return t.UTC().Format(time.RFC3339) }

// Nearest returns the one of some names, of which there must be any, that was most likely meant.
func Nearest(typed string, names []string) string {
	distance := func(name string) int {
		return levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(name))
	}
	return slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) })
}
