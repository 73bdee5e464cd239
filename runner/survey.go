package runner

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// restarts is what a run knows of restarts, beyond the ledger.
type restarts struct {
	// rulings and wait are from the gate's latest plan.
	rulings map[checks.Object]gate.Ruling
	wait    gate.Wait
	// finished holds the rulings on attempts that this run saw end.
	finished map[checks.Object]gate.Ruling
	// budgeted holds the workloads whose eviction a PodDisruptionBudget refused.
	budgeted          map[checks.Object]gate.Ruling
	versions          map[gate.Stream][]string
	landed, unsure    sets.Set[checks.Object]
	complete, awaited sets.Set[checks.Object]
	begun             int
	// hold is set once this run may begin no restart.
	hold *gate.Ruling
	// stumbles counts failures of the ledger and the Lease since their last success.
	stumbles int
}

func newRestarts() restarts {
	return restarts{
		finished: map[checks.Object]gate.Ruling{}, budgeted: map[checks.Object]gate.Ruling{},
		versions: map[gate.Stream][]string{}, landed: sets.New[checks.Object](), unsure: sets.New[checks.Object](),
	}
}

func (s *restarts) noteVersions(findings []checks.Finding) {
	for _, finding := range findings {
		for _, input := range finding.Inputs {
			stream := gate.Stream{Check: finding.Check, Source: input.Source}
			if seen := s.versions[stream]; len(seen) == 0 || seen[len(seen)-1] != input.Version {
				s.versions[stream] = append(seen, input.Version)
			}
		}
	}
}

// restartOf returns the restart that a case has come to, if it has.
func (r *run) restartOf(c *caseFile, observed time.Time) (checks.Repair, checks.Restart, bool) {
	repair, at := r.rung(c, observed)
	restart, found := repair.Action.(checks.Restart)
	return repair, restart, found && at == due
}

// workloadOf returns the workload whose restart bears on a case.
func (c *caseFile) workloadOf() checks.Object {
	for _, repair := range c.finding.Repairs {
		if restart, found := repair.Action.(checks.Restart); found {
			return restart.Workload.Object
		}
	}
	if c.treatment != nil && c.restarted.Name != "" {
		return c.restarted
	}
	return c.finding.Object
}

// survey gathers what the gate decides on.
func (r *run) survey(ctx context.Context, pass *pass, book *ledger.Ledger) gate.Survey {
	s := gate.Survey{
		Until: r.deadline, Histories: book.Histories, Recorded: book.Sources, Versions: r.restarts.versions,
		Landed: r.restarts.landed, Unsure: r.restarts.unsure, WereComplete: r.restarts.complete, WereAwaited: r.restarts.awaited,
		Begun: r.restarts.begun, Hold: r.restarts.hold,
		Sights: map[checks.Object]gate.Sight{}, Requests: map[checks.Object]gate.Request{}, Complaints: map[checks.Object][]gate.Complaint{},
		Unstartable: map[checks.Object]checks.Reason{}, BackingOff: sets.New[checks.Object](),
	}
	for _, check := range r.Checks {
		s.Checks = append(s.Checks, check.Name())
	}
	judged := sets.New[checks.Object]()
	for _, c := range r.board.inOrder(func(c *caseFile) bool { return !c.finding.Status.Healthy() || len(c.finding.Repairs) > 0 }) {
		workload := c.workloadOf()
		_, restart, requested := r.restartOf(c, pass.began)
		if _, refused := r.restarts.budgeted[workload]; requested && (!refused || restart.Evict == nil) {
			s.Requests[workload] = s.Requests[workload].Merge(c.finding, restart)
		}
		if repair, at := r.rung(c, pass.began); at == retrying && isRestart(repair) {
			s.BackingOff.Insert(workload)
		}
		complaint := gate.Complaint{Check: c.finding.Check, Restart: requested}
		if workload == c.finding.Object {
			complaint.Pod = c.finding.Part
		}
		s.Complaints[workload] = append(s.Complaints[workload], complaint)
	}
	for _, c := range r.board.cases {
		judged.Insert(c.workloadOf())
		if c.finding.Unstartable != "" {
			s.Unstartable[c.finding.Object] = c.finding.Unstartable
		}
		s.Mending = s.Mending || c.treatment != nil && !c.confirmed
	}

	followed := sets.KeySet(s.Requests)
	for workload, history := range book.Histories {
		last := history.Last()
		ours := slices.ContainsFunc(last.Causes, func(cause ledger.Cause) bool { return slices.Contains(s.Checks, cause.Check) })
		inScope := judged.Has(workload) || r.Scope.Searches(workload.Namespace)
		if (last.State.Open() || last.State == ledger.Halting) && ours && inScope {
			followed.Insert(workload)
		}
	}
	workloads := slices.Collect(maps.Keys(followed))
	for i, sight := range checks.InParallel(workloads, func(workload checks.Object) gate.Sight {
		return r.sight(ctx, pass, workload, book.Histories[workload].Last())
	}) {
		s.Sights[workloads[i]] = sight
	}
	s.Now = time.Now()
	return s
}

// sight reads a workload's rollout. A revision that has labels which the template
// lacks means a revert only if the template was read later, so it is read again.
func (r *run) sight(ctx context.Context, pass *pass, workload checks.Object, last ledger.Attempt) gate.Sight {
	rollout, err := pass.workloads.RolloutOf(ctx, workload)
	if err != nil || last.State != ledger.Intended || !rollout.EverCarried(last.Labels) || checks.HasLabels(rollout.Workload.Template.Labels, last.Labels) {
		return gate.Sight{Rollout: rollout, Err: err}
	}
	current, err := checks.NewWorkloads(r.client).Get(ctx, workload)
	return gate.Sight{Rollout: rollout, Err: err, Overtaken: err == nil && checks.HasLabels(current.Template.Labels, last.Labels)}
}

// inOrder returns the cases that keep accepts, so that merges do not depend on chance.
func (b *board) inOrder(keep func(*caseFile) bool) (cases []*caseFile) {
	for _, c := range b.cases {
		if keep(c) {
			cases = append(cases, c)
		}
	}
	slices.SortFunc(cases, func(a, b *caseFile) int { return compareSubjects(a.finding, b.finding) })
	return cases
}
