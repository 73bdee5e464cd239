// Package engine is the loop of a run. It is a controller with one work queue, and three kinds of key:
//
//   - A pass has one check observe everything.
//   - A unit has one check observe those objects of a namespace, or of a backend, whose findings are outdated.
//     For the others, it makes the repairs that are due and restart nothing.
//   - The key findings.Restarts has the gate decide.
//
// The store of findings adds keys as findings change.
package engine

import (
	"context"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/repair"
	"github.com/driftmend/driftmend/runner/internal/restart"
)

// Mode is what a run may do.
type Mode int

const (
	// Observe writes nothing.
	Observe Mode = iota
	// Await is Observe for driftmend wait, to which a backend that is down is drift.
	Await
	// DryRun is Observe for a run that goes on to have the server validate each first repair.
	DryRun
	// Repair makes every repair.
	Repair
)

// Options configures a run.
type Options struct {
	API            kube.API
	Log            zerolog.Logger
	Mode           Mode
	Checks         []checks.Check
	Scope          checks.Scope
	Policy         gate.Policy
	StateNamespace string
	// Timeout bounds the run or, if that Stays, each observation.
	Timeout time.Duration
	Stays   bool
	// NoWait observes once after writing. NoRestarts leaves restarts pending.
	NoWait, NoRestarts bool
	// AnyTime is as in gate.Input.
	AnyTime bool
	// Only is what the run repairs and reports on.
	Only       gate.Target
	FindLimits restart.FindLimits
	// NextPass, if set, returns when everything is next observed. A run that ends heeds it only while it waits
	// for something else, since passes that outlast their period would never let it end.
	NextPass func(now time.Time) time.Time
	// Progress, if set, gets the findings now and then while the run waits.
	Progress func([]checks.Finding)
}

// Engine is one run.
type Engine struct {
	Options
	// parent is the context that the run was given. ctx also ends at the timeout, and after a panic.
	parent, ctx context.Context
	cancel      context.CancelFunc
	began       time.Time

	queue  *queue
	store  *findings.Store
	checks []*check
	// restarts is nil if no check can restart pods. The run then needs neither the ledger nor the Lease.
	restarts *restart.Coordinator
	scope    scope
}

// Start returns a run that has nothing to do until it is told to. The caller must Stop it.
func Start(parent context.Context, options Options) *Engine {
	e := &Engine{Options: options, parent: parent, began: time.Now(), scope: scope{Scope: options.Scope}}
	limits := repair.Limits{Timeout: options.Timeout}
	if options.Stays {
		e.ctx, e.cancel = context.WithCancel(parent)
	} else {
		limits.Deadline = e.began.Add(options.Timeout)
		e.ctx, e.cancel = context.WithDeadline(parent, limits.Deadline)
	}
	e.queue = newQueue(e.cancel)
	e.store = findings.NewStore(findings.Options{
		Cluster: e.API, Scope: e.Scope, Log: e.Log, Limits: limits, Enqueue: e.queue.add,
		Repairs: e.Mode == Repair, NoWait: e.NoWait, Only: e.Only,
	})
	for _, c := range options.Checks {
		e.checks = append(e.checks, newCheck(c, options.Scope))
	}
	if slices.ContainsFunc(e.checks, func(c *check) bool { return c.needs.Restarts }) {
		e.restarts = restart.New(e.restartOptions())
		e.queue.add(findings.Restarts, 0)
	}
	e.queue.run(e.ctx, e.reconcile)
	return e
}

func (e *Engine) restartOptions() restart.Options {
	options := restart.Options{
		API: e.API, Store: e.store, Scope: e.Scope, Policy: e.Policy, Namespace: e.StateNamespace,
		AnyTime: e.AnyTime, FindLimits: e.FindLimits, Go: e.queue.spawn, Wake: e.wake,
	}
	for _, c := range e.checks {
		options.Checks = append(options.Checks, c.Name())
	}
	if e.Mode == Repair || e.Mode == DryRun {
		// A run that only observes tells what a whole run would do, in which others may go first.
		options.Only = e.Only
	}
	switch {
	case e.Mode != Repair:
		options.Mode = restart.ReadOnly
	case e.NoRestarts:
		options.Mode = restart.RecordOnly
	default:
		options.Mode = restart.Restarting
	}
	return options
}

// Stop ends the run. It waits for the writes in flight, which must be in the report.
func (e *Engine) Stop() {
	e.cancel()
	e.queue.stop()
	if e.restarts != nil {
		e.restarts.Close(e.ctx)
	}
}

// Pass has each check observe everything, unless it is doing so now.
func (e *Engine) Pass() {
	for _, c := range e.checks {
		if !c.inPass.Load() {
			e.queue.add(c.passKey(), 0)
		}
		e.overtakePass(c)
	}
	// A Namespace with no name stands for the workloads that the gate follows, and that no check observes.
	e.store.Recheck(checks.NamespaceObject(""))
}

// overtakePass has an urgent check observe its objects beside a pass under way, which a backend that hangs may hold up.
func (e *Engine) overtakePass(c *check) {
	if c.needs.Urgent && c.inPass.Load() {
		e.store.RecheckAll(c.Name())
	}
}

// reconcile works on one key.
func (e *Engine) reconcile(key findings.Key) {
	switch key {
	case findings.Restarts:
		e.reconcileRestarts()
		return
	case selectorKey:
		// The checks report it if that fails.
		_, _ = e.resolveScope(e.ctx, apps.NewSnapshot(e.API, e.Scope))
		return
	}
	c := e.checks[slices.IndexFunc(e.checks, func(c *check) bool { return c.Name() == key.Check })]
	if key == c.passKey() {
		e.pass(c)
		return
	}
	e.reconcileUnit(c, key)
}

// slowUnit is how long a unit keeps its slot. Work that takes longer may be waiting for a backend that hangs. It then
// gives up its key too, and goes on by itself. That is safe, since the store hands out each of its objects only once.
const slowUnit = 2 * time.Second

// reconcileUnit observes a unit's outdated objects, and repairs the others. What that finds adds the key again.
func (e *Engine) reconcileUnit(c *check, key findings.Key) {
	if rest := c.rests.Left(key, time.Now()); rest > 0 {
		e.queue.add(key, rest)
		return
	}
	select {
	case c.slots <- struct{}{}:
	case <-e.ctx.Done():
		return
	}
	done := e.workOn(c, key)
	select {
	case <-done:
	case <-time.After(slowUnit):
	}
	<-c.slots
	if e.Stays && !c.needs.Urgent && !c.probes() {
		// It is slow because it reads much, and a second observation beside it would read that again.
		<-done
	}
}

func (e *Engine) wake(namespace string) {
	for _, c := range e.checks {
		key := findings.Key{Check: c.Name(), Unit: checks.NamespaceObject(namespace)}
		if c.rests.Left(key, time.Now()) > 0 {
			c.rests.Wake(key)
			e.queue.add(key, 0)
		}
	}
}

func (e *Engine) workOn(c *check, key findings.Key) <-chan struct{} {
	trustUnknown := slices.ContainsFunc(e.checks, func(c *check) bool { return c.needs.Urgent && !c.hasPassed.Load() })
	focus, orders := e.store.Take(key, trustUnknown)
	done := make(chan struct{})
	e.queue.spawn(func() {
		defer close(done)
		parallel.Do(
			func() {
				if len(focus) == 0 {
					return
				}
				if cost := e.observe(c, focus); e.Stays && !c.needs.Urgent {
					c.rests.Worked(key, cost, time.Now())
				}
			},
			func() {
				parallel.Each(orders, func(order *findings.Order) { order.End(carryOut(e.ctx, e.API, order.Repairs, false)) })
			},
		)
	})
	return done
}

// reconcileRestarts has the gate decide. Its first step waits until every check has made a pass, so that two
// checks cause one rollout and trust is repaired before pods are. A repairing run stops waiting for a slow check.
func (e *Engine) reconcileRestarts() {
	if e.restarts == nil {
		e.store.Tidy()
		return
	}
	defer e.restarts.Schedule(e.ctx)
	if !e.restarts.Open(e.ctx) {
		e.store.Tidy()
		return
	}
	switch patience := e.store.Limits.Patience() - time.Since(e.began); {
	case e.allHavePassed():
	case e.Mode != Repair:
		return
	case patience > 0:
		e.queue.add(findings.Restarts, patience)
		return
	}
	// A broken webhook could refuse the ledger's write, or new pods.
	waitWhile(e.ctx, findings.RightOfWay, e.store.RepairingTrust)
	// Workloads that are observed together are decided on together, in their proper order.
	waitWhile(e.ctx, batchPatience, e.store.WorthBatching)
	e.restarts.Step(e.ctx, e.passes())
	e.store.Tidy()
}

// batchPatience is the longest that a step of the gate waits for observations under way.
const batchPatience = 100 * time.Millisecond

// waitWhile returns once a condition no longer holds, or after patience.
func waitWhile(ctx context.Context, patience time.Duration, holds func() bool) {
	const interval = 5 * time.Millisecond
	for end := time.Now().Add(patience); holds() && time.Now().Before(end) && ctx.Err() == nil; {
		time.Sleep(interval)
	}
}

func (e *Engine) allHavePassed() bool {
	return !slices.ContainsFunc(e.checks, func(c *check) bool { return !c.hasPassed.Load() })
}

func (e *Engine) passes() restart.Passes {
	passes := restart.Passes{Scope: e.scope.current()}
	for _, c := range e.checks {
		switch {
		case !c.needs.Restarts:
		case !c.hasPassed.Load():
			passes.Unheard = append(passes.Unheard, c.Name())
		case c.inPass.Load():
			passes.UnderWay = true
		}
	}
	return passes
}
