package revision

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/prose"
)

// staleness says which of some pods lack the current values of which sources.
type staleness struct {
	// pods are those to replace. causes are the changed sources, and changes says the same in words.
	pods    []*apps.Pod
	causes  []checks.Input
	changes []string
	// since is the date of the first change that they lack.
	since time.Time
	// suspects name the sources that some pod may be older than.
	suspects []string
	// unrecorded is set if a suspicion is about a source that the ledger has no record of.
	unrecorded bool
}

func (s staleness) sources() (all []checks.Object) {
	for _, cause := range s.causes {
		all = append(all, cause.Source)
	}
	return all
}

func (e evaluator) stalenessOf(pods []*apps.Pod, all []dependency, now time.Time) (behind staleness) {
	replace := sets.New[*apps.Pod]()
	for _, d := range all {
		worst, keys := fresh, sets.New[string]()
		for _, pod := range pods {
			if !d.isReadBy(e.usesOfPod[pod.UID]) {
				continue
			}
			podFreshness, podKeys := d.freshnessOf(pod, now)
			if e.byLabels {
				podFreshness, podKeys = freshnessByLabel(pod.Labels[d.label], e.labelValue(d)), nil
			}
			if pod.IsOnCopyOf(d.source) {
				podFreshness, podKeys = d.freshnessOnCopy()
			}
			if podFreshness == stale || podFreshness == suspect && e.RollSuspects {
				replace.Insert(pod)
			}
			worst = max(worst, podFreshness)
			keys.Insert(podKeys...)
		}
		if first := d.firstChange(keys); worst == stale && (behind.since.IsZero() || first.Before(behind.since)) {
			behind.since = first
		}
		switch {
		case worst == stale:
			behind.causes, behind.changes = append(behind.causes, e.input(d)), append(behind.changes, d.describe(keys))
		case worst == suspect && e.RollSuspects:
			behind.causes = append(behind.causes, e.input(d))
			behind.changes = append(behind.changes, d.source.String()+" may have changed")
		case worst == suspect:
			behind.suspects = append(behind.suspects, d.source.String())
			behind.unrecorded = behind.unrecorded || !d.newest.Witnessed && d.newest.Serial > d.storedSerial
		}
	}
	behind.pods = slices.SortedFunc(maps.Keys(replace), func(a, b *apps.Pod) int { return a.Compare(b.Object) })
	return behind
}

func freshnessByLabel(got, want string) freshness {
	if got == want {
		return fresh
	}
	return stale
}

func (e evaluator) stalenessOfTemplate(labels map[string]string, all []dependency) (behind staleness) {
	for _, d := range all {
		if freshnessByLabel(labels[d.label], e.labelValue(d)) == stale {
			behind.causes = append(behind.causes, e.input(d))
			behind.changes = append(behind.changes, "its template lacks the resourceVersion of "+d.source.String())
		}
	}
	return behind
}

func (s staleness) summary() string { return prose.List(s.changes) }

func (s staleness) times() (times []time.Time) {
	for _, cause := range s.causes {
		times = append(times, cause.Changed)
	}
	return times
}

func (s staleness) evidence() string {
	names := make([]string, len(s.pods))
	for i, pod := range s.pods {
		names[i] = pod.Name
	}
	how := "started before"
	if slices.ContainsFunc(s.pods, func(pod *apps.Pod) bool { return len(pod.OnCopyOf) > 0 }) {
		how = "got the values from before"
	}
	return fmt.Sprintf("%s (%s) %s the change at %s",
		prose.Count(len(s.pods), "pod"), prose.List(names), how, prose.Time(slices.MaxFunc(s.times(), time.Time.Compare)))
}
