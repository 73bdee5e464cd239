// Package cabundle checks that a caBundle verifies what its backend really
// serves, and the certificate that the backend will serve next.
package cabundle

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/memo"
	"github.com/driftmend/driftmend/checks/internal/source"
)

// Name is the check's name.
const Name = "ca-bundle"

// The reasons of this check's findings.
const (
	ReasonStalePods       checks.Reason = "StalePods"
	ReasonForeignEndpoint checks.Reason = "ForeignEndpoint"
	ReasonSourceExpired   checks.Reason = "SourceExpired"
	ReasonNameMismatch    checks.Reason = "NameMismatch"
	ReasonNoConsent       checks.Reason = "NoConsent"
	ReasonExpiresSoon     checks.Reason = "ExpiresSoon"
	ReasonBlocksDriftmend checks.Reason = "CouldBlockDriftmend"
)

// The reasons that api-ready gives too.
const (
	ReasonEmptyBundle      = backend.ReasonEmptyBundle
	ReasonInvalidBundle    = backend.ReasonInvalidBundle
	ReasonUnknownAuthority = backend.ReasonUnknownAuthority
	ReasonServedInvalid    = backend.ReasonServedInvalid
	ReasonNotSeenLive      = checks.ReasonNotSeenLive
	ReasonNoEndpoints      = backend.ReasonNoEndpoints
	ReasonBackendMissing   = backend.ReasonMissing
)

// New returns the check.
func New(options Options) checks.Check { return check{options} }

type check struct{ Options }

func (check) Name() string { return Name }

func (c check) Observe(ctx context.Context, env checks.Env) checks.Result {
	o := newObserver(c.Options, env)
	targets, findings := o.targets(ctx)
	judge := func(ctx context.Context, audited bool) []checks.Finding {
		chosen := slices.DeleteFunc(slices.Clone(targets), func(t target) bool { return t.audited() != audited })
		return slices.Concat(checks.InParallel(chosen, func(t target) []checks.Finding { return o.judgeHolder(ctx, t) })...)
	}
	findings = append(findings, judge(ctx, false)...)
	// Many backends that do not answer must leave time for the repairs.
	if deadline, bounded := ctx.Deadline(); bounded && !c.StrictAudit {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/4)
		defer cancel()
	}
	findings = append(findings, judge(ctx, true)...)
	return checks.Result{Findings: append(findings, o.sawNothing(findings)...)}
}

// observer gathers the facts of one observation, each of them once.
type observer struct {
	Options
	env         checks.Env
	backends    *backend.Observer
	sources     memo.Cache[checks.Object, source.Source]
	authorities memo.Cache[authorityKey, authority]
	verdicts    memo.Cache[evaluationKey, judged]
	guesses     memo.Cache[backend.Service, guess]
	namespaces  memo.Cache[string, labels.Set]
	// sawBackend is set once an audited endpoint has answered a handshake.
	sawBackend atomic.Bool
}

func newObserver(options Options, env checks.Env) *observer {
	return &observer{Options: options, env: env, backends: backend.ObserverOf(env)}
}
