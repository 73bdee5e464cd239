// Package gate decides which restarts may begin, and how earlier ones ended.
// It reads and writes nothing: Decide is a function of its Input.
package gate

import (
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

// Decide follows earlier attempts, and admits requests.
func Decide(policy Policy, input Input) Plan {
	d := newDraft(policy, input)
	trials, halts := newTrials(d), newHalts(d)

	for workload := range d.histories() {
		d.correctFutureDates(workload)
		if input.Landed.Has(workload) && d.last(workload).State == ledger.Intended {
			d.mark(workload, ledger.Rolling)
		}
		follow(d, trials, workload)
		halts.review(workload)
		trials.count(workload)
	}
	stopEvictions(d, halts)
	halts.reviewBreaker()
	halts.reportUnwellUsers()

	newAdmission(d, halts, trials).admit()

	halts.rescueDownPods()
	trials.forgetCorrectedContent()
	trials.watchCanaries()
	return d.plan
}
