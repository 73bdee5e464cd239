package gate

import (
	"fmt"
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// While a source is halted, new pods may get its last good copy in its place. Such a pod proves nothing about
// the source, and no restart can try the source for as long as that lasts.

func isOnCopy(pod *apps.Pod, causes []ledger.Cause) bool {
	return slices.ContainsFunc(causes, func(cause ledger.Cause) bool { return pod.IsOnCopyOf(cause.Source) })
}

func anyOnCopy(pods []*apps.Pod, causes []ledger.Cause) bool {
	return slices.ContainsFunc(pods, func(pod *apps.Pod) bool { return isOnCopy(pod, causes) })
}

// afterRedirect holds back a restart whose halt has ended, until its new pods would get the source again.
func (a *admission) afterRedirect(request Request) Decision {
	for _, cause := range request.Causes {
		if slices.Contains(a.Workloads[request.Workload].Redirected, cause.Source) {
			decision := pending(ReasonVerifying, "it waits until its new pods no longer get the copy of "+cause.Source.String())
			decision.Hint = "if that lasts, see the finding about " + cause.Source.String()
			return decision
		}
	}
	return Decision{}
}

// rescueDownPods evicts the pods that are down on a halted value, and would come back on its copy. They
// serve nothing, so that waits for no window and takes no slot.
func (s *halts) rescueDownPods() {
	for workload, state := range s.Workloads {
		if state.Rescue == nil || state.Err != nil || state.NamespaceErr != nil || s.plan.Evict[workload] != nil {
			continue
		}
		cause := ledger.Cause{Input: checks.Input{Source: state.Rescue.Source}}
		down := where(state.Live(), func(pod *apps.Pod) bool { return pod.UID == state.Rescue.Pod })
		h, isHalted := s.of(cause.Source)
		allowed := s.teams.objection(state).Status == "" && s.Only.Includes(workload, []ledger.Cause{cause})
		if len(down) == 0 || !isHalted || h.recovering || !allowed {
			continue
		}
		s.plan.Evict[workload] = down[0]
		if decision := s.plan.Decisions[workload]; state.EvictionErr != nil {
			decision.Evidence = prose.Clauses(decision.Evidence, fmt.Sprintf(
				"pod %s could not be evicted, and comes back on the last good copy if you delete it: %s",
				down[0].Name, prose.Quote(state.EvictionErr.Error())))
			s.plan.Decisions[workload] = decision
		}
	}
}

// StandingOf says what the restarts in a ledger have shown of one version of a source. content is as in
// checks.Restart.
func StandingOf(histories map[checks.Object]ledger.History, asked ledger.Cause, content []byte) (s checks.Standing) {
	request := Request{Restart: checks.Restart{Contents: map[checks.Object][]byte{asked.Source: content}}}
	isAlike := func(cause ledger.Cause) bool {
		return cause.Source != asked.Source && cause.Source.Anywhere() == asked.Source.Anywhere() &&
			matches(cause.Fingerprint, request, asked)
	}
	for _, history := range histories {
		for i, attempt := range history.Attempts {
			isLast := i == len(history.Attempts)-1
			switch {
			case attempt.FailedOnCopy() && slices.ContainsFunc(attempt.Causes, isAlike):
				s.Halted = true
			case !hasVersion(attempt.Causes, asked):
			case attempt.State == ledger.Done:
				s.Ended = latest(s.Ended, attempt.Ended)
			case isLast && attempt.State.Open():
				s.UnderWay = true
			case isLast && attempt.State == ledger.Halting:
				s.Halted = true
				for _, cause := range attempt.Causes {
					if cause.Check == asked.Check {
						s.With = append(s.With, cause.Input)
					}
				}
			}
		}
	}
	return s
}
