package findings

import (
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// restarts is what the store knows from the gate.
type restarts struct {
	// decisions are the gate's latest, and ended those about attempts that this run saw end.
	decisions, ended map[checks.Object]gate.Decision
	// followed holds the workloads with an attempt that the gate follows. No check may be observing one, so each
	// has a round of its own to be read through. That is nil until it is needed, and again once it is outdated.
	followed map[checks.Object]*round
}

// outdate reports whether the gate must read an object again.
func (rs *restarts) outdate(object checks.Object) (found bool) {
	if rs.followed[object] != nil {
		rs.followed[object] = nil
		return true
	}
	if object.Kind != checks.Namespace {
		return false
	}
	for workload, r := range rs.followed {
		if r != nil && (object.Name == "" || object.Name == workload.Namespace) {
			rs.followed[workload], found = nil, true
		}
	}
	return found
}

// Workload is what the findings of all checks say about one workload.
type Workload struct {
	gate.RestartFindings
	// Checks names those that have findings.
	Checks []string
	// Outdated is set while any of them is being written for, or is to be observed again.
	Outdated bool
	// NoCrash is as in checks.Finding.
	NoCrash bool
	// Snapshot is what the oldest of their observations has read, so that no pod is judged which a check has
	// yet to see. Generation tells one such reading from the next.
	Snapshot   *apps.Snapshot
	Generation int
}

// View is what the gate decides on, as of one moment.
type View struct {
	Workloads map[checks.Object]Workload
	// Partial is set if it leaves namespaces out. LeftOut holds their workloads that are followed or decided on.
	Partial bool
	LeftOut []checks.Object
	// Versions holds those of the sources that requests and followed attempts have as their causes.
	Versions map[gate.SourceKey][]string
	// TrustSettling is set while a repair of a caBundle has yet to take effect.
	TrustSettling bool
}

// View returns the workloads that are not simply healthy, those that they must go after, and those that are followed.
// It leaves out some namespaces.
func (st *Store) View(followed map[checks.Object]ledger.Attempt, without sets.Set[string]) View {
	st.mu.Lock()
	defer st.mu.Unlock()
	view := View{Workloads: map[checks.Object]Workload{}, Versions: map[gate.SourceKey][]string{},
		Partial: len(without) > 0}
	addVersions := func(causes []ledger.Cause) {
		for _, cause := range causes {
			if seen := st.versions[gate.KeyOf(cause)]; seen != nil {
				view.Versions[gate.KeyOf(cause)] = seen.inOrder
			}
		}
	}

	var wanted []checks.Object
	earlier := st.restarts.followed
	st.restarts.followed = make(map[checks.Object]*round, len(followed))
	for workload, attempt := range followed {
		st.restarts.followed[workload] = earlier[workload]
		addVersions(attempt.Causes)
		if without.Has(workload.Namespace) {
			view.LeftOut = append(view.LeftOut, workload)
		} else {
			wanted = append(wanted, workload)
		}
	}
	for workload := range st.restarts.decisions {
		if without.Has(workload.Namespace) {
			view.LeftOut = append(view.LeftOut, workload)
		}
	}
	for s := range st.active {
		if s.object.Kind.IsWorkload() && without.Has(s.object.Namespace) {
			continue
		}
		s.heard = true
		for _, p := range s.findings {
			if workload := p.Workload(); !without.Has(workload.Namespace) && !s.atRest() && workload.Name != "" &&
				workload.Kind.IsWorkload() {
				wanted = append(wanted, workload)
			}
			view.TrustSettling = view.TrustSettling || p.TrustSettling(s.posted, time.Now()) && attends(st.Only, st.index, p)
		}
	}

	for ; len(wanted) > 0; wanted = wanted[1:] {
		if _, done := view.Workloads[wanted[0]]; done {
			continue
		}
		w := st.merge(wanted[0])
		view.Workloads[wanted[0]] = w
		if w.Request != nil {
			wanted = append(wanted, w.Request.After...)
			addVersions(w.Request.Causes)
		}
	}
	return view
}

func (st *Store) merge(workload checks.Object) (w Workload) {
	for _, m := range st.index.membersOf(workload) {
		w.Checks = append(w.Checks, m.check)
		w.Outdated, w.NoCrash = w.Outdated || m.state != current, w.NoCrash || m.Finding.NoCrash
		if m.snapshot != nil && (w.Snapshot == nil || m.floor < w.Generation) {
			w.Snapshot, w.Generation = m.snapshot, m.floor
		}
		m.AddTo(&w.RestartFindings)
		switch request, asks := m.Request(); {
		case !asks || request.Evict != nil && m.evictionBlocked:
		case w.Request == nil:
			w.Request = &request
		default:
			w.Request = new(w.Request.Merge(request))
		}
	}
	own, isFollowed := st.restarts.followed[workload]
	if w.Snapshot != nil {
		return w
	}
	if own == nil {
		own = st.rounds.newRound()
	}
	if isFollowed {
		st.restarts.followed[workload] = own
	}
	w.Snapshot, w.Generation = apps.In(own.env), own.generation
	return w
}

// Decided takes the gate's decisions, which must not be changed afterwards. They replace all earlier ones.
// ended are those about attempts that have just ended, and done the workloads whose attempt has ended well.
func (st *Store) Decided(decisions, ended map[checks.Object]gate.Decision, done []checks.Object) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.restarts.decisions = decisions
	maps.Copy(st.restarts.ended, ended)
	for _, workload := range done {
		for _, m := range st.index.membersOf(workload) {
			m.RestartDone()
		}
	}
}

// PodsReplaced is Changed for a workload whose rollout has ended, or has lost a pod to us. Its pods may stand
// behind any Service of its namespace.
func (st *Store) PodsReplaced(workload checks.Object) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.wrote = time.Now()
	st.changed(workload, math.MaxInt)
	st.changed(workload.Sibling(checks.Service, ""), math.MaxInt)
}

// LastWrite returns when a write or a rollout last ended.
func (st *Store) LastWrite() time.Time {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.wrote
}

// RestartOrder returns the order for a request, with the findings that asked for it.
func (st *Store) RestartOrder(request gate.Request) *Order {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.restartOrder(request)
}

// BeginRestart is RestartOrder for a write that is about to be made. The caller must End it.
func (st *Store) BeginRestart(request gate.Request) *Order {
	st.mu.Lock()
	defer st.mu.Unlock()
	delete(st.restarts.ended, request.Workload)
	o := st.restartOrder(request)
	o.begin()
	return o
}

func (st *Store) restartOrder(request gate.Request) *Order {
	o := &Order{store: st, target: request.Workload}
	for _, m := range st.index.membersOf(request.Workload) {
		own, asks := m.Request()
		if asks && (request.Evict == nil || own.Evict != nil && own.Evict.UID == request.Evict.UID) {
			o.add(m.subject, m.Progress)
		}
		o.include(m.subject)
	}
	return o
}

// sharedFor is long enough for the gate to read the rollouts of one observation together.
const sharedFor = 2 * time.Second

// Tidy lets go of what was read about the subjects that are simply healthy, unless the gate will ask for it again.
// In a run that stays, the others soon keep only their own part. Each could otherwise keep a round of its own in
// memory.
func (st *Store) Tidy() {
	st.mu.Lock()
	defer st.mu.Unlock()
	for s := range st.active {
		_, isDecided := st.restarts.decisions[s.object]
		_, isFollowed := st.restarts.followed[s.object]
		if s.atRest() && !isDecided && (!isFollowed || s.findings[0].Finding.NoCrash) {
			s.snapshot, s.sharesSnapshot = nil, false
			st.active.Delete(s)
			if !slices.ContainsFunc(st.index.membersOf(s.object), func(m member) bool { return m.snapshot != nil }) {
				st.rounds.shares.ReleaseRollout(s.object)
			}
		} else if s.sharesSnapshot && st.Limits.Stays() && time.Since(s.posted) > sharedFor {
			s.snapshot, s.sharesSnapshot = s.snapshot.Only(s.findings[0].Workload()), false
		}
	}
}
