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

// inOrder puts repeats and failed workloads first, and then the best canaries: those
// that are healthy, so that a failure says something about the source, and small.
func (p *planner) inOrder() []Request {
	rank := map[checks.Object]int{}
	var requests []Request
	for workload, state := range p.Workloads {
		if state.Request == nil {
			continue
		}
		requests = append(requests, *state.Request)
		switch {
		case p.retrying.Has(workload), p.missing[workload].State == ledger.Intended:
			rank[workload] = 0
		case state.Err != nil || running(state.Live()) == 0:
			rank[workload] = 3
		case ready(state.Live()) < state.Workload.Desired:
			rank[workload] = 2
		default:
			rank[workload] = 1
		}
	}
	return slices.SortedFunc(slices.Values(requests), func(a, b Request) int {
		return cmp.Or(
			cmp.Compare(rank[a.Workload.Object], rank[b.Workload.Object]),
			cmp.Compare(a.Workload.Desired, b.Workload.Desired),
			a.Workload.Compare(b.Workload.Object))
	})
}

// admit begins a request, or gives it the decision of the first rule that objects.
func (p *planner) admit(request Request) {
	workload := request.Workload.Object
	last := p.history(workload).Last()
	newContent := len(request.Labels) > 0 && !checks.HasLabels(last.Labels, request.Labels)
	if last.State == ledger.Halting && !p.retrying.Has(workload) || last.State.Open() && !newContent {
		return
	}
	if err := p.Workloads[workload].Err; err != nil {
		p.plan.Decisions[workload] = Decision{Status: checks.Unknown, Err: err, Next: Poll}
		return
	}
	rules := []func(Request) Decision{p.halted, p.rollable, p.unreverted}
	if p.Hold == nil {
		rules = append(rules, p.underHourlyCap, p.inWindow, p.settled, p.afterTrustRepairs, p.afterCanary, p.withinBudget, p.observedAgain)
	}
	for _, rule := range rules {
		if decision := rule(request); decision.Status != "" {
			// An attempt that is still open is waited for all the same.
			if open := p.plan.Decisions[workload]; open.Wait != NoWait {
				decision.Wait, decision.Next = max(decision.Wait, open.Wait), max(decision.Next, open.Next)
			}
			p.plan.Decisions[workload] = decision
			return
		}
	}
	if p.Hold != nil {
		p.plan.Decisions[workload] = *p.Hold
		return
	}
	p.begin(request)
}

func pending(reason checks.Reason, message string) Decision {
	return Decision{Status: checks.Pending, Reason: reason, Message: message}
}

func (p *planner) rollable(request Request) Decision {
	workload, state := request.Workload, p.Workloads[request.Workload.Object]
	frozen := workload.Paused || workload.OnDelete
	switch {
	case state.Unstartable != "":
		return pending(state.Unstartable, "new pods of "+workload.String()+" could not start, as a source is missing or invalid")
	case request.Evict == nil && workload.Paused:
		return pending(checks.ReasonPaused, workload.String()+" is paused, and driftmend never unpauses")
	case request.Evict == nil && workload.OnDelete:
		return Decision{
			Status: checks.Drifted, Reason: checks.ReasonOnDelete, Hint: "delete its pods when it suits you",
			Message: "the update strategy of " + workload.String() + " is OnDelete, so it cannot be rolled",
		}
	case len(request.Labels) == 0 && !frozen && (state.Unsorted || len(state.Old) > 0) && p.Now.Sub(state.Began) <= p.Deadline:
		return pending(checks.ReasonRolloutInProgress, "a rollout is already replacing the pods of "+workload.String())
	}
	return Decision{}
}

// unreverted stops a loop with whoever takes our labels off.
func (p *planner) unreverted(request Request) Decision {
	workload := request.Workload
	last := p.history(workload.Object).Last()
	undone := last.State == ledger.Reverted || last.State == ledger.Done && len(request.Labels) > 0
	same := checks.HasLabels(last.Labels, request.Labels)
	if len(request.Labels) == 0 {
		same = slices.ContainsFunc(request.Causes, func(cause ledger.Cause) bool { return hasVersion(last.Causes, cause) })
	}
	if !undone || !same || last.UID != workload.UID || request.Evict != nil {
		return Decision{}
	}
	if last.State == ledger.Done {
		p.mark(workload.Object, ledger.Reverted)
	}
	manager := cmp.Or(workload.TemplateOwner.Manager, "someone")
	return Decision{
		Status: checks.Failed, Reason: ReasonReverted,
		Message: fmt.Sprintf("driftmend rolled %s at %s, and its label was reverted; the template was last written by %s",
			workload.Object, last.At.Format(time.RFC3339), manager),
		Hint: workload.TemplateOwner.Cure + "; then run driftmend resume",
	}
}

func (p *planner) underHourlyCap(request Request) Decision {
	recent := slices.DeleteFunc(slices.Clone(p.history(request.Workload.Object).Attempts), func(a ledger.Attempt) bool {
		return p.Now.Sub(a.At) >= time.Hour
	})
	if p.MaxPerWorkloadPerHour == 0 || len(recent) < p.MaxPerWorkloadPerHour {
		return Decision{}
	}
	next := recent[len(recent)-p.MaxPerWorkloadPerHour].At.Add(time.Hour)
	decision := pending(ReasonHourlyLimit, fmt.Sprintf("it was restarted %d times in the last hour, so the next waits until %s", len(recent), next.Format(time.RFC3339)))
	if len(request.Labels) > 0 {
		decision.Reason, decision.Message = ReasonFlapping, sources(request.Causes)+" is flapping: "+decision.Message
		decision.Hint = hintFlapping
	}
	return decision
}

const hintFlapping = "see whether two writers are fighting over it, with kubectl get --show-managed-fields"

func (p *planner) inWindow(Request) Decision {
	if next := p.closedUntil(p.Now); !next.IsZero() {
		return pending(ReasonOutsideWindow, "the next maintenance window opens at "+next.Format(time.RFC3339))
	}
	return Decision{}
}

func (p *planner) settled(request Request) Decision {
	latest := slices.MaxFunc(request.Causes, func(a, b ledger.Cause) int { return a.Changed.Compare(b.Changed) })
	// The change may have come at the very end of the second that dates it.
	quiet := latest.Changed.Add(p.Settle + time.Second)
	switch {
	case p.Settle == 0 || !p.Now.Before(quiet):
		return Decision{}
	case len(p.Versions[sourceKeyOf(latest)]) >= flappingAt:
		decision := pending(ReasonFlapping, fmt.Sprintf("%s is flapping: it does not stay the same for %s", latest.Source, p.Settle))
		decision.Hint = hintFlapping
		return decision
	}
	decision := pending(ReasonSettling, fmt.Sprintf("it is restarted once %s has been quiet for %s", latest.Source, p.Settle))
	if quiet.Before(p.Until) {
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

func (p *planner) afterCanary(request Request) Decision {
	for _, cause := range request.Causes {
		if canary, trying := p.canaries[versionOf(cause)]; trying && canary != request.Workload.Object && !p.proven.Has(versionOf(cause)) {
			return pending(ReasonAwaitingCanary, "it waits for the canary, "+canary.String())
		}
	}
	return Decision{}
}

func (p *planner) withinBudget(request Request) Decision {
	hasSlot := p.history(request.Workload.Object).Last().State.Open()
	switch {
	case p.MaxPerRun > 0 && p.begun >= p.MaxPerRun:
		return pending(ReasonRunLimit, fmt.Sprintf("this run has reached restarts.maxPerRun (%d), so it waits for the next", p.MaxPerRun))
	case p.MaxConcurrent > 0 && p.inFlight >= p.MaxConcurrent && !hasSlot:
		return pending(ReasonConcurrencyLimit, fmt.Sprintf("it waits its turn under restarts.maxConcurrent (%d)", p.MaxConcurrent))
	}
	return Decision{}
}

// observedAgain comes last. A workload in the queue is not polled, so when its
// turn comes it is looked at once more, and its place is kept meanwhile.
func (p *planner) observedAgain(request Request) Decision {
	if !request.Stale {
		return Decision{}
	}
	p.reserve(request.Workload.Object, p.newAttempt(request))
	decision := pending(ReasonVerifying, "its turn has come, and it is looked at once more before it is restarted")
	decision.Wait, decision.Next = Briefly, LookNow
	return decision
}
