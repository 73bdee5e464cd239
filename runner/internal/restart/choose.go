package restart

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// choose returns the workloads that the gate is to decide on now, and those whose last decision stands.
func (g *gatherer) choose(
	book *ledger.Ledger, view findings.View, passes Passes,
) (chosen []checks.Object, undecided sets.Set[checks.Object]) {
	// A pod that is unwell with a source matters if that source is halted, or is about to be given to others.
	halted, wanted := sets.New[checks.Object](), sets.New[checks.Object]()
	for workload, w := range view.Workloads {
		if halt, found := book.Histories[workload].Halt(); found {
			halted.Insert(g.reachOf(halt.Causes)...)
		}
		if w.Request != nil {
			for _, cause := range w.Request.Causes {
				wanted.Insert(cause.Source)
			}
		}
	}
	matters := func(source checks.Object) bool { return halted.Has(g.Policy.Reach(source)) || wanted.Has(source) }

	// The gate keeps a halt in force while it does not see the workload that caused
	// it. That one may be recovering, so those behind it must not be called halted yet.
	// And an earlier run's rollout that we have yet to see may have failed since.
	undecided, inDoubt := sets.New[checks.Object](), sets.New[checks.Object]()
	for workload, w := range view.Workloads {
		last, hasFindings := book.Histories[workload].Last(), len(w.Checks) > 0
		follows := g.isLive(last) && g.askedFor(last) && (hasFindings || passes.Scope.Sees(workload))
		switch {
		case !follows && !hasFindings:
		case isIncomplete(w, passes):
			undecided.Insert(workload)
			if follows && (last.State == ledger.Halting || g.of(workload).generation == 0) {
				inDoubt.Insert(g.reachOf(last.Causes)...)
			}
		case follows && last.State.Open() && g.of(workload).generation == w.Generation:
			// A soak, and a fault that must be seen twice, go by observations. So an open attempt waits for a new one.
			undecided.Insert(workload)
		case follows && (last.State != ledger.Done || !w.NoCrash),
			w.Request != nil, !last.CappedUntil.IsZero(), slices.ContainsFunc(w.UnwellWith, matters):
			chosen = append(chosen, workload)
		case follows:
			// Its probation costs no request while the check's own reading of its pods shows no crash.
			g.of(workload).generation = w.Generation
		}
	}

	return slices.DeleteFunc(chosen, func(workload checks.Object) bool {
		w, m := view.Workloads[workload], g.of(workload)
		if w.Request != nil && inDoubt.HasAny(g.reachOf(w.Request.Causes)...) {
			undecided.Insert(workload)
			return true
		}
		if w.Request != nil {
			w.Request.Stale = m.generation == w.Generation
		}
		m.generation = w.Generation
		return false
	}), undecided
}

// isIncomplete reports whether a workload must be observed before it can be decided on. Every check that can
// restart pods must be heard on it: two of them then cause one rollout, and one may know that new pods could not start.
func isIncomplete(w findings.Workload, passes Passes) bool {
	return w.Outdated ||
		slices.ContainsFunc(passes.Unheard, func(check string) bool { return !slices.Contains(w.Checks, check) })
}

// askedFor reports whether a check of this run has asked for an attempt.
func (g *gatherer) askedFor(attempt ledger.Attempt) bool {
	return slices.ContainsFunc(attempt.Causes, func(cause ledger.Cause) bool {
		return slices.Contains(g.Checks, cause.Check)
	})
}

func (g *gatherer) reachOf(causes []ledger.Cause) []checks.Object {
	reach := make([]checks.Object, len(causes))
	for i, cause := range causes {
		reach[i] = g.Policy.Reach(cause.Source)
	}
	return reach
}
