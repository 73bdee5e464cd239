package engine

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
)

// podSearch is what a resident run knows of a check that finds its objects by selecting pods.
// A pod can come under such a selector with no change to its workload, and may have none.
type podSearch struct {
	// covers stands for the pods that the check searches. It is empty for most checks.
	covers []checks.Object
	// unmatched holds the entries that selected no pod in the last pass.
	unmatched sets.Set[string]
}

// newPodSearch goes by a check's permissions: only one that goes from a pod to its workload gets
// any ReplicaSet. A check of trust does so from an endpoint, whose events already lead to it.
func newPodSearch(c *checkState, scope checks.Scope) *podSearch {
	search := &podSearch{unmatched: sets.New[string]()}
	for _, access := range c.Needs(scope).Access {
		if !c.trust && access.Verb == "get" && access.Object.Kind == checks.ReplicaSet {
			search.covers = append(search.covers, access.Object.Sibling(checks.Pod, ""))
		}
	}
	return search
}

// announcePods has the checks that select pods look at a workload, at a pod that has none,
// or at all pods of a namespace. It reports whether there is such a check.
func (e *engine) announcePods(object checks.Object) (announced bool) {
	pods := object.Sibling(checks.Pod, "")
	for c, search := range e.resident.podSearches {
		if slices.ContainsFunc(search.covers, func(wide checks.Object) bool { return wide.Covers(pods) }) && e.Scope.Searches(object.Namespace) {
			c.announce(object)
			announced = true
		}
	}
	return announced
}

// noteMatches has a check make a pass when an entry selects its first pod. Only a
// pass can withdraw the finding that it selects none.
func (l *look) noteMatches(findings []checks.Finding) {
	unmatched := l.resident.podSearches[l.check].unmatched
	for _, f := range findings {
		switch {
		case f.Object == checks.Object{Kind: checks.Pod} && f.Status.Healthy():
			unmatched.Insert(f.Entry)
		case unmatched.Has(f.Entry) && (f.Part != "" || f.Object.Kind == checks.Pod && f.Object.Name != ""):
			unmatched.Delete(f.Entry)
			l.check.passWanted = l.check.passWanted || !l.whole
		}
	}
}
