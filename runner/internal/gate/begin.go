package gate

import (
	"cmp"
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// newAttempt turns an admitted request into an attempt.
func (p *planner) newAttempt(request Request) ledger.Attempt {
	workload := request.Workload.Object
	pods := p.Workloads[workload].Live()
	unproven := slices.ContainsFunc(request.Causes, func(cause ledger.Cause) bool { return !p.proven.Has(versionOf(cause)) })
	attempt := ledger.Attempt{
		At: stamp(p.Now), State: ledger.Intended, UID: request.Workload.UID,
		Summary: request.Summary, Causes: request.Causes, Labels: request.LabelsAt(p.Now), Recheck: request.Recheck,
		// A pod that was down before is not held against the restart.
		Pods:   min(request.Workload.Desired, cmp.Or(ready(pods), request.Workload.Desired)),
		Canary: unproven && (p.retrying.Has(workload) || p.Canary && running(pods) > 0),
	}
	if earlier := p.missing[workload].Labels; earlier[checks.RestartLabel] != "" && attempt.Labels[checks.RestartLabel] != "" {
		attempt.Labels = earlier
	}
	attempt.WasCrashing = !p.retrying.Has(workload) && ready(pods) == 0 && crashIn(pods) != ""
	// A retry replaces the attempt that halted its sources. Those of them that have
	// not changed since stay its causes, or their halt would be lifted untested.
	if last := p.history(workload).Last(); p.retrying.Has(workload) {
		for _, cause := range last.Causes {
			if !p.sourceChangedSince([]ledger.Cause{cause}) && !hasVersion(attempt.Causes, cause) {
				attempt.Causes, attempt.Canary = append(slices.Clip(attempt.Causes), cause), true
			}
		}
	}
	if request.Evict != nil {
		attempt.Eviction = &ledger.Eviction{Pod: request.Evict.Name, UID: request.Evict.UID}
		for _, pod := range pods {
			if pod.Created.After(attempt.Eviction.Youngest) {
				attempt.Eviction.Youngest = pod.Created.UTC()
			}
		}
	}
	return attempt
}

// reserve counts an attempt against the limits. It takes over the slot of an open one.
func (p *planner) reserve(workload checks.Object, attempt ledger.Attempt) {
	if p.history(workload).Last().State.Open() {
		p.inFlight--
	}
	p.occupy(workload, attempt)
	p.begun++
}

func (p *planner) begin(request Request) {
	workload, attempt := request.Workload.Object, p.newAttempt(request)
	p.reserve(workload, attempt)
	history := p.history(workload).With(attempt)
	stored := &history.Attempts[len(history.Attempts)-1]
	p.plan.Histories[workload] = history
	p.plan.Begin = append(p.plan.Begin, Start{Request: request, Attempt: stored})
	p.plan.Decisions[workload] = Decision{
		Status: checks.Pending, Reason: ReasonRollingOut, Message: describe(workload, attempt) + " is under way", Attempt: stored, Wait: ForRollout, Next: Poll,
	}
}

func hasVersion(causes []ledger.Cause, wanted ledger.Cause) bool {
	return slices.ContainsFunc(causes, func(cause ledger.Cause) bool { return versionOf(cause) == versionOf(wanted) })
}

func ready(pods []*checks.Replica) (count int) {
	for _, pod := range pods {
		if pod.Ready {
			count++
		}
	}
	return count
}

func running(pods []*checks.Replica) (count int) {
	for _, pod := range pods {
		if pod.Running {
			count++
		}
	}
	return count
}
