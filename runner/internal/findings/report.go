package findings

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/repair"
)

// Run is what the rest of a run knows that bears on its findings.
type Run struct {
	// LedgerErr is why the ledger last failed, unless it has worked since, and
	// Unstored the sources whose records it lacks.
	LedgerErr error
	Unstored  sets.Set[gate.SourceKey]
	// OutagesAreDrift is as in repair.Circumstances.
	OutagesAreDrift bool
}

var blockedByBudget = gate.Decision{
	Status: checks.Pending, Reason: repair.ReasonDisruptionBudget,
	Message: "a PodDisruptionBudget allows no eviction now, and driftmend never deletes a pod",
	Hint:    "a later run tries again",
}

// Report returns every finding with its final status.
func (st *Store) Report(run Run) []checks.Finding {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.report(run, func(_ member, concluded checks.Finding) checks.Finding { return concluded })
}

// report passes each finding through review. An attempt that none speaks for, such as an earlier run's eviction,
// gets a finding of its own.
func (st *Store) report(run Run, review func(member, checks.Finding) checks.Finding) []checks.Finding {
	all := make([]checks.Finding, 0, len(st.subjects))
	spokenFor := sets.New[checks.Object]()
	for _, s := range st.subjects {
		for _, p := range s.findings {
			if !attends(st.Only, st.index, p) {
				continue
			}
			m := member{s, p}
			c := st.restarts.circumstances(m, run)
			c.Interim = st.Limits.Stays()
			if restarted, _ := p.Restarted(); restarted || c.Decision != nil {
				spokenFor.Insert(p.Workload())
			}
			all = append(all, review(m, p.Conclude(c)))
		}
	}
	for _, decisions := range []map[checks.Object]gate.Decision{st.restarts.decisions, st.restarts.ended} {
		for workload, decision := range decisions {
			attempt := decision.Attempt
			if attempt == nil || spokenFor.Has(workload) || !st.Only.Includes(workload, attempt.Causes) {
				continue
			}
			spokenFor.Insert(workload)
			p := repair.New(&st.Limits)
			p.Finding = checks.Finding{Check: attempt.Causes[0].Check, Object: workload, UID: attempt.UID}
			all = append(all, p.Conclude(repair.Circumstances{Decision: &decision}))
		}
	}
	return all
}

func (rs *restarts) circumstances(m member, run Run) repair.Circumstances {
	c := repair.Circumstances{
		Decision: rs.decisionOn(m), OutagesAreDrift: run.OutagesAreDrift,
		Overtaken: m.state == overtaken && len(m.Finding.DependsOn) > 0,
	}
	_, asks := m.Request()
	if asks {
		c.Forecast = rs.decisions[m.Workload()].Forecast
	}
	if asks || slices.ContainsFunc(m.Finding.Inputs, func(input checks.Input) bool {
		return run.Unstored.Has(gate.SourceKey{Check: m.check, Source: input.Source})
	}) {
		c.LedgerErr = run.LedgerErr
	}
	return c
}

// decisionOn returns the gate's decision if a finding asks for that restart, waits
// for it, or is by the check that once asked for it.
func (rs *restarts) decisionOn(m member) *gate.Decision {
	workload := m.Workload()
	request, asks := m.Request()
	if asks && request.Evict != nil && m.evictionBlocked {
		return &blockedByBudget
	}
	decision := rs.decisions[workload]
	if ended := rs.ended[workload]; decision.Status == "" &&
		(ended.Status == checks.Failed || !m.Tried() && m.Finding.Status == checks.OK) {
		decision = ended
	}
	if decision.Status == "" {
		return nil
	}
	restarted, done := m.Restarted()
	askedBefore := decision.Attempt != nil && m.object == workload && m.Finding.Part == "" &&
		slices.ContainsFunc(decision.Attempt.Causes, func(cause ledger.Cause) bool { return cause.Check == m.check })
	if asks || restarted && !done || askedBefore || decision.AboutPods && len(m.Finding.UnwellWith) > 0 {
		return new(decision)
	}
	return nil
}

// NeedsLedger reports whether any finding asks for a restart, or could not be made without the ledger.
func (st *Store) NeedsLedger() bool {
	return st.anyActive(func(s *subject) bool {
		return slices.ContainsFunc(s.findings, func(p *repair.Progress) bool {
			_, asks := p.Request()
			return asks || p.Finding.Reason == checks.ReasonLedgerUnavailable
		})
	})
}
