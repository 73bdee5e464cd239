package repair

import (
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner/internal/kube"
)

// dryRun is what the API server said to a repair that was not stored.
type dryRun struct {
	diff []string
	err  error
}

// DryRun notes what the first repair would change, and what the server said to it.
func (p *Progress) DryRun(diff []string, err error) { p.dryRun = &dryRun{diff, err} }

func (d dryRun) describe(finding checks.Finding) checks.Finding {
	finding.Diff = d.diff
	switch {
	case d.err == nil:
	case apierrors.HasStatusCause(d.err, policyv1.DisruptionBudgetCause):
		finding.Hint = "a PodDisruptionBudget would refuse this eviction now"
	case kube.Refused(d.err):
		message := prose.Clauses(finding.Message, "the server would reject the repair: "+d.err.Error())
		return finding.With(checks.Failed, ReasonRepairRejected, message)
	default:
		finding.Evidence = prose.Clauses(finding.Evidence, "the repair could not be validated: "+d.err.Error())
	}
	return finding
}
