package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/repair"
	"github.com/driftmend/driftmend/runner/internal/restart"
)

const (
	// ledgerPatience is how long a check that can restart pods waits for the ledger
	// to be read first. What it finds before that must be observed again.
	ledgerPatience = time.Second
	// batchPatience is how long a look is put off for writes in flight, so that a
	// thousand repairs are verified together.
	batchPatience = time.Second
)

// observer is the part of a run that has checks look at the cluster.
type observer struct {
	checks []*checkState
	// allAnnounced is set if anything may have changed.
	allAnnounced bool
	// putOffSince is when outdated findings began to wait for writes in flight.
	putOffSince time.Time
	// lastLookTook is how long the latest look at awaited objects took.
	lastLookTook time.Duration
}

// checkState is how far one check has come.
type checkState struct {
	checks.Check
	// restarts is set if it can restart pods, and trust if it repairs caBundles.
	restarts, trust bool
	// passWanted is set while a look at everything is due, and inPass during one.
	passWanted, inPass bool
	// passDone is set once it has looked at everything, and passDoneWithLedger once it
	// has done so since the ledger last had to be read again.
	passDone, passDoneWithLedger bool
	// announced holds objects that may have changed, and that it may have no finding about yet.
	announced map[checks.Object]bool
	// nextTurn is the first outdated object for which its last look had no room.
	nextTurn checks.Object
	// reads is what its permissions let it read.
	reads []checks.Object
	// passRetry is set in a resident run after a list has failed.
	passRetry backoff
}

func newObserver(options Options) (o observer) {
	for _, check := range options.Checks {
		needs := check.Needs(options.Scope)
		var reads []checks.Object
		for _, access := range needs.Access {
			reads = append(reads, access.Object)
		}
		o.checks = append(o.checks, &checkState{
			Check: check, restarts: needs.Restarts, passWanted: true, reads: reads, announced: map[checks.Object]bool{},
			trust: slices.ContainsFunc(needs.Access, func(a checks.Access) bool { return a.ForRepair && slices.Contains(checks.HolderKinds(), a.Object.Kind) }),
		})
	}
	return o
}

func (o *observer) anyCheck(is func(*checkState) bool) bool { return slices.ContainsFunc(o.checks, is) }

func (e *engine) noteChange(object checks.Object) {
	switch {
	case object == checks.Object{}:
		e.allAnnounced = true
		return
	case slices.Contains(checks.WorkloadKinds(), object.Kind):
		e.tracker.PodsChanged(object)
	default:
		e.tracker.Changed(object)
	}
	for _, c := range e.checks {
		c.announced[object] = true
	}
}

// keepSchedule starts the pass that was asked for. A run that ends calls it only while it
// waits for something else: passes that outlast their period would never let it end.
func (e *engine) keepSchedule() {
	if !e.allAnnounced {
		return
	}
	e.allAnnounced = false
	for _, c := range e.checks {
		switch {
		case !c.inPass:
			c.passWanted = true
		case c.trust:
			// A backend that hangs holds up the last pass. The other bundles need not wait for it.
			e.tracker.Outdate(c.Name())
		}
	}
}

// startObservations begins one observation, in which each check looks at
// everything if that is due, and else at its outdated subjects.
func (e *engine) startObservations(ctx context.Context, now time.Time) {
	outdated := e.tracker.Outdated(now)
	if len(outdated) == 0 {
		e.putOffSince = time.Time{}
	} else if e.putOffSince.IsZero() {
		e.putOffSince = now
	}
	if e.writes > 0 && len(outdated) > 0 && e.deferUntil(e.putOffSince.Add(batchPatience), now) {
		outdated = nil
	}

	var (
		o   *repair.Observation
		env checks.Env
	)
	for _, c := range e.checks {
		subjects, focus := e.nextFocus(c, outdated, now)
		whole := c.passWanted && !c.inPass && (!c.restarts || c.trust || !e.loading || !e.deferUntil(e.openedAt.Add(ledgerPatience), now))
		if !whole && len(focus) == 0 {
			continue
		}
		if o == nil {
			o = e.tracker.NewObservation(now, checks.NewWorkloads(e.API))
			env = checks.Env{Cluster: e.API, Workloads: o.Workloads, Scope: e.Scope, Cache: &sync.Map{}}
		}
		e.tracker.Observing(o, subjects)
		l := &look{engine: e, check: c, observation: o, whole: whole, env: env}
		if whole {
			c.passWanted, c.inPass = false, true
		} else {
			l.env.Scope.Focus, e.putOffSince = focus, time.Time{}
		}
		l.start(ctx)
	}
}

// look is one check's part in an observation.
type look struct {
	*engine
	check       *checkState
	observation *repair.Observation
	// whole is set if it is about everything in the run's scope.
	whole  bool
	env    checks.Env
	memory *restart.Memory
	// failures are its findings about whole kinds that could not be listed.
	failures []checks.Finding
}

func (l *look) start(ctx context.Context) {
	l.memory = l.session.Memory(l.Mode == Repair || l.Mode == DryRun)
	l.env.Memory = l.memory
	if l.check.trust {
		ctx = kube.Urgent(ctx)
	}
	deliver := func(result checks.Result) {
		result, ctxErr := withStorableRecords(result), ctx.Err()
		l.results <- func() { l.post(result, ctxErr) }
	}
	if l.resident != nil {
		l.resident.lookBegan(l)
	}
	l.engine.start(func() {
		looking := ctx
		if l.resident != nil {
			var cancel context.CancelFunc
			looking, cancel = context.WithTimeout(ctx, l.Timeout)
			defer cancel()
		}
		env := l.env
		env.Scope = l.resolveScope(looking, deliver)
		if streamer, streams := l.check.Check.(checks.Streamer); streams {
			streamer.Stream(looking, env, deliver)
		} else {
			deliver(l.check.Observe(looking, env))
		}
		ctxErr := ctx.Err()
		l.results <- func() { l.finish(ctxErr) }
	})
}

// post takes findings as they are made. ctxErr is set if the run had ended by then.
func (l *look) post(result checks.Result, ctxErr error) {
	findings := make([]checks.Finding, 0, len(result.Findings))
	for _, finding := range result.Findings {
		finding.Check = l.check.Name()
		switch known := l.tracker.Knows(repair.Subject{Check: finding.Check, Object: finding.Object}); {
		// The end of a run must not blot out what was known, nor a signal show as a failure of every read.
		case ctxErr != nil && (known || l.check.passDone || errors.Is(ctxErr, context.Canceled) && finding.Status == checks.Unknown):
			continue
		// To a deploy gate, a backend whose answer we did not wait for would look like one that is down.
		case ctxErr != nil && l.Mode == Gate && finding.Status != checks.Unknown:
			continue
		case finding.Object.Name == "":
			if l.failures = append(l.failures, finding); !l.whole {
				continue
			}
		}
		findings = append(findings, finding)
	}
	l.tracker.Post(l.observation, findings, l.Clock.Now())
	if l.resident != nil {
		l.noteMatches(findings)
	}
	if ctxErr == nil && !l.memory.Accept(l.check.Name(), result) {
		for _, finding := range findings {
			l.tracker.Changed(finding.Object)
		}
	}
	l.stepWanted = l.stepWanted || l.check.restarts
}

func (l *look) finish(ctxErr error) {
	now := l.Clock.Now()
	took := now.Sub(l.observation.Began)
	l.Log.Debug().Str("check", l.check.Name()).Bool("whole", l.whole).Dur("took", took).Msg("observed")
	if l.whole {
		l.check.inPass = false
	} else {
		l.lastLookTook = took
	}
	if ctxErr != nil {
		return
	}
	l.namespacesForbidden = cmp.Or(l.env.Workloads.Namespaces().Forbidden(), l.namespacesForbidden)
	l.tracker.Finish(l.observation, l.check.Name(), l.env.Scope.Focus, l.failures, now)
	if l.whole {
		l.check.passDone, l.check.passDoneWithLedger = true, l.check.passDoneWithLedger || l.memory.Session == l.session
	}
	if l.stepWanted = true; l.resident != nil {
		l.lookEnded(l, now)
	}
}
