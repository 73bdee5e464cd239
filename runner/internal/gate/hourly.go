package gate

import (
	"fmt"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// flappingCap is the hourly cap for a source that goes back and forth.
const flappingCap = 3

// underHourlyCap neither counts nor holds back the correction of a roll that failed.
func (a *admission) underHourlyCap(request Request) Decision {
	workload := request.Workload
	attempts := a.history(workload).Attempts
	corrects := func(i int, labels map[string]string) bool {
		followsFailure := i > 0 && attempts[i-1].Failure != nil && !attempts[i-1].WasCrashing
		return followsFailure && len(labels) > 0 && !apps.HasLabels(attempts[i-1].Labels, labels)
	}
	var recent []time.Time
	for i, attempt := range attempts {
		if a.Now.Sub(attempt.At) < time.Hour && !corrects(i, attempt.Labels) {
			recent = append(recent, attempt.At)
		}
	}
	limit := a.MaxPerWorkloadPerHour
	if request.Flapping != nil {
		limit = min(limit, flappingCap)
	}
	underCap := limit == 0 || len(recent) < limit
	isCorrection := a.retrying.Has(workload) || corrects(len(attempts), request.Labels)
	if a.AnyTime || underCap || isCorrection {
		return Decision{}
	}
	next := recent[len(recent)-limit].Add(time.Hour)
	a.capped[workload] = next
	waits := "so the next restart waits until " + next.Format(time.RFC3339)
	decision := pending(ReasonHourlyLimit,
		fmt.Sprintf("it has reached restarts.maxPerWorkloadPerHour (%d), %s", limit, waits))
	decision.Hint = "wait until then, or " + askOperator + PassCap(workload)
	decision.Due = next
	if f := request.Flapping; f != nil {
		decision.Reason = ReasonFlapping
		decision.Hint = flappingCure(f.Source) + ". If the restart cannot wait, " + askOperator + PassCap(workload)
		decision.Message = fmt.Sprintf("%s is flapping: %s; it has had %d restarts in an hour, %s",
			f.Source, f.How, len(recent), waits)
	}
	return decision
}

// PassCap is how someone who may run driftmend restarts a workload in spite of the hourly cap.
func PassCap(workload checks.Object) string {
	return "run driftmend fix --now --workload " + conf.WorkloadRef(workload).String()
}

// noteCaps stores which restarts the cap holds back, since driftmend status reads only the ledger.
func (a *admission) noteCaps() {
	for workload, state := range a.Workloads {
		until, noted := a.capped[workload], a.last(workload).CappedUntil
		if !until.Equal(noted) && (!until.IsZero() || state.Request == nil) {
			a.amend(workload, func(last *ledger.Attempt) { last.CappedUntil = until })
		}
	}
}
