package gate

import (
	"fmt"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/method"
)

const (
	// grace is the least time for which new pods have been ready before a fault in them counts.
	grace = 3 * time.Second
	// longGrace is the most, which a soak allows: a new pod may need a moment to load its config.
	longGrace = 10 * time.Second
	// overstay is how long after its grace period a terminating pod may take to go.
	overstay = 30 * time.Second
)

// review judges an attempt whose write has landed.
type review struct {
	*draft
	workload checks.Object
	attempt  ledger.Attempt
	method   method.Method
	// waitedFor is set if another restart is to follow with one of its causes.
	waitedFor bool
	// rollout has all the pods, and want is how many must be ready.
	rollout apps.Rollout
	want    int
	// moved is when it last made progress, and changed when a pod last did anything.
	// They differ while pods wait out their minReadySeconds.
	moved, changed time.Time
}

func newReview(d *draft, workload checks.Object, waitedFor bool) *review {
	r := &review{draft: d, workload: workload, attempt: d.last(workload), waitedFor: waitedFor}
	r.method = method.Of(workload, r.attempt)
	r.rollout = r.method.Sort(d.Workloads[workload].Rollout)
	r.want = min(r.attempt.Pods, r.rollout.Workload.Desired)
	return r
}

// judge ends the attempt, or says what it still waits for.
func (r *review) judge() {
	r.noteProgress()
	crash := crashIn(r.users())
	remaining := r.awaited().Remaining(r.want, 0, r.Now)
	switch {
	case crash != "":
		r.fail(r.workload, ReasonRolloutFailed, crash)
	case remaining != "":
		r.judgeUnfinished(remaining)
	default:
		r.judgeComplete()
	}
}

// update changes the attempt, here and in the plan.
func (r *review) update(change func(*ledger.Attempt)) {
	r.amend(r.workload, change)
	r.attempt = r.last(r.workload)
}

// noteProgress finds when the rollout last moved. A pod that turns ready is progress
// only if more are ready than ever before, or one that flaps would never meet the deadline.
func (r *review) noteProgress() {
	noted := latest(r.attempt.At, r.attempt.Progress.At)
	readyPods := ready(r.rollout.Current)
	r.moved = latest(noted, r.rollout.LastReplacement(r.Now))
	r.changed = r.moved
	if readyPods > r.attempt.Progress.Ready {
		r.changed = latest(r.changed, r.rollout.LastProgress(r.Now))
	}
	if r.changed.Sub(noted) >= r.Deadline/4 {
		r.update(func(a *ledger.Attempt) {
			a.Progress = ledger.Progress{At: stamp(r.changed), Ready: max(a.Progress.Ready, readyPods)}
		})
	}
	r.moved = r.changed
	if readyPods > 0 {
		r.moved = earliest(r.changed.Add(r.rollout.Workload.MinReady), r.Now)
	}
}

func (r *review) still() time.Duration { return r.Now.Sub(r.moved) }

// awaited leaves out the old pods that are not waited for: those that were going
// before the attempt, or overstay their grace period, or are still going at the
// deadline. A dead node or a long grace period is no fault of the new pods.
func (r *review) awaited() apps.Rollout {
	rollout := r.rollout
	rollout.Old = slices.DeleteFunc(slices.Clone(rollout.Old), func(pod *apps.Pod) bool {
		return pod.Terminating && (pod.Deleted.Before(r.attempt.At) || overstays(pod, r.Now) || r.still() > r.Deadline)
	})
	return rollout
}

func overstays(pod *apps.Pod, now time.Time) bool {
	return pod.Terminating && now.Sub(pod.GraceEnds) > overstay
}

// users returns the new pods that got as far as using the attempt's causes.
func (r *review) users() []*apps.Pod { return usersOf(r.attempt, newPods(r.method, r.rollout)) }

func (r *review) underWay(progress string, next Next, wait Wait, due time.Time) {
	r.plan.Decisions[r.workload] = Decision{
		Status: checks.Pending, Reason: ReasonRollingOut, Message: r.method.String() + " is under way: " + progress,
		Attempt: new(r.attempt), Wait: wait, Next: next, Due: due,
	}
}

// judgeComplete decides about a rollout whose new pods are all ready.
func (r *review) judgeComplete() {
	var soak time.Duration
	if r.attempt.Canary && r.waitedFor {
		soak = r.Soak
	}
	unhealthy, incurable := r.faults()
	switch {
	case soak == 0 && !unhealthy:
		r.succeed(soak)
		return
	case unhealthy && r.Workloads[r.workload].Unstartable != "":
		// No new pod could have been better, as when an injector went down meanwhile. The restart is asked for
		// again once new pods can start properly.
		r.mark(r.workload, ledger.Closed)
		return
	}
	since, interrupted := r.steadySince()
	steady := r.Now.Sub(since)
	overdue := r.still() > r.Deadline
	patience := max(grace, min(r.Soak, longGrace))
	r.noteStandstill(obstacle{})

	switch {
	case incurable && r.Workloads[r.workload].WasComplete && steady >= patience:
		// It must have been complete at two observations: at the first, a check may have
		// probed just before the last old pod went.
		r.fail(r.workload, ReasonIneffective, "the new pods have the same fault")
	case incurable:
		r.underWay("the new pods seem to have the same fault", PollComplete, Briefly, since.Add(patience))
	case unhealthy && !overdue:
		r.underWay("the new pods are not healthy yet", PollComplete, ForRollout, r.moved.Add(r.Deadline))
	case unhealthy && r.attempt.Canary:
		r.fail(r.workload, ReasonIneffective,
			fmt.Sprintf("its new pods are ready, but were still not healthy after %s", r.Deadline))
	case steady >= soak:
		r.succeed(soak)
	case interrupted && overdue && r.awaited().Remaining(r.want, soak, r.Now) != "":
		r.fail(r.workload, ReasonRolloutFailed, fmt.Sprintf("its new pods did not stay ready for %s", soak))
	default:
		progress := fmt.Sprintf("as the canary, its new pods must stay ready for %s", soak)
		r.underWay(progress, PollComplete, ForRollout, since.Add(soak))
	}
}

// steadySince returns since when the pods have been ready with no restart, and whether
// they have been interrupted since the last observation. It goes by our own clock, as a
// node's may be off by more than a soak lasts.
func (r *review) steadySince() (since time.Time, interrupted bool) {
	byNodes, noted := readySince(r.rollout, r.want), r.attempt.Steady
	switch {
	case !noted.Seen.IsZero() && !byNodes.After(noted.ReadySince):
		return noted.Seen, false
	case r.Hold != nil:
		// This run stores nothing, so its clock would start anew at each observation. Nor does it begin anything.
		return earliest(byNodes.Add(time.Second), r.Now), false
	}
	r.update(func(a *ledger.Attempt) { a.Steady = ledger.Steady{Seen: r.Now.UTC(), ReadySince: byNodes.UTC()} })
	return r.Now, !noted.Seen.IsZero()
}

// readySince returns since when want pods have been ready, by their nodes' clocks.
// Pods beyond that number, such as an autoscaler adds, do not move it.
func readySince(rollout apps.Rollout, want int) time.Time {
	var dates []time.Time
	for _, pod := range slices.Concat(rollout.Current, rollout.Held) {
		if pod.Ready {
			dates = append(dates, pod.Since)
		}
	}
	slices.SortFunc(dates, time.Time.Compare)
	return latest(append(dates[:min(want, len(dates))], time.Time{})...)
}

// faults reports whether the checks that asked for an attempt find
// fault with its result, and whether they would only restart it again.
func (r *review) faults() (unhealthy, incurable bool) {
	if r.sourceChangedSince(r.attempt.Causes) {
		return false, false
	}
	fresh := newPods(r.method, r.rollout)
	for _, finding := range r.Workloads[r.workload].Unhealthy {
		isNew := finding.Pod == "" || slices.ContainsFunc(fresh, func(pod *apps.Pod) bool { return pod.Name == finding.Pod })
		if isNew && slices.Contains(r.attempt.Recheck, finding.Check) {
			unhealthy = true
			incurable = incurable || finding.Restart
		}
	}
	return unhealthy, incurable
}

// succeed ends an attempt. A canary that was spared its soak proves nothing, so the next workload to take
// the change becomes a canary too.
func (r *review) succeed(soaked time.Duration) {
	r.update(func(a *ledger.Attempt) {
		a.State = ledger.Done
		a.Ended = r.Now.UTC()
		a.Standstill = nil
		a.Canary = a.Canary && soaked >= r.Soak
	})
	r.plan.Decisions[r.workload] = Decision{
		Status: checks.Fixed, Message: r.method.String() + " is complete", Attempt: new(r.attempt), Next: Ended,
	}
}

// stamp is as precise as the times in Kubernetes objects, to compare with them.
func stamp(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

func latest(times ...time.Time) time.Time   { return slices.MaxFunc(times, time.Time.Compare) }
func earliest(times ...time.Time) time.Time { return slices.MinFunc(times, time.Time.Compare) }
