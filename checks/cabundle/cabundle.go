// Package cabundle checks that a caBundle verifies what its backend really
// serves, and the certificate that the backend will serve next.
package cabundle

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/memo"
	"github.com/driftmend/driftmend/checks/parallel"
)

// Name is the check's name.
const Name = "ca-bundle"

// The reasons of this check's findings.
const (
	ReasonPinnedCertificate checks.Reason = "PinnedCertificate"
	ReasonStalePods         checks.Reason = "StalePods"
	ReasonForeignEndpoint   checks.Reason = "ForeignEndpoint"
	ReasonSourceExpired     checks.Reason = "SourceExpired"
	ReasonNameMismatch      checks.Reason = "NameMismatch"
	ReasonNoConsent         checks.Reason = "NoConsent"
	ReasonExpiresSoon       checks.Reason = "ExpiresSoon"
	ReasonNotJudged         checks.Reason = "NotJudged"
	ReasonCouldDeadlock     checks.Reason = "CouldDeadlock"
	ReasonBlocksDriftmend   checks.Reason = "CouldBlockDriftmend"
)

// The reasons of findings under issue.
const (
	ReasonRenewalDue        checks.Reason = "RenewalDue"
	ReasonNewCAMissing      checks.Reason = "NewCAMissing"
	ReasonCertificateStaged checks.Reason = "CertificateStaged"
	ReasonAwaitingReload    checks.Reason = "AwaitingReload"
	ReasonOldCAUnused       checks.Reason = "OldCAUnused"
	ReasonOldCAKept         checks.Reason = "OldCAKept"
	ReasonSecretNotOurs     checks.Reason = "SecretNotOurs"
	ReasonSecretImmutable   checks.Reason = "SecretImmutable"
	ReasonIssuingBlocked    checks.Reason = "IssuingBlocked"
)

// The reasons that api-ready gives too.
const (
	ReasonEmptyBundle      = backend.ReasonEmptyBundle
	ReasonInvalidBundle    = backend.ReasonInvalidBundle
	ReasonUnknownAuthority = backend.ReasonUnknownAuthority
	ReasonServedInvalid    = backend.ReasonServedInvalid
	ReasonCAExpired        = backend.ReasonCAExpired
	ReasonNotSeenLive      = checks.ReasonNotSeenLive
	ReasonNoEndpoints      = backend.ReasonNoEndpoints
	ReasonBackendMissing   = backend.ReasonMissing
)

// New returns the check.
func New(options Options) checks.Check {
	options.Bundles = withSharedIssues(options.Bundles)
	return check{options}
}

type check struct{ Options }

func (check) Name() string { return Name }

func (c check) Observe(ctx context.Context, env checks.Env) checks.Result {
	return checks.Collect(ctx, env, c)
}

// Stream implements checks.Streamer. The bundles that may be repaired do not wait
// for the audit, whose list of CRDs alone can take seconds.
func (c check) Stream(ctx context.Context, env checks.Env, deliver func(checks.Result)) {
	o := newObserver(c.Options, env)
	auditing := ctx
	// Backends that do not answer must not use up the time of a run that is about something else.
	if deadline, bounded := ctx.Deadline(); bounded && !c.StrictAudit {
		var cancel context.CancelFunc
		auditing, cancel = context.WithTimeout(ctx, time.Until(deadline)/4)
		defer cancel()
	}
	judge := func(targets []target, unread []checks.Finding) {
		if len(unread) > 0 {
			deliver(checks.Result{Findings: unread})
		}
		eachBackend(targets, func(t target) {
			switch {
			case t.audited():
				deliver(checks.Result{Findings: o.judgeHolder(auditing, t)})
			case o.finder.inScope(t):
				deliver(checks.Result{Findings: withRecheck(o.judgeHolder(ctx, t))})
			}
		})
	}
	parallel.Do(func() { o.finder.findTargets(ctx, judge) }, func() { o.authorities.judgeIssuedSecrets(ctx, deliver) })
	if finding, found := o.sawNothing(); found {
		deliver(checks.Result{Findings: []checks.Finding{finding}})
	}
}

// eachBackend calls judge for every target. The holders of one Service share their
// workers, so that a Service which hangs holds up no other.
func eachBackend(targets []target, judge func(target)) {
	byService := map[backend.Service][]target{}
	for _, t := range targets {
		var service backend.Service
		if len(t.Entries) > 0 {
			service = t.Entries[0].Service
		}
		byService[service] = append(byService[service], t)
	}
	var tasks []func()
	for _, group := range byService {
		tasks = append(tasks, func() { parallel.Each(group, judge) })
	}
	parallel.Do(tasks...)
}

// observer makes the verdicts of one observation.
type observer struct {
	*reader
	finder      *finder
	authorities *authorities
	adviser     *adviser
	deadlocks   *deadlocks
	verdicts    memo.Cache[evaluationKey, judged]
	// sawBackend is set once an audited endpoint has answered a handshake, and
	// missedBackend once one was out of reach.
	sawBackend, missedBackend atomic.Bool
}

func newObserver(options Options, env checks.Env) *observer {
	r := &reader{Options: options, env: env, backends: backend.ObserverOf(env)}
	trust := &authorities{reader: r}
	return &observer{
		reader: r, finder: &finder{r}, authorities: trust, adviser: &adviser{reader: r, authorities: trust},
		deadlocks: &deadlocks{reader: r},
	}
}
