package gate

import (
	"cmp"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
)

// admission checks each request against the rules.
type admission struct {
	*draft
	halts  *halts
	trials *trials
	slots  *slots
	// capped holds, for each workload that the hourly cap holds back, when its restart may begin.
	capped map[checks.Object]time.Time
	// unwell holds, by source, the workloads with a pod that has read its last change and is not well.
	unwell map[checks.Object][]checks.Object
}

func newAdmission(d *draft, halts *halts, trials *trials) *admission {
	return &admission{
		draft: d, halts: halts, trials: trials, slots: newSlots(d),
		capped: map[checks.Object]time.Time{}, unwell: unwellUsers(d.Workloads),
	}
}

// A rule returns the zero Decision unless it objects to a request.
type rule func(Request) Decision

// admit begins each request, or gives it the decision of the first rule that objects.
func (a *admission) admit() {
	mayHappen := []rule{
		a.observed, a.halted, a.copyHasNotFailed, a.afterRedirect, a.allowedByTeam, a.afterOwnTrial,
		a.rollable, a.operatorMakesPods, a.nobodyCrashesOnIt, a.unreverted, a.askedFor, a.withinLedgerShare,
	}
	requests := slices.DeleteFunc(a.bestCanariesFirst(), func(request Request) bool {
		return !a.passes(request, mayHappen...)
	})
	if a.Hold == nil {
		a.schedule(requests, a.passes, a.begin)
		a.noteCaps()
		return
	}
	for _, request := range requests {
		a.plan.Decisions[request.Workload] = *a.Hold
	}
	if a.Foretell {
		a.foretell(requests)
	}
}

// schedule calls begin for each request whose time has come. Canaries are chosen before
// slots are handed out, since the two go by different orders.
func (a *admission) schedule(requests []Request, passes func(Request, ...rule) bool, begin func(Request)) {
	mayHappenNow := []rule{
		a.underHourlyCap, a.inWindow, a.settled, a.afterThisSecond, a.afterTrustRepairs, a.afterReload,
		a.afterPredecessors, a.slots.withinNamespaceBudget, a.trials.inWave,
	}
	var eligible []Request
	for _, request := range requests {
		if passes(request, mayHappenNow...) {
			eligible = append(eligible, request)
		}
	}
	for request := range a.slots.inTurn(eligible, a.trials.isAwaited) {
		if passes(request, a.slots.withinBudget, a.observedAgain) {
			begin(request)
		}
	}
}

// foretell schedules requests by the same rules, and begins none. It passes over
// the waits of a few seconds, which any run sits out.
func (a *admission) foretell(requests []Request) {
	for i := range requests {
		// A stale request would wait for another observation. That is such a short wait, and would reserve a
		// second slot for the request.
		requests[i].Stale = false
	}
	a.schedule(requests, func(request Request, rules ...rule) bool {
		for _, rule := range rules {
			if forecast := rule(request); forecast.Status != "" && forecast.Wait != Briefly {
				held := *a.Hold
				held.Forecast = &forecast
				a.plan.Decisions[request.Workload] = held
				return false
			}
		}
		return true
	}, func(request Request) { a.slots.reserve(request.Workload) })
}

// passes records the decision of the first rule that objects.
func (a *admission) passes(request Request, rules ...rule) bool {
	workload := request.Workload
	for _, rule := range rules {
		if decision := rule(request); decision.Status != "" {
			// An attempt that is still open is waited for all the same.
			if open := a.plan.Decisions[workload]; open.Wait != NoWait {
				decision.Wait, decision.Next = max(decision.Wait, open.Wait), max(decision.Next, open.Next)
			}
			// A workload with an open attempt is decided on only after a new observation, so it must be polled.
			if a.last(workload).State.Open() {
				decision.Next = max(decision.Next, Poll)
			}
			a.plan.Decisions[workload] = decision
			return false
		}
	}
	return true
}

// bestCanariesFirst returns the requests that no attempt answers yet. Repeats and failed workloads
// come first. The others go by what their teams wish, by whether a failure would say
// anything about the source, and by what it would cost.
func (a *admission) bestCanariesFirst() []Request {
	type candidate struct {
		Request
		stake
		again, down, degraded bool
	}
	var candidates []*candidate
	for workload, state := range a.Workloads {
		if state.Request == nil || a.isAnswered(*state.Request) {
			continue
		}
		c := candidate{Request: *state.Request, stake: stakeOf(*state.Request), down: true}
		if state.Err == nil && !isStuck(a.history(workload), state.Rollout) {
			readyPods := ready(state.Live())
			c.again = a.retrying.Has(workload) || a.repeats(c.Request)
			c.down = readyPods == 0
			c.degraded = readyPods < state.Workload.Desired
		}
		candidates = append(candidates, &c)
	}
	slices.SortFunc(candidates, func(x, y *candidate) int {
		return cmp.Or(
			trueFirst(x.again, y.again), cmp.Compare(y.volunteers, x.volunteers), trueFirst(!x.down, !y.down),
			cmp.Compare(x.loss, y.loss), trueFirst(!x.degraded, !y.degraded),
			cmp.Compare(x.AsRead.Desired, y.AsRead.Desired), x.Workload.Compare(y.Workload))
	})
	requests := make([]Request, len(candidates))
	for i, c := range candidates {
		requests[i] = c.Request
	}
	return requests
}
