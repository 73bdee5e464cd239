package findings

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

// A round is the reads that some observations share, because they began together.
type round struct {
	// generation orders it against writes and other rounds, since times could tie.
	generation int
	began      time.Time
	// env holds the cluster, and the cache of what has been read from it.
	env checks.Env
	// changed holds the objects that have changed since it began, and so may have been read too early.
	changed sets.Set[checks.Object]
	// observations counts those that have not ended.
	observations int
}

const (
	// roundOpenFor is how long further observations may join a round.
	roundOpenFor = 100 * time.Millisecond
	// maxChanges bounds what a round keeps. Beyond it, everything counts as changed.
	maxChanges = 20_000
)

// missedChangeOf reports whether anything that a subject rests on has changed since the round began.
func (r *round) missedChangeOf(s *subject) bool {
	return r.changed.Len() >= maxChanges || slices.ContainsFunc(s.names, func(name checks.Object) bool {
		return r.changed.Has(name) || r.changed.Has(name.Sibling(name.Kind, ""))
	})
}

// rounds holds those under way.
type rounds struct {
	cluster    checks.Cluster
	scope      checks.Scope
	shares     *apps.Shares
	generation int
	running    sets.Set[*round]
	// latest may be joined. It is nil once anything needs newer reads than that one has.
	latest *round
}

func (rs *rounds) newRound() *round {
	rs.generation++
	return &round{
		generation: rs.generation, began: time.Now(),
		env: checks.Env{Cluster: rs.cluster, Scope: rs.scope, Cache: &sync.Map{}}, changed: sets.New[checks.Object](),
	}
}

func (rs *rounds) join() *round {
	if rs.latest == nil || time.Since(rs.latest.began) > roundOpenFor {
		rs.latest = rs.newRound()
		rs.running.Insert(rs.latest)
		checks.Shared(rs.latest.env, func() *apps.Snapshot { return rs.shares.NewSnapshot(rs.cluster, rs.scope) })
	}
	rs.latest.observations++
	return rs.latest
}

func (rs *rounds) leave(r *round) {
	r.observations--
	if r.observations > 0 {
		return
	}
	rs.running.Delete(r)
	if rs.latest == r {
		rs.latest = nil
	}
}

// noteChange tells the rounds before a generation.
func (rs *rounds) noteChange(object checks.Object, before int) {
	rs.latest = nil
	for r := range rs.running {
		if r.generation < before && r.changed.Len() < maxChanges {
			r.changed.Insert(object)
		}
	}
}
