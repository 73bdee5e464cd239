package gate

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// unreverted stops a loop with whoever takes our labels off.
func (a *admission) unreverted(request Request) Decision {
	workload := request.AsRead
	last := a.last(workload.Object)
	undone := last.State == ledger.Reverted || last.State == ledger.Done && len(request.Labels) > 0 && last.ByAge == nil
	same := apps.HasLabels(last.Labels, request.Labels)
	if len(request.Labels) == 0 {
		same = slices.ContainsFunc(request.Causes, func(cause ledger.Cause) bool { return hasVersion(last.Causes, cause) })
	}
	evicts := request.Evict != nil || workload.RestartBy == apps.ByEviction
	if !undone || !same || last.UID != workload.UID || evicts {
		return Decision{}
	}
	if last.State == ledger.Done {
		a.mark(workload.Object, ledger.Reverted)
	}
	if last.ByAge != nil {
		return Decision{
			Status: checks.Failed, Reason: ReasonReverted,
			Hint: hintEvict + ". If that is not possible, have its deployer ignore spec.restartAt, and then " +
				resumeCommand(workload.Object, last),
			Message: fmt.Sprintf("driftmend restarted %s at %s, and its spec.restartAt was taken back",
				workload.Object, last.At.Format(time.RFC3339)),
		}
	}
	by := "; the template was last written by " + cmp.Or(workload.TemplateOwner.Manager, "someone")
	cure := workload.TemplateOwner.Cure
	if workload.Operator != "" {
		// Removing a label leaves no trace in managedFields, so the last writer there is most often an earlier one.
		by = ", most likely by the operator of " + workload.Operator + ", which owns it"
		cure = "have that operator keep pod-template labels that start with " + checks.LabelPrefix
	}
	return Decision{
		Status: checks.Failed, Reason: ReasonReverted,
		Message: fmt.Sprintf("driftmend rolled %s at %s, and its label was reverted%s",
			workload.Object, last.At.Format(time.RFC3339), by),
		Hint: cure + ", and then " + resumeCommand(workload.Object, last) + ". If that is not possible, " + hintEvict,
	}
}

const hintEvict = "annotate it " + apps.RestartByAnnotation + "=" + string(apps.ByEviction)
