package cabundle

import (
	"context"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/prose"
)

// audit judges an entry that no source of trust covers. It never repairs.
func (o *observer) audit(ctx context.Context, finding checks.Finding, t target, e holder.Entry) checks.Finding {
	j := o.verdictOn(ctx, t.Holder, e, nil)
	if len(j.backend.Seen)+len(j.backend.Broken) > 0 || j.backend.Intercepted != nil {
		o.sawBackend.Store(true)
	}
	finding = o.confirm(ctx, j.describe(finding, e), e, j.backend, o.Thorough)
	if j.Reason == ReasonNotSeenLive && finding.CallsFail == "" {
		o.missedBackend.Store(true)
	}
	if t.Writer != nil && finding.Status != checks.OK {
		finding.Evidence = prose.Clauses(finding.Evidence, t.Writer.Name+" keeps this bundle")
	}
	finding.Hint = o.adviser.advise(ctx, finding, t.Holder, e, j.evaluation)
	return o.asAudit(finding, t)
}

// asAudit gives a finding the status that it has when nobody asked about its
// holder. A fault is then drift only if the audit is all that the run is for.
func (o *observer) asAudit(finding checks.Finding, t target) checks.Finding {
	if finding.Status == checks.Warning && finding.Outage {
		finding.Status = checks.Drifted
	}
	finding.Await, finding.Outage = 0, false
	switch {
	case finding.Status == checks.Unknown:
		finding.Status = checks.Skipped
	case finding.Status == checks.Pending, finding.Status == checks.Drifted && !o.StrictAudit && len(t.bundles) == 0:
		finding.Status = checks.Warning
	}
	return finding
}

// sawNothing returns a finding if the audit is all that the run is for, and it
// reached none of the backends. Exit 0 would then claim what nobody has seen.
func (o *observer) sawNothing() (checks.Finding, bool) {
	return checks.Finding{Object: checks.Object{Kind: checks.Service}}.
			With(checks.Unknown, ReasonNotSeenLive, "no backend could be reached, so no caBundle was verified").
			WithHint(hintReach),
		o.StrictAudit && o.env.Scope.Focus == nil && o.missedBackend.Load() && !o.sawBackend.Load()
}
