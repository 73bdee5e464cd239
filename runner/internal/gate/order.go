package gate

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// afterPredecessors has a client wait until its server has taken the source that they
// share. Going first, it could not log in, and would halt a value that is good.
func (a *admission) afterPredecessors(request Request) Decision {
	for _, predecessor := range request.After {
		last := a.last(predecessor)
		for _, cause := range request.Causes {
			key := KeyOf(cause)
			rolling := last.State.Open() &&
				slices.ContainsFunc(last.Causes, func(c ledger.Cause) bool { return c.Source == cause.Source })
			behind := slices.Contains(a.Behind[predecessor], key)
			mayBeBehind := slices.Contains(a.Behind[predecessor], SourceKey{Check: key.Check})
			if rolling || behind || mayBeBehind {
				decision := pending(ReasonAwaitingPredecessor, fmt.Sprintf(
					"it waits until %s has taken %s, as its annotation driftmend.io/after asks", predecessor, cause.Source))
				decision.Hint = "if that lasts, see the finding about " + predecessor.String()
				return decision
			}
		}
	}
	return Decision{}
}

// awaitsPredecessor reports whether a workload that failed cannot be the first to take its corrected source.
func (a *admission) awaitsPredecessor(workload checks.Object) bool {
	request := a.Workloads[workload].Request
	return request != nil && a.afterPredecessors(*request).Status != ""
}

// precedesRetry reports whether a failed workload whose source was corrected waits for this one, directly
// or through others.
func (a *admission) precedesRetry(workload checks.Object) bool {
	visited := sets.New[checks.Object]()
	for next := a.retrying.UnsortedList(); len(next) > 0; next = next[1:] {
		request := a.Workloads[next[0]].Request
		if request != nil && next[0].Namespace == workload.Namespace && !visited.Has(next[0]) {
			if slices.Contains(request.After, workload) {
				return true
			}
			visited.Insert(next[0])
			next = append(next, request.After...)
		}
	}
	return false
}
