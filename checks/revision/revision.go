// Package revision rolls a workload when a Secret or ConfigMap value that it
// uses has changed, and a live pod started before the change.
package revision

import (
	"context"
	"sync"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/parallel"
)

// Name is the check's name.
const Name = "revision"

// The reasons of this check's findings.
const (
	ReasonSourceChanged         checks.Reason = "SourceChanged"
	ReasonSuspectedStale        checks.Reason = "SuspectedStale"
	ReasonOlderThanSource       checks.Reason = "OlderThanSource"
	ReasonNoBaseline            checks.Reason = "NoBaseline"
	ReasonRolloutStuck          checks.Reason = "RolloutStuck"
	ReasonPartitioned           checks.Reason = "Partitioned"
	ReasonNoPods                checks.Reason = "NoPods"
	ReasonInvalidAnnotation                   = checks.ReasonInvalidAnnotation
	ReasonTooManySources        checks.Reason = "TooManySources"
	ReasonTooManyWorkloads      checks.Reason = "TooManyWorkloads"
	ReasonImmutableSource       checks.Reason = "ImmutableSource"
	ReasonInjectedSourceChanged checks.Reason = "InjectedSourceChanged"
	ReasonNotReloaded           checks.Reason = "NotReloaded"
	ReasonUnknownAnnotation     checks.Reason = "UnknownAnnotation"
	ReasonNotCarriedOver        checks.Reason = "NotCarriedOver"
	ReasonAwaitingSync          checks.Reason = "AwaitingSync"
	ReasonNothingSelected       checks.Reason = "NothingSelected"
	ReasonInvalidTemplate       checks.Reason = "InvalidTemplate"
)

// New returns the check.
func New(options Options) checks.Check {
	options.Reloader = options.Reloader || options.ReloaderAutoAll
	return check{options}
}

type check struct{ Options }

func (check) Name() string { return Name }

func (c check) Observe(ctx context.Context, env checks.Env) checks.Result {
	return checks.Collect(ctx, env, c)
}

// Stream delivers one Result for each namespace. A workload can use only the
// sources of its own namespace, so no namespace needs another's.
func (c check) Stream(ctx context.Context, env checks.Env, deliver func(checks.Result)) {
	if !c.CountUntracked || env.Scope.Focus != nil {
		c.streamTracked(ctx, env, deliver)
		return
	}
	judged := &sync.Map{}
	c.streamTracked(ctx, env, func(result checks.Result) {
		for _, finding := range result.Findings {
			judged.Store(finding.Object, true)
		}
		deliver(result)
	})
	deliver(checks.Result{Findings: countUntracked(ctx, env, judged)})
}

func (c check) streamTracked(ctx context.Context, env checks.Env, deliver func(checks.Result)) {
	env.Scope = widened(env.Scope, apps.In(env))
	o := newObserver(ctx, c.Options, env)
	parallel.Each(searches(env.Scope), func(s search) {
		namespaces, others := o.find(ctx, s)
		if len(others) > 0 {
			deliver(checks.Result{Findings: others})
		}
		parallel.Each(namespaces, func(n *namespace) {
			if result := o.observe(ctx, n); n.needsAllUsers {
				whole := env
				whole.Scope.Focus = map[checks.Object]bool{{Kind: checks.Secret, Namespace: n.name}: true}
				c.streamTracked(ctx, whole, deliver)
			} else if len(result.Findings)+len(result.Remember) > 0 {
				deliver(result)
			}
			// The slice would otherwise hold every workload until the last namespace is done.
			*n = namespace{}
		})
	})
	if env.Scope.Focus != nil {
		return
	}
	if findings := append(o.fallback.PolicyFindings(), o.nothingSelected()...); len(findings) > 0 {
		deliver(checks.Result{Findings: findings})
	}
}
