// Package restart coordinates restarts: it holds the Lease and the ledger, has
// the gate decide, and stores each attempt before it makes the write.
//
// An attempt is marked as landed by a later step, which may be another run's. So
// a kill at any point loses no restart and doubles none.
package restart

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/turns"
)

// The reasons why a run begins no restart.
const (
	ReasonRestartsDisabled checks.Reason = "RestartsDisabled"
	ReasonLeaseHeld        checks.Reason = "LeaseHeld"
)

const (
	// planLife is how long a plan stays good while the Lease is waited for.
	planLife = 3 * time.Second
	// leaseRetry is how long a run that stays leaves restarts to another run that held the Lease.
	leaseRetry = 3 * time.Second
)

// Mode is what a coordinator may do.
type Mode int

const (
	// ReadOnly judges earlier attempts and foretells what would wait. It stores and begins nothing.
	ReadOnly Mode = iota
	// RecordOnly stores sources' records, and leaves restarts pending.
	RecordOnly
	// Restarting does everything.
	Restarting
)

// Options configures a Coordinator.
type Options struct {
	API    kube.API
	Store  *findings.Store
	Scope  checks.Scope
	Mode   Mode
	Policy gate.Policy
	// Namespace holds the ledger and the Lease.
	Namespace string
	// Checks names the checks of this run.
	Checks []string
	// AnyTime and Only are as in gate.Input.
	AnyTime bool
	Only    gate.Target
	// FindLimits may be nil.
	FindLimits FindLimits
	// Go runs a write beside the steps, so that one which hangs holds up no other workload.
	Go func(func())
	// Wake ends the rest of a namespace that others wait for.
	Wake func(namespace string)
}

// Passes says how far the checks that can restart pods have come.
type Passes struct {
	// Scope is the run's, with its selector applied.
	Scope checks.Scope
	// Unheard names those that have yet to end their first pass.
	Unheard []string
	// UnderWay is set while any is making a later one, so that more records are coming.
	UnderWay bool
}

// Coordinator serves one run. Calls of Open, Step, Schedule and Close must not overlap.
type Coordinator struct {
	Options
	keeper   *keeper
	gatherer gatherer
	poller   poller
	inbox    inbox
	// hold is the decision on every request while this run may begin no restart. If that is because another
	// run has the Lease, a run that stays asks for it again at holdEnds.
	hold     *gate.Decision
	holdEnds time.Time
	// begun counts the restarts that have landed, or may have.
	begun turns.Spent
	// replanning holds the workloads of the last plan that could not be stored in time.
	replanning []checks.Object
	// rests is of the namespaces that the gate spends much time on.
	rests turns.Rests[string]
	// swept is set once this period has forgotten the histories that are of no more use.
	swept  bool
	status atomic.Pointer[Status]
}

// New returns a coordinator. It sends no request.
func New(options Options) *Coordinator {
	c := &Coordinator{
		Options: options, keeper: newKeeper(options.API, options.Namespace, options.Store),
		gatherer: newGatherer(options), poller: poller{store: options.Store, began: time.Now()},
	}
	switch options.Mode {
	case ReadOnly:
		c.hold = &gate.Decision{}
	case RecordOnly:
		c.hold = &gate.Decision{
			Status: checks.Pending, Reason: ReasonRestartsDisabled, Message: "this run restarts nothing (--no-restarts)",
		}
	}
	c.status.Store(&Status{})
	return c
}

// Memory returns the records for one observation. keeps is set if what it adds is to count.
func (c *Coordinator) Memory(check string, keeps bool) *Memory {
	return &Memory{
		records: c.keeper.records, check: check, keeps: keeps, lent: checks.Records{}, asked: sets.New[string](),
	}
}

// Opened is closed once the ledger has first been read, or that has failed.
func (c *Coordinator) Opened() <-chan struct{} { return c.keeper.records.opened }

// Reread has the ledger read again after a delay, since another run may have written it.
func (c *Coordinator) Reread(delay time.Duration) {
	c.inbox.put(func(n *news) { n.readAt, n.mustRead = cmp.Or(n.readAt, time.Now().Add(delay)), true })
	c.Store.Enqueue(findings.Restarts, delay)
}

// ShardChanged is Reread, unless the change turns out to be this run's own.
func (c *Coordinator) ShardChanged(name, resourceVersion string, delay time.Duration) {
	c.inbox.put(func(n *news) { n.readAt, n.shards[name] = cmp.Or(n.readAt, time.Now().Add(delay)), resourceVersion })
	c.Store.Enqueue(findings.Restarts, delay)
}

// BeginPeriod gives restarts.maxPerRun a new count.
func (c *Coordinator) BeginPeriod() { c.inbox.put(func(n *news) { n.newPeriod = true }) }

// Open reads the ledger if that is due, and reports whether a step can use it.
func (c *Coordinator) Open(ctx context.Context) bool {
	k := c.keeper
	asked := c.inbox.takeRead(k.ledger)
	recovering := k.mustRead && k.err != nil
	retryIsDue := k.willRetry() && isDue(k.retryAt)
	if !asked && (!k.mustRead || recovering && !retryIsDue) {
		return !k.mustRead
	}
	switch _, err := k.read(ctx); {
	case errors.Is(ctx.Err(), context.Canceled):
		return false
	case err != nil:
		k.fail(err, false)
	case recovering:
		// Some findings could not be made without the ledger, and the others have waited for it.
		c.Store.RecheckUnhealthy(0)
		c.Store.Recheck(slices.Collect(maps.Keys(c.gatherer.workloads))...)
	}
	return !k.mustRead
}

// Step has the gate decide on what the checks have found, stores the result, and begins the writes.
func (c *Coordinator) Step(ctx context.Context, passes Passes) {
	if isDue(c.holdEnds) {
		c.hold, c.holdEnds = nil, time.Time{}
		// What the gate made of the open attempts meanwhile was not stored.
		for workload, history := range c.keeper.ledger.Histories {
			if history.Last().State.Open() {
				c.Store.Recheck(workload)
			}
		}
	}
	c.poller.recheckWhatIsDue()
	view := c.view()
	// A write is in the inbox before its workload can be observed again, so this has all that the view shows.
	news := c.inbox.take()
	if news.newPeriod {
		c.begun, c.swept = nil, false
	}
	input := c.gatherer.gather(ctx, c.keeper.ledger, view, news, passes)
	input.Begun, input.Hold = c.begun, c.hold

	plan := gate.Decide(c.Policy, input)
	c.charge(view, c.gatherer.meters)
	c.gatherer.paceEvictions(plan)
	done, ended := endedAttempts(input.Histories, plan.Histories)
	err := c.store(ctx, input, plan, passes.UnderWay)
	switch {
	case ctx.Err() != nil && (err != nil || len(plan.Begin) == 0):
		// The end of the run must not blot out what was known.
	case errors.Is(err, errPlanOutdated):
		// If it were given up before the new plan is made, it might take as long to get again.
		c.keeper.keepLease(leaseForReplanning)
		c.replanning = slices.AppendSeq(slices.Collect(maps.Keys(plan.Histories)), maps.Keys(plan.Evict))
		for _, workload := range c.replanning {
			c.wake(workload.Namespace)
		}
		c.Store.Recheck(slices.Collect(maps.Keys(input.Workloads))...)
		c.Store.Enqueue(findings.Restarts, 0)
	case err != nil:
		c.keeper.fail(err, len(plan.Histories) > 0 || c.poller.stored && len(c.poller.rollouts()) > 0)
		// Halts and failures are still reported, but nothing as begun.
		input.Hold = &gate.Decision{}
		c.poller.adopt(gate.Decide(c.Policy, input), input, false, nil)
	case c.hold != nil:
		if input.Hold == nil {
			input.Hold = c.hold
			plan = gate.Decide(c.Policy, input)
		}
		c.keeper.err = nil
		c.poller.adopt(plan, input, false, nil)
	default:
		c.keeper.err, c.begun = nil, plan.Begun
		if !input.Undecided.HasAny(c.replanning...) && time.Until(c.keeper.releaseAt) > leaseLinger {
			c.keeper.keepLease(leaseLinger)
		}
		c.gatherer.remember(input, plan)
		for _, workload := range ended {
			c.Store.PodsReplaced(workload)
		}
		c.write(ctx, plan)
		c.poller.adopt(plan, input, true, done)
		if c.Store.Limits.Stays() {
			c.wakeSlotHolders()
		}
		if !c.swept && len(plan.Begin)+len(passes.Unheard) == 0 && !passes.UnderWay {
			c.swept = true
			c.forget(ctx, passes.Scope)
		}
	}
	if err == nil && c.Store.Limits.Stays() && c.Mode != ReadOnly && !passes.UnderWay && !c.keeper.mustRead {
		if err := c.keeper.flush(ctx); err != nil && ctx.Err() == nil {
			c.keeper.fail(err, false)
		}
	}
}

var errPlanOutdated = errors.New("the plan grew old before it could be stored")

// store commits a plan under the Lease. If another run holds that, it sets hold, and commits only sources' records.
func (c *Coordinator) store(ctx context.Context, input gate.Input, plan gate.Plan, moreRecordsComing bool) error {
	restsOn := basisOf(plan, input.Histories)
	if c.hold == nil && len(plan.Histories)+len(plan.Evict) > 0 {
		changed, err := c.keeper.lock(ctx)
		if held, is := errors.AsType[*ledger.HeldError](err); is {
			c.leaveTo(held)
		} else if err != nil {
			return err
		} else if slices.ContainsFunc(changed, restsOn) || time.Since(input.Now) > planLife {
			return errPlanOutdated
		}
	}
	histories := plan.Histories
	if c.hold != nil {
		histories = nil
	}
	if c.Mode == ReadOnly || len(histories) == 0 && moreRecordsComing {
		return nil
	}
	due := c.keeper.beside(maps.Keys(histories), maps.Keys(plan.Evict))
	return c.keeper.commit(ctx, histories, due, func(changed checks.Object) bool {
		// Merging takes time, in which a plan to restart may grow old.
		lapsed := !c.keeper.lease.Held() || time.Since(input.Now) > planLife
		return restsOn(changed) || lapsed && len(histories)+len(plan.Evict) > 0 && c.hold == nil
	})
}

// basisOf returns whether a plan rests on the ledger's record about an object. One that changes or evicts anything
// rests on every history, for the budgets, but only on the sources that are its causes.
func basisOf(plan gate.Plan, before map[checks.Object]ledger.History) func(checks.Object) bool {
	var causes []ledger.Cause
	for _, history := range plan.Histories {
		causes = append(causes, history.Last().Causes...)
	}
	for workload := range plan.Evict {
		causes = append(causes, before[workload].Last().Causes...)
	}
	return func(object checks.Object) bool {
		if object.Kind.IsWorkload() {
			return len(plan.Histories)+len(plan.Evict) > 0
		}
		return slices.ContainsFunc(causes, func(cause ledger.Cause) bool { return cause.Source == object })
	}
}

func (c *Coordinator) leaveTo(another *ledger.HeldError) {
	message := another.Error() + ", and restarts are left to it"
	c.hold = &gate.Decision{Status: checks.Pending, Reason: ReasonLeaseHeld, Message: message}
	if c.Store.Limits.Stays() {
		c.holdEnds = time.Now().Add(leaseRetry)
	}
}

// endedAttempts returns the workloads whose open attempt a plan ends, and those among them whose attempt ends well.
func endedAttempts(before, after map[checks.Object]ledger.History) (done, ended []checks.Object) {
	for workload, history := range after {
		last := len(before[workload].Attempts) - 1
		if !before[workload].Last().State.Open() || last >= len(history.Attempts) || history.Attempts[last].State.Open() {
			continue
		}
		ended = append(ended, workload)
		if history.Attempts[last].State == ledger.Done {
			done = append(done, workload)
		}
	}
	return done, ended
}

// Schedule follows each Open or Step. It publishes the Status, and asks for the next step that the clock makes due.
func (c *Coordinator) Schedule(ctx context.Context) {
	k := c.keeper
	if isDue(k.releaseAt) {
		k.releaseAt = time.Now().Add(leaseLinger)
		if c.inbox.writes.Load() == 0 {
			c.Close(ctx)
		}
	}
	times := []time.Time{k.releaseAt, c.inbox.nextRead()}
	if k.willRetry() {
		times = append(times, k.retryAt)
	}
	if !k.mustRead {
		times = append(times, c.holdEnds, c.poller.pollAt, c.poller.dueAt)
	}
	for _, at := range times {
		if !at.IsZero() {
			c.Store.Enqueue(findings.Restarts, time.Until(at))
		}
	}
	c.publish()
}

// Close gives up the Lease, if it is held.
func (c *Coordinator) Close(ctx context.Context) {
	c.keeper.releaseAt = time.Time{}
	if err := c.keeper.lease.Release(ctx); err != nil {
		c.Store.Log.Warn().Err(err).Msg("the next run may wait some seconds for the Lease")
	}
}
