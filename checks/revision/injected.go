package revision

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/prose"
)

// An injected source is one that a workload's pods use and its template does not name,
// such as the root CA of a mesh's proxy. Its change is only a warning, since many
// such proxies reload by themselves.

// takeInPods finds the injected sources in the pods that were read anyway. A workload whose pods are beyond a limit
// is no longer tracked, and has a refusal in the place of its selection.
func (o *observer) takeInPods(
	n *namespace, selections []apps.Selection,
) (kept []apps.Selection, refusals []checks.Finding) {
	tracked := n.tracked[:0]
	for i, w := range n.tracked {
		err := selections[i].Err
		if err == nil {
			err = o.findInjected(&w, selections[i].Pods)
		}
		if err != nil {
			refusals = append(refusals, w.finding().Unobserved(err))
			o.snapshot.Track(w.workload.Object, bytesPerWorkload)
			continue
		}
		tracked, kept = append(tracked, w), append(kept, selections[i])
	}
	n.tracked = tracked
	return kept, refusals
}

// readInjected adds the injected sources to sources.
func (o *observer) readInjected(ctx context.Context, n *namespace, sources map[checks.Object]*sourceState) {
	wanted := keysBySource{}
	for _, w := range n.tracked {
		for _, u := range slices.Concat(w.injected, w.withProbed(w.reloaded[w.reloadedInTemplate:])) {
			wanted.add(u)
			n.referenced.add(u)
		}
	}
	if len(wanted) == 0 {
		return
	}
	// Another workload's template may name an injected source too. It is read again with
	// the keys of both, since its record must list them all.
	for source, keys := range n.usedKeys() {
		if wanted[source] != nil {
			wanted[source] = wanted[source].Union(keys)
		}
	}
	maps.Copy(sources, o.readSources(ctx, n, wanted))
}

func (o *observer) findInjected(w *trackedWorkload, pods []*apps.Pod) error {
	var inPods []use
	w.reloadedInTemplate = len(w.reloaded)
	bytes := cost(w.workload.Size(), w.uses)
	bySpec, seen := map[*apps.Template][]use{}, sets.New[use]()
	for _, pod := range pods {
		if pod.OwnSpec == nil || pod.Terminating {
			continue
		}
		uses, decoded := bySpec[pod.OwnSpec]
		if !decoded {
			uses = usesInPod(w.workload.Namespace, pod.OwnSpec.Spec())
			bySpec[pod.OwnSpec] = uses
			if bytes += bytesPerUse * len(uses); !o.snapshot.Track(w.workload.Object, bytes) {
				return errTooManyInjected
			}
			for _, u := range uses {
				if !seen.Has(u) {
					seen.Insert(u)
					inPods = append(inPods, u)
				}
			}
		}
		if w.usesOfPod == nil {
			w.usesOfPod = map[types.UID][]use{}
		}
		w.usesOfPod[pod.UID] = uses
	}
	if len(inPods) == 0 {
		return nil
	}
	// The annotations that leave sources out apply to these too. Their errors have been reported.
	uses, _ := o.track(w.workload, inPods)
	named := sourcesOf(slices.Concat(w.uses, w.inTemplate()))
	uses = slices.DeleteFunc(uses, func(u use) bool { return named.Has(u.source) })
	w.injected = w.setReloadedAside(uses[:min(len(uses), maxSources)], inPods)
	if !o.snapshot.Track(w.workload.Object, bytes+bytesPerSource*sourcesOf(w.injected).Len()) {
		return errTooManyInjected
	}
	return nil
}

// usesInPod is never nil, which stands for the template's. Of a pod beyond the limits, mounts are not followed.
func usesInPod(namespace string, spec *corev1.PodSpec) []use {
	uses, err := podUses(namespace, spec)
	if err != nil {
		uses = declaredUses(namespace, spec)
	}
	return append([]use{}, uses...)
}

// withInjected turns the verdict on a workload that is otherwise healthy
// into a warning, if an injected source has changed.
func (e evaluator) withInjected(
	finding checks.Finding, w trackedWorkload, rollout apps.Rollout, now time.Time,
) checks.Finding {
	if finding.Status != checks.OK {
		return finding
	}
	// While a rollout is under way, the old pods may use a source that only the earlier template named.
	all := slices.DeleteFunc(dependencies(w.injected, e.sources), func(d dependency) bool {
		return !slices.ContainsFunc(rollout.Current, func(pod *apps.Pod) bool {
			return usesSource(w.usesOfPod[pod.UID], d.source)
		})
	})
	for _, d := range all {
		if d.err != nil {
			return finding.Unobserved(d.err)
		}
		finding.Inputs = append(finding.Inputs, e.input(d))
	}
	e.byLabels, e.RollSuspects = false, false
	behind := e.stalenessOf(rollout.Current, all, now)
	if len(behind.causes) == 0 {
		return finding
	}
	names := make([]string, len(behind.causes))
	for i, cause := range behind.causes {
		names[i] = conf.SourceRef(cause.Source).String()
	}
	finding.Evidence = behind.evidence()
	message := behind.summary() + "; its pods use that, although their template does not name it"
	return finding.With(checks.Warning, ReasonInjectedSourceChanged, message).
		WithHint("to roll on it, list " + prose.List(names) + " in the annotation " + ExtraSourcesAnnotation +
			"; if the pods reload it by themselves, in " + IgnoreSourcesAnnotation)
}

// lostSource returns a warning if a pod needs a source that the template does not name, and that is gone. Most often a
// deployer has pruned a ConfigMap with a hash in its name, before the rollout to the next one had finished.
func (e evaluator) lostSource(
	finding checks.Finding, w trackedWorkload, rollout apps.Rollout,
) (warning checks.Finding, found bool) {
	for _, d := range dependencies(w.injected, e.sources) {
		what, _ := d.missing()
		var needing []string
		for _, pod := range rollout.Live() {
			if d.err == nil && what != "" && usesSource(w.usesOfPod[pod.UID], d.source) {
				needing = append(needing, pod.Name)
			}
		}
		if len(needing) == 0 {
			continue
		}
		message := what + " does not exist, and some of its pods cannot start again without it"
		warning = finding.With(checks.Warning, checks.ReasonSourceMissing, message).WithHint("create it again")
		if len(rollout.Old) > 0 {
			warning.Message += "; they are from before a rollout that has not finished: " +
				rollout.Remaining(w.workload.Desired, 0, time.Now())
			warning.Hint = "find out why its new pods are not ready; to keep the old ones meanwhile, create " +
				d.source.String() + " again"
		}
		warning.Evidence, warning.Unstartable = "it is used by "+prose.List(needing), checks.ReasonSourceMissing
		warning.DependsOn = append(slices.Clip(warning.DependsOn), d.source)
		return warning, true
	}
	return finding, false
}
