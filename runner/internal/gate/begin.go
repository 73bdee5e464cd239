package gate

import (
	"cmp"
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/method"
)

// maxReaders bounds the names in an attempt. With more, any container counts as a reader.
const maxReaders = 32

// newAttempt turns an admitted request into an attempt.
func (a *admission) newAttempt(request Request) ledger.Attempt {
	workload := request.Workload
	desired := request.AsRead.Desired
	pods := a.Workloads[workload].Live()
	attempt := method.Choose(request.Restart, request.AsRead, pods, a.Now)
	attempt.At = stamp(a.Now)
	attempt.UID = request.AsRead.UID
	attempt.Resume = resumeToken(request.AsRead)
	attempt.Summary = prose.Quote(request.Summary)
	attempt.Recheck = request.Recheck
	attempt.Causes = a.trials.withFingerprints(request)
	attempt.Canary = a.trials.isCanary(request)
	// A pod that was down before is not held against the restart.
	attempt.Pods = min(desired, cmp.Or(ready(pods), desired))
	if len(request.Readers) <= maxReaders {
		attempt.Readers = request.Readers
	}
	// An owner that still lacks a pod from the last attempt must not lose another to this one.
	last := a.last(workload)
	if (last.State.Open() || lostAPod(last)) && last.UID == attempt.UID && attempt.ByAge != nil {
		attempt.ByAge.Size = max(attempt.ByAge.Size, last.Size())
	}
	dropped := a.dropped[workload]
	attempt = method.Repeat(dropped, attempt, slices.EqualFunc(dropped.Causes, attempt.Causes, sameVersion))
	if a.retrying.Has(workload) {
		return a.asRetry(attempt, a.last(workload), desired)
	}
	// Pods that merely were unready may have lacked this very change. They are excused only if a canary
	// has passed with it.
	excused := crashIn(pods) != "" || anyRunning(pods) && !a.trials.isUnproven(request)
	attempt.WasCrashing = ready(pods) == 0 && excused
	return attempt
}

// asRetry has an attempt replace the one that halted its sources. Those of them that have
// not changed since stay its causes, or their halt would be lifted untested.
func (a *admission) asRetry(attempt, failed ledger.Attempt, desired int) ledger.Attempt {
	attempt.Pods = min(desired, max(attempt.Pods, failed.Pods))
	for _, cause := range failed.Causes {
		if !a.sourceChangedSince([]ledger.Cause{cause}) && !hasVersion(attempt.Causes, cause) {
			attempt.Causes = append(attempt.Causes, cause)
			attempt.Canary = true
			attempt.Readers = nil
		}
	}
	return attempt
}

func (a *admission) begin(request Request) {
	workload := request.Workload
	attempt := a.newAttempt(request)
	a.slots.reserve(workload)
	if attempt.Canary {
		a.trials.appoint(workload, attempt.Causes)
	}
	history := a.history(workload).With(attempt)
	stored := &history.Attempts[len(history.Attempts)-1]
	a.plan.Histories[workload] = history
	a.plan.Begun[workload.Namespace]++
	a.plan.Begin = append(a.plan.Begin, Start{Request: request, Attempt: stored})
	a.plan.Decisions[workload] = Decision{
		Status: checks.Pending, Reason: ReasonRollingOut, Message: method.Of(workload, attempt).String() + " is under way",
		Attempt: stored, Wait: ForRollout, Next: Poll,
	}
}
