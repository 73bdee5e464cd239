package gate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

// unwellUsers returns, by source, the workloads with a pod that has read its last change and is not well.
func unwellUsers(all map[checks.Object]WorkloadState) map[checks.Object][]checks.Object {
	users := map[checks.Object][]checks.Object{}
	for workload, state := range all {
		for _, source := range state.UnwellWith {
			if state.Err == nil {
				users[source] = append(users[source], workload)
			}
		}
	}
	return users
}

// nobodyCrashesOnIt keeps an untried value from a workload that it could hurt, while a pod that was
// made after the change, as by a drain, is crashing on it. That halts nothing, since the pod may have
// a fault of its own. A workload that would lose nothing still tries the value, and settles the matter.
func (a *admission) nobodyCrashesOnIt(request Request) Decision {
	workload := request.Workload
	stake := stakeOf(request)
	mayTryIt := stake.loss == apps.LosesNothing || stake.volunteers == checks.Yes || a.retrying.Has(workload)
	if !a.Canary || mayTryIt {
		return Decision{}
	}
	for _, cause := range request.Causes {
		if a.trials.isProven(request, cause) {
			continue
		}
		for _, user := range slices.SortedFunc(slices.Values(a.unwell[cause.Source]), checks.Object.Compare) {
			crashing := where(a.Workloads[user].Live(), func(pod *apps.Pod) bool {
				return pod.Created.After(cause.Changed) && isCrashing(pod, a.Now)
			})
			// A crash after a restart of ours is judged with that attempt, and halts the source.
			last := a.last(user)
			restartedByUs := hasVersion(last.Causes, cause) || last.State.Open() || a.retrying.Has(user)
			if len(crashing) == 0 || restartedByUs {
				continue
			}
			return Decision{
				Status: checks.Failed, Reason: ReasonSourceSuspect,
				Message: fmt.Sprintf("it is not restarted, since %s has got that value by itself, "+
					"and its new pod %s is crashing", user, crashing[0].Name),
				Hint: fmt.Sprintf("correct %s. If the cause lies elsewhere, mend that pod, or have this workload try the value: %s",
					cause.Source, strings.TrimPrefix(annotateCommand(workload, apps.CanaryAnnotation+"=true"), "run ")),
			}
		}
	}
	return Decision{}
}

// isCrashing reports whether a pod is crashing, even in the moments when a container is up between two crashes.
func isCrashing(pod *apps.Pod, now time.Time) bool {
	return slices.ContainsFunc(pod.Containers, func(c apps.Container) bool {
		crashedLately := !c.Crashed.IsZero() && (!pod.Ready || now.Sub(c.Started) < apps.ShortLife)
		return c.CrashLooping || c.Refused || crashedLately
	})
}
