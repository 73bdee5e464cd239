package runner

import (
	"context"
	"sync"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// pass is one observation by every check.
type pass struct {
	began time.Time
	took  time.Duration
	// workloads is what the checks saw, for the gate to see the same.
	workloads *checks.Workloads
	// learnt is what the checks ask to be remembered.
	learnt ledger.Change
	// learners names the checks that have something to remember.
	learners []string
}

// observe has every check look at the cluster, and posts the findings. It
// reports whether the pass ran to its end. One that did not is posted only if it
// is the first, so that a timeout does not blot out what was known.
func (r *run) observe(ctx context.Context) (*pass, bool) {
	p := &pass{began: time.Now(), workloads: checks.NewWorkloads(r.client)}
	env := checks.Env{Cluster: r.client, Workloads: p.workloads, Memory: r.state, Scope: r.Scope, Cache: &sync.Map{}}
	env.Scope.Focus = r.focus()
	r.state.read(ctx, r.Timeout/2)

	var findings []checks.Finding
	for i, result := range checks.InParallel(r.Checks, func(check checks.Check) checks.Result { return check.Observe(ctx, env) }) {
		for _, finding := range result.Findings {
			finding.Check = r.Checks[i].Name()
			findings = append(findings, finding)
		}
		if len(result.Remember) > 0 {
			p.learners = append(p.learners, r.Checks[i].Name())
		}
		p.learnt.Sources = append(p.learnt.Sources, result.Remember...)
		p.learnt.Forget = append(p.learnt.Forget, result.Forget...)
	}
	p.took = time.Since(p.began)
	r.Log.Debug().Int("findings", len(findings)).Dur("took", p.took).Msg("observed")

	whole := ctx.Err() == nil
	r.cutShort = !whole && r.board.passes == 0
	if whole || r.board.passes == 0 {
		r.board.post(findings, env.Scope.Focus, p.began)
		r.restarts.noteVersions(findings)
	}
	return p, whole
}

// focus returns the objects that may yet change, or nil for all. Until a full
// observation has been remembered, each must be full.
func (r *run) focus() map[checks.Object]bool {
	if r.board.passes == 0 || !r.state.remembered {
		return nil
	}
	focus := map[checks.Object]bool{}
	for _, c := range r.board.cases {
		if c.inPlay() && c.finding.Object.Name != "" {
			focus[c.finding.Object] = true
		}
	}
	for workload := range r.restarts.rulings {
		focus[workload] = true
	}
	return focus
}
