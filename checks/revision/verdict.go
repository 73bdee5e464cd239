package revision

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
	"github.com/driftmend/driftmend/checks/prose"
)

// controllerLag is how long a workload's controller may take to see a change.
const controllerLag = 5 * time.Second

// evaluator holds what is known of the sources. It makes verdicts without any I/O.
type evaluator struct {
	Options
	sources map[checks.Object]*sourceState
	// remembers is set if this run stores its records, so that a source which it
	// reads for the first time gets a baseline.
	remembers bool
	// byLabels is set while it judges a workload by the resourceVersions in its pods' labels, and not by their age.
	byLabels bool
	// usesOfPod is that workload's.
	usesOfPod map[types.UID][]use
}

// about returns the evaluator for one workload.
func (e evaluator) about(w trackedWorkload) evaluator {
	e.byLabels = e.Track == TrackResourceVersion && w.workload.RestartBy == apps.ByLabel && !w.lendsTemplate
	e.usesOfPod = w.usesOfPod
	return e
}

// verdictWithoutHistory judges all selected pods as if they ran the current
// template. That decides the matter if none is stale or suspect, since it then
// makes no difference which template each runs, or whether some are another's.
func (e evaluator) verdictWithoutHistory(
	w trackedWorkload, selection apps.Selection, now time.Time,
) (finding checks.Finding, decided bool) {
	live := slices.DeleteFunc(slices.Clone(selection.Pods), func(pod *apps.Pod) bool { return pod.Terminating })
	finding = e.verdict(w, apps.Rollout{Workload: w.workload, Current: live}, now)
	switch finding.Reason {
	case checks.ReasonHealthy, ReasonImmutableSource:
		return finding, selection.HasOwnPod()
	case ReasonNoPods, checks.ReasonSourceMissing:
		// The warning of a source that only some pods lack says whether those are old.
		return finding, finding.Status != checks.Warning
	}
	return finding, false
}

func (e evaluator) verdict(w trackedWorkload, rollout apps.Rollout, now time.Time) checks.Finding {
	e = e.about(w)
	finding := w.finding()
	all := dependencies(w.uses, e.sources)
	for _, u := range w.uses {
		// A source that its own annotation excludes counts again as soon as that changes.
		tracked := slices.ContainsFunc(all, func(d dependency) bool { return d.source == u.source })
		if !tracked && !slices.Contains(finding.DependsOn, u.source) {
			finding.DependsOn = append(finding.DependsOn, u.source)
		}
	}
	for _, d := range all {
		if d.err != nil {
			return finding.Unobserved(d.err)
		}
		finding.Inputs = append(finding.Inputs, e.input(d))
		if d.malformed != nil {
			return invalidAnnotation(finding,
				fmt.Errorf("annotation %s on %s: %w", checks.IgnoreAnnotation, d.source, d.malformed))
		}
		ails := func(pod *apps.Pod) bool { return d.isReadBy(w.usesOfPod[pod.UID]) && d.ailsIn(pod, now) }
		if slices.ContainsFunc(rollout.Live(), ails) {
			finding.UnwellWith = append(finding.UnwellWith, d.source)
		}
	}
	for _, d := range all {
		if what, since := d.missing(); what != "" {
			message := what + " does not exist, and new pods could not start without it"
			finding = finding.With(checks.Pending, checks.ReasonSourceMissing, message).
				WithHint("create it, or mark the reference optional; nothing is rolled until then")
			finding.Evidence, finding.Unstartable = "first missed at "+prose.Time(since), checks.ReasonSourceMissing
			if now.Sub(since) > e.Deadline {
				finding.Status = checks.Drifted
			}
			return finding
		}
	}

	workload := w.workload
	rollout.Old = slices.DeleteFunc(slices.Clone(rollout.Old), func(pod *apps.Pod) bool { return pod.Terminating })
	if workload.RestartBy == apps.ByEviction {
		// A partition holds back a template, and not an eviction: such a pod comes back on the template that it had.
		rollout.Current, rollout.Held = slices.Concat(rollout.Current, rollout.Held), nil
	}
	allPods := e.stalenessOf(slices.Concat(rollout.Current, rollout.Old), all, now)
	current := e.stalenessOf(rollout.Current, all, now)
	if e.byLabels {
		if template := e.stalenessOfTemplate(workload.Template.Labels, all); len(template.causes) > 0 {
			finding.Behind = template.sources()
			return e.roll(finding, w, all, template, "")
		}
	}
	// A roll makes pods from the template, and so cures those that lack a source.
	// An eviction would bring them back as they are.
	warning, found := e.lostSource(finding, w, rollout)
	if found && (len(allPods.causes) == 0 || workload.RestartBy != apps.ByLabel) {
		return warning
	}
	if len(allPods.causes) == 0 {
		finding = e.nothingToRoll(finding, rollout, all, allPods, now)
		return e.withInjected(e.withUnprobedKeys(finding, w, rollout, now), w, rollout, now)
	}
	finding.Evidence, finding.Behind = allPods.evidence(), allPods.sources()

	// A rollout that someone else began replaces the stale pods anyway. Rolling as
	// well would restart them twice, so wait for it, until it has stood still for the deadline.
	times := append(allPods.times(), rollout.Began, rollout.LastProgress(now).Add(workload.MinReady))
	moved := slices.MaxFunc(times, time.Time.Compare)
	overdue := now.Sub(moved) > e.Deadline
	mayRoll := !rollout.Unsorted && (len(rollout.Old) == 0 || beganByUs(rollout) || overdue)
	switch syncEnds := awaitedSync(all, allPods); {
	case now.Before(syncEnds):
		finding = finding.With(checks.Pending, ReasonAwaitingSync,
			allPods.summary()+", and the CSI driver may be about to change a synced Secret too")
		finding.Await, finding.RecheckAt = 2*syncLag, syncEnds
		return finding
	case workload.Paused || workload.OnDelete:
		return e.roll(finding, w, all, allPods, offCopyValue(rollout, allPods))
	case mayRoll && (len(current.causes) > 0 || overdue && workload.RestartBy != apps.ByLabel):
		// Name the sources that only old pods are behind on, too. If restarts are halted
		// for one of those, the gate must know that this roll would spread it.
		return e.roll(finding, w, all, allPods, offCopyValue(rollout, allPods))
	case overdue:
		message := fmt.Sprintf("%s, and the rollout that would replace the stale pods has not moved for %s: %s",
			allPods.summary(), e.Deadline, rollout.Remaining(workload.Desired, 0, now))
		return finding.With(checks.Drifted, ReasonRolloutStuck, message).WithHint("find out why its new pods are not ready")
	}
	finding = finding.With(checks.Pending, checks.ReasonRolloutInProgress,
		allPods.summary()+", and a rollout is replacing its pods: "+rollout.Remaining(workload.Desired, 0, now))
	if rollout.Unsorted {
		finding.Await = controllerLag
	}
	return finding
}

// nothingToRoll is the verdict on a workload with no pod that a roll should replace.
func (e evaluator) nothingToRoll(
	finding checks.Finding, rollout apps.Rollout, all []dependency, behind staleness, now time.Time,
) checks.Finding {
	held := e.stalenessOf(rollout.Held, all, now)
	suspects := prose.List(sets.List(sets.New(slices.Concat(behind.suspects, held.suspects)...)))
	switch {
	case len(held.causes) > 0:
		finding.Evidence = held.evidence()
		return finding.With(checks.Warning, ReasonPartitioned,
			held.summary()+", and pods below the partition keep the old values").
			WithHint("lower the partition, or delete those pods")
	case (behind.unrecorded || held.unrecorded) && !e.remembers:
		return finding.With(checks.Unknown, ReasonNoBaseline,
			"its pods started before the last write to "+suspects+", and there is no record of the content before").
			WithHint("run driftmend fix once: it records a baseline, and restarts nothing")
	case suspects != "":
		finding.Evidence = "the ledger is newer than these pods, or was restored from before them, " +
			"so that write may have changed nothing that they use"
		return finding.With(checks.Warning, ReasonSuspectedStale, "its pods started before the last write to "+suspects).
			WithHint("to be sure, run driftmend fix --roll-suspects")
	case len(rollout.Live()) == 0:
		return finding.With(checks.Skipped, ReasonNoPods,
			"it has no pods, so nothing is rolled; new ones will read the current values")
	}
	if warning, found := cachedByKubelet(finding, rollout.Live(), all); found {
		return warning
	}
	return finding.With(checks.OK, checks.ReasonHealthy,
		"its pods have the current values of "+prose.Count(len(all), "source"))
}

// roll asks for one patch that brings every label up to date, unless the
// workload is set not to roll.
func (e evaluator) roll(
	finding checks.Finding, w trackedWorkload, all []dependency, behind staleness, offCopy string,
) checks.Finding {
	workload := w.workload
	switch {
	case workload.Paused:
		return finding.With(checks.Pending, checks.ReasonPaused,
			behind.summary()+", but it is paused, and driftmend never unpauses").
			WithHint("it is rolled once it is resumed")
	case workload.Frozen():
		return finding.With(checks.Warning, checks.ReasonOnDelete,
			behind.summary()+", but its update strategy is OnDelete, so nothing is rolled").
			WithHint("delete its pods when it suits you; or " + hintEvict)
	}
	message := prose.Clauses(append([]string{behind.summary()}, caveats(w)...)...)
	finding = finding.With(checks.Drifted, ReasonSourceChanged, message).WithHint("driftmend fix rolls it")
	restart := e.restart(w, all, behind)
	if offCopy != "" {
		restart.Labels[offCopyLabel] = offCopy
	}
	finding.Repairs = []checks.Repair{{Name: "roll", Action: restart}}
	return finding
}

const hintEvict = "annotate it " + apps.RestartByAnnotation + "=" + string(apps.ByEviction) +
	", and driftmend replaces its pods without touching it"

// caveats says how a restart of the workload differs from an ordinary roll.
func caveats(w trackedWorkload) (all []string) {
	workload := w.workload
	if workload.RestartBy != apps.ByLabel {
		if workload.Desired == 1 {
			all = append(all, "its one pod is evicted with no surge, so it is down until the next is ready")
		}
		return all
	}
	if workload.Partition > 0 {
		all = append(all, fmt.Sprintf("only pods from ordinal %d on will roll", workload.Partition))
	}
	if w.lendsTemplate {
		all = append(all,
			"a Rollout's workloadRef names it, so the roll also starts an update of that Rollout; to avoid that, "+hintEvict)
	}
	if workload.Operator != "" {
		all = append(all, "it is owned by "+workload.Operator+", which may undo the roll; if it does, "+hintEvict)
	}
	return all
}

func (e evaluator) restart(w trackedWorkload, all []dependency, behind staleness) checks.Restart {
	causes := behind.causes
	restart := checks.Restart{
		Workload: w.workload.Object, Inputs: causes, Labels: map[string]string{},
		StaleSince: behind.since, After: w.after, Contents: map[checks.Object][]byte{},
	}
	for _, pod := range behind.pods {
		if restart.YoungestStale == nil || !pod.Created.Before(restart.YoungestStale.Created) {
			restart.YoungestStale = pod.Ref()
		}
	}
	for _, pod := range w.workload.OwnedPods() {
		isOlder := restart.YoungestStale != nil && !pod.Created.After(restart.YoungestStale.Created)
		if isOlder && !slices.ContainsFunc(behind.pods, func(stale *apps.Pod) bool { return stale.UID == pod.UID }) {
			restart.Spared = append(restart.Spared, pod.UID)
		}
	}
	readers := sets.New[string]()
	for _, d := range all {
		restart.Labels[d.label] = e.labelValue(d)
		if !slices.ContainsFunc(causes, func(cause checks.Input) bool { return cause.Source == d.source }) {
			continue
		}
		restart.Contents[d.source], restart.Flapping = d.content, cmp.Or(restart.Flapping, flapping(d.record))
		for _, u := range d.uses {
			readers.Insert(u.container)
			if u.refreshed && !slices.Contains(restart.Mounted, d.source) {
				restart.Mounted = append(restart.Mounted, d.source)
			}
		}
	}
	// A source that is read through the API belongs to no one container.
	if !readers.Has("") {
		restart.Readers = sets.List(readers)
	}
	return restart
}

func (e evaluator) labelValue(d dependency) string {
	switch {
	case e.Track != TrackResourceVersion:
		return d.newest.Version
	case d.exists:
		return d.resourceVersion
	}
	return absent
}

func (e evaluator) input(d dependency) checks.Input {
	if e.Track == TrackResourceVersion {
		return checks.Input{Source: d.source, Version: e.labelValue(d), Changed: d.writeTime}
	}
	input := checks.Input{Source: d.source, Version: d.record.Latest.Version, Changed: d.newest.At, Seen: d.newest.Seen}
	if revisions := d.record.Revisions; len(revisions) > 0 && d.newest.Serial == d.record.Latest.Serial {
		input.Writer = revisions[len(revisions)-1].Writer
	}
	return input
}

// beganByUs reports whether old pods differ from the template in our labels.
func beganByUs(rollout apps.Rollout) bool {
	template := podinfo.LabelsWithPrefix(rollout.Workload.Template.Labels, checks.LabelPrefix)
	return slices.ContainsFunc(rollout.Old, func(pod *apps.Pod) bool { return !maps.Equal(pod.Labels, template) })
}
