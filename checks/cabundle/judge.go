package cabundle

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/certs"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/checks/prose"
)

// propagation is how long the API server and the endpoint controller may lag.
const propagation = 10 * time.Second

// backendStart is how long a run waits for the pods without which a bundle cannot be judged.
const backendStart = 30 * time.Second

// judgeHolder returns a finding for each entry of a holder, or one for the whole.
func (o *observer) judgeHolder(ctx context.Context, t target) (findings []checks.Finding) {
	whole := checks.Finding{Object: t.Object, UID: t.UID}
	defer func() {
		if cause := recover(); cause != nil {
			message := "driftmend could not judge it: " + prose.Quote(fmt.Sprint(cause))
			findings = []checks.Finding{whole.With(checks.Unknown, ReasonNotJudged, message).
				WithHint("this is a fault in driftmend: please report it")}
		}
	}()
	findings = o.judgeEntries(ctx, whole, t)
	for i, finding := range findings {
		// A probe has the last word on its webhook, since the service proxy may take another route than a call.
		if o.Thorough && finding.Status == checks.Warning && finding.RefusesRequests() &&
			!slices.Contains(o.Probed, conf.HolderRef(t.Object)) {
			findings[i].Status = checks.Drifted
		}
	}
	return findings
}

func (o *observer) judgeEntries(ctx context.Context, whole checks.Finding, t target) []checks.Finding {
	if slices.ContainsFunc(t.bundles, func(b Bundle) bool { return b.Issue != nil }) {
		// A copy from a list may be newer than the Secret that it is judged by.
		var err error
		if t.Holder, err = o.holder(ctx, t.Object); err != nil {
			return []checks.Finding{whole.Unread(whole.Object, err, false)}
		}
	}
	switch {
	case checks.Ignored(t.Annotations):
		return []checks.Finding{whole.Ignoring(t.Object, t.Annotations)}
	case len(t.Entries) == 0:
		return []checks.Finding{
			whole.With(checks.Skipped, checks.ReasonNotApplicable, "it has no caBundle: it calls no webhook"),
		}
	}
	bundles := t.bundles
	if t.injected {
		bundle, refusal := o.authorities.injection(ctx, whole, t.Annotations)
		if refusal != nil {
			return []checks.Finding{*refusal}
		}
		bundles = []Bundle{bundle}
	}
	for _, bundle := range bundles {
		whole.DependsOn = append(whole.DependsOn, bundle.source(), bundle.caSource())
	}
	if finding, found := o.authorities.mismatch(ctx, whole, t.Holder, bundles); found {
		return []checks.Finding{finding}
	}
	return parallel.Map(t.Entries, func(e holder.Entry) checks.Finding {
		finding := whole
		if finding.Part = e.Part; e.Service.Name != "" {
			finding.DependsOn = append(slices.Clip(whole.DependsOn), e.Service.Object)
		}
		switch {
		case e.Inapplicable != "" && e.API == nil:
			return finding.With(checks.Skipped, checks.ReasonNotApplicable, e.Inapplicable)
		case e.Inapplicable != "" && t.audited():
			return o.asAudit(o.unverifiedAPI(ctx, finding, e), t)
		case e.Inapplicable != "":
			return o.unverifiedAPI(ctx, finding, e)
		}
		switch a, covered := o.authorities.authorityFor(ctx, e, bundles); {
		case a.issuance != nil:
			return o.mendIssued(ctx, finding, t.Holder, e, a)
		case covered:
			return o.mend(ctx, finding, t.Holder, e, a)
		}
		return o.audit(ctx, finding, t, e)
	})
}

// evaluationKey is all that a verdict depends on. Many entries share one, and
// verifying signatures is most of this check's work.
type evaluationKey struct {
	bundle       string
	service      backend.Service
	authority    authorityKey
	renewsWithin time.Duration
}

// verdictOn evaluates an entry, by its authority or, with none, by its endpoints alone.
func (o *observer) verdictOn(ctx context.Context, h holder.Holder, e holder.Entry, a *authority) judged {
	key := evaluationKey{bundle: string(e.Bundle), service: e.Service}
	var servedBy *conf.WorkloadRef
	if a != nil {
		key.authority, servedBy = a.keyFor(e.Service), a.ServedBy
	}
	if h.Writer != nil {
		key.renewsWithin = h.Writer.RenewsWithin
	}
	return o.verdicts.Value(key, func() (j judged) {
		j.evaluation = evaluate(e.Bundle, o.backendOf(ctx, e.Service, servedBy), time.Now())
		j.renewsWithin = key.renewsWithin
		switch {
		case a == nil:
			j.verdict = j.byEndpoints()
		case servedBy != nil:
			j.verdict, j.trust = j.byServed(), "trusting "+a.source().String()
		case a.fault != nil:
			j.verdict = j.byUnusableSource(*a)
		default:
			ca, _ := j.caOf(a.material)
			j.verdict, j.trust = j.bySource(*a), fmt.Sprintf("trusting %s, %s", a.caSource(), ca.key)
		}
		return j
	})
}

// judged is an evaluation with its verdict, and the source of trust in words.
type judged struct {
	evaluation
	verdict
	trust string
}

// mend judges an entry that has a source of trust, and attaches its repair.
func (o *observer) mend(
	ctx context.Context, finding checks.Finding, h holder.Holder, e holder.Entry, a authority,
) checks.Finding {
	if a.unread != nil {
		return o.unreadSource(ctx, finding, e, *a.unread)
	}
	j := o.verdictOn(ctx, h, e, &a)
	finding = j.describe(finding, e)
	if a.leaf != nil {
		finding.Inputs = []checks.Input{{Source: a.source(), Version: certs.Fingerprint(a.leaf[0]), Changed: a.changed}}
	}
	switch {
	case len(j.write) > 0:
		finding.Hint = "driftmend fix restores it"
		finding.Repairs = []checks.Repair{
			{Name: "patch caBundle", Action: patchBundle(h.Object, h.ResourceVersion, e, j.write)},
		}
		return finding
	case len(j.stale) > 0 && a.RestartStale:
		return o.restartStale(ctx, finding, a.source(), j.backend.Seen, j.stale)
	case j.Reason == ReasonForeignEndpoint || j.Reason == backend.ReasonEndpointDown ||
		slices.ContainsFunc(j.backend.Unreachable, isPodChanged):
		// A pod that has only just come or gone looks the same for a moment.
		finding.Await = propagation
	}
	if j.Reason == ReasonSourceExpired {
		finding.Hint = o.adviser.adviseOnExpiredSource(ctx, h, e, a)
	}
	finding = o.confirm(ctx, finding, e, j.backend, true)
	if !finding.Status.Healthy() && j.backend.Starting {
		finding.Await = backendStart
	}
	if finding.Reason == ReasonNotSeenLive && a.ServedBy == nil &&
		a.leaf == nil && e.API == nil && len(j.backend.Seen) == 0 {
		// A leaf ties its CA to the Service, and an API's answer proves the bundle. Here there is neither.
		message := "caBundle holds the source's CA, but nothing shows that it signed what is served"
		return finding.With(checks.Unknown, ReasonNotSeenLive, message).WithHint(finding.Hint)
	}
	return finding
}

func patchBundle(h checks.Object, resourceVersion string, e holder.Entry, bundle certs.List) checks.Patch {
	return checks.Patch{
		Object: h, ResourceVersion: resourceVersion, Path: e.Path, Owner: e.Owner,
		Value: base64.StdEncoding.EncodeToString(bundle.PEM()), Diff: certs.Diff(e.Bundle, bundle),
	}
}

func isPodChanged(err error) bool { return errors.Is(err, backend.ErrPodChanged) }

// unreadSource reports a source that could not be read. If the backend has gone
// with it, that is the greater news.
func (o *observer) unreadSource(
	ctx context.Context, finding checks.Finding, e holder.Entry, unread checks.Finding,
) checks.Finding {
	finding = finding.With(unread.Status, unread.Reason, unread.Message).WithHint(unread.Hint)
	if unread.Reason != checks.ReasonSourceMissing && unread.Reason != checks.ReasonNotFound {
		return finding
	}
	if b := o.backends.Backend(ctx, e.Service); b.Missing() {
		finding.Message, finding.Hint = prose.Clauses(finding.Message, b.Unrouted.Message), b.Unrouted.Hint
		return e.Down(finding)
	}
	return finding
}

// describe turns a verdict into a finding, with the evidence that it rests on.
func (j judged) describe(finding checks.Finding, e holder.Entry) checks.Finding {
	finding = finding.With(j.status, j.Reason, j.Message).WithHint(j.Hint)
	finding.Expires, finding.Expiring = j.expires, j.expiring
	finding.Evidence = prose.Clauses(j.backend.Evidence(), j.trust)
	if j.Reason == ReasonNotSeenLive {
		finding.Hint = cmp.Or(j.backend.MissingRule(), finding.Hint)
	}
	finding.Advisory, finding.Outage = j.status == checks.Warning, j.backend.Unrouted != nil
	if j.callsFail() {
		finding = e.Down(finding)
	}
	if j.status == checks.Drifted && j.backend.Fault() == nil && e.Owner.Manager != "" {
		finding.Evidence += "; caBundle was last written by " + e.Owner.Manager
	}
	return finding
}
