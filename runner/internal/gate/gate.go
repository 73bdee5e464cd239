// Package gate decides which restarts may begin, and how earlier ones ended.
// It reads and writes nothing: Decide is a function of its Input.
package gate

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// The reasons of the gate's decisions.
const (
	ReasonRollingOut          checks.Reason = "RollingOut"
	ReasonVerifying           checks.Reason = "Verifying"
	ReasonSettling            checks.Reason = "Settling"
	ReasonFlapping            checks.Reason = "Flapping"
	ReasonOutsideWindow       checks.Reason = "OutsideWindow"
	ReasonAwaitingCanary      checks.Reason = "AwaitingCanary"
	ReasonAwaitingPredecessor checks.Reason = "AwaitingPredecessor"
	ReasonConcurrencyLimit    checks.Reason = "ConcurrencyLimit"
	ReasonRunLimit            checks.Reason = "RunLimit"
	ReasonHourlyLimit         checks.Reason = "HourlyLimit"
	ReasonRolloutBlocked      checks.Reason = "RolloutBlocked"
	ReasonRolloutFailed       checks.Reason = "RolloutFailed"
	ReasonIneffective         checks.Reason = "RestartIneffective"
	ReasonHalted              checks.Reason = "Halted"
	ReasonUpdateAborted       checks.Reason = "UpdateAborted"
	ReasonSourceSuspect       checks.Reason = "SourceSuspect"
	ReasonReverted            checks.Reason = "Reverted"
)

// planner is a Plan in the making.
type planner struct {
	Policy
	Input
	plan Plan
	// missing holds the attempts that were dropped, as their write was not seen.
	// It may land yet, so a repeat takes the same slot and sets the same labels.
	missing map[checks.Object]ledger.Attempt
	// retrying holds failed workloads whose source has changed since.
	retrying sets.Set[checks.Object]
	// capped holds when the hourly cap will let each restart begin that it holds back.
	capped map[checks.Object]time.Time
	// unwell holds, by source, the workloads with a pod that has read its last change and is not well.
	unwell map[checks.Object][]checks.Object
	stops
	slots
	trials
	teams *teams
}

// Decide follows earlier attempts, and admits requests.
func Decide(policy Policy, input Input) Plan {
	p := &planner{
		Policy: policy.within(input.Installed), Input: input, unwell: unwellUsers(input.Workloads),
		plan: Plan{
			Histories: map[checks.Object]ledger.History{}, Decisions: map[checks.Object]Decision{},
			Writes: map[checks.Object]WriteState{}, Evict: map[checks.Object]*checks.Replica{},
		},
		retrying: sets.New[checks.Object](), missing: map[checks.Object]ledger.Attempt{}, capped: map[checks.Object]time.Time{},
		stops: newStops(), slots: newSlots(input.Begun), trials: newTrials(), teams: newTeams(policy, input.Installed, input.Now),
	}
	p.countDemand()
	workloads := slices.SortedFunc(maps.Keys(input.Histories), checks.Object.Compare)
	for _, workload := range workloads {
		p.correctFutureDates(workload)
		if p.history(workload).Last().State.Open() {
			p.follow(workload)
		} else if p.OnProbation(p.history(workload).Last(), p.Now) {
			p.reviewProbation(workload)
		}
		p.resumeIfAsked(workload)
		if p.history(workload).Last().State == ledger.Halting {
			p.reviewHalt(workload)
		}
		p.holdSlot(workload, 1)
		p.countTrials(workload)
	}
	p.stopEvictions()
	p.reviewBreaker(workloads)
	p.reportUnwellUsers()
	p.admit()
	p.noteCaps()
	p.forgetCorrectedContent(workloads)
	for _, start := range p.plan.Begin {
		workloads = append(workloads, start.Workload.Object)
	}
	p.watchCanaries(workloads)
	return p.plan
}

// correctFutureDates has a date that a run with a wrong clock stored count as now.
// A soak, a deadline or the hourly cap would otherwise wait for it to come.
func (p *planner) correctFutureDates(workload checks.Object) {
	const ordinarySkew = time.Minute
	if history, corrected := p.history(workload).NotAfter(p.Now.Add(ordinarySkew), stamp(p.Now)); corrected {
		p.plan.Histories[workload] = history
	}
}

func (p *planner) history(workload checks.Object) ledger.History {
	if history, changed := p.plan.Histories[workload]; changed {
		return history
	}
	history := p.Histories[workload]
	history.Workload = workload
	return history
}

// mark moves a workload's last attempt to another state.
func (p *planner) mark(workload checks.Object, state ledger.State) {
	p.plan.Histories[workload] = p.history(workload).WithLastIn(state)
}

// amend changes a workload's last attempt.
func (p *planner) amend(workload checks.Object, change func(*ledger.Attempt)) {
	history := p.history(workload)
	last := history.Last()
	change(&last)
	p.plan.Histories[workload] = history.WithLast(last)
}

// sourceChangedSince reports whether any of causes has a newer version now.
func (p *planner) sourceChangedSince(causes []ledger.Cause) bool {
	return slices.ContainsFunc(causes, func(cause ledger.Cause) bool {
		seen := p.Versions[sourceKeyOf(cause)]
		return len(seen) > 0 && seen[len(seen)-1] != cause.Version
	})
}
