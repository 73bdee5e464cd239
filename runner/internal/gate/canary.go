package gate

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// trials is what canaries have shown, and which are trying what.
type trials struct {
	// canaries holds, by trialOf, the workload that is trying a change or is about to.
	canaries map[version]checks.Object
	// proven holds the versions that a canary has passed with.
	proven sets.Set[version]
	// Copies of a shared source have versions of their own, so they are known by content.
	// passed holds each such source's latest canary that passed, and failedWith its failures.
	passed     map[checks.Object]verdict
	failedWith map[checks.Object][]verdict
	waves
}

// verdict is how an attempt with one copy of a shared source ended.
type verdict struct {
	halt
	fingerprint []byte
}

// version is a cause less its time, which differs between workloads.
type version struct {
	SourceKey
	id string
}

func versionOf(cause ledger.Cause) version { return version{sourceKeyOf(cause), cause.Version} }

func sameVersion(a, b ledger.Cause) bool { return versionOf(a) == versionOf(b) }

func hasVersion(causes []ledger.Cause, wanted ledger.Cause) bool {
	return slices.ContainsFunc(causes, func(cause ledger.Cause) bool { return sameVersion(cause, wanted) })
}

func newTrials() trials {
	return trials{
		canaries: map[version]checks.Object{}, proven: sets.New[version](),
		passed: map[checks.Object]verdict{}, failedWith: map[checks.Object][]verdict{}, waves: newWaves(),
	}
}

// trialOf returns what only one workload may try at a time: a version, or any copy of a shared source.
func (p *planner) trialOf(cause ledger.Cause) version {
	if reach := p.Reach(cause.Source); reach != cause.Source {
		return version{SourceKey: SourceKey{cause.Check, reach}}
	}
	return versionOf(cause)
}

// countTrials takes in what a workload's attempts have shown. A canary that is
// blocked shows nothing, and hands its role on.
func (p *planner) countTrials(workload checks.Object) {
	history := p.history(workload)
	for _, attempt := range history.Attempts {
		for _, cause := range attempt.Causes {
			reach, v := p.Reach(cause.Source), verdict{halt{workload: workload, attempt: attempt}, cause.Fingerprint}
			if attempt.State == ledger.Done && attempt.Pods > 0 {
				p.done[p.trialOf(cause)] = append(p.done[p.trialOf(cause)], attempt.At)
			}
			switch {
			case attempt.State == ledger.Done && attempt.Canary && attempt.Pods > 0:
				p.proven.Insert(versionOf(cause))
				if cause.Fingerprint != nil && !attempt.At.Before(p.passed[reach].attempt.At) {
					p.passed[reach] = v
				}
			case cause.Fingerprint != nil && attempt.FailedOnCopy():
				p.failedWith[reach] = append(p.failedWith[reach], v)
			}
		}
	}
	if last := history.Last(); p.isUnderWay(workload) && !last.Blocked() {
		p.joinWave(workload, last.Causes)
		if last.Canary {
			p.appoint(workload, last.Causes)
		}
	}
}

func (p *planner) appoint(canary checks.Object, causes []ledger.Cause) {
	for _, cause := range causes {
		p.canaries[p.trialOf(cause)] = canary
	}
}

// isProven reports whether a canary has passed with a cause of a request, or with a copy that is alike.
func (p *planner) isProven(request Request, cause ledger.Cause) bool {
	return p.proven.Has(versionOf(cause)) || matches(p.passed[p.Reach(cause.Source)].fingerprint, request, cause)
}

func (p *planner) isUnproven(request Request) bool {
	return slices.ContainsFunc(request.Causes, func(cause ledger.Cause) bool { return !p.isProven(request, cause) })
}

// isCanary reports whether a request, if it began now, would show others how its causes behave.
func (p *planner) isCanary(request Request) bool {
	workload := request.Workload.Object
	rollout := p.Workloads[workload].Rollout
	return p.isUnproven(request) && (request.Evict != nil || !isStuck(p.history(workload), rollout)) &&
		(p.retrying.Has(workload) || p.Canary && anyRunning(rollout.Live()))
}

// watchCanaries has a run keep an eye on each canary that is on probation while others
// are taking its change, so that a late crash stops that at once.
func (p *planner) watchCanaries(workloads []checks.Object) {
	spreading := sets.New[version]()
	for _, workload := range workloads {
		if last := p.history(workload).Last(); last.State.Open() && last.Standstill == nil {
			for _, cause := range last.Causes {
				spreading.Insert(p.trialOf(cause))
			}
		}
	}
	for _, workload := range workloads {
		last := p.history(workload).Last()
		if last.Canary && p.OnProbation(last, p.Now) && slices.ContainsFunc(last.Causes, func(cause ledger.Cause) bool { return spreading.Has(p.trialOf(cause)) }) {
			p.plan.Watch = append(p.plan.Watch, workload)
		}
	}
}
