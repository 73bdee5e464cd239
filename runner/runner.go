// Package runner is driftmend's engine. It has checks observe a cluster, merges
// their repairs per object, makes every write, observes again, and reports.
// It knows no check by name.
package runner

import (
	"cmp"
	"context"
	"reflect"
	"time"

	"github.com/rs/zerolog"
	"k8s.io/client-go/rest"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/runner/internal/engine"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/rbac"
	"github.com/driftmend/driftmend/runner/internal/restart"
	"github.com/driftmend/driftmend/runner/internal/watch"
)

type (
	// RestartPolicy limits rollouts and evictions, whichever check wants them.
	RestartPolicy = gate.Policy
	// Window is a recurring span of time in which restarts may begin.
	Window = gate.Window
	// Route is a way to reach an endpoint for a TLS handshake.
	Route = kube.Route
)

// The routes.
const (
	ByAddress     = kube.ByAddress
	ByPortForward = kube.ByPortForward
)

// DefaultRestartPolicy returns the limits that hold unless a config sets others.
func DefaultRestartPolicy() RestartPolicy { return gate.DefaultPolicy() }

// The defaults of Options.
const (
	DefaultTimeout        = 3 * time.Minute
	DefaultStateNamespace = "driftmend"
)

// Options configures a Runner.
type Options struct {
	Checks []checks.Check
	Scope  checks.Scope
	// Restarts is DefaultRestartPolicy if it is zero. In any other, a limit of 0 is no limit.
	Restarts RestartPolicy
	// StateNamespace holds the ledger and the Lease.
	StateNamespace string
	// FindLimits, if set, finds the installations that share the ledger. Their windows and budgets then hold too.
	FindLimits restart.FindLimits
	// Timeout bounds each run.
	Timeout time.Duration
	// Routes are tried in order. The default is by address, then by port-forward.
	Routes []Route
	// Events has a repairing run record an Event on what it fixed or failed to fix.
	Events bool
	Log    zerolog.Logger
	// Progress, if set, is told what the run is waiting for before each pause.
	Progress func(waiting []checks.Finding)
}

func (o Options) withDefaults() Options {
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	o.StateNamespace = cmp.Or(o.StateNamespace, DefaultStateNamespace)
	if reflect.ValueOf(o.Restarts).IsZero() {
		o.Restarts = DefaultRestartPolicy()
	}
	o.Restarts.Deadline = cmp.Or(o.Restarts.Deadline, DefaultRestartPolicy().Deadline)
	if len(o.Routes) == 0 {
		o.Routes = []Route{ByAddress, ByPortForward}
	}
	return o
}

// Needs returns every permission that a run with these options uses.
func (o Options) Needs() checks.Needs {
	all := o.checkNeeds()
	rbac.Engine{StateNamespace: o.withDefaults().StateNamespace, Events: o.Events}.AddNeeds(&all)
	return all
}

func (o Options) checkNeeds() checks.Needs {
	all := o.Scope.Needs()
	for _, check := range o.Checks {
		needs := check.Needs(o.Scope)
		all.Access = append(all.Access, needs.Access...)
		all.Restarts = all.Restarts || needs.Restarts
	}
	return all
}

// FixOptions modifies a repairing run.
type FixOptions struct {
	// DryRun has the server validate each first repair, and writes nothing.
	DryRun bool
	// NoWait observes once after writing, and does not wait for rollouts.
	NoWait bool
	// NoRestarts leaves rollouts and evictions pending.
	NoRestarts bool
	// Workload, unless zero, narrows the run to that one: nothing else is repaired or reported.
	Workload checks.Object
	// Source, unless zero, narrows the run to its users, in each namespace that has a source of that name.
	Source conf.SourceRef
	// Now passes over windows, settle, the hourly cap and the limits of installations. Halts, pauses and every
	// other limit still hold.
	Now bool
	// NextPass, if set, returns when everything is next observed, should the run still be waiting for something then.
	NextPass func(now time.Time) time.Time
}

// Runner runs checks against one cluster. It keeps nothing between runs.
type Runner struct {
	options Options
	client  kube.API
	watches watch.Source
}

// New returns a Runner. It sends no request.
func New(config *rest.Config, options Options) (*Runner, error) {
	options = options.withDefaults()
	// One stalled request must leave time to ask again.
	client, err := kube.New(config, kube.Options{Timeout: min(30*time.Second, options.Timeout/3), Routes: options.Routes})
	if err != nil {
		return nil, err
	}
	watches, err := client.Watcher()
	if err != nil {
		return nil, err
	}
	return &Runner{options: options, client: client, watches: watches}, nil
}

func (r *Runner) engineOptions(mode engine.Mode) engine.Options {
	o := r.options
	return engine.Options{
		API: r.client, Log: o.Log, Mode: mode, Checks: o.Checks, Scope: o.Scope,
		Policy: o.Restarts, FindLimits: o.FindLimits, StateNamespace: o.StateNamespace, Timeout: o.Timeout,
	}
}

func (r *Runner) snapshot() *apps.Snapshot { return apps.NewSnapshot(r.client, r.options.Scope) }

// Scope returns the scope of a run that began now, with its selector applied.
func (r *Runner) Scope(ctx context.Context) (checks.Scope, error) {
	return r.snapshot().Namespaces.Resolve(ctx, r.options.Scope)
}

// Check observes once, and writes nothing. A finding whose restart Fix would hold back has a Hold.
func (r *Runner) Check(ctx context.Context) Report {
	return r.report(engine.Run(ctx, r.engineOptions(engine.Observe)))
}

// Fix repairs each finding as it is made, and observes it again, until nothing is
// left that time could change.
func (r *Runner) Fix(ctx context.Context, options FixOptions) Report {
	run := r.engineOptions(engine.Repair)
	run.AnyTime = options.Now
	target := gate.Target{Workload: options.Workload, Source: options.Source}
	if options.DryRun {
		run.Mode = engine.DryRun
		return r.report(r.runNarrowed(ctx, run, target))
	}
	run.NoWait, run.NoRestarts, run.NextPass = options.NoWait, options.NoRestarts, options.NextPass
	events := r.newEventLog()
	run.Progress = func(findings []checks.Finding) {
		if r.options.Events {
			events.recordEarly(ctx, findings)
		}
		if r.options.Progress != nil {
			r.options.Progress(unhealthy(findings))
		}
	}
	report := r.report(r.runNarrowed(ctx, run, target))
	if r.options.Events {
		events.recordAll(ctx, report.Findings)
		r.recordHolds(ctx, r.holdEvents(report))
	}
	return report
}
