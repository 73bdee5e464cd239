package repair

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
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

// Circumstances is all that bears on a finding's status besides its own history.
type Circumstances struct {
	// Decision is the gate's, if one bears on the finding.
	Decision *gate.Decision
	// Forecast is set in a run that only observes, if fix would have the finding's restart wait.
	Forecast *gate.Decision
	// LedgerErr is set if the finding needs the ledger, and that has failed.
	LedgerErr error
	// Overtaken is set if something that it depends on has changed since it was observed.
	Overtaken bool
	// OutagesAreDrift is set for driftmend wait, which no backend that is down may pass.
	OutagesAreDrift bool
	// Interim is set if the run goes on, so that a repair which is between two steps has not failed.
	Interim bool
}

// Conclude gives a finding the status that the report shows. Nothing else does.
func (p *Progress) Conclude(c Circumstances) checks.Finding {
	finding := p.status(c)
	_, phase := p.Next()
	_, asksForRestart := requestOf(p.Finding)
	switch {
	case c.Decision != nil && finding.Reason == c.Decision.Reason:
		finding.Hold = p.hold(*c.Decision)
	case c.Forecast != nil && len(finding.Repairs) > 0:
		// Its status stays, since a run that only observes exits by what is wrong now.
		finding.Hint = prose.Clauses("driftmend fix holds it back for now: "+c.Forecast.Message, c.Forecast.Hint)
		finding.Hold = p.hold(*c.Forecast)
	case !c.Interim || c.Decision != nil:
	case finding.Status == checks.Drifted && asksForRestart:
		// The gate has yet to answer, as while the Lease of a replica that was killed runs out.
		return finding.With(checks.Pending, gate.ReasonVerifying, prose.Clauses(finding.Message, "its restart is coming up"))
	case p.tries == nil:
	case finding.Reason == ReasonNotVerified, finding.Status == checks.Failed && phase != Exhausted:
		original := p.tries.original
		return original.With(checks.Pending, gate.ReasonVerifying, prose.Clauses(original.Message, "its repair is under way"))
	}
	return finding
}

// hold returns nil for a decision that holds nothing back.
func (p *Progress) hold(decision gate.Decision) *checks.Hold {
	if decision.Status.Healthy() || decision.Next == gate.Ended ||
		decision.Reason == gate.ReasonRollingOut || decision.Reason == gate.ReasonVerifying {
		return nil
	}
	hold := &checks.Hold{Reason: decision.Reason, Message: decision.Message, Workload: p.Workload()}
	if decision.Reason != gate.ReasonRolloutBlocked {
		// What falls due for a blocked rollout is its deadline, which frees nothing.
		hold.Until = decision.Due
	}
	if request, asks := requestOf(p.Finding); asks {
		hold.UID = request.AsRead.UID
	} else if decision.Attempt != nil {
		hold.UID = decision.Attempt.UID
	}
	return hold
}

func (p *Progress) status(c Circumstances) checks.Finding {
	latest := p.Finding
	unknown := c.LedgerErr != nil || latest.Status == checks.Unknown
	switch {
	// A failed restart is news even about what cannot be observed now.
	case c.Decision != nil && (!unknown || c.Decision.Status == checks.Failed):
		return p.withDecision(*c.Decision)
	case c.LedgerErr != nil:
		hint := latest.Unobserved(c.LedgerErr).Hint
		latest.Evidence = c.LedgerErr.Error()
		return latest.With(checks.Unknown, checks.ReasonLedgerUnavailable, latest.Message).WithHint(hint)
	case c.Overtaken && !c.Interim && latest.Status == checks.OK:
		return latest.With(checks.Unknown, ReasonNotVerified,
			"it was healthy, but what it depends on has changed, and it has not been seen since")
	case p.dryRun != nil:
		return p.dryRun.describe(latest)
	case c.Interim && latest.Status == checks.OK && p.tries.wasFinishedByAnother():
	case p.tries != nil:
		return p.afterTries()
	case c.OutagesAreDrift && latest.Status == checks.Warning && latest.Outage:
		latest.Status = checks.Drifted
	}
	return latest
}

func (p *Progress) afterTries() checks.Finding {
	latest, original, applied := p.Finding, p.tries.original, strings.Join(p.tries.applied, ", then ")
	repair, phase := p.Next()
	switch cured := latest.Status == checks.OK || latest.Advisory || p.gone && p.tries.restartDone; {
	case p.tries.unverified:
		message := prose.Clauses(original.Message, "the result of "+applied+" has not been seen")
		return original.With(checks.Unknown, ReasonNotVerified, message)
	case cured && applied != "":
		return p.fixed(applied)
	case len(latest.Repairs) == 0 && applied != "":
		latest.Evidence = prose.Clauses(latest.Evidence, "this is after "+applied)
	case len(latest.Repairs) == 0:
	case phase == Verifying, phase != Exhausted && errors.Is(p.tries.errorOf(repair), checks.ErrNotListening):
		latest.Evidence = prose.Clauses(latest.Evidence, p.failures())
		message := prose.Clauses(latest.Message, repair.Name+" has not taken effect yet")
		return latest.With(checks.Pending, gate.ReasonVerifying, message)
	case phase != Exhausted && p.tries.stepOf(repair) == nil:
		// The run ended with steps still to try.
		latest.Evidence = prose.Clauses(latest.Evidence, p.failures())
	default:
		return p.failed()
	}
	return latest
}

// withDecision says first what was wrong, then where its restart stands.
func (p *Progress) withDecision(decision gate.Decision) checks.Finding {
	finding := p.Finding
	switch {
	case len(finding.Repairs) > 0:
	case p.tries != nil:
		finding = p.tries.original
	case decision.Attempt != nil:
		finding.Message, finding.Evidence = decision.Attempt.Summary, ""
	}
	if decision.Err != nil {
		return finding.Unobserved(decision.Err)
	}
	finding.Evidence = prose.Clauses(finding.Evidence, p.failures(), decision.Evidence)
	message := prose.Clauses(finding.Message, decision.Message)
	return finding.With(decision.Status, cmp.Or(decision.Reason, ReasonRolledOut), message).WithHint(decision.Hint)
}

func (p *Progress) fixed(applied string) checks.Finding {
	original, latest := p.tries.original, p.Finding
	finding := original.With(checks.Fixed, original.Reason, original.Message).WithHint(latest.Hint)
	finding.Expires = latest.Expires
	finding.Evidence = prose.Clauses("after "+applied+": "+latest.Message, latest.Evidence)
	if p.gone {
		finding.Evidence = "after " + applied + ": the pod is gone, and its successor is healthy"
	}
	patch, _ := firstAction[checks.Patch](original)
	if owner := patch.Owner; owner.Manager != "" && owner.Manager != checks.FieldManager {
		finding.Evidence += "; the old value was written by " + owner.Manager
		if owner.Applies {
			finding.Hint = owner.Manager + " applied this field, so its next apply will conflict or undo the repair: " +
				owner.Cure
		}
	}
	return finding
}

// failed says which step failed, and how.
func (p *Progress) failed() checks.Finding {
	finding := p.Finding
	if _, isPatch := firstAction[checks.Patch](finding); isPatch && p.tries.errorOf(finding.Repairs[0]) == nil {
		return reverted(finding)
	}
	status, reason, hint := checks.Failed, ReasonRepairFailed, ""
	if finding.Status == checks.Unknown {
		// We can see as little after the repair as before, so it has not been seen to fail.
		status, reason = checks.Unknown, finding.Reason
	}
	if _, restarts := requestOf(finding); restarts && p.heldByRefusal() {
		reason, hint = ReasonConfigRefused, "correct the config: the server has refused it, so no pod is replaced; "+
			"if a new pod would take it all the same, set afterRefusal: true in the restart or evict step"
	}
	for _, repair := range finding.Repairs {
		err := p.tries.errorOf(repair)
		request, isRequest := errors.AsType[*checks.RequestError](err)
		if !isRequest || !kube.Refused(err) {
			continue
		}
		status, reason = checks.Failed, ReasonRepairRejected
		switch {
		case request.Denied():
			hint = request.Cure()
		case strings.Contains(err.Error(), "exceeded quota"):
			hint = "raise the ResourceQuota in namespace " + request.Access.Object.Namespace
		case kube.UnderSeveralBudgets(err):
			hint = "narrow the selectors of the PodDisruptionBudgets, so that only one matches the pod"
		}
	}
	return finding.With(status, reason, prose.Clauses(finding.Message, p.failures())).WithHint(hint)
}

// failures tells how each harmless step so far came to nothing, and any error.
func (p *Progress) failures() string {
	var failures []string
	for _, repair := range p.Finding.Repairs {
		switch s := p.tries.stepOf(repair); {
		case s == nil:
		case s.err != nil:
			failures = append(failures, fmt.Sprintf("%s failed: %v", repair.Name, s.err))
		case StageOf(repair) != Restarts:
			failures = append(failures, repair.Name+" had no effect")
		}
	}
	return prose.Clauses(failures...)
}

func firstAction[A checks.Action](finding checks.Finding) (action A, found bool) {
	if len(finding.Repairs) > 0 {
		action, found = finding.Repairs[0].Action.(A)
	}
	return action, found
}
