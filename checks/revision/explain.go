package revision

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/fallback"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
	"github.com/driftmend/driftmend/checks/kubectl"
	"github.com/driftmend/driftmend/checks/prose"
)

// Explain implements checks.Explainer. It takes the steps of an observation. Without
// the ledger no change was witnessed, so a pod can be a suspect, but not stale.
func (c check) Explain(ctx context.Context, env checks.Env, object checks.Object) (checks.Tracking, error) {
	workload, err := apps.In(env).Get(ctx, object)
	if err != nil {
		return checks.Tracking{}, err
	}
	o, n := newObserver(ctx, c.Options, env), newNamespace(workload.Namespace)
	if !env.Scope.Searches(workload.Namespace) {
		return checks.Tracking{
			Why: "the config's namespaces, namespaceSelector or excludeNamespaces leave its namespace out",
		}, nil
	}
	o.add(n, summarised(workload))
	o.prepare(ctx, n)
	if len(n.tracked) == 0 {
		return notTracked(workload, n.findings), nil
	}

	tracking := checks.Tracking{Tracked: true, Why: o.whyTracked(workload)}
	sources := o.readSources(ctx, n, n.usedKeys())
	rollout, err := apps.In(env).Rollout(ctx, workload)
	if err != nil {
		return tracking, err
	}
	if err := o.findInjected(&n.tracked[0], rollout.Live()); err != nil {
		return tracking, err
	}
	o.readInjected(ctx, n, sources)
	w, e := n.tracked[0], evaluator{Options: o.Options, sources: sources}
	e = e.about(w)
	all := dependencies(w.uses, sources)
	tracking.Sources = e.explainSources(w, all)
	for _, pod := range rollout.Live() {
		explained := e.explainPod(pod, all, time.Now())
		for _, original := range pod.OnCopyOf {
			explained.Why = prose.Clauses(explained.Why,
				fmt.Sprintf("it has run on %s since %s", fallback.CopyOf(original), prose.Time(pod.Created)))
		}
		if i := slices.IndexFunc(pod.Containers, func(c apps.Container) bool { return c.CrashLooping }); i >= 0 {
			explained.Why = prose.Clauses(explained.Why, fmt.Sprintf("it crashes with exit code %d, and %s shows why",
				pod.Containers[i].ExitCode, kubectl.LastLog(pod.Object, pod.Containers[i].Name)))
		}
		tracking.Pods = append(tracking.Pods, explained)
	}
	slices.SortFunc(tracking.Pods, func(a, b checks.TrackedPod) int { return strings.Compare(a.Name, b.Name) })
	return tracking, nil
}

func (o Options) whyTracked(workload *apps.Workload) string {
	_, annotated := workload.Annotations[OptInAnnotation]
	switch {
	case annotated:
		return "it is annotated " + OptInAnnotation + "=true"
	case workload.Selected:
		return "its pods match revisions.podSelector"
	case o.Selector.matches(workload.Labels):
		return "its labels match revisions.selector, " + o.Selector.String()
	case o.Wave && UsesWave(workload):
		return "it has Wave's annotation, and compat.wave is on"
	case UsesReloader(workload):
		return "it has Reloader's annotations, and compat.reloader is on"
	}
	return "compat.reloaderAutoAll opts in every workload"
}

func notTracked(workload *apps.Workload, findings []checks.Finding) checks.Tracking {
	const unannotated = "it is not annotated " + OptInAnnotation + "=true"
	aboutWorkload := func(f checks.Finding) bool { return f.Object == workload.Object && f.Part == "" }
	i := slices.IndexFunc(findings, aboutWorkload)
	if i >= 0 {
		return checks.Tracking{Why: findings[i].Message}
	}
	switch {
	case workload.Deleting:
		return checks.Tracking{Why: "it is being deleted"}
	case optedOut(workload):
		return checks.Tracking{Why: "it is annotated " + OptInAnnotation + "=false"}
	case len(podinfo.LabelsWithPrefix(workload.Template.Labels, checks.LabelPrefix)) > 0:
		const rolled = unannotated + ", although its labels show that driftmend has rolled it"
		return checks.Tracking{Why: rolled + ", perhaps under another config", WhyMaybe: rolled}
	}
	return checks.Tracking{
		Why:      unannotated + ", and nothing in the config opts it in",
		WhyMaybe: unannotated + ", but the platform's config may opt it in",
	}
}

// explainSources lists those that count, and then those that its pods use and that restart nothing.
func (e evaluator) explainSources(w trackedWorkload, all []dependency) (sources []checks.TrackedSource) {
	add := func(source checks.TrackedSource) {
		if !slices.ContainsFunc(sources, func(s checks.TrackedSource) bool { return s.Source == source.Source }) {
			sources = append(sources, source)
		}
	}
	for _, d := range all {
		add(d.explain())
	}
	for _, d := range dependencies(w.injected, e.sources) {
		source := d.explain()
		source.Note = prose.Clauses(source.Note, "it is injected into the pods, so a change is only a warning")
		add(source)
	}
	ignored, _ := listedUses(w.workload, IgnoreSourcesAnnotation) // A workload is not tracked if that has an error.
	for _, u := range w.inTemplate() {
		why := "a sidecar entry reloads it in place, or Reloader's annotations leave it out"
		if state := e.sources[u.source]; state != nil && state.unavailable != nil {
			why = "what its pods have mounted cannot be read"
		} else if state != nil && state.ignored {
			why = "it is annotated " + checks.IgnoreAnnotation
		} else if usesSource(ignored, u.source) {
			why = IgnoreSourcesAnnotation + " lists it"
		}
		add(checks.TrackedSource{Source: u.source, Ignored: true, Note: "a change restarts nothing, since " + why})
	}
	return sources
}

func (d dependency) explain() checks.TrackedSource {
	source, keys := checks.TrackedSource{Source: d.source}, sets.New[string]()
	for _, u := range d.uses {
		keys.Insert(u.key)
	}
	if !keys.Has(apps.WholeSource) {
		source.Keys = sets.List(keys)
	}
	if d.err != nil {
		source.Note = "it could not be read: " + d.err.Error()
		return source
	}
	if d.newest.Witnessed {
		source.Changed = d.newest.At
	}
	if d.dataWriter != "" {
		source.Writer, source.Written = prose.Quote(d.dataWriter), d.dataTime
	}
	if what, _ := d.missing(); what != "" {
		source.Note = what + " does not exist, so nothing is restarted"
	} else if !d.exists {
		source.Note = "it is optional, and does not exist"
	}
	return source
}

func (e evaluator) explainPod(pod *apps.Pod, all []dependency, now time.Time) checks.TrackedPod {
	if i := slices.IndexFunc(all, func(d dependency) bool { return d.err != nil }); i >= 0 {
		return checks.TrackedPod{Name: pod.Name, State: checks.PodUnknown, Why: all[i].source.String() + " could not be read"}
	}
	switch behind := e.stalenessOf([]*apps.Pod{pod}, all, now); {
	case len(behind.causes) > 0:
		return checks.TrackedPod{Name: pod.Name, State: checks.PodStale, Why: behind.summary()}
	case len(behind.suspects) > 0:
		return checks.TrackedPod{
			Name:  pod.Name,
			State: checks.PodSuspect,
			Why:   "the last write to " + prose.List(behind.suspects) + " came after the start",
		}
	}
	return checks.TrackedPod{Name: pod.Name, State: checks.PodCurrent}
}
