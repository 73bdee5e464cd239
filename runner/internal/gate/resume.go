package gate

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// Resumed returns a history with its stops lifted, and the attempts that caused any.
// Only attempts that selected accepts are touched.
func Resumed(
	history ledger.History, selected func(ledger.Attempt) bool,
) (resumed ledger.History, lifted []ledger.Attempt) {
	history.Attempts = slices.Clone(history.Attempts)
	for i, attempt := range history.Attempts {
		isLast := i == len(history.Attempts)-1
		changed := &history.Attempts[i]
		switch {
		case !selected(attempt):
			continue
		case isLast && (attempt.State == ledger.Halting || attempt.State == ledger.Reverted):
			changed.State, changed.Breaker = ledger.Closed, ""
		case isLast && attempt.Blocked() && attempt.Size() > 0:
			// The next attempt takes the owner's present number of pods for its size.
			changed.State, changed.Breaker, changed.Standstill = ledger.Closed, "", nil
		case isLast && attempt.Blocked() && attempt.Breaker == ledger.Tripped:
			// It stays open: when it goes on, its pods may yet fail.
			changed.Breaker = ledger.Excused
			lifted = append(lifted, attempt)
			continue
		case !attempt.FailedOnCopy():
			continue
		}
		changed.Causes = withoutFingerprints(attempt.Causes, func(ledger.Cause) bool { return true })
		lifted = append(lifted, attempt)
	}
	return history, lifted
}

// resumeIfAsked does for a team what driftmend resume --workload does for an operator,
// when the workload that failed has got a new value of its annotation.
func (s *halts) resumeIfAsked(workload checks.Object) {
	last, state := s.last(workload), s.Workloads[workload]
	stopped := last.State == ledger.Halting || last.State == ledger.Reverted
	if !stopped || state.Err != nil || state.Workload == nil {
		return
	}
	if token := resumeToken(state.Workload); token != "" && token != last.Resume {
		s.plan.Histories[workload], _ = Resumed(s.history(workload), func(ledger.Attempt) bool { return true })
	}
}

// resumeToken stands for the value of a workload's annotation, which may be of any length. It is empty if
// there is none.
func resumeToken(workload *apps.Workload) string {
	value := workload.Annotations[apps.ResumeAnnotation]
	if value == "" {
		return ""
	}
	sum := sha256.Sum256([]byte(value))
	return hex.EncodeToString(sum[:8])
}

// resumeValue is new for each attempt, and the same in every report about it.
func resumeValue(attempt ledger.Attempt) string { return attempt.At.Format(time.RFC3339) }

// resumeCommand is how a team lifts what an attempt has stopped.
func resumeCommand(workload checks.Object, attempt ledger.Attempt) string {
	return annotateCommand(workload, "--overwrite "+apps.ResumeAnnotation+"="+resumeValue(attempt))
}

// operatorResume is how someone who may write the ledger lifts a workload's halt.
func operatorResume(workload checks.Object) string {
	return "run driftmend resume --workload " + conf.WorkloadRef(workload).String()
}

// askOperator starts a cure that a team has no right to apply.
const askOperator = "ask the platform team to "
