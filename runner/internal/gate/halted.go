package gate

import (
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// halted rules on a request that someone else's failure holds back. A failed workload whose source
// was corrected, and those that it follows, pass all but that source's halts, or nothing could recover.
func (a *admission) halted(request Request) Decision {
	workload := request.Workload
	recovers := a.retrying.Has(workload) || a.precedesRetry(workload)
	var awaited Decision
	for _, cause := range request.Causes {
		h, isHalted := a.halts.of(cause.Source)
		switch {
		case !isHalted, h.recovering && a.awaitsPredecessor(h.Workload):
		case h.recovering:
			awaited = pending(ReasonAwaitingCanary, "it waits for "+h.Workload.String()+", which failed before, to go first")
		// Otherwise two copies that failed at once would each wait for the other to be corrected.
		case recovers && h.Workload.Namespace != workload.Namespace:
		default:
			decision := a.halts.stopped(checks.Failed, haltStop(h, []ledger.Cause{cause}), teamCure(h, workload.Namespace))
			hasFailedValue := slices.ContainsFunc(h.Causes, func(failed ledger.Cause) bool {
				return sameVersion(failed, cause) || matches(failed.Fingerprint, request, cause)
			})
			if h.Failure.Reason == ReasonRolloutFailed && hasFailedValue {
				decision.Message += "; " + a.exposure(request, cause)
				decision.Evidence = a.mountedFiles(request, cause)
			}
			return decision
		}
	}
	switch stop, stopped := a.halts.ofNamespace(workload.Namespace); {
	case recovers:
		return Decision{}
	case stopped:
		first := stop.Workloads[0]
		hint := namespaceCure(resumeCommand(first, a.last(first)) + ", and likewise for the others")
		return a.halts.stopped(checks.Failed, stop, hint)
	case len(a.halts.tripped) > 0:
		hint := "restarts go on as those rollouts recover. If that cannot wait, " + askOperator + "run driftmend resume"
		return a.halts.stopped(a.halts.breakerStatus(), breakerStop(a.halts.tripped), hint)
	}
	return awaited
}

// newPodsGetIt is why a workload that is spared a bad value is not safe from it.
const newPodsGetIt = "any pod or container that starts now gets the new value"

// exposure says how much a halt spares a workload.
func (a *admission) exposure(request Request, cause ledger.Cause) string {
	if slices.Contains(a.Workloads[request.Workload].Redirected, cause.Source) {
		return "its new pods get the last good copy"
	}
	if crash := crashIn(a.Workloads[request.Workload].Live()); crash != "" {
		return newPodsGetIt + ", and " + crash
	}
	return "its running pods are spared, but " + newPodsGetIt
}

// mountedFiles says whether a halted value has reached running pods all the same.
func (a *admission) mountedFiles(request Request, cause ledger.Cause) string {
	switch {
	case len(request.Labels) == 0:
		// Only the check that asks with labels knows how the pods read the source.
		return ""
	case !slices.Contains(request.Mounted, cause.Source):
		return "its running pods have no mounted file that follows the source"
	case a.Now.Sub(cause.Changed) < apps.KubeletRefresh:
		return "its mounted files have the new value already, or will by " +
			cause.Changed.Add(apps.KubeletRefresh).UTC().Format(time.RFC3339)
	}
	return "its mounted files already have the new value"
}

// copyHasNotFailed holds back a copy that still has the content which failed in another
// namespace, and has been corrected only there.
func (a *admission) copyHasNotFailed(request Request) Decision {
	for _, cause := range request.Causes {
		for _, v := range a.trials.failedWith[a.Reach(cause.Source)] {
			elsewhere := v.workload.Namespace != request.Workload.Namespace
			if elsewhere && matches(v.fingerprint, request, cause) && !a.trials.isProven(request, cause) {
				hint := "correct this copy. If the cause lay elsewhere, " + askOperator + operatorResume(v.workload)
				return a.halts.stopped(checks.Failed, copyStop(v.workload, v.attempt), hint)
			}
		}
	}
	return Decision{}
}
