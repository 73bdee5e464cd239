package gate

import (
	"cmp"
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// admit begins each request, or gives it the decision of the first rule that objects.
func (p *planner) admit() {
	requests := slices.DeleteFunc(p.bestCanariesFirst(), func(request Request) bool {
		return !p.passes(request, p.observed, p.halted, p.copyHasNotFailed, p.allowedByTeam, p.afterOwnTrial, p.rollable, p.nobodyCrashesOnIt, p.unreverted, p.askedFor)
	})
	if p.Hold == nil {
		p.schedule(requests, p.passes, p.begin)
		return
	}
	for _, request := range requests {
		p.plan.Decisions[request.Workload.Object] = *p.Hold
	}
	if p.Foretell {
		p.foretell(requests)
	}
}

// schedule calls begin for each request whose time has come. Canaries are chosen before
// slots are handed out, since the two go by different orders.
func (p *planner) schedule(requests []Request, passes func(Request, ...rule) bool, begin func(Request)) {
	var eligible []Request
	for _, request := range requests {
		if passes(request, p.underHourlyCap, p.inWindow, p.settled, p.afterThisSecond, p.afterTrustRepairs, p.afterReload, p.afterPredecessors, p.withinNamespaceBudget, p.inWave) {
			eligible = append(eligible, request)
		}
	}
	for request := range p.inTurn(eligible) {
		if passes(request, p.withinBudget, p.observedAgain) {
			begin(request)
		}
	}
}

// foretell schedules requests by the same rules, and begins none. It passes over
// the waits of a few seconds, which any run sits out.
func (p *planner) foretell(requests []Request) {
	for i := range requests {
		// A stale request would wait for another observation. That is such a short wait, and would reserve a
		// second slot for the request.
		requests[i].Stale = false
	}
	p.schedule(requests, func(request Request, rules ...rule) bool {
		for _, rule := range rules {
			if forecast := rule(request); forecast.Status != "" && forecast.Wait != Briefly {
				held := *p.Hold
				held.Forecast = &forecast
				p.plan.Decisions[request.Workload.Object] = held
				return false
			}
		}
		return true
	}, func(request Request) { p.reserve(request.Workload.Object) })
}

// passes records the decision of the first rule that objects.
func (p *planner) passes(request Request, rules ...rule) bool {
	workload := request.Workload.Object
	for _, rule := range rules {
		if decision := rule(request); decision.Status != "" {
			// An attempt that is still open is waited for all the same.
			if open := p.plan.Decisions[workload]; open.Wait != NoWait {
				decision.Wait, decision.Next = max(decision.Wait, open.Wait), max(decision.Next, open.Next)
			}
			p.plan.Decisions[workload] = decision
			return false
		}
	}
	return true
}

// bestCanariesFirst returns the requests that no attempt answers yet. Repeats and failed workloads
// come first. The others go by what their teams wish, by whether a failure would say
// anything about the source, and by what it would cost.
func (p *planner) bestCanariesFirst() []Request {
	type candidate struct {
		Request
		stake
		again, down, degraded bool
	}
	var candidates []candidate
	for workload, state := range p.Workloads {
		if state.Request == nil || p.isAnswered(*state.Request) {
			continue
		}
		c := candidate{Request: *state.Request, stake: stakeOf(*state.Request), down: true}
		if state.Err == nil && !isStuck(p.history(workload), state.Rollout) {
			readyPods := ready(state.Live())
			c.again, c.down, c.degraded = p.retrying.Has(workload) || p.repeats(c.Request), readyPods == 0, readyPods < state.Workload.Desired
		}
		candidates = append(candidates, c)
	}
	slices.SortFunc(candidates, func(a, b candidate) int {
		return cmp.Or(
			trueFirst(a.again, b.again), cmp.Compare(b.volunteers, a.volunteers), trueFirst(!a.down, !b.down), cmp.Compare(a.loss, b.loss),
			trueFirst(!a.degraded, !b.degraded), cmp.Compare(a.Workload.Desired, b.Workload.Desired), a.Workload.Compare(b.Workload.Object))
	})
	requests := make([]Request, len(candidates))
	for i, c := range candidates {
		requests[i] = c.Request
	}
	return requests
}

// isAnswered reports whether the workload's last attempt is the restart that is asked for, or has failed at it.
func (p *planner) isAnswered(request Request) bool {
	last := p.history(request.Workload.Object).Last()
	newContent := len(request.Labels) > 0 && !checks.HasLabels(last.Labels, request.Labels)
	return last.State == ledger.Halting && !p.retrying.Has(request.Workload.Object) || last.State.Open() && !newContent
}
