package gate

import (
	"errors"
	"fmt"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/method"
)

// follow advances a workload's last attempt, if that is open or on probation.
func follow(d *draft, trials *trials, workload checks.Object) {
	attempt := d.last(workload)
	state, inScope := d.Workloads[workload]
	switch {
	case !inScope:
	case d.OnProbation(attempt, d.Now):
		reviewProbation(d, workload)
	case !attempt.State.Open():
	case state.gone(attempt):
		d.mark(workload, ledger.Closed)
	case state.Err != nil:
		// A team can make its workload unreadable for good, and must not keep a slot from the others by that.
		lasting := !errors.As(state.Err, new(*checks.RequestError)) || kube.Refused(state.Err)
		if lasting && attempt.Standstill == nil && d.Now.Sub(latest(attempt.At, attempt.Progress.At)) >= yieldAfter {
			d.amend(workload, func(a *ledger.Attempt) { a.Standstill = &ledger.Standstill{Since: stamp(d.Now)} })
		}
		d.plan.Decisions[workload] = Decision{Status: checks.Unknown, Err: state.Err, Attempt: &attempt, Next: Poll}
	default:
		followOpen(d, trials, workload)
	}
}

func followOpen(d *draft, trials *trials, workload checks.Object) {
	attempt, state := d.last(workload), d.Workloads[workload]
	switch effect := method.Of(workload, attempt).Effect(state.Rollout); {
	case effect == method.NotSeen && state.RetryPending:
		// The attempt keeps its slot and its labels for the repeat. With no
		// decision, a run that ends now reports the failed write.
	case effect == method.NotSeen:
		// The write has not landed, so it costs no budget and may be made again.
		if _, again := d.dropped[workload]; state.OwnAttempt && !again {
			d.plan.Begun[workload.Namespace] = max(d.plan.Begun[workload.Namespace]-1, 0)
		}
		d.plan.Histories[workload] = d.history(workload).WithoutLast()
		d.dropped[workload] = attempt
		if d.last(workload).State.Open() {
			follow(d, trials, workload)
		}
	case effect == method.TakenBack:
		d.mark(workload, ledger.Reverted)
	case effect != method.InEffect, attempt.Canary && state.Workload.Desired == 0 && attempt.Size() == 0,
		anyOnCopy(where(state.Current, method.Of(workload, attempt).Made), attempt.Causes):
		// What happens to its pods from here on says nothing about our change.
		d.mark(workload, ledger.Closed)
	default:
		if attempt.State == ledger.Intended {
			d.mark(workload, ledger.Rolling)
		}
		newReview(d, workload, trials.isWaitedFor(workload)).judge()
	}
}

// reviewProbation fails an attempt that was done, if its pods have begun to crash.
func reviewProbation(d *draft, workload checks.Object) {
	attempt, state := d.last(workload), d.Workloads[workload]
	if state.gone(attempt) {
		return
	}
	if state.Err != nil {
		d.plan.Decisions[workload] = Decision{Status: checks.Unknown, Err: state.Err, Attempt: &attempt}
		return
	}
	// After someone else's deploy, a crash says nothing about our change.
	how := method.Of(workload, attempt)
	effect := how.Effect(state.Rollout)
	ours := effect == method.InEffect || effect == method.CalledOff
	crash := crashIn(usersOf(attempt, newPods(how, how.Sort(state.Rollout))))
	if ours && crash != "" && !attempt.WasCrashing {
		d.fail(workload, ReasonRolloutFailed, "after it had been ready, "+crash)
	}
}

func (d *draft) fail(workload checks.Object, reason checks.Reason, message string) {
	d.amend(workload, func(a *ledger.Attempt) {
		a.State = ledger.Halting
		a.Failure = &ledger.Failure{At: stamp(d.Now), Reason: reason, Message: message}
		a.Standstill = nil
		a.Breaker = ""
		// A resume annotation that was set before the failure was known must not lift its halt. The exception
		// is the value that our hint gives: the team has it from a run that saw the failure and stored nothing.
		if w := d.Workloads[workload].Workload; w.Annotations[apps.ResumeAnnotation] != resumeValue(*a) {
			a.Resume = resumeToken(w)
		}
	})
	if attempt := d.last(workload); attempt.WasCrashing {
		d.mark(workload, ledger.Closed)
		d.plan.Decisions[workload] = Decision{
			Status: checks.Failed, Reason: reason, Attempt: &attempt, Next: Ended, Hint: "find out why its pods are down",
			Message: fmt.Sprintf("%s failed: %s; its pods were down before that too, so nothing is halted",
				method.Of(workload, attempt).String(), message),
		}
	}
}
