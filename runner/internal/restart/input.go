package restart

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// Input is what the checks have found, and what has happened since the last step.
type Input struct {
	// Workloads holds every workload that a finding bears on.
	Workloads map[checks.Object]Workload
	// Complete is set once every check that can restart pods has looked at
	// everything, so that a workload with no finding will get none.
	Complete bool
	// MoreRecordsComing lets a step leave sources' records for a later one.
	MoreRecordsComing bool
	// Selected is as in checks.Scope.
	Selected      sets.Set[string]
	Versions      map[gate.SourceKey][]string
	TrustSettling bool
	// Written holds the answers to the writes that have ended.
	Written map[checks.Object]error
	// Evicted holds the answers to the evictions that Outcome.Evict asked for.
	Evicted map[checks.Object]error
	// LeftRolling holds workloads whose write has landed, and that this run will not look at again.
	LeftRolling []checks.Object
}

// Workload is what the findings say about one workload.
type Workload struct {
	gate.RestartFindings
	// View is what the checks read, in the observation with that Serial.
	View   *checks.Workloads
	Serial int
	// Busy is set while its findings cannot be decided on.
	Busy bool
}

// gateInput gathers what the gate decides on. It also returns the workloads that
// it leaves out, because nothing new is known of them, and any refusal to read a Namespace.
func (c *Coordinator) gateInput(ctx context.Context, book *ledger.Ledger, in Input) (input gate.Input, unchanged map[checks.Object]bool, forbidden error) {
	if c.Scope.Selector != "" {
		// Until the selector has been applied, an attempt in any namespace may be another installation's.
		c.Scope.Selected = sets.New[string]().Union(in.Selected)
	}
	chosen, unchanged := c.choose(book, in)
	input = gate.Input{
		Until: c.Until, Histories: book.Histories, Recorded: book.Sources, Versions: in.Versions, Checks: c.Checks,
		Begun: c.begun, TrustSettling: in.TrustSettling, Hold: c.hold, Workloads: make(map[checks.Object]gate.WorkloadState, len(chosen)),
		Whole:    in.Complete && len(unchanged) == 0 && len(c.Scope.Only) == 0 && c.Scope.Focus == nil,
		Foretell: c.Mode == ReadOnly, AnyTime: c.AnyTime, Only: c.Only,
		Undecided: unchanged, Behind: map[checks.Object][]gate.SourceKey{},
	}
	requested := false
	for _, w := range chosen {
		if w.Request != nil {
			requested = true
			c.dateCauses(w.Request)
			addPredecessors(input.Behind, *w.Request, in)
		}
	}
	if requested {
		input.Installed, input.InstalledErr = c.readLimits(ctx)
	}
	for object := range unchanged {
		if request := in.Workloads[object].Request; request != nil {
			input.Outdated = append(input.Outdated, *request)
		}
	}
	objects := slices.Collect(maps.Keys(chosen))
	for i, state := range checks.InParallel(objects, func(object checks.Object) gate.WorkloadState {
		last := book.Histories[object].Last()
		state := c.read(ctx, chosen[object].View, object, last)
		if state.Err == nil && last.State.Open() {
			state.Clues = c.cluesAbout(ctx, gate.PodsOf(last, state.Rollout), last, &c.workloads[object].clues)
		}
		if state.Err == nil && (chosen[object].Request != nil || last.State.Open() || last.State == ledger.Halting) {
			state.Namespace, state.NamespaceErr = chosen[object].View.Namespaces().Get(ctx, object.Namespace)
		}
		return state
	}) {
		p := c.progressOf(objects[i])
		state.RestartFindings, state.Write, state.WasComplete = chosen[objects[i]].RestartFindings, cmp.Or(state.Write, p.write), p.wasComplete
		state.EvictionErr = p.eviction.err
		input.Workloads[objects[i]] = state
		forbidden = cmp.Or(forbidden, chosen[objects[i]].View.Namespaces().Forbidden())
	}
	input.Now = c.Clock.Now()
	return input, unchanged, forbidden
}

// dateCauses gives each cause the time from which it settles. Where its check does not
// remember when it saw the change, that is the change's own date. Neither may be later
// than this run's first sight of it.
func (c *Coordinator) dateCauses(request *gate.Request) {
	for i, cause := range request.Causes {
		key := sourceVersion{cause.Check, cause.Source, cause.Version}
		if c.firstSeen[key].IsZero() {
			c.firstSeen[key] = c.Clock.Now().UTC()
		}
		// The change may have come at the very end of the second that dates it.
		seen := cmp.Or(cause.Seen, cause.Changed.Add(time.Second))
		request.Causes[i].Seen = slices.MinFunc([]time.Time{seen, c.firstSeen[key]}, time.Time.Compare)
	}
}

// sourceVersion is a version of a source, as one check counts versions.
type sourceVersion struct {
	check   string
	source  checks.Object
	version string
}

// addPredecessors notes which sources those that a request must follow have yet to take.
func addPredecessors(behind map[checks.Object][]gate.SourceKey, request gate.Request, in Input) {
	for _, predecessor := range request.After {
		w := in.Workloads[predecessor]
		behind[predecessor] = slices.Clone(w.Behind)
		for _, cause := range request.Causes {
			if w.Busy {
				behind[predecessor] = append(behind[predecessor], gate.SourceKey{Check: cause.Check})
			}
		}
	}
}

// choose sorts the workloads that have a request, an open attempt, a halt or a probation into
// those that can be decided on now, and those whose last decision stands.
func (c *Coordinator) choose(book *ledger.Ledger, in Input) (chosen map[checks.Object]Workload, unchanged map[checks.Object]bool) {
	chosen, unchanged = map[checks.Object]Workload{}, map[checks.Object]bool{}
	// The gate keeps a halt in force while it does not see the workload that caused
	// it. That one may be recovering, so those behind it must not be called halted yet.
	// And an earlier run's rollout that we have yet to see may have failed since.
	undecidedHalts, halted := sets.New[checks.Object](), sets.New[checks.Object]()
	for _, history := range book.Histories {
		for _, cause := range history.Last().Causes {
			if history.Last().State == ledger.Halting {
				halted.Insert(c.Policy.Reach(cause.Source))
			}
		}
	}
	// A pod that is unwell with a source matters if that source is halted, or is about to be given to others.
	wanted := sets.New[checks.Object]()
	for _, w := range in.Workloads {
		if w.Request != nil {
			for _, cause := range w.Request.Causes {
				wanted.Insert(cause.Source)
			}
		}
	}
	for object, history := range book.Histories {
		w, hasFindings := in.Workloads[object]
		if !c.follows(history) || !hasFindings && (!c.Scope.Searches(object.Namespace) || !c.Scope.Wants(object)) {
			continue
		}
		last := history.Last()
		switch {
		case w.Busy, !hasFindings && !in.Complete:
			unchanged[object] = true
			for _, cause := range last.Causes {
				if last.State == ledger.Halting || !c.progressOf(object).seen {
					undecidedHalts.Insert(c.Policy.Reach(cause.Source))
				}
			}
		case last.State == ledger.Done && !hasFindings:
			chosen[object] = Workload{View: c.probationView}
		case last.State == ledger.Done && w.View.SeenNotCrashing(object):
			// Its probation costs no request while the check's own look at its pods shows no crash.
			c.progressOf(object).seen = true
		case !hasFindings:
			// An earlier run rolled it for a certificate, say, and the finding that asked is healthy now.
			chosen[object] = Workload{View: checks.NewWorkloads(c.API)}
		case last.State.Open() && c.progressOf(object).serial == w.Serial:
			// Soaks and second looks go by observations, so an open attempt waits for a new one.
			unchanged[object] = true
		default:
			chosen[object] = w
		}
	}
	for object, w := range in.Workloads {
		switch {
		case unchanged[object]:
		case w.Busy, w.Request != nil && slices.ContainsFunc(w.Request.Causes, func(cause ledger.Cause) bool { return undecidedHalts.Has(c.Policy.Reach(cause.Source)) }):
			unchanged[object] = true
			delete(chosen, object)
		case w.Request != nil, !book.Histories[object].Last().CappedUntil.IsZero(),
			slices.ContainsFunc(w.UnwellWith, func(source checks.Object) bool { return halted.Has(c.Policy.Reach(source)) || wanted.Has(source) }):
			chosen[object] = w
		}
	}
	for object, w := range chosen {
		p := c.progressOf(object)
		if w.Request != nil {
			w.Request.Stale = p.serial == w.Serial
		}
		p.serial, p.seen = w.Serial, true
	}
	return chosen, unchanged
}

// follows reports whether a workload has an attempt that is open, halts or is on
// probation, and that a check of this run asked for.
func (c *Coordinator) follows(history ledger.History) bool {
	last := history.Last()
	return (last.State.Open() || last.State == ledger.Halting || c.Policy.OnProbation(last, c.Clock.Now())) &&
		slices.ContainsFunc(last.Causes, func(cause ledger.Cause) bool { return slices.Contains(c.Checks, cause.Check) })
}

// read returns a workload's rollout. A patch may have landed between reading the
// workload and reading its history, so that a revision has the labels and the template
// lacks them. A revert looks the same, so only a second read can tell.
func (c *Coordinator) read(ctx context.Context, view *checks.Workloads, workload checks.Object, last ledger.Attempt) (state gate.WorkloadState) {
	shows := func() bool { return state.Err == nil && checks.HasLabels(state.Workload.Template.Labels, last.Labels) }
	state.Rollout, state.Err = view.RolloutOf(ctx, workload)
	if state.Err == nil && last.State == ledger.Intended && state.EverCarried(last.Labels) && !shows() {
		if state.Rollout, state.Err = checks.NewWorkloads(c.API).RolloutOf(ctx, workload); shows() {
			state.Write = gate.LandedDuringLook
		}
	}
	return state
}
