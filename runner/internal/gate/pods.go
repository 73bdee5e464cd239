package gate

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/kubectl"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/method"
)

// newPods returns the pods of a sorted rollout that the attempt has made.
func newPods(how method.Method, rollout apps.Rollout) []*apps.Pod {
	return where(rollout.Current, func(pod *apps.Pod) bool {
		return !rollout.Unsorted && (how.Extent() != method.OnePod || how.Made(pod))
	})
}

// usersOf returns the new pods in which a container that reads the attempt's causes
// has been started. Only those can be evidence against the causes.
func usersOf(attempt ledger.Attempt, newPods []*apps.Pod) []*apps.Pod {
	return where(newPods, func(pod *apps.Pod) bool {
		return !isOnCopy(pod, attempt.Causes) && slices.ContainsFunc(pod.Containers, func(c apps.Container) bool {
			return gotValues(c) && (len(attempt.Readers) == 0 || slices.Contains(attempt.Readers, c.Name))
		})
	})
}

// gotValues reports whether a container has been given its values, even if one of them keeps it from starting.
func gotValues(c apps.Container) bool { return !c.Started.IsZero() || c.CrashLooping || c.Refused }

// leftBehind returns the unready pods that a failed roll of ours made, and that a later one
// has outdated, if the workload's controller replaces nothing until they turn ready.
func leftBehind(history ledger.History, rollout apps.Rollout) []*apps.Pod {
	w := rollout.Workload
	waitsForUnready := w.RestartBy == apps.ByRestartAt || w.RestartBy == apps.ByLabel && w.Kind == checks.StatefulSet
	if !waitsForUnready {
		return nil
	}
	return where(rollout.Old, func(pod *apps.Pod) bool {
		return isLive(pod) && !pod.Ready && madeByFailedRoll(history, pod)
	})
}

// madeByFailedRoll reports whether a failed roll made a pod. That includes a roll whose source was corrected
// before it had time to fail.
func madeByFailedRoll(history ledger.History, pod *apps.Pod) bool {
	return slices.ContainsFunc(history.Attempts, func(a ledger.Attempt) bool {
		how := method.Of(history.Workload, a)
		return (a.Failure != nil || a.State.Open()) && how.Extent() != method.OnePod && how.Made(pod)
	})
}

// isStuck reports whether a StatefulSet would replace nothing, as it waits for a pod that is not ours to evict.
func isStuck(history ledger.History, rollout apps.Rollout) bool {
	blocks := func(pod *apps.Pod) bool { return !pod.Ready && !madeByFailedRoll(history, pod) }
	rollsInOrder := rollout.Workload.Ordered && rollout.Workload.RestartBy == apps.ByLabel
	return rollsInOrder && slices.ContainsFunc(rollout.Live(), blocks)
}

// firstCrash returns nil if no container is crash-looping.
func firstCrash(pods []*apps.Pod) (*apps.Pod, apps.Container) {
	for _, pod := range pods {
		for _, container := range pod.Containers {
			if container.CrashLooping {
				return pod, container
			}
		}
	}
	return nil, apps.Container{}
}

func crashIn(pods []*apps.Pod) string {
	pod, container := firstCrash(pods)
	if pod == nil {
		return ""
	}
	crash := fmt.Sprintf("container %s of the new pod %s is crash-looping", container.Name, pod.Name)
	if container.ExitCode != 0 {
		crash += fmt.Sprintf(" (exit code %d)", container.ExitCode)
	}
	return crash
}

// whoAndWhy says who made the changes with which an attempt failed, and how to see why, while its pod is there.
func whoAndWhy(failed ledger.Attempt, pods []*apps.Pod) string {
	var changes []string
	for _, cause := range failed.Causes {
		if cause.Source.Kind.IsSource() && !cause.Changed.IsZero() {
			changes = append(changes, fmt.Sprintf("%s was written by %s at %s",
				cause.Source, cmp.Or(prose.Quote(cause.Writer), "someone"), prose.Time(cause.Changed)))
		}
	}
	logs := ""
	if pod, container := firstCrash(pods); pod != nil {
		logs = kubectl.LastLog(pod.Object, container.Name) + " shows why it fails"
	}
	return prose.Clauses(list(changes), logs)
}

// refusalIn says which container of a pod cannot be created, if any. It leaves out Kubernetes' message,
// which may quote a value.
func refusalIn(pod *apps.Pod) string {
	if i := slices.IndexFunc(pod.Containers, func(c apps.Container) bool { return c.Refused }); i >= 0 {
		return fmt.Sprintf("container %s of the new pod %s cannot be created with its values, as %s shows",
			pod.Containers[i].Name, pod.Name, kubectl.Command("describe", pod.Object))
	}
	return ""
}

func whyUnready(pod *apps.Pod) string {
	return cmp.Or(refusalIn(pod), "the new pod "+pod.Name+" has started, and stays unready")
}

func where(pods []*apps.Pod, keep func(*apps.Pod) bool) []*apps.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *apps.Pod) bool { return !keep(pod) })
}

func isLive(pod *apps.Pod) bool    { return !pod.Terminating }
func isUnready(pod *apps.Pod) bool { return !pod.Ready }

func ready(pods []*apps.Pod) int { return len(pods) - len(where(pods, isUnready)) }

func anyRunning(pods []*apps.Pod) bool {
	return slices.ContainsFunc(pods, func(pod *apps.Pod) bool { return pod.Running })
}
