package revision

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/prose"
)

// dependency is all of one workload's uses of one source.
type dependency struct {
	*sourceState
	source checks.Object
	uses   []use
	// label is the key of the source's pod-template label. newest marks the last
	// change to a key in use, and its Version is the label's value.
	label  string
	newest sourceMark
}

// dependencies groups uses by source, less those that the source itself excludes.
func dependencies(uses []use, sources map[checks.Object]*sourceState) (all []dependency) {
	for _, u := range uses {
		v := sources[u.source]
		if v.err == nil && (v.ignored || u.byReloader && v.reloaderIgnored || u.bySearch && !v.reloaderMatched) {
			continue
		}
		i := slices.IndexFunc(all, func(d dependency) bool { return d.source == u.source })
		if i < 0 {
			i, all = len(all), append(all, dependency{sourceState: v, source: u.source, label: LabelKey(u.source)})
		}
		all[i].uses = append(all[i].uses, u)
		if mark := all[i].mark(u); mark.Serial > all[i].newest.Serial {
			all[i].newest = mark
		}
	}
	return all
}

// key returns the record of the key in use or, where a wide record leaves that out, of the whole source.
func (d dependency) key(u use) keyRecord {
	if key, listed := d.record.Keys[u.key]; listed {
		return key
	}
	return d.record.Keys[apps.WholeSource]
}

func (d dependency) mark(u use) sourceMark { return markFor(d.key(u), u.needsKey) }

// missing names what a new pod could not start without, and since when.
func (d dependency) missing() (what string, since time.Time) {
	for _, u := range d.uses {
		switch {
		case u.needsSource && !d.exists:
			return d.source.String(), d.mark(u).At
		case u.needsKey && u.key != apps.WholeSource && d.lacks.Has(u.key):
			return fmt.Sprintf("key %s of %s", u.key, d.source), d.mark(u).At
		}
	}
	return "", time.Time{}
}

// freshness says whether a pod has the current values of a source.
type freshness int

const (
	fresh freshness = iota
	// suspect pods started before the last write to the source's data. The ledger does
	// not know what they started with, so that write may have changed nothing.
	suspect
	// stale pods started before a change that driftmend saw in the content.
	stale
)

// freshnessOf judges one pod, and names the keys of which it has old values.
func (d dependency) freshnessOf(pod *apps.Pod, now time.Time) (result freshness, keys []string) {
	label := pod.Labels[d.label]
	if label == d.newest.Version {
		return fresh, nil
	}
	for _, u := range d.uses {
		for _, started := range startsOf(pod, u.container, label != "", now) {
			if d.keptItsFiles(pod, started) {
				continue
			}
			verdict := d.freshnessAt(started, label, u)
			if result = max(result, verdict); verdict == stale {
				keys = append(keys, d.changedKeys(u, started)...)
			}
		}
	}
	return result, keys
}

// freshnessAt judges what a container read when it started, in a pod with that label.
func (d dependency) freshnessAt(started time.Time, label string, u use) freshness {
	mark := d.mark(u)
	if earlier, found := heldAt(d.key(u), started); found && earlier.Serial < mark.Serial {
		if mark = earlier; label == mark.Version {
			return fresh
		}
	}
	switch behind := mark.Witnessed && !started.After(mark.At); {
	case behind && !labelFellIntoGap(label, d.mark(u)):
		return stale
	case behind,
		!mark.Witnessed && !d.key(u).Absent && started.Before(mark.At),
		d.labelIsAhead(label) && !started.After(d.dataTime):
		return suspect
	}
	return fresh
}

func (d dependency) changedKeys(u use, since time.Time) (keys []string) {
	if _, listed := d.record.Keys[u.key]; listed && u.key != apps.WholeSource {
		return []string{u.key}
	}
	if d.record.Wide {
		return nil
	}
	for name, key := range d.record.Keys {
		if mark := markFor(key, false); name != apps.WholeSource && mark.Witnessed && !since.After(mark.At) {
			if earlier, found := heldAt(key, since); found && (!earlier.Witnessed || since.After(earlier.At)) {
				continue
			}
			keys = append(keys, name)
		}
	}
	return keys
}

// describe says what changed, by name only.
func (d dependency) describe(keys sets.Set[string]) string {
	what := d.source.String()
	switch {
	case !d.exists:
		return what + " was deleted"
	case wasLastPutBack(d.record):
		return what + " was changed and put back between two runs"
	case len(keys) == 1:
		what = "key " + sets.List(keys)[0] + " of " + what
	case len(keys) > 1:
		what = "keys " + prose.List(sets.List(keys)) + " of " + what
	}
	return what + " changed"
}

// startsOf returns when the named container last started or, with no name, when each did. One
// that is down between two crashes counts from its last start. Its pod is then rolled as soon
// as the data is corrected, and does not have to wait for the end of its CrashLoopBackOff.
func startsOf(pod *apps.Pod, container string, rolledByUs bool, now time.Time) (starts []time.Time) {
	for _, c := range pod.Containers {
		switch {
		case container != "" && c.Name != container || c.Started.IsZero():
		// A node whose clock is wrong dates a start before the pod's creation, or in the future.
		case c.Started.Before(pod.Created) || c.Started.After(now.Add(clockSlack)):
			starts = append(starts, pod.Created)
		// It may have kept a bad value through its restarts, as in a file that it wrote at first.
		case rolledByUs && !pod.Ready:
			starts = append(starts, pod.Created, c.Started)
		default:
			starts = append(starts, c.Started)
		}
	}
	return starts
}

// isReadBy reports whether a pod uses the source. inPod is what the pod's own
// spec names, or nil if it names the same sources as the template.
func (d dependency) isReadBy(inPod []use) bool {
	return inPod == nil || usesSource(inPod, d.source) ||
		slices.ContainsFunc(d.uses, func(u use) bool { return u.container == "" })
}

// firstChange returns when the first of some keys last changed.
func (d dependency) firstChange(keys sets.Set[string]) time.Time {
	first := d.newest.At
	for key := range keys {
		if at := d.mark(use{key: key}).At; at.Before(first) {
			first = at
		}
	}
	return first
}

// ailsIn reports whether a pod has started with the source's last change, and is not well.
func (d dependency) ailsIn(pod *apps.Pod, now time.Time) bool {
	if !d.newest.Witnessed || !pod.Unwell(now) || pod.IsOnCopyOf(d.source) {
		return false
	}
	return slices.ContainsFunc(pod.Containers, func(c apps.Container) bool {
		reads := slices.ContainsFunc(d.uses, func(u use) bool { return u.container == "" || u.container == c.Name })
		return reads && (c.Refused || !c.Started.Before(d.newest.At))
	})
}
