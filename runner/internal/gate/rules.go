package gate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// flappingAt is the number of versions of a source, seen in one run, at which
// it is no longer worth waiting for it to settle.
const flappingAt = 4

// A rule returns the zero Decision unless it objects to a request.
type rule func(Request) Decision

func (p *planner) observed(request Request) Decision {
	state := p.Workloads[request.Workload.Object]
	if err := cmp.Or(state.Err, state.NamespaceErr, p.InstalledErr); err != nil {
		return Decision{Status: checks.Unknown, Err: err, Next: Poll}
	}
	return Decision{}
}

// askedFor leaves all others alone in a run that is about one workload or source.
func (p *planner) askedFor(request Request) Decision {
	if p.Only.Includes(request.Workload.Object, request.Causes) {
		return Decision{}
	}
	return pending(ReasonRunLimit, "this run restarts only "+p.Only.String())
}

func pending(reason checks.Reason, message string) Decision {
	return Decision{Status: checks.Pending, Reason: reason, Message: message}
}

func (p *planner) rollable(request Request) Decision {
	workload, state := request.Workload, p.Workloads[request.Workload.Object]
	switch {
	case state.Unstartable != "":
		decision := pending(state.Unstartable, "new pods of "+workload.String()+" could not start, or would be worse than those that it has")
		decision.Hint = "see its other findings; the restart goes on once that is mended"
		return decision
	case request.Evict == nil && workload.Paused:
		return pausedRollout(workload)
	case request.Evict == nil && workload.Frozen():
		return Decision{
			Status: checks.Drifted, Reason: checks.ReasonOnDelete, Hint: "delete its pods when it suits you, or " + hintEvict,
			Message: "the update strategy of " + workload.String() + " is OnDelete, so it cannot be rolled",
		}
	case len(request.Labels) == 0 && !workload.Paused && !workload.OnDelete && (state.Unsorted || len(state.Old) > 0) && p.Now.Sub(latest(state.Began, state.LastProgress(p.Now))) <= p.Deadline:
		return pending(checks.ReasonRolloutInProgress, "a rollout is already replacing the pods of "+workload.String())
	}
	return Decision{}
}

// afterOwnTrial keeps the stable pods of an Argo Rollout from the change that its update is trying, or has failed with.
func (p *planner) afterOwnTrial(request Request) Decision {
	workload := request.Workload.Object
	switch p.Workloads[workload].TrialOf(cmp.Or(request.StaleSince, oldestChange(request))) {
	case checks.TrialUnderWay:
		decision := pending(checks.ReasonRolloutInProgress, "an update of "+workload.String()+" is trying the change, and its stable pods stay until that ends")
		decision.Hint = "promote the update when it has passed, which replaces them"
		return decision
	case checks.TrialAborted:
		return Decision{
			Status: checks.Failed, Reason: ReasonUpdateAborted, Hint: "correct the source or put it back; if the cause lay elsewhere, retry the update or roll it back",
			Message: fmt.Sprintf("the update of %s that had the change was aborted, so %s is suspect; its stable pods stay, but %s", workload, sources(request.Causes), newPodsGetIt),
		}
	default:
		return Decision{}
	}
}

func pausedRollout(workload *checks.Workload) Decision {
	return pending(checks.ReasonPaused, workload.String()+" is paused, and driftmend never unpauses")
}

// unreverted stops a loop with whoever takes our labels off.
func (p *planner) unreverted(request Request) Decision {
	workload := request.Workload
	last := p.history(workload.Object).Last()
	undone := last.State == ledger.Reverted || last.State == ledger.Done && len(request.Labels) > 0 && last.ByAge == nil
	same := checks.HasLabels(last.Labels, request.Labels)
	if len(request.Labels) == 0 {
		same = slices.ContainsFunc(request.Causes, func(cause ledger.Cause) bool { return hasVersion(last.Causes, cause) })
	}
	if !undone || !same || last.UID != workload.UID || request.Evict != nil || workload.RestartBy == checks.ByEviction {
		return Decision{}
	}
	if last.State == ledger.Done {
		p.mark(workload.Object, ledger.Reverted)
	}
	if last.ByAge != nil {
		return Decision{
			Status: checks.Failed, Reason: ReasonReverted, Hint: hintEvict + "; or have its deployer ignore spec.restartAt, and then " + resumeCommand(workload.Object, last),
			Message: fmt.Sprintf("driftmend restarted %s at %s, and its spec.restartAt was taken back", workload.Object, last.At.Format(time.RFC3339)),
		}
	}
	by, cure := "; the template was last written by "+cmp.Or(workload.TemplateOwner.Manager, "someone"), workload.TemplateOwner.Cure
	if workload.Operator != "" {
		// Removing a label leaves no trace in managedFields, so the last writer there is most often an earlier one.
		by, cure = ", most likely by the operator of "+workload.Operator+", which owns it", "have that operator keep pod-template labels that start with "+checks.LabelPrefix
	}
	return Decision{
		Status: checks.Failed, Reason: ReasonReverted,
		Message: fmt.Sprintf("driftmend rolled %s at %s, and its label was reverted%s", workload.Object, last.At.Format(time.RFC3339), by),
		Hint:    cure + "; then " + resumeCommand(workload.Object, last) + "; or " + hintEvict,
	}
}

const hintEvict = "annotate it " + checks.RestartByAnnotation + "=" + string(checks.ByEviction)

func flappingCure(source checks.Object) string {
	return fmt.Sprintf("stop all but one of its writers, which kubectl -n %s get %s %s --show-managed-fields -o 'jsonpath={..manager}' lists", source.Namespace, source.Kind.Lower(), source.Name)
}

func (p *planner) inWindow(request Request) Decision {
	if p.AnyTime {
		return Decision{}
	}
	return p.teams.outsideWindows(p.Workloads[request.Workload.Object])
}

// settled counts from when driftmend saw the change. The API server's clock dates
// the change itself, and may be off by more than the wait lasts.
func (p *planner) settled(request Request) Decision {
	last := slices.MaxFunc(request.Causes, func(a, b ledger.Cause) int { return a.Seen.Compare(b.Seen) })
	quiet := last.Seen.Add(p.Settle)
	switch {
	case p.AnyTime || p.Settle == 0 || !p.Now.Before(quiet):
		return Decision{}
	case len(p.Versions[sourceKeyOf(last)]) >= flappingAt:
		decision := pending(ReasonFlapping, fmt.Sprintf("%s is flapping: it does not stay the same for %s", last.Source, p.Settle))
		decision.Hint, decision.Due = flappingCure(last.Source), quiet
		return decision
	}
	decision := pending(ReasonSettling, fmt.Sprintf("it is restarted once %s has been quiet for %s", last.Source, p.Settle))
	if decision.Due = quiet; quiet.Before(p.Until) {
		decision.Wait = Briefly
	}
	return decision
}

// afterTrustRepairs keeps new pods from meeting a webhook that the API server still
// takes to be broken, which would refuse them or fail to inject them.
func (p *planner) afterTrustRepairs(Request) Decision {
	if !p.TrustSettling {
		return Decision{}
	}
	decision := pending(ReasonVerifying, "it waits for a repaired caBundle to take effect")
	decision.Wait = Briefly
	return decision
}

// observedAgain comes last. A workload in the queue is not polled, so when its
// turn comes it is looked at once more, and its place is kept meanwhile.
func (p *planner) observedAgain(request Request) Decision {
	if !request.Stale {
		return Decision{}
	}
	p.reserve(request.Workload.Object)
	decision := pending(ReasonVerifying, "its turn has come, and it is looked at once more before it is restarted")
	decision.Wait, decision.Next = Briefly, LookNow
	return decision
}
