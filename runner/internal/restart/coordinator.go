// Package restart coordinates restarts: it holds the Lease and the ledger, has
// the gate decide, and stores each attempt before its write is made. Requests go
// in, and decisions come out.
//
// An attempt is marked as landed by a later step, which may be another run's. So
// a kill at any point loses no restart and doubles none.
package restart

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// The reasons why a run begins no restart.
const (
	ReasonRestartsDisabled checks.Reason = "RestartsDisabled"
	ReasonLeaseHeld        checks.Reason = "LeaseHeld"
)

const (
	// planLife is how long a plan stays good while the Lease is waited for.
	planLife = 3 * time.Second
	// evictionPause is the time between two tries to evict one pod.
	evictionPause = 5 * time.Second
)

// Mode is what a coordinator may do.
type Mode int

// The modes.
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
	Clock  clock.Clock
	Mode   Mode
	Policy gate.Policy
	// Namespace holds the ledger and the Lease.
	Namespace string
	Scope     checks.Scope
	// Checks names the checks of this run, and Until is when it must end.
	Checks []string
	Until  time.Time
	// AnyTime and Only are as in gate.Input.
	AnyTime bool
	Only    gate.Target
	// FindLimits may be nil.
	FindLimits FindLimits
}

// Coordinator serves one run. Its steps must not overlap.
type Coordinator struct {
	Options
	lease *ledger.Lease
	// hold is set once this run may begin no restart.
	hold      *gate.Decision
	workloads map[checks.Object]*progress
	// begun is the number of restarts that have landed, may have, or are being written.
	begun int
	// firstSeen holds when this run first met each cause.
	firstSeen map[sourceVersion]time.Time
	// probationView reads, once in a run, the workloads on probation that no check looks at.
	probationView *checks.Workloads
	installed     installedLimits
}

// progress is what a run remembers of a workload from one step to the next.
type progress struct {
	// seen is set once a step has looked at it, and serial is the observation that the last one decided on.
	seen        bool
	serial      int
	write       gate.WriteState
	wasComplete bool
	// repeats is set if an earlier write of the restart in flight may yet land.
	repeats  bool
	clues    datedClues
	eviction eviction
}

// eviction is the last try at a pod in Outcome.Evict.
type eviction struct {
	pod types.UID
	at  time.Time
	err error
}

// New returns a coordinator. It sends no request.
func New(options Options) *Coordinator {
	c := &Coordinator{
		Options: options, lease: ledger.NewLease(options.API, options.Clock, options.Namespace),
		workloads: map[checks.Object]*progress{}, firstSeen: map[sourceVersion]time.Time{}, probationView: checks.NewWorkloads(options.API),
	}
	switch options.Mode {
	case ReadOnly:
		c.hold = &gate.Decision{}
	case RecordOnly:
		c.hold = &gate.Decision{Status: checks.Pending, Reason: ReasonRestartsDisabled, Message: "this run restarts nothing (--no-restarts)"}
	}
	return c
}

// NewSession returns one that reads the ledger when it is first needed, and gives up after patience.
func (c *Coordinator) NewSession(ctx context.Context, patience time.Duration) *Session {
	return newSession(func() (*ledger.Ledger, error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		return ledger.Load(ctx, c.API, c.Namespace)
	})
}

// Outcome is the result of a step.
type Outcome struct {
	// Decisions replace all earlier ones, but for the workloads in Unchanged.
	Decisions map[checks.Object]gate.Decision
	Unchanged map[checks.Object]bool
	// Stored is set if the run may act on the decisions, and take credit for them.
	Stored bool
	// Begin has been stored. Each must be written, and then reported in Input.Written.
	Begin []gate.Start
	// Evict holds, by workload, pods to evict. Each answer must be reported in Input.Evicted.
	Evict map[checks.Object]*checks.Replica
	// Watch holds workloads to poll along with the rollouts, although no run waits for them.
	Watch []checks.Object
	// Done holds the workloads whose attempt has just ended well, and Ended all whose attempt has ended.
	Done, Ended []checks.Object
	// LookAgain holds the workloads whose plan grew old while the Lease was waited for.
	LookAgain []checks.Object
	// Ledger is its state afterwards.
	Ledger ledger.Summary
	// NamespacesForbidden is set if the annotations of a Namespace were not heeded, since it may not be read.
	NamespacesForbidden error
	// LimitsUnheeded is set if those of an installation could not be had.
	LimitsUnheeded error
	// Err is the ledger's or the Lease's. The session is of no more use then.
	// HadAttempts is set if there were attempts to store.
	Err         error
	HadAttempts bool
}

// Step has the gate decide on what the checks have found, and stores the result.
func (c *Coordinator) Step(ctx context.Context, session *Session, in Input) Outcome {
	book, err := session.load()
	if err != nil {
		return Outcome{Err: err}
	}
	c.noteWrites(in.Written)
	for workload, err := range in.Evicted {
		c.progressOf(workload).eviction.err = err
	}
	input, unchanged, forbidden := c.gateInput(ctx, book, in)
	plan := gate.Decide(c.Policy, input)
	for _, workload := range in.LeftRolling {
		if history := book.Histories[workload]; history.Last().State == ledger.Intended {
			plan.Histories[workload] = history.WithLastIn(ledger.Rolling)
		}
	}
	maps.DeleteFunc(plan.Evict, func(workload checks.Object, pod *checks.Replica) bool {
		last := c.progressOf(workload).eviction
		return last.pod == pod.UID && input.Now.Sub(last.at) < evictionPause
	})
	outcome := Outcome{Decisions: plan.Decisions, Unchanged: unchanged, HadAttempts: len(plan.Histories) > 0, Ledger: book.Summary(), NamespacesForbidden: forbidden}
	if outcome.LimitsUnheeded = c.installed.unheeded; c.Mode == ReadOnly {
		return outcome
	}

	if len(plan.Histories)+len(plan.Evict) > 0 && c.hold == nil {
		var held *ledger.HeldError
		switch err = c.lock(ctx, book); {
		case errors.As(err, &held):
			c.hold, err = &gate.Decision{Status: checks.Pending, Reason: ReasonLeaseHeld, Message: held.Error() + ", and restarts are left to it"}, nil
			input.Hold = c.hold
			outcome.Decisions = gate.Decide(c.Policy, input).Decisions
		case err == nil && c.Clock.Since(input.Now) > planLife:
			return Outcome{LookAgain: slices.Collect(maps.Keys(input.Workloads))}
		}
	}
	var histories []ledger.History
	if c.hold == nil {
		histories = slices.Collect(maps.Values(plan.Histories))
		outcome.Done, outcome.Ended = endedAttempts(book.Histories, plan.Histories)
	}
	if err == nil && (len(histories) > 0 || !in.MoreRecordsComing) {
		err = session.store(ctx, book, histories, c.Clock.Now())
	}
	if err != nil {
		return c.unstored(input, outcome, err)
	}
	outcome.Ledger = book.Summary()
	if outcome.Stored = c.hold == nil; outcome.Stored {
		outcome.Begin, outcome.Evict, outcome.Watch = plan.Begin, plan.Evict, plan.Watch
		c.adopt(input, plan)
	}
	return outcome
}

// unstored still reports halts and failures, but nothing as begun.
func (c *Coordinator) unstored(input gate.Input, planned Outcome, err error) Outcome {
	input.Hold = &gate.Decision{}
	return Outcome{Decisions: gate.Decide(c.Policy, input).Decisions, Unchanged: planned.Unchanged, Err: err, HadAttempts: planned.HadAttempts}
}

// lock takes the Lease, and makes sure that book is still current under it.
func (c *Coordinator) lock(ctx context.Context, book *ledger.Ledger) error {
	if c.lease.Held() {
		return nil
	}
	if err := c.lease.Acquire(ctx); err != nil {
		return err
	}
	return book.Confirm(ctx)
}

// Release gives up the Lease, if it was taken.
func (c *Coordinator) Release(ctx context.Context) error { return c.lease.Release(ctx) }

func endedAttempts(before, after map[checks.Object]ledger.History) (done, ended []checks.Object) {
	for workload, history := range after {
		last := len(before[workload].Attempts) - 1
		if !before[workload].Last().State.Open() || last >= len(history.Attempts) || history.Attempts[last].State.Open() {
			continue
		}
		if ended = append(ended, workload); history.Attempts[last].State == ledger.Done {
			done = append(done, workload)
		}
	}
	return done, ended
}

// adopt remembers what the next step needs of a plan that has been stored.
func (c *Coordinator) adopt(input gate.Input, plan gate.Plan) {
	for _, start := range plan.Begin {
		p := c.progressOf(start.Workload.Object)
		_, missed := plan.Writes[start.Workload.Object]
		p.repeats = missed && p.write.InDoubt()
	}
	for workload := range input.Workloads {
		p := c.progressOf(workload)
		p.wasComplete = plan.Decisions[workload].Next == gate.PollComplete
		if write, changed := plan.Writes[workload]; changed {
			if p.write.InDoubt() && write == gate.NotLanded {
				c.begun--
			}
			p.write = write
		}
	}
	for workload, pod := range plan.Evict {
		last := &c.progressOf(workload).eviction
		last.pod, last.at = pod.UID, input.Now
	}
	c.begun += len(plan.Begin)
}

// noteWrites is the only place where a write's answer becomes its state.
func (c *Coordinator) noteWrites(written map[checks.Object]error) {
	for workload, err := range written {
		switch p := c.progressOf(workload); {
		case err == nil:
			p.write = gate.Landed
		case kube.MayHaveLanded(err), p.repeats:
			p.write = gate.ReplyLost
		default:
			p.write = gate.NotLanded
			c.begun--
		}
	}
}

func (c *Coordinator) progressOf(workload checks.Object) *progress {
	if c.workloads[workload] == nil {
		c.workloads[workload] = &progress{}
	}
	return c.workloads[workload]
}
