package revision

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/prose"
)

// dependency is all of one workload's uses of one source.
type dependency struct {
	*sourceState
	source checks.Object
	uses   []use
	// label is the key of the source's pod-template label. newest marks the last
	// change to a key in use, and its Version is the label's value.
	label  string
	newest checks.Mark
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

func (d dependency) mark(u use) checks.Mark { return markFor(d.record.Keys[u.key], u.needsKey) }

// missing names what a new pod could not start without, and since when.
func (d dependency) missing() (what string, since time.Time) {
	for _, u := range d.uses {
		key := d.record.Keys[u.key]
		switch {
		case u.needsSource && !d.exists:
			return d.source.String(), key.Presence.At
		case u.needsKey && key.Absent:
			return fmt.Sprintf("key %s of %s", u.key, d.source), key.Presence.At
		}
	}
	return "", time.Time{}
}

// freshness says whether a pod has the current values of a source.
type freshness int

const (
	fresh freshness = iota
	// suspect pods started before the last write to the source's data. That write
	// came before driftmend first read the source, so it may have changed nothing.
	suspect
	// stale pods started before a change that driftmend saw in the content.
	stale
)

// freshnessOf judges one pod, and names the keys of which it has old values.
func (d dependency) freshnessOf(pod *checks.Replica) (result freshness, keys []string) {
	if pod.Labels[d.label] == d.newest.Version {
		return fresh, nil
	}
	for _, u := range d.uses {
		mark := d.mark(u)
		started, ever := firstStart(pod, u.container)
		switch {
		case !ever:
		case mark.Witnessed && !started.After(mark.At):
			result, keys = stale, append(keys, d.changedKeys(u, started)...)
		case !mark.Witnessed && !d.record.Keys[u.key].Absent && started.Before(mark.At):
			result = max(result, suspect)
		}
	}
	return result, keys
}

func (d dependency) changedKeys(u use, since time.Time) (keys []string) {
	if u.key != checks.WholeSource {
		return []string{u.key}
	}
	for name, key := range d.record.Keys {
		if mark := markFor(key, false); name != checks.WholeSource && mark.Witnessed && !since.After(mark.At) {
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
	case len(keys) == 1:
		what = "key " + sets.List(keys)[0] + " of " + what
	case len(keys) > 1:
		what = "keys " + prose.List(sets.List(keys)) + " of " + what
	}
	return what + " changed"
}

// firstStart returns when the named container last started or, with no name,
// the earliest such time of any. One that is down between two crashes counts
// from its last start. Its pod is then rolled as soon as the data is corrected,
// and does not have to wait for the end of its CrashLoopBackOff.
func firstStart(pod *checks.Replica, container string) (first time.Time, ever bool) {
	for _, c := range pod.Containers {
		if (container == "" || c.Name == container) && !c.Started.IsZero() && (!ever || c.Started.Before(first)) {
			first, ever = c.Started, true
		}
	}
	return first, ever
}
