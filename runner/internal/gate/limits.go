package gate

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

// Limits is what an installation asks of every run that shares its ledger.
type Limits struct {
	// Installation names it.
	Installation string
	Policy       Policy
	// Scope holds the namespaces that it searches.
	Scope checks.Scope
}

// Within returns the policy with the lowest of its own budgets and those of installations, and the shared
// sources of all.
func (p Policy) Within(installed []Limits) Policy {
	lowest := func(a, b int) int { return cmp.Or(min(a, b), a, b) }
	for _, limits := range installed {
		p.SharedSources = slices.Concat(p.SharedSources, limits.Policy.SharedSources)
		p.MaxConcurrent = lowest(p.MaxConcurrent, limits.Policy.MaxConcurrent)
		p.MaxPerRun = lowest(p.MaxPerRun, limits.Policy.MaxPerRun)
		p.MaxPerWorkloadPerHour = lowest(p.MaxPerWorkloadPerHour, limits.Policy.MaxPerWorkloadPerHour)
	}
	return p
}

// governing returns the installations whose windows hold in a namespace. Two that divide a cluster
// between them may have windows that never meet, so those that search it go before the others.
func governing(installed []Limits, namespace apps.Namespace) []Limits {
	searching := slices.DeleteFunc(slices.Clone(installed), func(limits Limits) bool {
		selector, err := labels.Parse(limits.Scope.Selector)
		return !limits.Scope.Searches(namespace.Name) || err == nil && !selector.Matches(labels.Set(namespace.Labels))
	})
	if len(searching) == 0 {
		return installed
	}
	return searching
}
