package revision

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
)

// InPlaceReloads knows which containers are made to load a changed source while they run.
type InPlaceReloads interface {
	// ReloadedInPlace returns those containers of a workload, by source.
	ReloadedInPlace(context.Context, checks.Env, *apps.Workload) (map[checks.Object][]apps.Reload, error)
}

// dropReloadedUses drops the uses that are kept current in place. A container that has
// reloaded still started before the change, so it would otherwise be rolled as well.
func (o *observer) dropReloadedUses(ctx context.Context, n *namespace) {
	if o.InPlace == nil {
		return
	}
	tracked := n.tracked[:0]
	for _, w := range n.tracked {
		var err error
		if w.reloads, err = o.InPlace.ReloadedInPlace(ctx, o.env, w.workload); err != nil {
			// Without its pods, the keys of injected sources would seem unused, and be dropped.
			n.findings, n.complete = append(n.findings, w.finding().Unobserved(err)), false
			continue
		}
		if len(w.reloads) > 0 {
			w.uses = w.setReloadedAside(w.uses, w.inTemplate())
		}
		tracked = append(tracked, w)
	}
	n.tracked = tracked
}

// setReloadedAside returns the uses that are not reloaded. It keeps the others in
// w.reloaded, unless every change of their source sets off a reload.
func (w *trackedWorkload) setReloadedAside(uses, inPods []use) []use {
	rest := notReloaded(uses, inPods, w.reloads)
	inRest := sets.New(rest...)
	for _, u := range uses {
		coversSource := func(probed use) bool { return probed.key == apps.WholeSource }
		if !inRest.Has(u) && !slices.ContainsFunc(w.probed(u), coversSource) {
			w.reloaded = append(w.reloaded, u)
		}
	}
	return rest
}

// probed returns the keys whose change sets off a reload for a use, each as a use of its own.
func (w *trackedWorkload) probed(u use) (probed []use) {
	for _, reload := range w.reloads[u.source] {
		for _, key := range reload.Keys {
			if u.container == "" || u.container == reload.Container {
				probed = append(probed, use{source: u.source, key: key})
			}
		}
	}
	return probed
}

// withProbed returns reloaded uses, and the keys to compare their dates with.
func (w *trackedWorkload) withProbed(reloaded []use) []use {
	all := slices.Clone(reloaded)
	for _, u := range reloaded {
		all = append(all, w.probed(u)...)
	}
	return all
}

// notReloaded returns the uses that still call for a roll, given all those of the pods.
func notReloaded(uses, inPods []use, reloads map[checks.Object][]apps.Reload) []use {
	isReloaded := func(u use) bool {
		return slices.ContainsFunc(reloads[u.source], func(reload apps.Reload) bool {
			return reload.Container == u.container
		})
	}
	return slices.DeleteFunc(slices.Clone(uses), func(u use) bool {
		if u.container != "" || !u.byReloader {
			return isReloaded(u)
		}
		// Reloader's annotation may name a source, and no container. It stands for the containers
		// that use the source in the template. If none does, any of them may read it through the API.
		needsRestart := func(other use) bool { return other.source == u.source && !isReloaded(other) }
		return usesSource(inPods, u.source) && !slices.ContainsFunc(inPods, needsRestart)
	})
}

// withUnprobedKeys turns the verdict on a workload that is otherwise healthy into a warning, if
// a reloaded source has changed only in keys that no probe compares. Nothing has then set off a reload.
// It is not rolled instead, since the entry may leave out a restart on purpose.
func (e evaluator) withUnprobedKeys(
	finding checks.Finding, w trackedWorkload, rollout apps.Rollout, now time.Time,
) checks.Finding {
	for _, u := range w.reloaded {
		for _, d := range dependencies([]use{u}, e.sources) {
			if finding.Status != checks.OK {
				return finding
			}
			if d.err != nil {
				return finding.Unobserved(d.err)
			}
			finding.Inputs = append(finding.Inputs, e.input(d))
			if pods, keys := d.missedByReloads(w.probed(u), rollout.Current, now); len(pods) > 0 {
				finding.Evidence = staleness{pods: pods, causes: []checks.Input{e.input(d)}}.evidence()
				message := d.describe(keys) +
					", and no probe of its sidecar entry compares that, so it is neither reloaded nor rolled"
				return finding.With(checks.Warning, ReasonNotReloaded, message).
					WithHint("add a probe that asks the process for it, or replace the pods; to roll on every change, list " +
						conf.SourceRef(d.source).String() + " in the annotation " + ExtraSourcesAnnotation)
			}
		}
	}
	return finding
}

// missedByReloads returns the pods that lack a change, and its keys. A reload loads all
// keys, so what changed before or with a probed key has been loaded along with that.
func (d dependency) missedByReloads(
	probed []use, pods []*apps.Pod, now time.Time,
) (missed []*apps.Pod, keys sets.Set[string]) {
	lastReload := 0
	for _, u := range probed {
		if mark := d.mark(u); mark.Witnessed {
			lastReload = max(lastReload, mark.Serial)
		}
	}
	if d.newest.Serial <= lastReload {
		return nil, nil
	}
	keys = sets.New[string]()
	for _, pod := range pods {
		if result, changed := d.freshnessOf(pod, now); result == stale {
			missed = append(missed, pod)
			reloaded := func(key string) bool { return d.mark(use{key: key}).Serial <= lastReload }
			keys.Insert(slices.DeleteFunc(changed, reloaded)...)
		}
	}
	return missed, keys
}
