package revision

import (
	"context"
	"time"

	"github.com/driftmend/driftmend/checks"
)

// observer is one observation by the check.
type observer struct {
	Options
	env   checks.Env
	slots slots
	// records holds the ledger's records by namespace, unless ledgerErr is set.
	records   map[string]map[checks.Object]checks.SourceRecord
	ledgerErr error
}

// newObserver reads the records. That must come before any source is read: a
// record that is newer than the content would look like a change.
func newObserver(ctx context.Context, options Options, env checks.Env) *observer {
	o := &observer{Options: options, env: env, slots: make(slots, checks.Parallelism), records: map[string]map[checks.Object]checks.SourceRecord{}}
	records, err := env.Memory.Sources(ctx)
	if err != nil {
		o.ledgerErr = err
		return o
	}
	for object, record := range records {
		if o.records[object.Namespace] == nil {
			o.records[object.Namespace] = map[checks.Object]checks.SourceRecord{}
		}
		o.records[object.Namespace][object] = record
	}
	return o
}

// observe reads the sources and the pods of one namespace, and judges its workloads.
func (o *observer) observe(ctx context.Context, n *namespace) checks.Result {
	result := checks.Result{Findings: n.findings}
	if o.ledgerErr != nil {
		result.Findings = append(result.Findings, unobserved(n.members, o.ledgerErr)...)
		return result
	}
	for object := range o.records[n.name] {
		if n.complete && n.referenced[object] == nil {
			result.Forget = append(result.Forget, object)
		}
	}
	if len(n.members) == 0 {
		return result
	}

	// Pods are listed while sources are read. A pod that starts in between is
	// either missed or fresh, and neither causes a roll.
	var (
		views      map[checks.Object]*view
		selections []checks.Selection
		err        error
	)
	checks.Concurrently(
		func() { views = o.readSources(ctx, n) },
		func() { selections, err = o.selectPods(ctx, n.members) },
	)
	for _, v := range views {
		if v.updated {
			result.Remember = append(result.Remember, v.record)
		}
	}
	if err != nil {
		result.Findings = append(result.Findings, unobserved(n.members, err)...)
		return result
	}
	j := judge{Options: o.Options, views: views, remembers: o.env.Memory.Keeps()}
	result.Findings = append(result.Findings, o.verdicts(ctx, j, n.members, selections)...)
	return result
}

func (o *observer) selectPods(ctx context.Context, members []member) ([]checks.Selection, error) {
	workloads := make([]*checks.Workload, len(members))
	for i, m := range members {
		workloads[i] = m.workload
		// The engine goes on to read the rollouts that it waits for, so their pods are worth keeping.
		if o.env.Scope.Focus != nil {
			o.env.Workloads.Keep(m.workload)
		}
	}
	return o.env.Workloads.Select(ctx, workloads)
}

// verdicts reads revision history only for the members whose verdict depends on it.
func (o *observer) verdicts(ctx context.Context, j judge, members []member, selections []checks.Selection) (findings []checks.Finding) {
	var (
		undecided []member
		batch     []checks.Selection
	)
	for i, m := range members {
		if finding, decided := j.verdictWithoutHistory(m, selections[i], time.Now()); decided {
			findings = append(findings, finding)
		} else {
			undecided, batch = append(undecided, m), append(batch, selections[i])
		}
	}
	o.env.Workloads.Batch(ctx, batch)
	for _, m := range undecided {
		if rollout, err := o.env.Workloads.Rollout(ctx, m.workload); err != nil {
			findings = append(findings, m.finding().Unobserved(err))
		} else {
			findings = append(findings, j.verdict(m, rollout, time.Now()))
		}
	}
	return findings
}

func unobserved(members []member, err error) (findings []checks.Finding) {
	for _, m := range members {
		findings = append(findings, m.finding().Unobserved(err))
	}
	return findings
}
