package revision

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
	"github.com/driftmend/driftmend/checks/internal/prose"
)

// controllerLag is how long a workload's controller may take to see a change.
const controllerLag = 5 * time.Second

// judge holds what is known of the sources. Its verdicts are pure.
type judge struct {
	Options
	views map[checks.Object]*view
	// remembers is set if a first sight will become a baseline.
	remembers bool
}

// lag is how far some pods are behind their sources.
type lag struct {
	// pods need replacing, because of causes.
	pods    []string
	causes  []checks.Input
	changes []string
	// suspects name the sources that some pod may be older than.
	suspects []string
	// unrecorded is set if a suspicion rests on a first sight in this very run.
	unrecorded bool
}

// verdictWithoutHistory judges all selected pods as if they ran the current
// template. That decides the matter if none is stale or suspect, since it then
// makes no difference which template each runs, or whether some are another's.
func (j judge) verdictWithoutHistory(m member, selection checks.Selection, now time.Time) (finding checks.Finding, decided bool) {
	live := slices.DeleteFunc(slices.Clone(selection.Pods), func(pod *checks.Replica) bool { return pod.Terminating })
	finding = j.verdict(m, checks.Rollout{Workload: m.workload, Current: live}, now)
	switch finding.Reason {
	case checks.ReasonHealthy:
		return finding, selection.HasOwnPod()
	case ReasonNoPods, checks.ReasonSourceMissing:
		return finding, true
	}
	return finding, false
}

func (j judge) verdict(m member, rollout checks.Rollout, now time.Time) checks.Finding {
	finding := m.finding()
	all := dependencies(m.uses, j.views)
	for _, d := range all {
		if d.err != nil {
			return finding.Unobserved(d.err)
		}
		finding.Inputs = append(finding.Inputs, j.input(d))
	}
	for _, d := range all {
		if what, since := d.missing(); what != "" {
			finding = finding.With(checks.Pending, checks.ReasonSourceMissing, what+" does not exist, and new pods could not start without it").
				WithHint("create it, or mark the reference optional; nothing is rolled until then")
			finding.Evidence, finding.Unstartable = "first missed at "+prose.Time(since), checks.ReasonSourceMissing
			if now.Sub(since) > j.Deadline {
				finding.Status = checks.Drifted
			}
			return finding
		}
	}

	workload := m.workload
	rollout.Old = slices.DeleteFunc(slices.Clone(rollout.Old), func(pod *checks.Replica) bool { return pod.Terminating })
	anywhere := j.lagOf(slices.Concat(rollout.Current, rollout.Old), all)
	current := j.lagOf(rollout.Current, all)
	if j.Track == TrackResourceVersion {
		if template := j.lagOfLabels(workload.Template.Labels, all); len(template.causes) > 0 {
			return j.roll(finding, workload, all, template)
		}
	}
	if len(anywhere.causes) == 0 {
		return j.calm(finding, rollout, all, anywhere)
	}
	finding.Evidence = anywhere.evidence()

	// A rollout that someone else began will bring fresh pods by itself.
	began := slices.MaxFunc(append(anywhere.times(), rollout.Began), time.Time.Compare)
	overdue := now.Sub(began) > j.Deadline
	free := !rollout.Unsorted && (len(rollout.Old) == 0 || beganByUs(rollout) || overdue)
	switch {
	case workload.Paused || workload.OnDelete:
		return j.roll(finding, workload, all, anywhere)
	case free && len(current.causes) > 0:
		// The old pods' causes count too, or a halt on one of them would be missed.
		return j.roll(finding, workload, all, anywhere)
	case overdue:
		return finding.With(checks.Drifted, ReasonRolloutStuck, fmt.Sprintf("%s, and the rollout that would replace the stale pods has not finished in %s: %s",
			anywhere.summary(), j.Deadline, rollout.Remaining(workload.Desired, 0, now))).WithHint("find out why its new pods are not ready")
	}
	finding = finding.With(checks.Pending, checks.ReasonRolloutInProgress,
		anywhere.summary()+", and a rollout is replacing its pods: "+rollout.Remaining(workload.Desired, 0, now))
	if rollout.Unsorted {
		finding.Await = controllerLag
	}
	return finding
}

// calm is the verdict on a workload with no pod that a roll should replace.
func (j judge) calm(finding checks.Finding, rollout checks.Rollout, all []dependency, behind lag) checks.Finding {
	held := j.lagOf(rollout.Held, all)
	suspects := prose.List(sets.List(sets.New(slices.Concat(behind.suspects, held.suspects)...)))
	switch {
	case len(held.causes) > 0:
		finding.Evidence = held.evidence()
		return finding.With(checks.Warning, ReasonPartitioned, held.summary()+", and pods below the partition keep the old values").
			WithHint("lower the partition, or delete those pods")
	case (behind.unrecorded || held.unrecorded) && !j.remembers:
		return finding.With(checks.Unknown, ReasonNoBaseline, "its pods started before the last write to "+suspects+", and there is no record of the content before").
			WithHint("run driftmend fix once: it records a baseline, and restarts nothing")
	case suspects != "":
		finding.Evidence = "that write came before driftmend first saw the source, and may have changed nothing that the pods use"
		return finding.With(checks.Warning, ReasonSuspectedStale, "its pods started before the last write to "+suspects).
			WithHint("to be sure, run driftmend fix --roll-suspects")
	case len(rollout.Live()) == 0:
		return finding.With(checks.Skipped, ReasonNoPods, "it has no pods, so nothing is rolled; new ones will read the current values")
	}
	return finding.With(checks.OK, checks.ReasonHealthy, "its pods have the current values of "+prose.Count(len(all), "source"))
}

// roll asks for one patch that brings every label up to date, unless the
// workload is set not to roll.
func (j judge) roll(finding checks.Finding, workload *checks.Workload, all []dependency, behind lag) checks.Finding {
	switch {
	case workload.Paused:
		return finding.With(checks.Pending, checks.ReasonPaused, behind.summary()+", but it is paused, and driftmend never unpauses").
			WithHint("it is rolled once it is resumed")
	case workload.OnDelete:
		return finding.With(checks.Warning, checks.ReasonOnDelete, behind.summary()+", but its update strategy is OnDelete, so nothing is rolled").
			WithHint("delete its pods when it suits you; new ones will read the current values")
	}
	labels := map[string]string{}
	for _, d := range all {
		labels[d.label] = j.labelValue(d)
	}
	var partition, operator string
	if workload.Partition > 0 {
		partition = fmt.Sprintf("only pods from ordinal %d on will roll", workload.Partition)
	}
	if workload.Operator != "" {
		operator = "it is owned by " + workload.Operator + ", which may undo the roll; driftmend will not insist"
	}
	finding = finding.With(checks.Drifted, ReasonSourceChanged, prose.Clauses(behind.summary(), partition, operator)).WithHint("driftmend fix rolls it")
	finding.Repairs = []checks.Repair{{Name: "roll", Action: checks.Restart{Workload: workload, Labels: labels, Causes: behind.causes}}}
	return finding
}

func (j judge) labelValue(d dependency) string {
	switch {
	case j.Track != TrackResourceVersion:
		return d.newest.Version
	case d.exists:
		return d.resourceVersion
	}
	return absent
}

func (j judge) input(d dependency) checks.Input {
	if j.Track == TrackResourceVersion {
		return checks.Input{Source: d.source, Version: j.labelValue(d), Changed: d.writeTime}
	}
	return checks.Input{Source: d.source, Version: d.record.Latest.Version, Changed: d.newest.At}
}

func (j judge) lagOf(pods []*checks.Replica, all []dependency) (behind lag) {
	names := sets.New[string]()
	for _, d := range all {
		worst, keys := fresh, sets.New[string]()
		for _, pod := range pods {
			podAge, podKeys := d.ageOf(pod)
			if j.Track == TrackResourceVersion {
				podAge, podKeys = ageByLabel(pod.Labels[d.label], j.labelValue(d)), nil
			}
			if podAge == stale || podAge == suspect && j.RollSuspects {
				names.Insert(pod.Name)
			}
			worst = max(worst, podAge)
			keys.Insert(podKeys...)
		}
		switch {
		case worst == stale:
			behind.causes, behind.changes = append(behind.causes, j.input(d)), append(behind.changes, d.describe(keys))
		case worst == suspect && j.RollSuspects:
			behind.causes, behind.changes = append(behind.causes, j.input(d)), append(behind.changes, d.source.String()+" may have changed")
		case worst == suspect:
			behind.suspects = append(behind.suspects, d.source.String())
			behind.unrecorded = behind.unrecorded || d.newest.Serial > d.stored
		}
	}
	behind.pods = sets.List(names)
	return behind
}

func ageByLabel(got, want string) age {
	if got == want {
		return fresh
	}
	return stale
}

func (j judge) lagOfLabels(labels map[string]string, all []dependency) (behind lag) {
	for _, d := range all {
		if ageByLabel(labels[d.label], j.labelValue(d)) == stale {
			behind.causes = append(behind.causes, j.input(d))
			behind.changes = append(behind.changes, "its template lacks the resourceVersion of "+d.source.String())
		}
	}
	return behind
}

func (l lag) summary() string { return prose.List(l.changes) }

func (l lag) times() (times []time.Time) {
	for _, cause := range l.causes {
		times = append(times, cause.Changed)
	}
	return times
}

func (l lag) evidence() string {
	return fmt.Sprintf("%s (%s) started before the change at %s",
		prose.Count(len(l.pods), "pod"), prose.List(l.pods), prose.Time(slices.MaxFunc(l.times(), time.Time.Compare)))
}

// beganByUs reports whether old pods differ from the template in our labels.
func beganByUs(rollout checks.Rollout) bool {
	template := podinfo.LabelsWithPrefix(rollout.Workload.Template.Labels, checks.LabelPrefix)
	return slices.ContainsFunc(rollout.Old, func(pod *checks.Replica) bool { return !maps.Equal(pod.Labels, template) })
}
