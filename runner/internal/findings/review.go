package findings

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/repair"
)

// Reaction is the time from an event to the first write that answered it.
type Reaction struct {
	Check string
	Took  time.Duration
}

// retryBackoff gives the pauses after which a run that stays observes again what is still wrong.
var retryBackoff = wait.Backoff{Duration: 5 * time.Second, Factor: 2, Cap: 10 * time.Minute, Steps: math.MaxInt}

// Review is Report for a run that stays. No later run follows it, so it forgets the repairs that are over, and
// sets a time to try the others again. A repair is fixed in a single review, and ok in later ones. Of the
// sources that have been quiet since a time, it forgets all but the last version.
func (st *Store) Review(run Run, quietSince time.Time) ([]checks.Finding, []Reaction) {
	st.mu.Lock()
	defer st.mu.Unlock()
	failing, gone := sets.New[*subject](), sets.New[*repair.Progress]()
	all := st.report(run, func(m member, concluded checks.Finding) checks.Finding {
		wait, _ := m.Wait()
		switch settled := m.state == current && wait == gate.NoWait; {
		case !concluded.Status.Healthy():
			failing.Insert(m.subject)
			if settled && m.retryAt.IsZero() && needsRetry(concluded, st.restarts.decisions[m.Workload()]) {
				m.retries = cmp.Or(m.retries, new(retryBackoff))
				m.retryAt = time.Now().Add(m.retries.Step())
			}
		case m.Tried() && !settled:
			// It is called fixed once, when the repair has stood.
			return m.Finding
		case !m.Forget():
			gone.Insert(m.Progress)
		}
		return concluded
	})

	for _, s := range st.subjects {
		if slices.ContainsFunc(s.findings, gone.Has) {
			s.findings = slices.DeleteFunc(s.findings, gone.Has)
			st.reindex(s)
		}
		if !failing.Has(s) {
			s.retryAt, s.retries = time.Time{}, nil
		}
		for _, p := range s.findings {
			s.retryAt = earliest(s.retryAt, p.RetryAt())
		}
		if len(s.findings) > 0 && s.state == current {
			st.enqueueWhenDue(s)
		}
	}
	clear(st.restarts.ended)
	maps.DeleteFunc(st.touched, func(_ checks.Object, at time.Time) bool { return at.Before(quietSince) })
	st.versions.forget(quietSince, st.index)
	reactions := st.reactions
	st.reactions = nil
	return all, reactions
}

// needsRetry is false where something else will bring an observation: the gate's turn, a pass that follows a failed
// list, or the ledger's recovery. Nothing does for a restart that is still blocked at its deadline, since no
// watch shows a PodDisruptionBudget.
func needsRetry(concluded checks.Finding, decision gate.Decision) bool {
	blocked := decision.Reason == gate.ReasonRolloutBlocked && decision.Wait == gate.NoWait
	return concluded.Object.Name != "" && concluded.Reason != checks.ReasonLedgerUnavailable &&
		(decision.Status == "" || concluded.Status == checks.Unknown || blocked)
}
