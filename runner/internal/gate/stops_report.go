package gate

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/method"
)

// Stop says which restarts are held back, why, and what would let them go on.
type Stop struct {
	// Reach is source, namespace or cluster.
	Reach string `json:"reach"`
	// Namespace is empty if it holds in all of them.
	Namespace string `json:"namespace,omitempty"`
	// Workloads are those whose failed or blocked rollouts cause it.
	Workloads []checks.Object `json:"workloads"`
	Message   string          `json:"message"`
	Hint      string          `json:"hint"`
}

// Stops returns the stops that the last repairing run left in the ledger, the widest first. It needs no policy.
func Stops(histories map[checks.Object]ledger.History) (all []Stop) {
	var bySource []Stop
	s := newStops()
	for _, workload := range slices.SortedFunc(maps.Keys(histories), checks.Object.Compare) {
		history := histories[workload]
		if t, is := troubleOf(workload, history.Last()); is && history.Last().Breaker == ledger.Tripped {
			s.tripped = append(s.tripped, t)
		}
		if failed, found := history.Halt(); found {
			s.add(halt{Halt: failed})
			bySource = append(bySource, haltStop(halt{Halt: failed}, failed.Causes))
		}
		for _, attempt := range history.Ended() {
			if attempt.FailedOnCopy() {
				bySource = append(bySource, copyStop(workload, attempt))
			}
		}
	}
	if len(s.tripped) > 0 {
		all = append(all, breakerStop(s.tripped))
	}
	for _, namespace := range slices.Sorted(maps.Keys(s.failed)) {
		if stop, stopped := s.ofNamespace(namespace); stopped {
			all = append(all, stop)
		}
	}
	return append(all, bySource...)
}

// haltStop describes a halt as far as it concerns some sources.
func haltStop(h halt, concerned []ledger.Cause) Stop {
	causes := slices.DeleteFunc(slices.Clone(h.Causes), func(own ledger.Cause) bool {
		return !slices.ContainsFunc(concerned, func(c ledger.Cause) bool {
			return c.Source.Kind == own.Source.Kind && c.Source.Name == own.Source.Name
		})
	})
	stop := Stop{
		Reach: "source", Namespace: h.Workload.Namespace, Workloads: []checks.Object{h.Workload},
		Hint: haltCure(h, operatorResume(h.Workload)),
		Message: fmt.Sprintf("restarts for %s are halted, since %s failed: %s",
			sources(causes), method.Of(h.Workload, h.Attempt).String(), h.Failure.Message),
	}
	if slices.ContainsFunc(causes, func(cause ledger.Cause) bool { return cause.Fingerprint != nil }) {
		stop.Namespace = ""
	}
	return stop
}

// copyStop describes the halt of the copies that have not been corrected along with the one that failed.
func copyStop(workload checks.Object, failed ledger.Attempt) Stop {
	shared := slices.DeleteFunc(slices.Clone(failed.Causes), func(cause ledger.Cause) bool {
		return cause.Fingerprint == nil
	})
	return Stop{
		Reach: "source", Workloads: []checks.Object{workload},
		Message: fmt.Sprintf("restarts for %s are halted where it still has the content with which %s failed: %s",
			sources(shared), method.Of(workload, failed).String(), failed.Failure.Message),
		Hint: "correct each copy. If the cause lay elsewhere, " + operatorResume(workload),
	}
}

func namespaceStop(failed []checks.Object) Stop {
	namespace := failed[0].Namespace
	names := make([]string, len(failed))
	for i, workload := range failed {
		names[i] = workload.KindName()
	}
	return Stop{
		Reach: "namespace", Namespace: namespace, Workloads: failed,
		Message: fmt.Sprintf("all restarts are halted in namespace %s, "+
			"because the rollouts of %d of its workloads have failed: %s", namespace, len(failed), list(names)),
		Hint: namespaceCure("run driftmend resume -n " + namespace),
	}
}

func breakerStop(tripped []trouble) Stop {
	stop := Stop{Reach: "cluster"}
	namespaces := sets.New[string]()
	for _, t := range tripped {
		stop.Workloads = append(stop.Workloads, t.workload)
		namespaces.Insert(t.workload.Namespace)
	}
	stop.Message = fmt.Sprintf("all restarts are halted by restarts.breaker, "+
		"because rollouts failed or were blocked in %d namespaces within a short time: %s",
		namespaces.Len(), list(sets.List(namespaces)))
	stop.Hint = "mend what they have in common. To go on before they have recovered, run driftmend resume"
	return stop
}

// teamCure is what the team of a namespace can do about a halt.
func teamCure(h halt, namespace string) string {
	switch {
	case h.Workload.Namespace != namespace:
		return fmt.Sprintf("have the team of namespace %s correct its copy. If that is right as it is, %s%s",
			h.Workload.Namespace, askOperator, operatorResume(h.Workload))
	case h.gone:
		return "correct the source. If it is right as it is, " +
			askOperator + operatorResume(h.Workload)
	}
	return haltCure(h, resumeCommand(h.Workload, h.Attempt))
}

func haltCure(h halt, resume string) string {
	if h.Failure.Reason == ReasonIneffective {
		return "mend what keeps the new pods unhealthy, such as an injector, and " + resume
	}
	return "correct the source. If the cause lay elsewhere, " + resume
}

func namespaceCure(resume string) string {
	return "correct their sources. If the cause lay elsewhere, " + resume
}
