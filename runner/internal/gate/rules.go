package gate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/kubectl"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/method"
)

// flappingAt is the number of versions of a source, seen in one run, at which
// it is no longer worth waiting for it to settle.
const flappingAt = 4

func (a *admission) observed(request Request) Decision {
	state := a.Workloads[request.Workload]
	if err := cmp.Or(state.Err, state.NamespaceErr, a.InstalledErr); err != nil {
		return Decision{Status: checks.Unknown, Err: err, Next: Poll}
	}
	return Decision{}
}

// askedFor leaves all others alone in a run that is about one workload or source.
func (a *admission) askedFor(request Request) Decision {
	if a.Only.Includes(request.Workload, request.Causes) {
		return Decision{}
	}
	return pending(ReasonRunLimit, "this run restarts only "+a.Only.String())
}

// withinLedgerShare keeps one namespace from filling the ledger, which every run holds in memory.
func (a *admission) withinLedgerShare(request Request) Decision {
	if a.HistoryBytes == nil || a.HistoryBytes(request.Workload.Namespace) < ledger.HistoryShare || a.repeats(request) {
		return Decision{}
	}
	return Decision{
		Status: checks.Failed, Reason: checks.ReasonTooLarge,
		Message: fmt.Sprintf("the restarts of its namespace have taken their share of the ledger, %d MiB",
			ledger.HistoryShare>>20),
		Hint: "wait an hour, after which those that have ended are forgotten; a halt stays until it is resumed",
	}
}

func (a *admission) rollable(request Request) Decision {
	workload, state := request.AsRead, a.Workloads[request.Workload]
	switch {
	case state.Unstartable != "":
		decision := pending(state.Unstartable,
			"new pods of "+workload.String()+" could not start, or would be worse than those that it has")
		decision.Hint = "see its other findings; the restart goes on once that is mended"
		return decision
	case request.Evict == nil && workload.Paused:
		return pausedRollout(workload)
	case request.Evict == nil && workload.Frozen():
		return Decision{
			Status: checks.Drifted, Reason: checks.ReasonOnDelete, Hint: "delete its pods when it suits you, or " + hintEvict,
			Message: "the update strategy of " + workload.String() + " is OnDelete, so it cannot be rolled",
		}
	case len(request.Labels) == 0 && !workload.Paused && !workload.OnDelete && a.isReplacingPods(state):
		return pending(checks.ReasonRolloutInProgress, "a rollout is already replacing the pods of "+workload.String())
	}
	return Decision{}
}

// isReplacingPods reports whether a workload has an unfinished rollout that has moved within the deadline.
func (a *admission) isReplacingPods(state WorkloadState) bool {
	unfinished := state.Unsorted || len(state.Old) > 0
	return unfinished && a.Now.Sub(latest(state.Began, state.LastProgress(a.Now))) <= a.Deadline
}

// afterOwnTrial keeps the stable pods of an Argo Rollout from the change that its update is trying, or has failed with.
func (a *admission) afterOwnTrial(request Request) Decision {
	workload := request.Workload
	switch a.Workloads[workload].TrialOf(cmp.Or(request.StaleSince, oldestChange(request))) {
	case apps.TrialUnderWay:
		decision := pending(checks.ReasonRolloutInProgress,
			"an update of "+workload.String()+" is trying the change, and its stable pods stay until that ends")
		decision.Hint = "promote the update when it has passed, which replaces them"
		return decision
	case apps.TrialAborted:
		return Decision{
			Status: checks.Failed, Reason: ReasonUpdateAborted,
			Hint: "correct the source or put it back; if the cause lay elsewhere, retry the update or roll it back",
			Message: fmt.Sprintf("the update of %s that had the change was aborted, so %s is suspect; "+
				"its stable pods stay, but %s", workload, sources(request.Causes), newPodsGetIt),
		}
	default:
		return Decision{}
	}
}

func pausedRollout(workload *apps.Workload) Decision {
	return pending(checks.ReasonPaused, workload.String()+" is paused, and driftmend never unpauses")
}

func flappingCure(source checks.Object) string {
	writers := kubectl.Command("get", source, "--show-managed-fields", "-o", "'jsonpath={..manager}'")
	return "stop all but one of its writers, which " + writers + " lists"
}

func (a *admission) inWindow(request Request) Decision {
	if a.AnyTime {
		return Decision{}
	}
	return a.teams.outsideWindows(a.Workloads[request.Workload])
}

// settled counts from when driftmend saw the change. The API server's clock dates
// the change itself, and may be off by more than the wait lasts.
func (a *admission) settled(request Request) Decision {
	last := slices.MaxFunc(request.Causes, func(x, y ledger.Cause) int { return x.Seen.Compare(y.Seen) })
	quiet := last.Seen.Add(a.Settle)
	switch {
	case a.AnyTime || a.Settle == 0 || !a.Now.Before(quiet):
		return Decision{}
	case len(a.Versions[KeyOf(last)]) >= flappingAt:
		decision := pending(ReasonFlapping,
			fmt.Sprintf("%s is flapping: it does not stay the same for %s", last.Source, a.Settle))
		decision.Hint = flappingCure(last.Source)
		decision.Due = quiet
		return decision
	}
	decision := pending(ReasonSettling,
		fmt.Sprintf("it is restarted once %s has been quiet for %s", last.Source, a.Settle))
	decision.Due = quiet
	if a.lastsUntil(quiet) {
		decision.Wait = Briefly
	}
	return decision
}

// afterTrustRepairs keeps new pods from meeting a webhook that the API server still
// takes to be broken, which would refuse them or fail to inject them.
func (a *admission) afterTrustRepairs(Request) Decision {
	if !a.TrustSettling {
		return Decision{}
	}
	return briefly(ReasonVerifying, "it waits for a repaired caBundle to take effect")
}

// observedAgain comes last. A workload in the queue is not polled, so when its
// turn comes it is observed once more, and its place is kept meanwhile.
func (a *admission) observedAgain(request Request) Decision {
	if !request.Stale {
		return Decision{}
	}
	a.slots.reserve(request.Workload)
	decision := pending(ReasonVerifying, "its turn has come, and it is looked at once more before it is restarted")
	decision.Wait, decision.Next = Briefly, ObserveNow
	return decision
}

// afterThisSecond waits until new pods can be told from old ones by the time of their creation.
func (a *admission) afterThisSecond(request Request) Decision {
	if !method.TooSoon(request.Restart, request.AsRead, a.Workloads[request.Workload].Live(), a.Now) {
		return Decision{}
	}
	a.trials.waitFor(request)
	decision := briefly(ReasonSettling, "it is restarted in a second")
	decision.Due = stamp(a.Now).Add(time.Second)
	return decision
}

func (a *admission) allowedByTeam(request Request) Decision {
	return a.teams.objection(a.Workloads[request.Workload])
}

// afterReload has a sidecar try its new config in place first, since only that shows whether it would refuse it.
func (a *admission) afterReload(request Request) Decision {
	if !a.Workloads[request.Workload].Reloading {
		return Decision{}
	}
	return briefly(ReasonVerifying,
		"it waits until its sidecar has been given its new config, which a new pod would start with")
}
