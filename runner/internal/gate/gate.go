// Package gate decides which restarts may begin, and how earlier ones ended.
// It reads and writes nothing: Decide is a function of its Input.
package gate

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// The reasons of the gate's decisions.
const (
	ReasonRollingOut       checks.Reason = "RollingOut"
	ReasonVerifying        checks.Reason = "Verifying"
	ReasonSettling         checks.Reason = "Settling"
	ReasonFlapping         checks.Reason = "Flapping"
	ReasonOutsideWindow    checks.Reason = "OutsideWindow"
	ReasonAwaitingCanary   checks.Reason = "AwaitingCanary"
	ReasonConcurrencyLimit checks.Reason = "ConcurrencyLimit"
	ReasonRunLimit         checks.Reason = "RunLimit"
	ReasonHourlyLimit      checks.Reason = "HourlyLimit"
	ReasonRolloutFailed    checks.Reason = "RolloutFailed"
	ReasonIneffective      checks.Reason = "RestartIneffective"
	ReasonHalted           checks.Reason = "Halted"
	ReasonReverted         checks.Reason = "Reverted"
)

// planner is a Plan in the making.
type planner struct {
	Policy
	Input
	plan Plan
	// inFlight counts the slots that are taken, and begun the restarts of this run.
	inFlight, begun int
	// halts maps a source to the failure that holds back its restarts.
	halts map[checks.Object]halt
	// retrying holds failed workloads whose source has changed since.
	retrying sets.Set[checks.Object]
	// missing holds the attempts that were dropped, as their write was not seen.
	// It may land yet, so a repeat takes the same slot and sets the same labels.
	missing map[checks.Object]ledger.Attempt
	// canaries maps versions to the workload that is trying them; proven ones
	// have passed.
	canaries map[version]checks.Object
	proven   sets.Set[version]
}

// version is a cause less its time, which differs between workloads.
type version struct {
	SourceKey
	id string
}

func versionOf(cause ledger.Cause) version { return version{sourceKeyOf(cause), cause.Version} }

// Decide follows earlier attempts, and admits requests.
func Decide(policy Policy, input Input) Plan {
	p := &planner{
		Policy: policy, Input: input, begun: input.Begun,
		plan: Plan{
			Histories: map[checks.Object]ledger.History{}, Decisions: map[checks.Object]Decision{},
			Writes: map[checks.Object]WriteState{},
		},
		halts: map[checks.Object]halt{}, retrying: sets.New[checks.Object](), missing: map[checks.Object]ledger.Attempt{},
		canaries: map[version]checks.Object{}, proven: sets.New[version](),
	}
	for _, workload := range slices.SortedFunc(maps.Keys(input.Histories), checks.Object.Compare) {
		if p.history(workload).Last().State.Open() {
			p.follow(workload)
		}
		if p.history(workload).Last().State == ledger.Halting {
			p.reviewHalt(workload)
		}
		p.count(workload)
	}
	for _, request := range p.inOrder() {
		p.admit(request)
	}
	return p.plan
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

// count takes a workload's attempts into the budget and the canary rule.
func (p *planner) count(workload checks.Object) {
	history := p.history(workload)
	for _, attempt := range history.Attempts {
		if attempt.State == ledger.Done && attempt.Canary && attempt.Pods > 0 {
			for _, cause := range attempt.Causes {
				p.proven.Insert(versionOf(cause))
			}
		}
	}
	// An attempt outside this run's scope cannot be followed, so it must lapse.
	if last := history.Last(); last.State.Open() && p.Now.Sub(last.At) <= p.Deadline+p.Soak {
		p.occupy(workload, last)
	}
}

func (p *planner) occupy(workload checks.Object, attempt ledger.Attempt) {
	p.inFlight++
	if attempt.Canary {
		for _, cause := range attempt.Causes {
			p.canaries[versionOf(cause)] = workload
		}
	}
}

// sourceChangedSince reports whether any of causes has a newer version now.
func (p *planner) sourceChangedSince(causes []ledger.Cause) bool {
	return slices.ContainsFunc(causes, func(cause ledger.Cause) bool {
		seen := p.Versions[sourceKeyOf(cause)]
		return len(seen) > 0 && seen[len(seen)-1] != cause.Version
	})
}
