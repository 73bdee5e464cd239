package repair

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/kube"
)

// The reasons that a repair's progress gives, beside those of the gate.
const (
	ReasonNotVerified      checks.Reason = "NotVerified"
	ReasonRepairFailed     checks.Reason = "RepairFailed"
	ReasonRepairRejected   checks.Reason = "RepairRejected"
	ReasonDisruptionBudget checks.Reason = "DisruptionBudget"
	ReasonRolledOut        checks.Reason = "RolledOut"
	ReasonConfigRefused    checks.Reason = "ConfigRefused"
)

// circumstances is all that bears on a finding's status besides its own history.
type circumstances struct {
	limits   Limits
	observed time.Time
	// decision is the gate's, if one bears on the finding.
	decision *gate.Decision
	// forecast is set in a run that only observes, if fix would have the finding's restart wait.
	forecast *gate.Decision
	// ledgerErr is set if the finding needs the ledger, and that has failed.
	ledgerErr error
	// outdated is set if something that it depends on has changed since it was observed.
	outdated bool
	// outagesAreDrift is set for a deploy gate.
	outagesAreDrift bool
}

// conclude gives a finding the status that the report shows. Nothing else does.
func (f *trackedFinding) conclude(c circumstances) checks.Finding {
	finding := f.status(c)
	switch {
	case c.decision != nil && finding.Reason == c.decision.Reason:
		finding.Hold = f.hold(*c.decision)
	case c.forecast != nil && len(finding.Repairs) > 0:
		// Its status stays, since a run that only observes exits by what is wrong now.
		finding.Hint, finding.Hold = Clauses("driftmend fix holds it back for now: "+c.forecast.Message, c.forecast.Hint), f.hold(*c.forecast)
	}
	return finding
}

// hold returns nil for a decision that holds nothing back.
func (f *trackedFinding) hold(decision gate.Decision) *checks.Hold {
	if decision.Status.Healthy() || decision.Next == gate.Ended || decision.Reason == gate.ReasonRollingOut || decision.Reason == gate.ReasonVerifying {
		return nil
	}
	hold := &checks.Hold{Reason: decision.Reason, Message: decision.Message, Workload: f.workload()}
	if decision.Reason != gate.ReasonRolloutBlocked {
		// What falls due for a blocked rollout is its deadline, which frees nothing.
		hold.Until = decision.Due
	}
	if restart, asks := f.restart(); asks {
		hold.UID = restart.Workload.UID
	} else if decision.Attempt != nil {
		hold.UID = decision.Attempt.UID
	}
	return hold
}

func (f *trackedFinding) status(c circumstances) checks.Finding {
	latest := f.finding
	unknown := c.ledgerErr != nil || latest.Status == checks.Unknown
	switch {
	// A failed restart is news even about what cannot be observed now.
	case c.decision != nil && (!unknown || c.decision.Status == checks.Failed):
		return f.withDecision(*c.decision, c.observed)
	case c.ledgerErr != nil:
		latest = latest.With(checks.Unknown, checks.ReasonLedgerUnavailable, latest.Message).WithHint(latest.Unobserved(c.ledgerErr).Hint)
		latest.Evidence = c.ledgerErr.Error()
		return latest
	case c.outdated && latest.Status == checks.OK:
		return latest.With(checks.Unknown, ReasonNotVerified, "it was healthy, but what it depends on has changed, and it has not been seen since")
	case f.dryRun != nil:
		return f.dryRun.describe(latest)
	case f.repairState == nil && c.outagesAreDrift && latest.Status == checks.Warning && latest.Outage:
		latest.Status = checks.Drifted
		return latest
	case f.repairState == nil:
		return latest
	}

	applied := strings.Join(f.applied, ", then ")
	repair, at := f.nextRepair(c.limits, c.observed)
	switch cured := latest.Status == checks.OK || latest.Advisory || f.gone && f.restartDone; {
	case f.unverified:
		return f.original.With(checks.Unknown, ReasonNotVerified, Clauses(f.original.Message, "the result of "+applied+" has not been seen"))
	case cured && applied != "":
		return f.fixed(applied)
	case len(latest.Repairs) == 0 && applied != "":
		latest.Evidence = Clauses(latest.Evidence, "this is after "+applied)
		return latest
	case len(latest.Repairs) == 0:
		return latest
	case at == verifying || at != exhausted && errors.Is(f.errorOf(repair), checks.ErrNotListening):
		latest.Evidence = Clauses(latest.Evidence, f.failures())
		return latest.With(checks.Pending, gate.ReasonVerifying, Clauses(latest.Message, repair.Name+" has not taken effect yet"))
	case at != exhausted && f.untried(repair):
		// The run ended with steps still to try.
		latest.Evidence = Clauses(latest.Evidence, f.failures())
		return latest
	}
	return f.failed()
}

func (f *trackedFinding) untried(repair checks.Repair) bool {
	s := f.steps[repair.Name]
	return s == nil || s.writes+s.failures == 0
}

// withDecision says first what was wrong, then where its restart stands.
func (f *trackedFinding) withDecision(decision gate.Decision, observed time.Time) checks.Finding {
	finding := f.finding
	switch {
	case len(finding.Repairs) > 0:
	case f.repairState != nil:
		finding = f.original
	case decision.Attempt != nil:
		finding.Message, finding.Evidence = decision.Attempt.Summary, ""
	}
	if decision.Err != nil {
		return finding.Unobserved(decision.Err)
	}
	finding.Evidence = Clauses(finding.Evidence, f.failures(), decision.Evidence)
	finding = finding.With(decision.Status, cmp.Or(decision.Reason, ReasonRolledOut), Clauses(finding.Message, decision.Message)).WithHint(decision.Hint)
	if !decision.Due.IsZero() {
		finding.Await = decision.Due.Sub(observed)
	}
	return finding
}

func (d dryRun) describe(finding checks.Finding) checks.Finding {
	finding.Diff = d.diff
	switch {
	case d.err == nil:
	case apierrors.HasStatusCause(d.err, policyv1.DisruptionBudgetCause):
		finding.Hint = "a PodDisruptionBudget would refuse this eviction now"
	case kube.Refused(d.err):
		return finding.With(checks.Failed, ReasonRepairRejected, Clauses(finding.Message, "the server would reject the repair: "+d.err.Error()))
	default:
		finding.Evidence = Clauses(finding.Evidence, "the repair could not be validated: "+d.err.Error())
	}
	return finding
}

func (f *trackedFinding) fixed(applied string) checks.Finding {
	finding := f.original.With(checks.Fixed, f.original.Reason, f.original.Message).WithHint(f.finding.Hint)
	finding.Expires, finding.Evidence = f.finding.Expires, Clauses("after "+applied+": "+f.finding.Message, f.finding.Evidence)
	if f.gone {
		finding.Evidence = "after " + applied + ": the pod is gone, and its successor is healthy"
	}
	if patch, isPatch := firstAction[checks.Patch](f.original); isPatch && patch.Owner.Manager != "" && patch.Owner.Manager != checks.FieldManager {
		finding.Evidence += "; the old value was written by " + patch.Owner.Manager
		if patch.Owner.Applies {
			finding.Hint = fmt.Sprintf("%s applied this field, so its next apply will conflict or undo the repair: %s", patch.Owner.Manager, patch.Owner.Cure)
		}
	}
	return finding
}

// failed says which step failed, and how.
func (f *trackedFinding) failed() checks.Finding {
	if patch, isPatch := firstAction[checks.Patch](f.finding); isPatch && f.errorOf(f.finding.Repairs[0]) == nil {
		by := cmp.Or(patch.Owner.Manager, "a writer that removes the field")
		if by == checks.FieldManager {
			by = "something that leaves no trace in managedFields, such as an admission webhook"
		}
		return f.finding.With(checks.Failed, gate.ReasonReverted, Clauses(f.finding.Message, "the repair was reverted by "+by)).WithHint(patch.Owner.Cure)
	}
	status, reason, hint := checks.Failed, ReasonRepairFailed, ""
	if f.finding.Status == checks.Unknown {
		// We can see as little after the repair as before, so it has not been seen to fail.
		status, reason = checks.Unknown, f.finding.Reason
	}
	if _, restarts := f.restart(); restarts && f.heldByRefusal() {
		reason, hint = ReasonConfigRefused, "correct the config: the server has refused it, so no pod is replaced; "+
			"if a new pod would take it all the same, set afterRefusal: true in the restart or evict step"
	}
	for _, repair := range f.finding.Repairs {
		var request *checks.RequestError
		if err := f.errorOf(repair); kube.Refused(err) && errors.As(err, &request) {
			if status, reason = checks.Failed, ReasonRepairRejected; request.Denied() {
				hint = request.Cure()
			} else if kube.UnderSeveralBudgets(err) {
				hint = "narrow the selectors of the PodDisruptionBudgets, so that only one matches the pod"
			}
		}
	}
	return f.finding.With(status, reason, Clauses(f.finding.Message, f.failures())).WithHint(hint)
}

// failures tells how each harmless step so far came to nothing, and any error.
func (f *trackedFinding) failures() string {
	var failures []string
	for _, repair := range f.finding.Repairs {
		switch {
		case f.errorOf(repair) != nil:
			failures = append(failures, fmt.Sprintf("%s failed: %v", repair.Name, f.errorOf(repair)))
		case f.repairState != nil && !f.untried(repair) && !isRestart(repair):
			failures = append(failures, repair.Name+" had no effect")
		}
	}
	return Clauses(failures...)
}

func (f *trackedFinding) errorOf(repair checks.Repair) error {
	if f.repairState == nil || f.steps[repair.Name] == nil {
		return nil
	}
	return f.steps[repair.Name].err
}

func firstAction[A checks.Action](finding checks.Finding) (action A, found bool) {
	if len(finding.Repairs) > 0 {
		action, found = finding.Repairs[0].Action.(A)
	}
	return action, found
}

// Clauses joins those of parts that are not empty.
func Clauses(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}
