package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/restart"
)

// ledgerPatience is how long a check that can restart pods waits for the ledger to be read first. If it
// goes ahead, each workload that the ledger knows must be observed again.
const ledgerPatience = time.Second

// pass has a check observe everything.
func (e *Engine) pass(c *check) {
	c.inPass.Store(true)
	defer c.inPass.Store(false)
	if c.needs.Restarts && !c.needs.Urgent && !c.hasPassed.Load() {
		select {
		case <-e.restarts.Opened():
		case <-time.After(ledgerPatience):
		}
	}
	began := time.Now()
	e.observe(c, nil)
	if e.ctx.Err() == nil {
		c.lastPass.Store(new(time.Since(began)))
		c.hasPassed.Store(true)
		c.inPass.Store(false)
		e.queue.add(findings.Restarts, 0)
	}
}

// observe has a check judge the objects in focus, or all if that is nil. Its findings go to the store as they are made.
// It returns what that has cost.
func (e *Engine) observe(c *check, focus map[checks.Object]bool) time.Duration {
	const perFinding = 500 * time.Microsecond
	var meter kube.Meter
	ctx := kube.Metered(e.ctx, &meter)
	if e.Stays {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.Timeout)
		defer cancel()
	}
	if c.needs.Urgent {
		ctx = kube.Urgent(ctx)
	}
	began, observation := time.Now(), e.store.Observe(c.Name(), focus)
	d := delivery{Engine: e, check: c, observation: observation, env: observation.Env()}
	d.env.Memory = noMemory{}
	if e.restarts != nil {
		d.memory = e.restarts.Memory(c.Name(), e.Mode == Repair || e.Mode == DryRun)
		d.env.Memory = d.memory
	}
	deliver := func(result checks.Result) {
		meter.Add(perFinding * time.Duration(len(result.Findings)))
		d.deliver(ctx, result)
	}

	var err error
	if d.env.Scope, err = e.resolveScope(ctx, apps.In(d.env)); err != nil {
		// The objects that the config names are still observed.
		finding := checks.Finding{Object: checks.NamespaceObject("")}.Unobserved(err)
		finding.Message = "no namespace is searched, since namespaceSelector could not be applied: " + finding.Message
		deliver(checks.Result{Findings: []checks.Finding{finding}})
	}
	d.env.Scope.Focus = focus
	if !c.stream(ctx, d.env, deliver) {
		finding := checks.Finding{Object: checks.NamespaceObject("")}.Unobserved(context.DeadlineExceeded)
		finding.Message = "the check was given up before it had finished: " + finding.Message
		deliver(checks.Result{Findings: []checks.Finding{finding}})
	}

	e.Log.Debug().Str("check", c.Name()).Bool("whole", focus == nil).Dur("took", time.Since(began)).Msg("observed")
	if err := apps.In(d.env).Namespaces.Forbidden(); err != nil {
		e.scope.setForbidden(err)
	}
	// The objects of a kind that could not be listed have no findings, so no event would lead to them.
	if listFailed := observation.End(e.ctx.Err() == nil); listFailed && e.Stays {
		e.queue.keys.AddRateLimited(c.passKey())
	} else if focus == nil {
		e.queue.keys.Forget(c.passKey())
	}
	if focus != nil {
		e.queue.add(findings.Restarts, 0)
	}
	return meter.Cost()
}

// delivery takes the results of one observation.
type delivery struct {
	*Engine
	check       *check
	observation *findings.Observation
	env         checks.Env
	// memory is nil if the run has no ledger.
	memory *restart.Memory
}

func (d *delivery) deliver(ctx context.Context, result checks.Result) {
	result = withStorableRecords(result)
	all := make([]checks.Finding, len(result.Findings))
	for i, finding := range result.Findings {
		finding.Check = d.check.Name()
		all[i] = withRequests(ctx, apps.In(d.env), finding)
	}
	if d.Stays && d.memory != nil {
		d.readRollouts(ctx, all)
	}
	if ended := d.ctx.Err(); ended != nil {
		d.observation.Post(slices.DeleteFunc(all, func(f checks.Finding) bool { return !d.countsLate(f, ended) }), true)
		return
	}
	if d.memory != nil && !d.memory.Accept(result) {
		for _, finding := range all {
			d.store.Changed(finding.Object, time.Time{})
		}
	}
	d.observation.Post(all, false)
}

// readRollouts reads the rollouts under way ahead of the gate, whose own reads hold up every namespace.
func (d *delivery) readRollouts(ctx context.Context, all []checks.Finding) {
	var rolling []checks.Object
	for _, finding := range all {
		if d.memory.IsRolling(finding.Object) {
			rolling = append(rolling, finding.Object)
		}
	}
	// The snapshot keeps any error for the gate.
	parallel.Each(rolling, func(workload checks.Object) { _, _ = apps.In(d.env).RolloutOf(ctx, workload) })
}

// countsLate reports whether a finding is news although the run had ended when it was made.
func (d *delivery) countsLate(finding checks.Finding, ended error) bool {
	switch {
	case d.check.hasPassed.Load():
		return false
	case finding.Status == checks.Unknown:
		// A signal must not show as a failure of every read.
		return !errors.Is(ended, context.Canceled)
	}
	// To driftmend wait, a backend whose answer we did not wait for would look like one that is down.
	return d.Mode != Await
}

// withRequests puts the gate's request in the place of each Restart of a finding.
func withRequests(ctx context.Context, snapshot *apps.Snapshot, finding checks.Finding) checks.Finding {
	for i, r := range finding.Repairs {
		restart, restarts := r.Action.(checks.Restart)
		if !restarts {
			continue
		}
		workload, err := snapshot.Get(ctx, restart.Workload)
		if err != nil {
			return finding.Unobserved(err)
		}
		finding.Repairs = slices.Clone(finding.Repairs)
		finding.Repairs[i].Action = gate.NewRequest(finding, restart, workload)
	}
	return finding
}

// withStorableRecords puts a finding in the place of each record that the ledger would refuse,
// so that one check's mistake does not keep the others' records and all restarts from being stored.
func withStorableRecords(result checks.Result) checks.Result {
	storable := checks.Records{}
	for source, record := range result.Remember {
		if err := ledger.CheckSource(source, record); record != nil && err != nil {
			finding := checks.Finding{Object: source, Part: "record"}.With(checks.Unknown, ReasonInternalError, err.Error())
			result.Findings = append(slices.Clip(result.Findings), finding.WithHint("report this to the author of the check"))
		} else {
			storable[source] = record
		}
	}
	result.Remember = storable
	return result
}

// noMemory implements checks.Memory for a run that has no ledger.
type noMemory struct{}

func (noMemory) Keeps() bool { return false }

func (noMemory) Standing(checks.Input, []byte) checks.Standing { return checks.Standing{} }

func (noMemory) Records(context.Context, string) (checks.Records, error) {
	return nil, &checks.LedgerError{Err: errors.New("no check declares that it needs one"), Cure: "set Needs.Restarts"}
}
