package engine

import (
	"slices"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/repair"
	"github.com/driftmend/driftmend/runner/internal/watch"
)

// maxAnnounced bounds the new objects that wait for a check's look. Beyond it, a pass is cheaper.
const maxAnnounced = 2000

// events returns nil, which never delivers, unless the run is resident.
func (e *engine) events() <-chan []watch.Change {
	if e.Resident == nil {
		return nil
	}
	return e.Resident.Events
}

// noteEvents reports whether any of changes gives the loop something to do. Most are about other people's objects.
func (e *engine) noteEvents(changes []watch.Change) (matter bool) {
	for _, change := range changes {
		matter = e.noteForWorkloadRefs(change) || matter
		matter = e.noteEvent(change) || matter
	}
	return matter
}

func (e *engine) noteEvent(change watch.Change) (matters bool) {
	object := change.Object
	switch {
	case object.Name == "":
		e.missed(object)
		return true
	case object.Kind == checks.Namespace:
		e.noteNamespaceEvent(change)
		// Its labels may have brought it under an entry's namespaceSelector.
		e.announcePods(checks.Object{Kind: checks.Pod, Namespace: object.Name})
		return true
	case object.Kind == checks.Secret && object.Namespace == e.StateNamespace && strings.HasPrefix(object.Name, ledger.Name):
		e.ledgerMayHaveChanged(change.At)
		return true
	}
	announced := !change.StatusOnly && e.announce(object) || change.PodLabels && e.announcePods(object)
	followed := e.resident.followed.Has(object)
	switch {
	case announced || followed || e.tracker.Names(object):
		e.tracker.Event(object, change.At)
		e.resident.followedChanged = e.resident.followedChanged || followed &&
			!e.anyCheck(func(c *checkState) bool { return e.tracker.Knows(repair.Subject{Check: c.Name(), Object: object}) })
	case len(e.resident.looking) > 0 && !e.tracker.EventDuringLook(object):
		e.missed(checks.Object{})
	default:
		return false
	}
	return true
}

// missed has each check that reads a kind make a pass, also if it is making one: that
// may have read the object before it changed. The zero Object stands for all kinds.
func (e *engine) missed(kind checks.Object) {
	// Namespaces bear on every check, by way of the scope.
	all := kind == checks.Object{} || kind.Kind == checks.Namespace
	e.resident.followedChanged = true
	for _, c := range e.checks {
		if !all && !slices.ContainsFunc(c.reads, func(read checks.Object) bool { return kind.Covers(read) || read.Covers(kind) }) {
			continue
		}
		if c.passWanted = true; c.inPass && c.trust {
			// A backend that hangs may hold up that pass. The other bundles need not wait for it.
			e.tracker.Outdate(c.Name())
		}
	}
	if all || kind.Kind == checks.Secret {
		e.ledgerMayHaveChanged(e.Clock.Now())
	}
}

// announce reports whether any check is to see if a workload has opted in, or a holder has come into scope.
func (e *engine) announce(object checks.Object) (announced bool) {
	if !slices.Contains(checks.WorkloadKinds(), object.Kind) && !slices.Contains(checks.HolderKinds(), object.Kind) {
		return false
	}
	for _, c := range e.checks {
		if c.mayRead(object) {
			c.announce(object)
			announced = true
		}
	}
	return announced
}

func (c *checkState) mayRead(object checks.Object) bool {
	return slices.ContainsFunc(c.reads, func(read checks.Object) bool { return read.Covers(object) })
}

func (c *checkState) announce(object checks.Object) {
	if c.announced[object] = true; len(c.announced) > maxAnnounced {
		clear(c.announced)
		c.passWanted = true
	}
}
