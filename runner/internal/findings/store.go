// Package findings holds a run's latest findings. It knows which of them rest on which objects, and tells
// the work queue when some must be observed again or have a repair that is due.
package findings

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/repair"
)

// A Key is an item of the work queue.
type Key struct {
	Check string
	// Unit stands for the objects that a check observes and repairs together, since they share their reads: a
	// Namespace, or the Service behind some holders. It is zero for a pass over everything.
	Unit checks.Object
}

// Restarts is the key under which the gate decides.
var Restarts = Key{}

// Options configures a Store.
type Options struct {
	Cluster checks.Cluster
	Scope   checks.Scope
	Log     zerolog.Logger
	Limits  repair.Limits
	// Enqueue asks for a key to be worked on, after a delay.
	Enqueue func(Key, time.Duration)
	// Repairs is set for a run that writes. With NoWait it does not wait for what a write brings about.
	Repairs, NoWait bool
	// Only narrows what is repaired, waited for and reported.
	Only gate.Target
}

// Store is safe for concurrent use.
type Store struct {
	Options

	mu       sync.Mutex
	subjects map[subjectKey]*subject
	index    index
	// todo holds, for each key, the objects that its worker must attend to.
	todo map[Key]sets.Set[checks.Object]
	// active holds the subjects that are not simply healthy, so that no decision need walk the others.
	active   sets.Set[*subject]
	rounds   rounds
	versions versions
	restarts restarts
	// touched holds when each object was last touched, and wrote when any write or rollout last ended.
	touched   map[checks.Object]time.Time
	wrote     time.Time
	reactions []Reaction
}

// NewStore returns one with no findings.
func NewStore(options Options) *Store {
	return &Store{
		Options: options, subjects: map[subjectKey]*subject{}, index: index{}, todo: map[Key]sets.Set[checks.Object]{},
		active: sets.New[*subject](), versions: versions{},
		rounds: rounds{cluster: options.Cluster, scope: options.Scope, shares: apps.NewShares(),
			running: sets.New[*round]()},
		restarts: restarts{ended: map[checks.Object]gate.Decision{}}, touched: map[checks.Object]time.Time{},
	}
}

// Changed has every finding that is about an object, or rests on it, observed again. A Namespace stands for all that
// is in it, and an object with no name for all of its kind there. event is when a watch told of it, or zero.
func (st *Store) Changed(object checks.Object, event time.Time) {
	st.mu.Lock()
	defer st.mu.Unlock()
	for s := range st.index.restingOn(object) {
		s.noteEvent(event)
	}
	st.changed(object, math.MaxInt)
}

// changed applies to what was observed before a generation.
func (st *Store) changed(object checks.Object, before int) {
	st.rounds.noteChange(object, before)
	for s := range st.index.restingOn(object) {
		if s.floor < before {
			s.overtake()
			st.schedule(s)
		}
	}
	if st.restarts.outdate(object) {
		st.Enqueue(Restarts, 0)
	}
}

// Recheck has the same findings observed again as Changed would, although no change is known.
func (st *Store) Recheck(objects ...checks.Object) {
	st.mu.Lock()
	defer st.mu.Unlock()
	for _, object := range objects {
		for s := range st.index.restingOn(object) {
			st.recheck(s)
		}
		if st.restarts.outdate(object) {
			st.Enqueue(Restarts, 0)
		}
	}
}

// RecheckAll has every finding of a check observed again.
func (st *Store) RecheckAll(check string) {
	st.mu.Lock()
	defer st.mu.Unlock()
	for key, s := range st.subjects {
		if key.check == check {
			st.recheck(s)
		}
	}
}

// RecheckUnhealthy has the findings observed again that are not healthy, and that are older than a write
// or than age. It reports whether there are any for which there is still time.
func (st *Store) RecheckUnhealthy(age time.Duration) (found bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	for s := range st.active {
		old, took := s.began.Before(st.wrote) || time.Since(s.posted) >= age, s.posted.Sub(s.began)
		unhealthy := slices.ContainsFunc(s.findings, func(p *repair.Progress) bool {
			// A pass is a high price for a list that will be forbidden again.
			futile := s.object.Name == "" && p.Finding.Reason == checks.ReasonForbidden
			return attends(st.Only, st.index, p) && !futile && (!p.Finding.Status.Healthy() || p.Finding.Outage)
		})
		if s.state == current && old && unhealthy && st.Limits.LastsUntil(time.Now().Add(2*took)) {
			st.recheck(s)
			found = true
		}
	}
	return found
}

func (st *Store) recheck(s *subject) {
	st.rounds.latest = nil
	if s.state == current {
		s.state = aged
		st.schedule(s)
	}
}

// Names reports whether any finding is about an object, or rests on it.
func (st *Store) Names(object checks.Object) bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	return len(st.index[object]) > 0
}

// Announce has a check observe an object that it may have no finding about yet.
func (st *Store) Announce(check string, object checks.Object) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if s := st.subjects[subjectKey{check, object}]; s != nil {
		st.recheck(s)
		return
	}
	st.rounds.latest = nil
	st.enqueue(Key{check, unitOf(checks.Finding{Object: object})}, object, 0)
}
