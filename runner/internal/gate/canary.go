package gate

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// trials holds what canaries have shown so far, and which canary is trying which change.
type trials struct {
	*draft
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
	workload    checks.Object
	attempt     ledger.Attempt
	fingerprint []byte
}

// version is a cause without its time, which differs between workloads.
type version struct {
	SourceKey
	id string
}

func versionOf(cause ledger.Cause) version { return version{KeyOf(cause), cause.Version} }

func sameVersion(a, b ledger.Cause) bool { return versionOf(a) == versionOf(b) }

func hasVersion(causes []ledger.Cause, wanted ledger.Cause) bool {
	return slices.ContainsFunc(causes, func(cause ledger.Cause) bool { return sameVersion(cause, wanted) })
}

func newTrials(d *draft) *trials {
	t := &trials{
		draft: d, canaries: map[version]checks.Object{}, proven: sets.New[version](),
		passed: map[checks.Object]verdict{}, failedWith: map[checks.Object][]verdict{}, waves: newWaves(),
	}
	t.countDemand()
	return t
}

// trialOf returns what only one workload may try at a time: a version, or any copy of a shared source.
func (t *trials) trialOf(cause ledger.Cause) version {
	if reach := t.Reach(cause.Source); reach != cause.Source {
		return version{SourceKey: SourceKey{cause.Check, reach}}
	}
	return versionOf(cause)
}

// count takes in what a workload's attempts have shown. A canary that is
// blocked shows nothing, and hands its role on.
func (t *trials) count(workload checks.Object) {
	history := t.history(workload)
	for _, attempt := range history.Attempts {
		for _, cause := range attempt.Causes {
			reach := t.Reach(cause.Source)
			v := verdict{workload, attempt, cause.Fingerprint}
			if attempt.State == ledger.Done && attempt.Pods > 0 {
				t.done[t.trialOf(cause)] = append(t.done[t.trialOf(cause)], attempt.At)
			}
			switch {
			case attempt.State == ledger.Done && attempt.Canary && attempt.Pods > 0:
				t.proven.Insert(versionOf(cause))
				if cause.Fingerprint != nil && !attempt.At.Before(t.passed[reach].attempt.At) {
					t.passed[reach] = v
				}
			case cause.Fingerprint != nil && attempt.FailedOnCopy():
				t.failedWith[reach] = append(t.failedWith[reach], v)
			}
		}
	}
	if last := history.Last(); t.isUnderWay(workload) && !last.Blocked() {
		t.joinWave(workload, last.Causes)
		if last.Canary {
			t.appoint(workload, last.Causes)
		}
	}
}

func (t *trials) appoint(canary checks.Object, causes []ledger.Cause) {
	for _, cause := range causes {
		t.canaries[t.trialOf(cause)] = canary
	}
}

// isProven reports whether a canary has passed with a cause of a request, or with a copy that is alike.
func (t *trials) isProven(request Request, cause ledger.Cause) bool {
	return t.proven.Has(versionOf(cause)) || matches(t.passed[t.Reach(cause.Source)].fingerprint, request, cause)
}

func (t *trials) isUnproven(request Request) bool {
	return slices.ContainsFunc(request.Causes, func(cause ledger.Cause) bool { return !t.isProven(request, cause) })
}

// isCanary reports whether a request, if it began now, would show others how its causes behave.
func (t *trials) isCanary(request Request) bool {
	workload := request.Workload
	rollout := t.Workloads[workload].Rollout
	if !t.isUnproven(request) {
		return false
	}
	replacesPods := request.Evict != nil || !isStuck(t.history(workload), rollout)
	goesFirst := t.retrying.Has(workload) || t.Canary && anyRunning(rollout.Live())
	return replacesPods && goesFirst
}

// watchCanaries has a run keep an eye on each canary that is on probation while others
// are taking its change, so that a late crash stops that at once.
func (t *trials) watchCanaries() {
	workloads := slices.Clone(t.recorded)
	for _, start := range t.plan.Begin {
		workloads = append(workloads, start.Workload)
	}
	spreading := sets.New[version]()
	for _, workload := range workloads {
		if last := t.last(workload); last.State.Open() && last.Standstill == nil {
			for _, cause := range last.Causes {
				spreading.Insert(t.trialOf(cause))
			}
		}
	}
	isSpreading := func(cause ledger.Cause) bool { return spreading.Has(t.trialOf(cause)) }
	for _, workload := range workloads {
		last := t.last(workload)
		if last.Canary && t.OnProbation(last, t.Now) && slices.ContainsFunc(last.Causes, isSpreading) {
			t.plan.Watch = append(t.plan.Watch, workload)
		}
	}
}

// isAwaited reports whether a halt, or other namespaces, wait for the request.
func (t *trials) isAwaited(request Request) bool {
	return t.retrying.Has(request.Workload) || slices.ContainsFunc(request.Causes, func(cause ledger.Cause) bool {
		return t.Reach(cause.Source) != cause.Source && t.canaries[t.trialOf(cause)] == request.Workload
	})
}
