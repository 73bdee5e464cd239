package apiready

import (
	"context"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/checks/prose"
)

// observeWebhook returns a finding for each webhook of the target, and one for the probe.
func observeWebhook(ctx context.Context, env checks.Env, backends *backend.Observer, w Webhook) []checks.Finding {
	whole := checks.Finding{Object: checks.Object(w.Target), Advice: checks.Advice{Entry: w.identity()}}
	h, err := holder.Read(ctx, env.Cluster, whole.Object)
	switch {
	case err != nil:
		return []checks.Finding{whole.Unread(whole.Object, err, w.Optional)}
	case checks.Ignored(h.Annotations):
		return []checks.Finding{whole.Ignoring(whole.Object, h.Annotations)}
	case len(h.Entries) == 0:
		whole = whole.With(checks.Drifted, ReasonNoWebhooks, "it has no webhook").
			WithHint("some add-ons fill their configuration once they have started: look at its pods")
		whole.Await = recovery
		return []checks.Finding{whole}
	}
	whole.UID = h.UID
	for _, e := range h.Entries {
		if e.Service.Name != "" && !slices.Contains(whole.DependsOn, e.Service.Object) {
			whole.DependsOn = append(whole.DependsOn, e.Service.Object)
		}
	}
	var rollout apps.Rollout
	if w.Workload != nil {
		whole.DependsOn = append(whole.DependsOn, checks.Object(*w.Workload))
		if rollout, err = apps.In(env).RolloutOf(ctx, checks.Object(*w.Workload)); err != nil {
			return []checks.Finding{whole.Unread(checks.Object(*w.Workload), err, w.Optional)}
		}
	}

	var findings []checks.Finding
	var called []holder.Entry
	if w.Probe != nil {
		var probed checks.Finding
		probed, called = w.Probe.send(ctx, env.Cluster, whole, h)
		findings = append(findings, probed)
	}
	findings = append(findings, parallel.Map(h.Entries, func(e holder.Entry) checks.Finding {
		finding := whole
		finding.Part = e.Part
		proven := slices.ContainsFunc(called, e.SameConnection)
		if e.Inapplicable != "" {
			return undialled(finding, e, proven)
		}
		b := backends.Backend(ctx, e.Service)
		var view backend.View
		if b.Fault() == nil {
			view = backends.View(ctx, e.Service)
		}
		if finding = judgeWebhook(finding, e, b, view, proven, time.Now()); finding.Status != checks.OK {
			return finding
		}
		return withPath(finding, e, e.AskPath(ctx, backends, b))
	})...)
	for i := range findings {
		findings[i] = withRollout(findings[i], rollout, time.Now())
	}
	return findings
}

// withPath adds to a webhook that can be reached whether its server knows its path.
func withPath(finding checks.Finding, e holder.Entry, path backend.View) checks.Finding {
	if finding.Evidence = prose.Clauses(finding.Evidence, path.Evidence); path.Fault != nil {
		finding = e.Down(finding.With(checks.Drifted, path.Fault.Reason, path.Fault.Message)).WithHint(path.Fault.Hint)
		finding.Await = recovery
	}
	return finding
}

// identity tells apart several entries for one target.
func (w Webhook) identity() (identity string) {
	if w.Workload != nil {
		identity = w.Workload.String()
	}
	if w.Probe != nil {
		identity += " " + string(w.Probe.Expect) + " " + w.Probe.Changes + " " + string(w.Probe.Object.encoded)
	}
	return identity
}

// undialled judges a webhook that is called by URL or over loopback. Only a probe can tell whether it answers.
func undialled(finding checks.Finding, e holder.Entry, proven bool) checks.Finding {
	if proven {
		return finding.With(checks.OK, checks.ReasonHealthy, answered)
	}
	return finding.With(checks.Unknown, checks.ReasonNotSeenLive, e.Inapplicable).WithHint(hintProbe)
}

const (
	hintProbe = "give the entry a probe that this webhook must answer, which has the API server call it for real"
	answered  = "the webhook answers"
)

// judgeWebhook asks for two things: the caBundle verifies every endpoint, and the
// API server reaches the Service. A probe that was proven to have called this
// Service with this bundle stands in for what could not be seen, and for the service
// proxy, whose route may differ. It cannot excuse an endpoint that was seen to fail.
func judgeWebhook(
	finding checks.Finding, e holder.Entry, b backend.Backend, view backend.View, proven bool, now time.Time,
) checks.Finding {
	finding.Evidence = prose.Clauses(b.Evidence(), view.Evidence)
	fault := b.Fault()
	if fault == nil {
		fault = b.Distrust(e.Bundle, now)
	}
	demand := b.ClientCertificateDemand(view)
	if fault == nil && !proven && demand == nil {
		fault = view.Fault
	}
	switch {
	case fault != nil:
		finding = e.Down(finding.With(checks.Drifted, fault.Reason, fault.Message)).WithHint(fault.Hint)
		if finding.Hint == "" {
			finding.Hint = "wait for whatever fills the caBundle, or list it under caBundles and run driftmend fix"
		}
		finding.Await = recovery
		return finding
	case proven:
		return finding.With(checks.OK, checks.ReasonHealthy, answered)
	case demand != nil:
		return finding.With(checks.Unknown, demand.Reason, demand.Message).WithHint(demand.Hint)
	case view.Err != nil:
		if finding = finding.Unobserved(view.Err); finding.Hint == "" {
			finding.Hint = hintProbe
		}
		return finding
	case !b.Complete():
		return finding.With(checks.Unknown, checks.ReasonNotSeenLive,
			"the API server reaches it, but whether caBundle verifies every endpoint was not seen").
			WithHint("let driftmend reach the pods' port, or " + hintProbe)
	}
	return finding.With(checks.OK, checks.ReasonHealthy, "the API server reaches it, and caBundle verifies every endpoint")
}
