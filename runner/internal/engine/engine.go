// Package engine drives one run. A single goroutine owns the tracker and decides
// what to start; observations, writes and the coordinator's steps run beside it,
// and hand their results back. So none of them waits for another.
package engine

import (
	"context"
	"time"

	"github.com/rs/zerolog"
	"k8s.io/utils/clock"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/repair"
	"github.com/driftmend/driftmend/runner/internal/restart"
)

// Mode is what a run may do.
type Mode int

// The modes.
const (
	// Observe looks once, and writes nothing.
	Observe Mode = iota
	// Gate is Observe for a deploy gate, where a backend that is down is drift.
	Gate
	// DryRun is Observe, and then has the server validate each first repair.
	DryRun
	// Repair goes on until nothing is left that time could change.
	Repair
)

// Options configures a run.
type Options struct {
	API    kube.API
	Clock  clock.Clock
	Log    zerolog.Logger
	Mode   Mode
	Checks []checks.Check
	// Scope has a Focus if the run is about those objects alone.
	Scope          checks.Scope
	Policy         gate.Policy
	StateNamespace string
	// Timeout is the whole time that was given, and Deadline its end.
	Timeout  time.Duration
	Deadline time.Time
	// NoWait observes once after writing. NoRestarts leaves restarts pending.
	NoWait, NoRestarts bool
	// AnyTime is as in gate.Input.
	AnyTime bool
	// Only is what the run repairs and reports on.
	Only       gate.Target
	FindLimits restart.FindLimits
	// Changes names objects that may have changed. The zero Object stands for all.
	Changes <-chan checks.Object
	// Progress, if set, gets the findings before each pause.
	Progress func([]checks.Finding)
	// Resident is nil for a run that ends.
	Resident *Resident
}

// engine is the state of one run. Only the goroutine in loop touches it.
type engine struct {
	Options
	limits  repair.Limits
	tracker *repair.Tracker
	observer
	restarter
	namespaceState
	// resident is nil unless Resident is set.
	resident *residency

	// results carries what a task wants done on the loop's goroutine, and tasks counts those running.
	results chan func()
	tasks   int
	// wakeAt is the earliest time at which something that was put off falls due.
	wakeAt time.Time
	// pollAt is when the awaited findings are next observed, if there are any.
	pollAt time.Time
	// wroteAt is when we last wrote, or saw a restart end. lastAct is the same, or else the start of the run.
	wroteAt, lastAct time.Time
	// doubleChecked is set from the last look before the report until the run writes or waits again.
	doubleChecked bool
	// writes counts those in flight.
	writes int
	// panics holds what tasks have panicked with.
	panics []string
}

// Run makes one run.
func Run(parent context.Context, options Options) Result {
	ctx, cancel := context.WithDeadline(parent, options.Deadline)
	defer cancel()
	e := &engine{Options: options, limits: repair.Limits{Timeout: options.Timeout, Deadline: options.Deadline}, results: make(chan func(), 256)}
	e.tracker, e.lastAct = repair.NewTracker(e.limits), e.Clock.Now()
	e.observer, e.restarter = newObserver(options), newRestarter(options)
	if e.Resident != nil {
		e.tracker, e.resident = repair.NewResidentTracker(e.limits), e.newResidency()
	}
	e.tracker.NarrowTo(e.Only)
	e.openLedger(ctx)

	e.loop(ctx)
	if e.Mode == DryRun && ctx.Err() == nil {
		e.dryRun(ctx)
	}
	if err := e.coordinator.Release(ctx); err != nil {
		e.Log.Warn().Err(err).Msg("the next run may wait some seconds for the Lease")
	}
	return e.resultOf(parent, e.findings())
}

func (e *engine) loop(ctx context.Context) {
	for ctx.Err() == nil && len(e.panics) == 0 {
		now := e.Clock.Now()
		e.wakeAt = time.Time{}
		if e.resident != nil {
			e.reside(ctx, now)
		}
		if e.Mode == Repair {
			e.poll(ctx, now)
			e.startRepairs(ctx, now)
		}
		e.startObservations(ctx, now)
		wasStepping := e.stepping
		e.startStep(ctx, now)
		if e.resident != nil {
			e.resident.stepped = e.resident.stepped || e.stepping && !wasStepping
			e.publish(now)
		}
		if e.tasks > 0 || !e.wakeAt.IsZero() {
			e.await(ctx, e.Clock.Since(now))
		} else if !e.lookBeforeReporting(now) {
			return
		}
	}
	// A write that is in flight must be in the report.
	for e.tasks > 0 {
		(<-e.results)()
	}
}

// lookBeforeReporting has what is still unhealthy observed once more, if the verdict is older than a write
// or than a moment. It reports whether there is any such. A deploy gate makes one run after another anyway.
func (e *engine) lookBeforeReporting(now time.Time) bool {
	if e.doubleChecked || e.Mode == Gate {
		return false
	}
	e.doubleChecked = true
	return e.tracker.OutdateUnhealthy(e.wroteAt, now)
}

// await handles whatever happens next. deciding is how long the loop took to get here.
func (e *engine) await(ctx context.Context, deciding time.Duration) {
	var alarm <-chan time.Time
	if !e.wakeAt.IsZero() {
		timer := e.Clock.NewTimer(e.wakeAt.Sub(e.Clock.Now()))
		defer timer.Stop()
		alarm = timer.C()
	}
	for matters := false; !matters; {
		matters = true
		select {
		case handle := <-e.results:
			handle()
		case object, open := <-e.Changes:
			if !open {
				e.Changes = nil
			} else {
				e.noteChange(object)
			}
		case changes := <-e.events():
			matters = e.noteEvents(changes) || ctx.Err() != nil
		case <-alarm:
		case <-ctx.Done():
		}
	}
	e.gather(min(10*deciding, shortestPause))
}

// gather goes on handling results for a while. Deciding what to start takes a pass
// over all findings, which a large fleet cannot afford after each single result.
func (e *engine) gather(length time.Duration) {
	timer := e.Clock.NewTimer(length)
	defer timer.Stop()
	for e.tasks > 0 {
		select {
		case handle := <-e.results:
			handle()
		case <-timer.C():
			return
		}
	}
}

// start runs task beside the loop.
func (e *engine) start(task func()) {
	e.tasks++
	go func() {
		defer func() {
			cause := describePanic(recover())
			e.results <- func() {
				if e.tasks--; cause != "" {
					e.panics = append(e.panics, cause)
				}
			}
		}()
		task()
	}()
}

// deferUntil reports whether at lies ahead, and then has the loop wake up at that time.
func (e *engine) deferUntil(at, now time.Time) bool {
	if !now.Before(at) {
		return false
	}
	if e.wakeAt.IsZero() || at.Before(e.wakeAt) {
		e.wakeAt = at
	}
	return true
}

// acted has the next poll come soon, since that is when a write takes effect.
func (e *engine) acted() {
	e.lastAct = e.Clock.Now()
	e.wroteAt, e.doubleChecked = e.lastAct, false
	if soon := e.lastAct.Add(shortestPause); e.pollAt.After(soon) {
		e.pollAt = soon
	}
}

const shortestPause = 100 * time.Millisecond

// poll observes what is awaited, and nothing else. The pause grows with the time
// since our last write, and its limit with the number of rollouts under way.
func (e *engine) poll(ctx context.Context, now time.Time) {
	if !e.pollAt.IsZero() && !now.Before(e.pollAt) {
		e.pollAt, e.doubleChecked = time.Time{}, false
		e.tracker.Poll()
		e.pollRestarts(ctx)
	}
	wait := max(e.tracker.Wait(), e.restartWait())
	if wait == gate.NoWait || wait == gate.ForRollout && e.NoWait {
		return
	}
	if e.pollAt.IsZero() {
		const perRollout, fewest, most = 700 * time.Millisecond, 2 * time.Second, 5 * time.Second
		longest := min(max(time.Duration(len(e.awaitedRollouts()))*perRollout, fewest), most)
		// Waiting at least as long as a look takes leaves the API server half its time.
		pause := min(max(now.Sub(e.lastAct)/2, e.lastLookTook, shortestPause), longest)
		if e.Deadline.Sub(now) < pause+2*e.lastLookTook {
			return
		}
		if e.pollAt = now.Add(pause); e.Progress != nil {
			e.Progress(e.findings())
		}
	}
	e.deferUntil(e.pollAt, now)
	e.keepSchedule()
}

// restartMode returns what the coordinator may do in a run.
func (o Options) restartMode() restart.Mode {
	switch {
	case o.Mode != Repair:
		return restart.ReadOnly
	case o.NoRestarts:
		return restart.RecordOnly
	}
	return restart.Restarting
}
