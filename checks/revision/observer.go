package revision

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/fallback"
	"github.com/driftmend/driftmend/checks/parallel"
)

// observer is one observation by the check.
type observer struct {
	Options
	env      checks.Env
	slots    *parallel.Slots
	snapshot *apps.Snapshot
	// records holds the ledger's records by namespace, unless ledgerErr is set.
	records   map[string]checks.Records
	ledgerErr error
	fallback  *fallback.Observer
	// maySelectPods is set unless Scope.Pods was seen to match none.
	maySelectPods atomic.Bool
}

// newObserver reads the records. That must come before any source is read: a
// record that is newer than the content would look like a change.
func newObserver(ctx context.Context, options Options, env checks.Env) *observer {
	o := &observer{Options: options, env: env, snapshot: apps.In(env), slots: parallel.NewSlots(parallel.Limit),
		records: map[string]checks.Records{}}
	o.fallback = fallback.NewObserver(ctx, env.Cluster, options.Fallback)
	for _, s := range searches(env.Scope) {
		records, err := env.Memory.Records(ctx, s.namespace)
		if err != nil {
			o.ledgerErr = err
			break
		}
		for source, record := range records {
			if o.records[source.Namespace] == nil {
				o.records[source.Namespace] = checks.Records{}
			}
			o.records[source.Namespace][source] = record
		}
	}
	return o
}

// prepare settles which of the workloads that a search found are judged, and by
// which of their uses. Those that it takes out of n.tracked get a finding.
func (o *observer) prepare(ctx context.Context, n *namespace) {
	if n.leftOut > 0 || n.complete {
		o.snapshot.NoteOverflow(n.name, n.leftOut > 0)
	}
	if n.leftOut > 0 {
		n.findings = append(n.findings, tooManyWorkloads(n.firstLeftOut, n.leftOut))
	}
	o.heedNamespace(ctx, n)
	o.markLenders(ctx, n)
	o.rejectCycles(ctx, n)
	o.dropReloadedUses(ctx, n)
}

// observe reads the sources and the pods of one namespace, and judges its workloads.
func (o *observer) observe(ctx context.Context, n *namespace) checks.Result {
	o.prepare(ctx, n)
	result := checks.Result{Findings: n.findings, Remember: checks.Records{}}
	if o.ledgerErr != nil {
		result.Findings = append(result.Findings, unobserved(n.tracked, o.ledgerErr)...)
		return result
	}
	// Pods are listed while sources are read. A pod that starts in between is
	// either missed or fresh, and neither causes a roll.
	var (
		sources    map[checks.Object]*sourceState
		selections []apps.Selection
		err        error
	)
	parallel.Do(
		func() { sources = o.readSources(ctx, n, n.usedKeys()) },
		func() { selections, err = o.snapshot.Select(ctx, n.workloads()) },
	)
	if err != nil {
		// Without the pods, the keys of injected sources would seem unused, and be dropped.
		result.Findings = append(result.Findings, unobserved(n.tracked, err)...)
		return result
	}
	selections, refusals := o.takeInPods(n, selections)
	result.Findings = append(result.Findings, refusals...)
	o.readInjected(ctx, n, sources)
	e := evaluator{Options: o.Options, sources: sources, remembers: o.env.Memory.Keeps()}
	result.Findings = append(result.Findings, o.protect(ctx, e, n, selections)...)
	result.Findings = append(result.Findings, unavailableMounts(sources)...)
	for object, v := range sources {
		if v.record.Remade != nil {
			v.followRemade(usersOf(object, n.tracked, selections), n.complete)
		}
		if !v.updated {
			continue
		}
		if encoded, err := json.Marshal(v.record); err != nil {
			v.err = fmt.Errorf("the record of %s cannot be stored: %w", object, err)
		} else {
			result.Remember[object] = encoded
		}
	}
	o.forgetUnreferenced(n, sources, result.Remember)
	result.Findings = append(result.Findings, o.verdicts(ctx, e, n.tracked, selections)...)
	return result
}

// forgetUnreferenced drops the records of the sources that no workload of a namespace refers to any more.
func (o *observer) forgetUnreferenced(n *namespace, sources map[checks.Object]*sourceState, changes checks.Records) {
	for source, encoded := range o.records[n.name] {
		if !n.complete || n.referenced[source] != nil {
			continue
		}
		// One that is damaged is forgotten like any other.
		record, _ := decodeRecord(encoded)
		if v := sources[source]; v != nil && v.err == nil {
			record = v.record
		}
		if !record.Protected && !o.mayHaveUnseenUsers(record) {
			changes[source] = nil
		}
	}
}

func usersOf(source checks.Object, tracked []trackedWorkload, selections []apps.Selection) (users []apps.Selection) {
	for i, w := range tracked {
		if usesSource(w.uses, source) {
			users = append(users, selections[i])
		}
	}
	return users
}

// verdicts reads revision history only for the workloads whose verdict depends on it.
func (o *observer) verdicts(
	ctx context.Context, e evaluator, tracked []trackedWorkload, selections []apps.Selection,
) []checks.Finding {
	var (
		findings           = make([]checks.Finding, len(tracked))
		isDecided          = make([]bool, len(tracked))
		decided, undecided []apps.Selection
	)
	for i, w := range tracked {
		findings[i], isDecided[i] = e.verdictWithoutHistory(w, selections[i], time.Now())
		if isDecided[i] {
			decided = append(decided, selections[i])
		} else {
			undecided = append(undecided, selections[i])
		}
	}
	o.snapshot.Keep(undecided)
	if o.env.Scope.Focus != nil {
		// The engine goes on to read the rollouts that it waits for, so their pods are worth keeping.
		o.snapshot.Keep(decided)
	}
	for i, w := range tracked {
		if !isDecided[i] {
			rollout, err := o.snapshot.Rollout(ctx, w.workload)
			if err != nil {
				findings[i] = w.finding().Unobserved(err)
				continue
			}
			findings[i] = e.verdict(w, rollout, time.Now())
		}
		findings[i] = e.withFallback(findings[i], w, selections[i].Pods, time.Now())
		findings[i].NoCrash = !slices.ContainsFunc(selections[i].Pods, (*apps.Pod).CrashLooping)
	}
	return findings
}

func unobserved(tracked []trackedWorkload, err error) (findings []checks.Finding) {
	for _, w := range tracked {
		findings = append(findings, w.finding().Unobserved(err))
	}
	return findings
}
