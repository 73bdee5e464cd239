package runner

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/engine"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/gate"
)

// ReasonNotTracked is for a workload or a source that a run was narrowed to, and that no check follows.
const ReasonNotTracked checks.Reason = "NotTracked"

// runNarrowed makes a run about a target. The checks look at a workload's whole namespace:
// a neighbour may have halted its source, or have to go first.
func (r *Runner) runNarrowed(ctx context.Context, run engine.Options, target gate.Target) (result engine.Result) {
	if target.Workload.Kind.IsOwner() {
		// Its kind may have been given in lower case. If it cannot be read, the run says why.
		if owner, err := r.snapshot().Get(ctx, target.Workload); err == nil {
			target.Workload = owner.Object
		}
	}
	workload := target.Workload
	run.Only = target
	if workload.Name == "" {
		result = engine.Run(ctx, run)
	} else if run.Scope.Allows(workload.Namespace) {
		run.Scope.Only = []string{workload.Namespace}
		result = engine.Run(ctx, run)
	}
	// A mistyped name must not pass for one that is healthy.
	switch {
	case target == gate.Target{}:
	case target.Source.Name != "":
		mayUseSource := func(f checks.Finding) bool { return f.Status == checks.Unknown || findings.RestsOn(f, target) }
		if !slices.ContainsFunc(result.Findings, mayUseSource) {
			finding := checks.Finding{Check: engine.Name, Object: target.Source.In(workload.Namespace)}
			message := "nothing that this run looks at uses " + target.Source.String()
			result.Findings = append(result.Findings, finding.With(checks.Failed, ReasonNotTracked, message).
				WithHint("correct the name after --source, or opt its users in"))
		}
	case !slices.ContainsFunc(result.Findings, mayBeVerdict):
		result.Findings = append(result.Findings, r.notTracked(ctx, workload))
	}
	return result
}

// mayBeVerdict reports whether a finding is a verdict, or an unknown that could hide one.
func mayBeVerdict(finding checks.Finding) bool {
	return finding.Status == checks.Unknown || isVerdict(finding)
}

// isVerdict reports whether a finding of a narrowed run is a check's verdict on the workload, and not a
// remark beside it.
func isVerdict(finding checks.Finding) bool {
	return finding.Check != engine.Name && finding.Object.Name != "" && finding.Object.Kind != checks.Namespace &&
		!finding.Object.Kind.IsSource() &&
		(finding.Part == "" || finding.Status != checks.Warning || len(finding.Inputs) > 0)
}

func (r *Runner) notTracked(ctx context.Context, workload checks.Object) checks.Finding {
	finding := checks.Finding{Check: engine.Name, Object: workload}
	switch _, err := r.snapshot().Get(ctx, workload); {
	case apierrors.IsNotFound(err):
		return finding.With(checks.Failed, checks.ReasonNotFound, workload.String()+" does not exist").
			WithHint("correct the name after --workload")
	case err != nil:
		return finding.Unobserved(err)
	}
	return finding.With(checks.Warning, ReasonNotTracked, "no check of this run has anything to say about it").
		WithHint(fmt.Sprintf("driftmend explain -n %s %s/%s says why", workload.Namespace, workload.Kind.Lower(),
			workload.Name))
}
