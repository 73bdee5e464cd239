package gate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// lostWrite is an input with one slot, just after the reply to the restart of
// the second of two workloads was lost. That write may yet land.
func lostWrite(t *testing.T) (input Input, lost Start) {
	f := newFixture(2, Policy{})
	input = Input{Now: f.now, Workloads: map[checks.Object]WorkloadState{}}
	ask := func(m *model) {
		input.Workloads[m.Object] = m.state()
		input.ask(NewRequest(checks.Finding{Check: "sidecar"}, checks.Restart{Inputs: []checks.Input{f.input}}, &m.Workload))
	}
	ask(f.members[1])
	first := Decide(oneSlot, input)
	require.Len(t, first.Begin, 1)
	ask(f.members[0])
	input.Now, input.Histories = f.now.Add(time.Second), first.Histories
	input.change(f.members[1].Object, func(s *WorkloadState) { s.OwnAttempt = true })
	return input, first.Begin[0]
}

var oneSlot = Policy{MaxConcurrent: 1, Deadline: time.Minute}

func TestAWriteThatMayYetLandIsRepeatedAsItWasInItsOwnSlot(t *testing.T) {
	input, lost := lostWrite(t)

	plan := Decide(oneSlot, input)

	require.Len(t, plan.Begin, 1)
	assert.Equal(t, lost.Workload, plan.Begin[0].Workload)
	assert.Equal(t, lost.Attempt.Labels, plan.Begin[0].Attempt.Labels, "either write must pass for the attempt")
}

func TestAWriteThatHasLandedAndIsNotShownWasReverted(t *testing.T) {
	input, lost := lostWrite(t)
	input.Landed = sets.New(lost.Workload)

	plan := Decide(oneSlot, input)

	assert.Equal(t, ledger.Reverted, plan.Histories[lost.Workload].Last().State)
	assert.Equal(t, ReasonReverted, plan.Decisions[lost.Workload].Reason)
}

func TestAWriteThatMayYetLandKeepsItsSlotThroughTheBackoff(t *testing.T) {
	input, lost := lostWrite(t)
	workload := lost.Workload
	repeat := input.Workloads[workload].Request
	input.change(workload, func(s *WorkloadState) { s.Request, s.RetryPending = nil, true })

	for range 3 {
		plan := Decide(oneSlot, input)
		assert.Empty(t, plan.Begin)
		assert.Empty(t, plan.Histories)
		assert.NotContains(t, plan.Decisions, workload, "the failed write speaks for itself")
	}
	input.change(workload, func(s *WorkloadState) { s.Request, s.RetryPending = repeat, false })
	input.Begun = map[string]int{workload.Namespace: 1}
	plan := Decide(Policy{MaxPerRun: 1, Deadline: time.Minute}, input)

	require.Len(t, plan.Begin, 1, "the two writes are one restart")
	assert.Equal(t, lost.Attempt.Labels, plan.Begin[0].Attempt.Labels)
}
