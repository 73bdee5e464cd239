package restart

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// A step of the gate takes time for every restart that waits. So under a watcher, a namespace with thousands of them
// is left out of most steps, and its decisions stand meanwhile.

// view returns what the next step decides on.
func (c *Coordinator) view() findings.View {
	followed, resting := c.gatherer.followed(c.keeper.ledger), c.rests.Resting(time.Now())
	view := c.Store.View(followed, sets.KeySet(resting))
	if len(resting) > 0 && c.reachesOtherNamespaces(view, followed) {
		return c.Store.View(followed, nil)
	}
	for _, until := range resting {
		c.Store.Enqueue(findings.Restarts, time.Until(until))
	}
	return view
}

// reachesOtherNamespaces reports whether any restart in a view is for a shared source, whose canaries and waves
// cannot be decided on without all of its users.
func (c *Coordinator) reachesOtherNamespaces(view findings.View, followed map[checks.Object]ledger.Attempt) bool {
	policy := c.Policy.Within(c.gatherer.installed.limits)
	isShared := func(cause ledger.Cause) bool { return policy.Reach(cause.Source) != cause.Source }
	for workload, w := range view.Workloads {
		if slices.ContainsFunc(followed[workload].Causes, isShared) ||
			w.Request != nil && slices.ContainsFunc(w.Request.Causes, isShared) {
			return true
		}
	}
	return false
}

// charge shares the time of a step among the namespaces in its view, by their number of workloads.
func (c *Coordinator) charge(view findings.View, took time.Duration) {
	if !c.Store.Limits.Stays() {
		return
	}
	// The clock misses the garbage that a step leaves, and what is done with its plan.
	const leastPerWorkload = 100 * time.Microsecond
	counts := map[string]int{}
	for workload := range view.Workloads {
		counts[workload.Namespace]++
	}
	for namespace, count := range counts {
		each := max(took/time.Duration(len(view.Workloads)), leastPerWorkload)
		c.rests.Worked(namespace, each*time.Duration(count), time.Now())
	}
}
