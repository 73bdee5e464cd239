package gate

import (
	"fmt"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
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
func (p *planner) nobodyCrashesOnIt(request Request) Decision {
	workload := request.Workload.Object
	if stake := stakeOf(request); !p.Canary || stake.loss == checks.LosesNothing || stake.volunteers == checks.Yes || p.retrying.Has(workload) {
		return Decision{}
	}
	for _, cause := range request.Causes {
		if p.isProven(request, cause) {
			continue
		}
		for _, user := range slices.SortedFunc(slices.Values(p.unwell[cause.Source]), checks.Object.Compare) {
			crashing := where(p.Workloads[user].Live(), func(pod *checks.Replica) bool { return pod.Created.After(cause.Changed) && p.isCrashing(pod) })
			// A crash after a restart of ours is judged with that attempt, and halts the source.
			if last := p.history(user).Last(); len(crashing) == 0 || hasVersion(last.Causes, cause) || last.State.Open() || p.retrying.Has(user) {
				continue
			}
			return Decision{
				Status: checks.Failed, Reason: ReasonSourceSuspect,
				Message: fmt.Sprintf("it is not restarted, since %s has got that value by itself, and its new pod %s is crashing", user, crashing[0].Name),
				Hint: fmt.Sprintf("correct %s. If the cause lies elsewhere, mend that pod, or have this workload try the value: kubectl -n %s annotate %s %s %s=true",
					cause.Source, workload.Namespace, workload.Kind.Lower(), workload.Name, checks.CanaryAnnotation),
			}
		}
	}
	return Decision{}
}

// isCrashing also holds in the moments in which a container is up between two crashes.
func (p *planner) isCrashing(pod *checks.Replica) bool {
	const upFor = 15 * time.Second
	return slices.ContainsFunc(pod.Containers, func(c checks.Container) bool {
		return c.CrashLooping || c.Refused || !c.Crashed.IsZero() && (!pod.Ready || p.Now.Sub(c.Started) < upFor)
	})
}

// afterReload has a sidecar try its new config in place first, since only that shows whether it would refuse it.
func (p *planner) afterReload(request Request) Decision {
	if !p.Workloads[request.Workload.Object].Reloading {
		return Decision{}
	}
	decision := pending(ReasonVerifying, "it waits until its sidecar has been given its new config, which a new pod would start with")
	decision.Wait = Briefly
	return decision
}
