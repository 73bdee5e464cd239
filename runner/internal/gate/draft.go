package gate

import (
	"iter"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// draft is a Plan in the making. Each part of the gate reads the histories through it, and so sees what
// the parts before it have changed.
type draft struct {
	Policy
	Input
	plan  Plan
	teams *teams
	// recorded names the workloads in Input.Histories, in order.
	recorded []checks.Object
	// dropped holds the attempts whose write was not seen. It may land yet, so a
	// repeat takes the same slot and sets the same labels.
	dropped map[checks.Object]ledger.Attempt
	// retrying holds failed workloads whose source has changed since.
	retrying sets.Set[checks.Object]
}

func newDraft(policy Policy, input Input) *draft {
	return &draft{
		Policy: policy.Within(input.Installed), Input: input, teams: newTeams(policy, input.Installed, input.Now),
		plan: Plan{
			Histories: map[checks.Object]ledger.History{}, Decisions: map[checks.Object]Decision{},
			Evict: map[checks.Object]*apps.Pod{}, Begun: input.Begun.Clone(),
		},
		recorded: slices.SortedFunc(maps.Keys(input.Histories), checks.Object.Compare),
		dropped:  map[checks.Object]ledger.Attempt{}, retrying: sets.New[checks.Object](),
	}
}

// histories yields the histories that the ledger had, with the changes that the plan has made so far.
func (d *draft) histories() iter.Seq2[checks.Object, ledger.History] {
	return func(yield func(checks.Object, ledger.History) bool) {
		for _, workload := range d.recorded {
			if !yield(workload, d.history(workload)) {
				return
			}
		}
	}
}

func (d *draft) last(workload checks.Object) ledger.Attempt { return d.history(workload).Last() }

// correctFutureDates replaces dates in the future, which a run with a wrong clock has stored, with the
// current time. A soak, a deadline or the hourly cap would otherwise wait for those dates to come.
func (d *draft) correctFutureDates(workload checks.Object) {
	const ordinarySkew = time.Minute
	if history, corrected := d.history(workload).NotAfter(d.Now.Add(ordinarySkew), stamp(d.Now)); corrected {
		d.plan.Histories[workload] = history
	}
}

func (d *draft) history(workload checks.Object) ledger.History {
	if history, changed := d.plan.Histories[workload]; changed {
		return history
	}
	history := d.Histories[workload]
	history.Workload = workload
	return history
}

// mark moves a workload's last attempt to another state.
func (d *draft) mark(workload checks.Object, state ledger.State) {
	d.plan.Histories[workload] = d.history(workload).WithLastIn(state)
}

// amend changes a workload's last attempt.
func (d *draft) amend(workload checks.Object, change func(*ledger.Attempt)) {
	history := d.history(workload)
	last := history.Last()
	change(&last)
	d.plan.Histories[workload] = history.WithLast(last)
}

// sourceChangedSince reports whether any of causes has a newer version now.
func (d *draft) sourceChangedSince(causes []ledger.Cause) bool {
	return slices.ContainsFunc(causes, func(cause ledger.Cause) bool {
		seen := d.Versions[KeyOf(cause)]
		return len(seen) > 0 && seen[len(seen)-1] != cause.Version
	})
}

// isUnderWay reports whether a workload's last attempt is open. An attempt outside this run's scope
// cannot be followed, so it stops counting once the deadline and the soak have passed without progress.
func (d *draft) isUnderWay(workload checks.Object) bool {
	last := d.last(workload)
	_, seen := d.Workloads[workload]
	followed := seen || d.Undecided.Has(workload)
	lapsed := d.Now.Sub(latest(last.At, last.Progress.At)) > d.Deadline+d.Soak
	return last.State.Open() && (followed || !lapsed)
}

// repeats reports whether an earlier write for the request may yet land, so that it must keep its slot.
func (d *draft) repeats(request Request) bool {
	return d.dropped[request.Workload].State == ledger.Intended
}

// isAnswered reports whether the workload's last attempt is the restart that is asked for, or has failed at it.
func (d *draft) isAnswered(request Request) bool {
	last := d.last(request.Workload)
	newContent := len(request.Labels) > 0 && !apps.HasLabels(last.Labels, request.Labels)
	failedAtIt := last.State == ledger.Halting && !d.retrying.Has(request.Workload)
	return failedAtIt || last.State.Open() && !newContent
}
