package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/repair"
	"github.com/driftmend/driftmend/runner/internal/restart"
)

// restarter is the part of a run that deals with the coordinator.
type restarter struct {
	coordinator *restart.Coordinator
	ledgerState

	// stepWanted is set when the coordinator has news, and stepping during a step.
	stepWanted, stepping bool
	// lastRepair is when a harmless write last began.
	lastRepair time.Time
	// written, evicted and leftRolling are news for the next step.
	written, evicted map[checks.Object]error
	leftRolling      []checks.Object

	// decisions are the gate's latest, and ended those about attempts that this run saw end.
	decisions, ended map[checks.Object]gate.Decision
	// watched are polled along with the rollouts.
	watched []checks.Object
	// stored is set if the latest step reached the ledger. Only then are its rollouts polled.
	stored bool
	// limitsUnheeded is set if those of an installation could not be had.
	limitsUnheeded error
}

func newRestarter(o Options) restarter {
	options := restart.Options{API: o.API, Clock: o.Clock, Mode: o.restartMode(), Policy: o.Policy, Namespace: o.StateNamespace, Scope: o.Scope, Until: o.Deadline, AnyTime: o.AnyTime}
	options.FindLimits = o.FindLimits
	if o.Mode == Repair || o.Mode == DryRun {
		// A run that only observes tells what a whole run would do, in which others may go first.
		options.Only = o.Only
	}
	for _, check := range o.Checks {
		options.Checks = append(options.Checks, check.Name())
	}
	return restarter{
		coordinator: restart.New(options), written: map[checks.Object]error{}, evicted: map[checks.Object]error{},
		decisions: map[checks.Object]gate.Decision{}, ended: map[checks.Object]gate.Decision{},
	}
}

// startStep has the coordinator decide. Its first step waits until every check has
// looked at everything, so that two checks cause one rollout and trust is repaired
// before pods are. It stops waiting for a slow check, but one that can restart pods
// must still be heard on each workload: it may know that new pods could not start.
func (e *engine) startStep(ctx context.Context, now time.Time) {
	if !e.stepWanted || e.stepping || !e.ledgerOpen() {
		return
	}
	if e.anyCheck(func(c *checkState) bool { return !c.passDone || c.restarts && !c.passDoneWithLedger }) &&
		(e.Mode != Repair || e.deferUntil(e.openedAt.Add(e.limits.Patience()), now)) {
		return
	}
	if e.tracker.Writing() < repair.Nudges && e.deferUntil(e.lastRepair.Add(rightOfWay), now) {
		return
	}
	in := e.stepInput(now)
	e.stepWanted, e.stepping = false, true
	session := e.session
	e.start(func() {
		outcome := e.coordinator.Step(ctx, session, in)
		ctxErr := ctx.Err()
		e.results <- func() {
			if e.stepping = false; ctxErr == nil || len(outcome.Begin) > 0 {
				e.adopt(ctx, outcome)
			}
		}
	})
}

func (e *engine) stepInput(now time.Time) restart.Input {
	unfinished := slices.DeleteFunc(slices.Clone(e.checks), func(c *checkState) bool { return !c.restarts || c.passDoneWithLedger })
	workloads := e.tracker.Workloads(now)
	in := restart.Input{
		Workloads: make(map[checks.Object]restart.Workload, len(workloads)), Complete: len(unfinished) == 0, Selected: e.selected,
		MoreRecordsComing: e.anyCheck(func(c *checkState) bool { return c.restarts && c.inPass && c.passDoneWithLedger }),
		Versions:          e.tracker.Versions(), TrustSettling: e.tracker.TrustSettling(now), Written: e.written, Evicted: e.evicted, LeftRolling: e.leftRolling,
	}
	e.written, e.evicted, e.leftRolling = map[checks.Object]error{}, map[checks.Object]error{}, nil
	early := map[checks.Object]bool{}
	for object, w := range workloads {
		// Against a view that is older than the ledger, another run's roll would look reverted.
		if w.Oldest.Serial <= e.loadedAfter {
			early[object] = true
		}
		awaitsAnotherCheck := slices.ContainsFunc(unfinished, func(c *checkState) bool { return !slices.Contains(w.Checks, c.Name()) })
		in.Workloads[object] = restart.Workload{RestartFindings: w.RestartFindings, View: w.Oldest.Workloads, Serial: w.Oldest.Serial, Busy: w.Busy || early[object] || awaitsAnotherCheck}
	}
	if len(unfinished) == 0 {
		e.tracker.LookAgain(early)
	}
	return in
}

// adopt takes over a step's outcome, and makes the writes that it admits.
func (e *engine) adopt(ctx context.Context, outcome restart.Outcome) {
	lookNow := map[checks.Object]bool{}
	for _, workload := range outcome.LookAgain {
		lookNow[workload], e.stepWanted = true, true
	}
	for workload, decision := range outcome.Decisions {
		// A rollout has moved on. Its new pods take requests now, long before it ends.
		if before := e.decisions[workload]; outcome.Stored && before.Next.Polls() && decision.Next.Polls() && decision.Message != before.Message {
			e.tracker.ServicesChanged(workload.Namespace)
		}
	}
	if outcome.Decisions != nil {
		maps.DeleteFunc(e.decisions, func(workload checks.Object, _ gate.Decision) bool { return !outcome.Unchanged[workload] })
		e.stored, e.watched, e.limitsUnheeded = outcome.Stored, outcome.Watch, outcome.LimitsUnheeded
	}
	for workload, decision := range outcome.Decisions {
		if decision.Next == gate.Ended && outcome.Stored {
			e.ended[workload] = decision
		}
		if decision.Status != checks.Fixed {
			e.decisions[workload] = decision
		}
		if decision.Next == gate.LookNow {
			lookNow[workload] = true
		}
	}
	e.tracker.LookAgain(lookNow)
	e.namespacesForbidden = cmp.Or(outcome.NamespacesForbidden, e.namespacesForbidden)
	if e.noteLedger(outcome); outcome.Err != nil {
		return
	}
	e.tracker.RestartsDone(outcome.Done)
	for _, workload := range outcome.Ended {
		e.tracker.PodsChanged(workload)
		e.acted()
	}
	e.startRestarts(ctx, outcome.Begin)
	for workload, pod := range outcome.Evict {
		e.startEviction(ctx, workload, pod)
	}
}

// startEviction removes a pod for an attempt that is under way.
func (e *engine) startEviction(ctx context.Context, workload checks.Object, pod *checks.Replica) {
	e.start(func() {
		err := e.API.Writer(false).Evict(ctx, pod.Object, pod.UID)
		if kube.Outdated(err) {
			// It has gone by itself.
			err = nil
		}
		e.results <- func() {
			e.Log.Info().Err(err).Stringer("object", workload).Msg("evict " + pod.String())
			e.evicted[workload], e.stepWanted = err, true
			e.tracker.PodsChanged(workload)
			e.acted()
		}
	})
}

func (e *engine) startRestarts(ctx context.Context, starts []gate.Start) {
	if len(starts) == 0 {
		return
	}
	type write struct {
		gate.Start
		order *repair.Order
	}
	writes := make([]write, len(starts))
	for i, o := range e.tracker.RestartOrders(starts) {
		e.tracker.Begin(o)
		delete(e.ended, starts[i].Workload.Object)
		writes[i] = write{starts[i], o}
	}
	e.writes += len(writes)
	// For a whole fleet, reading each workload before and after its write would double the time.
	fleet := len(starts) > checks.Parallelism
	e.start(func() {
		checks.Each(writes, func(w write) {
			err := restart.Write(ctx, e.API, e.API.Writer(false), w.Start, !fleet)
			e.results <- func() {
				e.tracker.EndRestart(w.order, err, e.Clock.Now())
				e.wrote(w.order, err)
				if e.written[w.Workload.Object] = err; err == nil && fleet && e.NoWait {
					w.order.Abandon()
					e.leftRolling = append(e.leftRolling, w.Workload.Object)
				}
			}
		})
		e.results <- func() { e.stepWanted = true }
	})
}

// awaitedRollouts returns the workloads whose pods must be polled. Those that
// merely wait their turn are not among them.
func (e *engine) awaitedRollouts() map[checks.Object]bool {
	awaited := map[checks.Object]bool{}
	for workload, decision := range e.decisions {
		if decision.Next.Polls() {
			awaited[workload] = true
		}
	}
	return awaited
}

func (e *engine) restartWait() (wait gate.Wait) {
	if e.retriesLedger() {
		return gate.Briefly
	}
	if !e.stored {
		return gate.NoWait
	}
	var anyWait gate.Wait
	attended, queued := e.tracker.Attended(), false
	for workload, decision := range e.decisions {
		if anyWait = max(anyWait, decision.Wait); attended(workload) || decision.Attempt != nil && e.Only.Includes(workload, decision.Attempt.Causes) {
			wait, queued = max(wait, decision.Wait), queued || waitsForOthers(decision)
		}
	}
	if queued {
		return anyWait
	}
	return wait
}

// waitsForOthers reports whether the end of another workload's rollout may change a decision.
func waitsForOthers(decision gate.Decision) bool {
	return slices.Contains([]checks.Reason{gate.ReasonAwaitingCanary, gate.ReasonAwaitingPredecessor, gate.ReasonConcurrencyLimit}, decision.Reason)
}

func (e *engine) pollRestarts(ctx context.Context) {
	if e.retriesLedger() {
		e.openLedger(ctx)
		return
	}
	if e.restartWait() != gate.NoWait {
		polled := e.awaitedRollouts()
		for _, workload := range e.watched {
			polled[workload] = true
		}
		e.tracker.LookAgain(polled)
		e.stepWanted = true
	}
}
