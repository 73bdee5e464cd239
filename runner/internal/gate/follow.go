package gate

import (
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// grace is the least time for which new pods have been ready before a fault in them counts.
const grace = 3 * time.Second

// gone reports whether the workload of an attempt no longer exists.
func (s WorkloadState) gone(attempt ledger.Attempt) bool {
	return apierrors.IsNotFound(s.Err) || s.Err == nil && (s.Workload.UID != attempt.UID || s.Workload.Deleting)
}

// follow advances a workload's open attempt.
func (p *planner) follow(workload checks.Object) {
	attempt := p.history(workload).Last()
	state, inScope := p.Workloads[workload]
	switch {
	case !inScope:
		return
	case state.gone(attempt):
		p.mark(workload, ledger.Closed)
		return
	case state.Err != nil:
		p.plan.Decisions[workload] = Decision{Status: checks.Unknown, Err: state.Err, Attempt: &attempt, Next: Poll}
		return
	}

	shows := checks.HasLabels(state.Workload.Template.Labels, attempt.Labels)
	everShowed := state.EverCarried(attempt.Labels)
	if attempt.Eviction != nil {
		shows = !slices.ContainsFunc(state.Live(), func(pod *checks.Replica) bool { return pod.UID == attempt.Eviction.UID })
		everShowed = false
	}
	missing := !shows && attempt.State == ledger.Intended && !everShowed && state.Write != Landed
	switch {
	case missing && state.RetryPending:
		// The attempt keeps its slot and its labels for the repeat. With no
		// decision, a run that ends now reports the failed write.
		if state.Write == ReplyLost {
			p.plan.Writes[workload] = ReplyLostAndNotSeen
		}
	case !shows && state.Request == nil && state.Write == ReplyLost:
		// Nobody asks for the restart any more, which may be because our write landed
		// between two of the reads. Keep its slot, and look once more before deciding.
		p.plan.Writes[workload] = ReplyLostAndNotSeen
		fallthrough
	case state.Write == LandedDuringLook:
		p.plan.Decisions[workload] = Decision{
			Status: checks.Pending, Reason: ReasonRollingOut, Message: describe(workload, attempt) + " has only just begun", Attempt: &attempt, Wait: Briefly, Next: Poll,
		}
	case missing:
		// The write has not landed, so it costs no budget and may be made again.
		p.plan.Histories[workload], p.missing[workload] = p.history(workload).WithoutLast(), attempt
		if _, refunded := p.plan.Writes[workload]; state.Write.InDoubt() && !refunded {
			p.plan.Writes[workload] = NotLanded
			p.begun--
		}
		if p.history(workload).Last().State.Open() {
			p.follow(workload)
		}
	case !shows && attempt.Eviction == nil:
		p.mark(workload, ledger.Reverted)
	case attempt.Eviction == nil && (state.Workload.Paused || state.Workload.OnDelete || state.CarriedBefore(attempt.Labels)),
		attempt.Canary && state.Workload.Desired == 0:
		// What happens to its pods from here on says nothing about our change.
		p.mark(workload, ledger.Closed)
	default:
		if attempt.State == ledger.Intended {
			p.mark(workload, ledger.Rolling)
			p.plan.Writes[workload] = Landed
		}
		p.judge(workload, attempt, state.Rollout)
	}
}

// judge ends an attempt that has landed, or says what it still waits for.
func (p *planner) judge(workload checks.Object, attempt ledger.Attempt, rollout checks.Rollout) {
	if attempt.Eviction != nil {
		// An eviction owes nothing to pods of older templates that are staying.
		rollout.Current = rollout.Live()
		rollout.Held, rollout.Old = nil, nil
	}
	want, soak := min(attempt.Pods, rollout.Workload.Desired), time.Duration(0)
	if attempt.Canary {
		soak = p.Soak
	}
	overdue := p.Now.Sub(attempt.At) > p.Deadline
	// A dead node or a long grace period is no fault of the new pods.
	if rollout = rollout.WithoutDeleted(attempt.At); overdue {
		rollout = rollout.WithoutDeleted(p.Now)
	}
	next := Poll
	rolling := func(progress string, wait Wait) {
		p.plan.Decisions[workload] = Decision{
			Status: checks.Pending, Reason: ReasonRollingOut, Message: describe(workload, attempt) + " is under way: " + progress,
			Attempt: &attempt, Wait: wait, Next: next,
		}
	}

	remaining := rollout.Remaining(want, 0, p.Now)
	switch crash := crashIn(newPods(attempt, rollout)); {
	case crash != "":
		p.fail(workload, ReasonRolloutFailed, crash)
		return
	case overdue && disturbedAfter(attempt.At.Add(p.Deadline), rollout):
		p.mark(workload, ledger.Closed)
		return
	case remaining != "" && !rollout.Workload.StalledAt.Before(attempt.At) && attempt.Eviction == nil:
		p.fail(workload, ReasonRolloutFailed, "it exceeded its progressDeadlineSeconds: "+remaining)
		return
	case remaining != "" && overdue:
		p.fail(workload, ReasonRolloutFailed, fmt.Sprintf("it was not done in %s: %s", p.Deadline, remaining))
		return
	case remaining != "":
		rolling(remaining, ForRollout)
		return
	}

	next = PollComplete
	unhealthy, incurable := p.faultsAfter(workload, attempt, rollout)
	switch soaking := rollout.Remaining(want, soak, p.Now); {
	case incurable && p.Workloads[workload].WasComplete && rollout.Remaining(want, max(grace, p.Soak), p.Now) == "":
		// It must have been complete at two looks: at the first, a check may have
		// probed just before the last old pod went.
		p.fail(workload, ReasonIneffective, "the new pods have the same fault")
	case incurable:
		rolling("the new pods seem to have the same fault", Briefly)
	case unhealthy && !overdue:
		rolling("the new pods are not healthy yet", ForRollout)
	case soaking != "" && p.Now.Sub(attempt.At) > p.Deadline+soak:
		p.fail(workload, ReasonRolloutFailed, "its pods did not stay ready: "+soaking)
	case soaking != "":
		rolling("as the canary, "+soaking, ForRollout)
	default:
		p.mark(workload, ledger.Done)
		p.plan.Decisions[workload] = Decision{Status: checks.Fixed, Message: describe(workload, attempt) + " is complete", Attempt: &attempt, Next: Ended}
	}
}

// disturbedAfter reports whether a rollout that nobody watched is short of ready
// pods only because of something that came later, such as a drain.
func disturbedAfter(deadline time.Time, rollout checks.Rollout) bool {
	later := func(pod *checks.Replica) bool {
		return pod.Created.After(deadline) || !pod.Ready && pod.Since.After(deadline)
	}
	neverReady := func(pod *checks.Replica) bool { return !pod.Ready && !later(pod) }
	return len(rollout.Old) == 0 && slices.ContainsFunc(rollout.Current, later) && !slices.ContainsFunc(rollout.Current, neverReady)
}

// faultsAfter reports whether the checks that asked for an attempt find
// fault with its result, and whether they would only restart it again.
func (p *planner) faultsAfter(workload checks.Object, attempt ledger.Attempt, rollout checks.Rollout) (unhealthy, incurable bool) {
	if p.sourceChangedSince(attempt.Causes) {
		return false, false
	}
	fresh := newPods(attempt, rollout)
	for _, finding := range p.Workloads[workload].Unhealthy {
		isNew := finding.Pod == "" || slices.ContainsFunc(fresh, func(pod *checks.Replica) bool { return pod.Name == finding.Pod })
		if isNew && slices.Contains(attempt.Recheck, finding.Check) {
			unhealthy, incurable = true, incurable || finding.Restart
		}
	}
	return unhealthy, incurable
}

func newPods(attempt ledger.Attempt, rollout checks.Rollout) []*checks.Replica {
	return slices.DeleteFunc(slices.Clone(rollout.Current), func(pod *checks.Replica) bool {
		return rollout.Unsorted || attempt.Eviction != nil && !pod.Created.After(attempt.Eviction.Youngest)
	})
}

func crashIn(pods []*checks.Replica) string {
	for _, pod := range pods {
		for _, container := range pod.Containers {
			if container.CrashLooping {
				return fmt.Sprintf("container %s of the new pod %s is crash-looping", container.Name, pod.Name)
			}
		}
	}
	return ""
}

func (p *planner) fail(workload checks.Object, reason checks.Reason, message string) {
	history := p.history(workload)
	attempt := history.Last()
	attempt.State, attempt.Failure = ledger.Halting, &ledger.Failure{At: stamp(p.Now), Reason: reason, Message: message}
	if attempt.WasCrashing {
		attempt.State = ledger.Closed
		p.plan.Decisions[workload] = Decision{
			Status: checks.Failed, Reason: reason, Attempt: &attempt, Next: Ended, Hint: "find out why its pods crash",
			Message: fmt.Sprintf("%s failed: %s; its pods crashed before that too, so nothing is halted", describe(workload, attempt), message),
		}
	}
	p.plan.Histories[workload] = history.WithoutLast().With(attempt)
}

func describe(workload checks.Object, attempt ledger.Attempt) string {
	if attempt.Eviction != nil {
		return "the eviction of pod " + attempt.Eviction.Pod
	}
	return "the rollout of " + workload.String()
}

// stamp is as precise as the times in Kubernetes objects, to compare with them.
func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }
