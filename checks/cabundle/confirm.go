package cabundle

import (
	"context"
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/internal/apiprobe"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/diagnosis"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/checks/prose"
)

// confirm goes on from a bundle that looks sound to whether calls work. Our handshake does not
// show that the API server has the bundle, that it can reach the pods, or that they know the path.
func (o *observer) confirm(
	ctx context.Context, finding checks.Finding, e holder.Entry, b backend.Backend, askPath bool,
) checks.Finding {
	switch {
	case finding.Reason == ReasonNoEndpoints:
		return o.deadlocks.explainDeadlock(ctx, finding, e, b)
	case !finding.Status.Healthy(), b.Unrouted != nil:
		return finding
	case e.API != nil:
		return o.confirmAPI(ctx, finding, e, b)
	}
	var view, path backend.View
	parallel.Do(func() { view = o.backends.View(ctx, e.Service) }, func() {
		if askPath {
			path = e.AskPath(ctx, o.backends, b)
		}
	})
	finding.Evidence = prose.Clauses(finding.Evidence, view.Evidence, path.Evidence)
	if view.Fault != nil && view.Fault.Reason != backend.ReasonClientCertificate {
		finding = withFault(finding, *view.Fault, e)
		if finding.Advisory = !b.Complete() && finding.Outage; b.Complete() {
			// The proxy may have been sent to a pod that was just leaving.
			finding.Await = propagation
		}
		return finding
	}
	if path.Fault != nil {
		return withFault(finding, *path.Fault, e)
	}
	if demand := b.ClientCertificateDemand(view); demand != nil {
		finding.Evidence = prose.Clauses(finding.Evidence, "the webhook insists on a client certificate")
		if (finding.Status != checks.Warning || finding.Reason == ReasonNotSeenLive) &&
			!slices.Contains(o.Probed, conf.HolderRef(finding.Object)) {
			finding = finding.With(checks.Warning, demand.Reason, demand.Message).WithHint(demand.Hint)
			finding.Advisory = true
		}
	}
	return o.deadlocks.warnOfDeadlock(ctx, finding, e)
}

// withFault returns the finding as one about a backend that cannot be called.
func withFault(finding checks.Finding, fault backend.Fault, e holder.Entry) checks.Finding {
	finding = e.Down(finding.With(backendVerdict(fault).status, fault.Reason, fault.Message)).WithHint(fault.Hint)
	finding.Outage = fault.Absent()
	return finding
}

func (o *observer) confirmAPI(
	ctx context.Context, finding checks.Finding, e holder.Entry, b backend.Backend,
) checks.Finding {
	outcome, err := apiprobe.Probe(ctx, o.env.Cluster, e.API)
	if err != nil {
		return finding.Unobserved(err)
	}
	finding.Evidence = prose.Clauses(finding.Evidence, outcome.Evidence)
	switch untrusted := outcome.Reason == apiprobe.ReasonUntrusted; {
	case outcome.Reason == "":
		return finding
	case !b.Complete() && !untrusted:
		// It is as much out of the API server's reach as out of ours, which casts no doubt on the bundle.
		finding = failedRequest(finding, outcome, e)
		finding.Advisory = finding.Status == checks.Warning
		return finding
	case finding.Status == checks.Skipped:
		// The audit saw nothing of the pods, so the API server's word is all there is.
		finding = e.Down(finding.With(checks.Drifted, outcome.Reason, outcome.Cause))
		if !outcome.BlamesBundle() {
			finding.Hint = outcome.Hint
		}
	case !b.Complete():
		finding = finding.With(checks.Drifted, outcome.Reason,
			"caBundle matches its source, but the API server does not trust what is served").
			WithHint("restart the pods behind " + e.Service.String() + ": they may serve an older certificate")
	case outcome.Layer == diagnosis.Certificate:
		sign := "the API server finds that " + outcome.Cause + ", and a handshake by " + b.Seen[0].Route + " does not"
		finding = withFault(finding, *o.backends.Interception(ctx, b.Seen[0].Endpoint, sign), e)
	case untrusted:
		finding = finding.With(checks.Pending, outcome.Reason, "caBundle is right, and the API server is not using it yet")
	default:
		finding = finding.With(checks.Warning, outcome.Reason, "caBundle is right, but "+outcome.Cause).WithHint(outcome.Hint)
	}
	finding.Await, finding.Outage = propagation, true
	return finding
}

func failedRequest(finding checks.Finding, outcome apiprobe.Outcome, e holder.Entry) checks.Finding {
	if reason, inTLS := backend.HandshakeReason(outcome.Layer); inTLS {
		return withFault(finding, backend.Fault{Reason: reason, Message: outcome.Cause, Hint: outcome.Hint}, e)
	}
	finding = e.Down(finding.With(checks.Warning, outcome.Reason, outcome.Cause)).WithHint(outcome.Hint)
	finding.Outage = true
	return finding
}

// unverifiedAPI judges an aggregated API under insecureSkipTLSVerify. It has no
// bundle to get wrong, but a dead one does the same harm as any other.
func (o *observer) unverifiedAPI(ctx context.Context, finding checks.Finding, e holder.Entry) checks.Finding {
	finding = finding.With(checks.Skipped, checks.ReasonNotApplicable, e.Inapplicable)
	outcome, err := apiprobe.Probe(ctx, o.env.Cluster, e.API)
	if err != nil {
		finding.Evidence = "whether it answers was not seen: " + err.Error()
		return finding
	}
	if finding.Evidence = outcome.Evidence; outcome.Reason == "" {
		return finding
	}
	if fault := o.backends.Backend(ctx, e.Service).Fault(); fault != nil {
		return withFault(finding, *fault, e)
	}
	return failedRequest(finding, outcome, e)
}
