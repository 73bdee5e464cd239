package restart

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/method"
)

// evictionPause is the time between two tries to evict one pod.
const evictionPause = 5 * time.Second

// gatherer makes the gate's input, and remembers from one step to the next what the ledger does not hold.
type gatherer struct {
	Options
	workloads map[checks.Object]*remembered
	// firstSeen holds when this run first met each cause.
	firstSeen           map[sourceVersion]time.Time
	installed           installedLimits
	namespacesForbidden error
	// meters holds what the reads of the last step have cost, by namespace.
	meters map[string]*kube.Meter
}

// remembered is what a run knows of one workload from its earlier steps.
type remembered struct {
	// generation is that of the last observation that was decided on, or 0.
	generation int
	// begun dates the attempt that this run has begun, and landed the one whose write is known to have landed.
	begun, landed time.Time
	wasComplete   bool
	clues         datedClues
	// evicting is the last pod that the gate named for an attempt under way, at that time. evictionErr is the answer.
	evicting    types.UID
	evictedAt   time.Time
	evictionErr error
}

// sourceVersion is a version of a source, as one check counts versions.
type sourceVersion struct {
	gate.SourceKey
	version string
}

func newGatherer(options Options) gatherer {
	return gatherer{Options: options, workloads: map[checks.Object]*remembered{}, firstSeen: map[sourceVersion]time.Time{}}
}

func (g *gatherer) of(workload checks.Object) *remembered {
	if g.workloads[workload] == nil {
		g.workloads[workload] = &remembered{}
	}
	return g.workloads[workload]
}

// followed returns the last attempt of each workload that the gate may have something to say about.
func (g *gatherer) followed(book *ledger.Ledger) map[checks.Object]ledger.Attempt {
	followed := map[checks.Object]ledger.Attempt{}
	for workload, history := range book.Histories {
		if last := history.Last(); g.isLive(last) || !last.CappedUntil.IsZero() {
			followed[workload] = last
		}
	}
	return followed
}

// isLive reports whether an attempt is open, halts or is on probation.
func (g *gatherer) isLive(attempt ledger.Attempt) bool {
	return attempt.State.Open() || attempt.State == ledger.Halting || g.Policy.OnProbation(attempt, time.Now())
}

func (g *gatherer) gather(
	ctx context.Context, book *ledger.Ledger, view findings.View, n news, passes Passes,
) gate.Input {
	g.takeNews(n, view)
	chosen, undecided := g.choose(book, view, passes)
	undecided.Insert(view.LeftOut...)
	input := gate.Input{
		Until: g.Store.Limits.Deadline, Checks: g.Checks, Foretell: g.Mode == ReadOnly, AnyTime: g.AnyTime, Only: g.Only,
		Histories: book.Histories, Recorded: book.Sources, Versions: view.Versions, TrustSettling: view.TrustSettling,
		Workloads: map[checks.Object]gate.WorkloadState{}, Undecided: undecided, Landed: sets.New[checks.Object](),
		Behind: map[checks.Object][]gate.SourceKey{}, HistoryBytes: book.HistoryBytes,
	}

	if slices.ContainsFunc(chosen, func(workload checks.Object) bool { return view.Workloads[workload].Request != nil }) {
		input.Installed, input.InstalledErr = g.readLimits(ctx)
	}
	g.meters = map[string]*kube.Meter{}
	for _, workload := range chosen {
		g.meters[workload.Namespace] = cmp.Or(g.meters[workload.Namespace], &kube.Meter{})
	}
	for i, state := range parallel.Map(chosen, func(workload checks.Object) *gate.WorkloadState {
		ctx := kube.Metered(ctx, g.meters[workload.Namespace])
		return g.read(ctx, workload, view.Workloads[workload], book.Histories[workload].Last())
	}) {
		workload := chosen[i]
		if state == nil {
			undecided.Insert(workload)
			continue
		}
		if state.Request != nil {
			g.dateCauses(state.Request)
			addPredecessors(input.Behind, *state.Request, view, passes)
		}
		input.Workloads[workload] = *state
		g.namespacesForbidden = cmp.Or(view.Workloads[workload].Snapshot.Namespaces.Forbidden(), g.namespacesForbidden)
	}
	for workload := range undecided {
		if request := view.Workloads[workload].Request; request != nil {
			input.Outdated = append(input.Outdated, *request)
		}
	}
	for workload, m := range g.workloads {
		if last := book.Histories[workload].Last(); last.State == ledger.Intended && last.At.Equal(m.landed) {
			input.Landed.Insert(workload)
		}
	}
	input.Whole = len(passes.Unheard)+len(undecided)+len(passes.Scope.Only) == 0 && !view.Partial
	input.Now = time.Now()
	return input
}

func (g *gatherer) takeNews(n news, view findings.View) {
	for _, workload := range n.landed {
		g.of(workload).landed = g.of(workload).begun
	}
	for workload, err := range n.evicted {
		g.of(workload).evictionErr = err
	}
	if !n.newPeriod {
		return
	}
	// The roles may have been mended. If not, this period finds that again.
	g.namespacesForbidden = nil
	maps.DeleteFunc(g.firstSeen, func(_ sourceVersion, at time.Time) bool { return time.Since(at) > g.Policy.Settle })
	leftOut := sets.New(view.LeftOut...)
	maps.DeleteFunc(g.workloads, func(workload checks.Object, _ *remembered) bool {
		_, inUse := view.Workloads[workload]
		return !inUse && !leftOut.Has(workload)
	})
}

// read returns a workload's state. It returns nil if an attempt's write has landed since the workload was observed.
func (g *gatherer) read(
	ctx context.Context, workload checks.Object, w findings.Workload, last ledger.Attempt,
) *gate.WorkloadState {
	m := g.workloads[workload]
	state := &gate.WorkloadState{
		RestartFindings: w.RestartFindings, WasComplete: m.wasComplete, EvictionErr: m.evictionErr,
		OwnAttempt: !m.begun.IsZero() && last.At.Equal(m.begun),
	}
	state.Rollout, state.Err = w.Snapshot.RolloutOf(ctx, workload)
	// Nothing tells an owner that was deleted from one whose last pod has been evicted and has no successor.
	if apierrors.IsNotFound(state.Err) && last.State.Open() && last.Size() > 0 {
		state.Rollout, state.Err = apps.Rollout{Workload: apps.OwnerWithoutPods(workload, last.UID)}, nil
	}
	if state.Err == nil && last.State == ledger.Intended && !last.At.Equal(m.landed) {
		var hasLanded bool
		if state.Rollout, hasLanded, state.Err = g.confirmEffect(ctx, state.Rollout, last); hasLanded {
			m.landed = last.At
			g.Store.Changed(workload, time.Time{})
			return nil
		}
	}
	if state.Err == nil && last.State.Open() {
		state.Clues = m.clues.update(ctx, g.API, g.Policy, method.Of(workload, last).Sort(state.Rollout), last)
	}
	if state.Err == nil && (w.Request != nil || w.Rescue != nil || last.State.Open() || last.State == ledger.Halting) {
		state.Namespace, state.NamespaceErr = w.Snapshot.Namespaces.Get(ctx, workload.Namespace)
	}
	return state
}

// confirmEffect reads a workload again for as long as that changes what has become of an attempt's write, and
// reports whether the write has landed meanwhile. One whose reply was lost, or another run's, can land between the
// read of the workload and that of its revisions. Its attempt must not be dropped or called reverted on such evidence.
func (g *gatherer) confirmEffect(
	ctx context.Context, rollout apps.Rollout, attempt ledger.Attempt,
) (latest apps.Rollout, hasLanded bool, err error) {
	workload := rollout.Workload.Object
	how := method.Of(workload, attempt)
	isAbsent := func(effect method.Effect) bool { return effect == method.NotSeen || effect == method.TakenBack }
	for before := how.Effect(rollout); isAbsent(before); {
		if rollout, err = apps.NewSnapshot(g.API, g.Scope).RolloutOf(ctx, workload); err != nil {
			return rollout, false, err
		}
		after := how.Effect(rollout)
		if after == before || !isAbsent(after) {
			return rollout, !isAbsent(after), nil
		}
		before = after
	}
	return rollout, false, nil
}

// dateCauses gives each cause the time from which it settles. Where its check does not
// remember when it saw the change, that is the change's own date. Neither may be later
// than this run's first sight of it.
func (g *gatherer) dateCauses(request *gate.Request) {
	request.Causes = slices.Clone(request.Causes)
	for i, cause := range request.Causes {
		key := sourceVersion{gate.KeyOf(cause), cause.Version}
		if g.firstSeen[key].IsZero() {
			g.firstSeen[key] = time.Now().UTC()
		}
		// The change may have come at the very end of the second that dates it.
		seen := cmp.Or(cause.Seen, cause.Changed.Add(time.Second))
		request.Causes[i].Seen = slices.MinFunc([]time.Time{seen, g.firstSeen[key]}, time.Time.Compare)
	}
}

// addPredecessors notes which sources those that a request must follow have yet to take.
func addPredecessors(
	behind map[checks.Object][]gate.SourceKey, request gate.Request, view findings.View, passes Passes,
) {
	for _, predecessor := range request.After {
		w := view.Workloads[predecessor]
		behind[predecessor] = slices.Clone(w.Behind)
		for _, cause := range request.Causes {
			if len(w.Checks) > 0 && isIncomplete(w, passes) {
				behind[predecessor] = append(behind[predecessor], gate.SourceKey{Check: cause.Check})
			}
		}
	}
}

// paceEvictions takes the pods out of a plan that were tried a moment ago.
func (g *gatherer) paceEvictions(plan gate.Plan) {
	maps.DeleteFunc(plan.Evict, func(workload checks.Object, pod *apps.Pod) bool {
		return g.of(workload).evicting == pod.UID && time.Since(g.of(workload).evictedAt) < evictionPause
	})
}

// remember keeps what the next step needs of a plan that has been stored.
func (g *gatherer) remember(input gate.Input, plan gate.Plan) {
	for workload := range input.Workloads {
		g.of(workload).wasComplete = plan.Decisions[workload].Next == gate.PollComplete
	}
	for _, start := range plan.Begin {
		g.of(start.Workload).begun, g.of(start.Workload).landed = start.Attempt.At, time.Time{}
	}
	for workload, pod := range plan.Evict {
		g.of(workload).evicting, g.of(workload).evictedAt = pod.UID, input.Now
	}
}
