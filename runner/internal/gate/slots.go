package gate

import (
	"fmt"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/turns"
)

// slots is the budget of restarts. A rollout that moves takes a slot from everyone, and
// one that stands still only from its own namespace.
type slots struct {
	*draft
	// moving counts all rollouts that move. movingIn counts those by namespace, and stillIn the ones that
	// stand still.
	moving            int
	movingIn, stillIn map[string]int
	// begun counts the restarts of this run, and those for which a slot is kept.
	begun turns.Spent
}

func newSlots(d *draft) *slots {
	s := &slots{draft: d, movingIn: map[string]int{}, stillIn: map[string]int{}, begun: d.plan.Begun.Clone()}
	for workload := range d.histories() {
		s.holdSlot(workload, 1)
	}
	return s
}

// holdSlot adds the slot of a workload's open attempt to the count, or with -1 takes it out.
func (s *slots) holdSlot(workload checks.Object, n int) {
	switch {
	case !s.isUnderWay(workload):
	case s.last(workload).Standstill != nil:
		s.stillIn[workload.Namespace] += n
	default:
		s.moving += n
		s.movingIn[workload.Namespace] += n
	}
}

// reserve counts a new attempt against the limits. It takes over the slot of an open one.
func (s *slots) reserve(workload checks.Object) {
	s.holdSlot(workload, -1)
	s.moving++
	s.movingIn[workload.Namespace]++
	s.begun[workload.Namespace]++
}

// ownStandstills counts the other rollouts that stand still in a workload's namespace.
func (s *slots) ownStandstills(workload checks.Object) int {
	if s.isUnderWay(workload) && s.last(workload).Standstill != nil {
		return s.stillIn[workload.Namespace] - 1
	}
	return s.stillIn[workload.Namespace]
}

// withinNamespaceBudget comes before the choice of canaries, so that no other namespace waits for one that cannot go.
func (s *slots) withinNamespaceBudget(request Request) Decision {
	if still := s.ownStandstills(request.Workload); s.MaxConcurrent > 0 && still >= s.MaxConcurrent {
		decision := pending(ReasonConcurrencyLimit,
			fmt.Sprintf("rollouts that stand still in its namespace take up restarts.maxConcurrent (%d)", s.MaxConcurrent))
		decision.Hint = "free those, which kubectl -n " + request.Workload.Namespace + " get pods shows; or " +
			askOperator + "raise the limit"
		return decision
	}
	return Decision{}
}

// begunBefore counts the restarts that restarts.maxPerRun holds against a namespace's next. A run that ends has
// all its requests at once, and namespaces take turns. In one that stays they come one by one, and a namespace
// must not find the budget gone because another came first.
func (s *slots) begunBefore(namespace string) int {
	if s.Until.IsZero() {
		return s.begun.Ahead(namespace)
	}
	return s.begun.Total()
}

func (s *slots) withinBudget(request Request) Decision {
	workload := request.Workload
	hasSlot := s.isUnderWay(workload) && s.last(workload).Standstill == nil
	switch {
	case s.MaxPerRun > 0 && s.begunBefore(workload.Namespace) >= s.MaxPerRun:
		return pending(ReasonRunLimit,
			fmt.Sprintf("this run has reached restarts.maxPerRun (%d), so it waits for the next", s.MaxPerRun))
	case s.MaxConcurrent > 0 && s.moving+s.ownStandstills(workload) >= s.MaxConcurrent && !hasSlot:
		return pending(ReasonConcurrencyLimit,
			fmt.Sprintf("it waits its turn under restarts.maxConcurrent (%d)", s.MaxConcurrent))
	}
	return Decision{}
}
