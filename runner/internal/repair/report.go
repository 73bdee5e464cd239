package repair

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// Context is what the rest of a run knows that bears on its findings.
type Context struct {
	// Decisions are the gate's latest, and Ended those about attempts that this run saw end.
	Decisions, Ended map[checks.Object]gate.Decision
	// LedgerErr is why the ledger last failed, unless it has worked since, and
	// Unstored the sources whose records were lost to that.
	LedgerErr error
	Unstored  sets.Set[gate.SourceKey]
	// OutagesAreDrift is set for a deploy gate, which no backend that is down may pass.
	OutagesAreDrift bool
}

var blockedByPDB = gate.Decision{
	Status: checks.Pending, Reason: ReasonDisruptionBudget,
	Message: "a PodDisruptionBudget allows no eviction now, and driftmend never deletes a pod", Hint: "a later run tries again",
}

// Findings returns every finding with its final status. An attempt that none
// speaks for, such as an earlier run's eviction, gets a finding of its own.
func (t *Tracker) Findings(run Context) []checks.Finding {
	findings := make([]checks.Finding, 0, len(t.subjects))
	spokenFor := sets.New[checks.Object]()
	for _, s := range t.subjects {
		for _, f := range s.findings {
			if !t.attendsTo(f) {
				continue
			}
			m := member{s, f}
			c := circumstances{limits: t.limits, observed: s.observed.Began, decision: t.decisionOn(m, run), outagesAreDrift: run.OutagesAreDrift}
			if _, _, asks := m.dueRestart(t.limits, s.observed.Began); asks {
				c.forecast = run.Decisions[f.workload()].Forecast
			}
			c.outdated = len(f.finding.DependsOn) > 0 && t.changedSince(s)
			if run.LedgerErr != nil && t.needsLedger(m, run.Unstored) {
				c.ledgerErr = run.LedgerErr
			}
			if workload := f.workload(); c.decision != nil || f.repairState != nil && f.restarted == workload {
				spokenFor.Insert(workload)
			}
			findings = append(findings, f.conclude(c))
		}
	}
	for _, decisions := range []map[checks.Object]gate.Decision{run.Decisions, run.Ended} {
		for workload, decision := range decisions {
			if attempt := decision.Attempt; attempt != nil && !spokenFor.Has(workload) && t.only.Includes(workload, attempt.Causes) {
				spokenFor.Insert(workload)
				f := trackedFinding{finding: checks.Finding{Check: attempt.Causes[0].Check, Object: workload, UID: attempt.UID}}
				findings = append(findings, f.conclude(circumstances{decision: &decision, observed: t.limits.Deadline.Add(-t.limits.Timeout)}))
			}
		}
	}
	return findings
}

// decisionOn returns the gate's decision if a finding asks for that restart, waits
// for it, or is by the check that once asked for it.
func (t *Tracker) decisionOn(m member, run Context) *gate.Decision {
	workload := m.workload()
	_, restart, asks := m.dueRestart(t.limits, m.observed.Began)
	if asks && restart.Evict != nil && t.blockedByPDB.Has(workload) {
		return &blockedByPDB
	}
	decision := run.Decisions[workload]
	if ended, hasEnded := run.Ended[workload]; hasEnded && decision.Status == "" &&
		(ended.Status == checks.Failed || m.repairState == nil && m.finding.Status == checks.OK) {
		decision = ended
	}
	waits := m.repairState != nil && m.restarted == workload && !m.restartDone
	askedBefore := decision.Attempt != nil && m.finding.Object == workload && m.finding.Part == "" &&
		slices.ContainsFunc(decision.Attempt.Causes, func(cause ledger.Cause) bool { return cause.Check == m.finding.Check })
	if decision.Status == "" || !asks && !waits && !askedBefore && (!decision.AboutPods || len(m.finding.UnwellWith) == 0) {
		return nil
	}
	return &decision
}

func (t *Tracker) needsLedger(m member, unstored sets.Set[gate.SourceKey]) bool {
	_, _, asks := m.dueRestart(t.limits, m.observed.Began)
	return asks || slices.ContainsFunc(m.finding.Inputs, func(input checks.Input) bool {
		return unstored.Has(gate.SourceKey{Check: m.finding.Check, Source: input.Source})
	})
}

// NeedsLedger reports whether any finding is held up by a ledger that has failed.
func (t *Tracker) NeedsLedger(unstored sets.Set[gate.SourceKey]) bool {
	for _, s := range t.subjects {
		for _, f := range s.findings {
			if f.finding.Reason == checks.ReasonLedgerUnavailable || t.needsLedger(member{s, f}, unstored) {
				return true
			}
		}
	}
	return false
}
