package apps

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/workloadkind"
	"github.com/driftmend/driftmend/checks/prose"
)

// Rollout is a workload with its unfinished pods. It is judged by the pods
// themselves: a workload's status leaves out pods that are still terminating,
// and its counts keep changing under an autoscaler.
type Rollout struct {
	Workload *Workload
	// Current pods run the current template, and are not terminating.
	Current []*Pod
	// Old pods run an earlier template, or lie beyond a StatefulSet's size. They may be terminating.
	Old []*Pod
	// Leaving pods are terminating, and are not Old.
	Leaving []*Pod
	// Held pods are below a StatefulSet's partition, so no rollout replaces them.
	Held []*Pod
	// Began is when the first pod of the current template was created or, with
	// no such pod, its revision.
	Began time.Time
	// Unsorted is set while the controller has yet to say which template is
	// current. All pods are in Current until then.
	Unsorted bool

	history []revision
}

func newRollout(workload *Workload, history []revision, pods podIndex) Rollout {
	r := Rollout{Workload: workload, history: history}
	switch {
	case historyOf(workload.Kind) == workloadkind.NamedReplicaSets:
		r.sortByStatus(pods)
	case workload.neverObserved:
		r.sortByLabels(pods)
	case workload.Kind.HistoryKind() == checks.ReplicaSet:
		r.sortByReplicaSet(pods)
	default:
		r.sortByRevision(pods)
	}
	// A rollback reuses an old revision, whose creation time says nothing about
	// this rollout. The oldest current pod dates it better.
	if len(r.Current) > 0 {
		r.Began = slices.MinFunc(r.Current, func(a, b *Pod) int { return a.Created.Compare(b.Created) }).Created
	}
	return r
}

// size is about what it takes in memory.
func (r Rollout) size() int {
	var pods podTally
	for _, pod := range slices.Concat(r.Current, r.Old, r.Leaving, r.Held) {
		pods.add(pod)
	}
	size := r.Workload.size + pods.bytes
	for _, past := range r.history {
		size += past.size()
	}
	return size
}

func (r *Rollout) sortByReplicaSet(pods podIndex) {
	current := currentReplicaSet(r.Workload.Template, r.history)
	r.Began = current.created
	orphans := slices.Clone(pods.terminating[r.Workload.Name])
	for _, set := range r.history {
		for _, pod := range pods.byOwner[set.uid] {
			r.add(pod, set.uid == current.uid)
			orphans = slices.DeleteFunc(orphans, func(other *Pod) bool { return other == pod })
		}
	}
	r.Old = append(r.Old, orphans...)
}

// currentReplicaSet returns the oldest one that has the template, which is the one
// that the controller keeps if an upgrade of Kubernetes has left several.
func currentReplicaSet(template Template, sets []revision) revision {
	digest, meaning := template.digest(), sync.OnceValue(template.meaning)
	matching := slices.DeleteFunc(slices.Clone(sets), func(set revision) bool {
		return set.digest != digest && (set.meaning == nil || *set.meaning != meaning())
	})
	if len(matching) == 0 {
		return revision{}
	}
	return slices.MinFunc(matching, func(a, b revision) int {
		return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.name, b.name))
	})
}

func (r *Rollout) sortByRevision(pods podIndex) {
	var current revision
	if len(r.history) > 0 {
		current = slices.MaxFunc(r.history, func(a, b revision) int { return cmp.Compare(a.number, b.number) })
	}
	if historyOf(r.Workload.Kind) == workloadkind.NamedRevision {
		current.hash = r.Workload.updateRevision
	}
	r.Began, r.Unsorted = current.created, !r.Workload.Observed || current.hash == ""
	for _, pod := range pods.byOwner[r.Workload.UID] {
		sameGeneration := pod.templateGeneration != "" && pod.templateGeneration == r.Workload.templateGeneration
		r.add(pod, r.Unsorted || pod.revision == current.hash || sameGeneration)
	}
}

func (r *Rollout) sortByStatus(pods podIndex) {
	r.Unsorted = !r.Workload.Observed
	update := r.Workload.update
	for _, set := range r.history {
		for _, pod := range pods.byOwner[set.uid] {
			// Any other pod gets no traffic. It is kept for a quick rollback, and is in nobody's way.
			if r.Unsorted || pod.Terminating || pod.revision == update.Next || pod.revision == update.Stable {
				r.add(pod, r.Unsorted || pod.revision == update.Next || pod.revision == update.Stable && !update.Moving)
			}
		}
	}
}

// Trial is how far a controller's own canary or blue-green update has come with a change.
type Trial int

// The states of a trial.
const (
	NoTrial Trial = iota
	TrialUnderWay
	TrialAborted
)

// TrialOf reports whether an update that has not been promoted is trying what changed at a time, or has failed with it.
// A change belongs to an update if it came before the first of its pods was ready,
// since a deployer writes the two in any order.
func (r Rollout) TrialOf(changed time.Time) Trial {
	// deployLength stands in for that time if the update has made no pod.
	const deployLength = time.Minute
	update := r.Workload.update
	switch {
	case changed.IsZero() || update.Stable == "" || update.Stable == update.Next:
		return NoTrial
	case !update.AbortedAt.IsZero() && changed.After(update.AbortedAt):
		return NoTrial
	case !update.AbortedAt.IsZero():
		return TrialAborted
	}
	pods := slices.DeleteFunc(r.Live(), func(pod *Pod) bool { return pod.revision != update.Next })
	cameLater := slices.ContainsFunc(pods, func(pod *Pod) bool { return pod.Ready && changed.After(pod.Since) }) ||
		len(pods) == 0 && slices.ContainsFunc(r.history, func(set revision) bool {
			return set.name == r.Workload.Name+"-"+update.Next && changed.After(set.created.Add(deployLength))
		})
	if cameLater {
		return NoTrial
	}
	return TrialUnderWay
}

// sortByLabels is for a workload that no controller has acted on, as after a
// restore from backup. No revision is known to be current then, so the pods are
// compared with the template by driftmend's own labels.
func (r *Rollout) sortByLabels(pods podIndex) {
	owned := slices.Clone(pods.byOwner[r.Workload.UID])
	for _, set := range r.history {
		owned = append(owned, pods.byOwner[set.uid]...)
	}
	for _, pod := range owned {
		r.add(pod, maps.Equal(pod.Labels, ownLabels(r.Workload.Template.Labels)))
	}
}

func (r *Rollout) add(pod *Pod, current bool) {
	held := false
	if ordinal, err := strconv.Atoi(pod.Name[strings.LastIndex(pod.Name, "-")+1:]); err == nil {
		// The controller deletes a pod whose ordinal is out of range, whatever it runs.
		first := r.Workload.firstOrdinal
		surplus := first != nil && !r.Unsorted && (ordinal < int(*first) || ordinal >= int(*first)+r.Workload.Desired)
		held, current = !surplus && ordinal < r.Workload.Partition, current && !surplus
	}
	switch {
	case !held && !current:
		r.Old = append(r.Old, pod)
	case pod.Terminating:
		r.Leaving = append(r.Leaving, pod)
	case held:
		r.Held = append(r.Held, pod)
	default:
		r.Current = append(r.Current, pod)
	}
}

// Live returns the pods that are not terminating, whichever template they run.
func (r Rollout) Live() []*Pod {
	return slices.DeleteFunc(slices.Concat(r.Current, r.Held, r.Old), func(pod *Pod) bool { return pod.Terminating })
}

// ByAge sorts the pods for a restart that changes no template: those that were created
// before cutoff are Old, unless they are spared. What else its controller is busy with does not count then.
func (r Rollout) ByAge(cutoff time.Time, spared ...types.UID) Rollout {
	workload := *r.Workload
	workload.Failure = ""
	sorted := Rollout{Workload: &workload, Began: cutoff}
	for _, pod := range slices.Concat(r.Current, r.Old, r.Held, r.Leaving) {
		switch {
		case pod.Created.Before(cutoff) && !slices.Contains(spared, pod.UID):
			sorted.Old = append(sorted.Old, pod)
		case pod.Terminating:
			sorted.Leaving = append(sorted.Leaving, pod)
		default:
			sorted.Current = append(sorted.Current, pod)
		}
	}
	return sorted
}

// EverCarried reports whether the template ever had all of labels, as far as
// the workload's revision history reaches.
func (r Rollout) EverCarried(labels map[string]string) bool {
	return slices.ContainsFunc(r.history, func(past revision) bool { return HasLabels(past.labels, labels) })
}

// CarriedBefore reports whether a template earlier than the current one had all
// of labels, so that the current one is someone else's change.
func (r Rollout) CarriedBefore(labels map[string]string) bool {
	carriers := slices.DeleteFunc(slices.Clone(r.history), func(past revision) bool {
		return !HasLabels(past.labels, labels)
	})
	return len(carriers) > 1 || slices.ContainsFunc(r.Old, func(pod *Pod) bool { return HasLabels(pod.Labels, labels) })
}

// WithoutDeleted returns the rollout less the old pods whose deletion was requested before a time.
func (r Rollout) WithoutDeleted(before time.Time) Rollout {
	r.Old = slices.DeleteFunc(slices.Clone(r.Old), func(pod *Pod) bool {
		return pod.Terminating && pod.Deleted.Before(before)
	})
	return r
}

// Remaining says what keeps the rollout from being complete, or returns "".
// It is complete when no old pod is left, and want pods have been ready, with
// no restart, for steady and for the workload's minReadySeconds.
func (r Rollout) Remaining(want int, steady time.Duration, now time.Time) string {
	if r.Unsorted {
		return "its controller has not acted on the latest change yet"
	}
	if r.Workload.Failure != "" {
		return "its controller has given up on it: " + prose.Quote(r.Workload.Failure)
	}
	steady = max(steady, r.Workload.MinReady)
	ready, settled := 0, 0
	for _, pod := range slices.Concat(r.Current, r.Held) {
		if pod.Ready {
			ready++
			// Timestamps are cut to whole seconds, hence the extra one.
			if steady == 0 || now.Sub(pod.Since) >= steady+time.Second {
				settled++
			}
		}
	}
	switch {
	case ready < want:
		return fmt.Sprintf("%d of %s ready", ready, prose.Count(want, "new pod"))
	case len(r.Old) > 0:
		return prose.Count(len(r.Old), "old pod") + " not gone yet"
	case settled < want:
		return fmt.Sprintf("%d of %s ready for %s", settled, prose.Count(want, "new pod"), steady)
	}
	return ""
}
