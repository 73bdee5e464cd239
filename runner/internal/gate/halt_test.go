package gate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

var (
	failedWorkload = checks.Object{Kind: checks.Deployment, Namespace: "shop", Name: "failed"}
	password       = ledger.Cause{
		Check: "revision", Input: checks.Input{Source: failedWorkload.Sibling(checks.Secret, "db"), Version: "1"},
	}
	settings = ledger.Cause{
		Check: "revision", Input: checks.Input{Source: failedWorkload.Sibling(checks.ConfigMap, "settings"), Version: "1"},
	}
)

// after returns the input of a run that follows a workload's attempt.
func after(last ledger.State, state WorkloadState) Input {
	attempt := ledger.Attempt{
		State: last, Pods: 1, Causes: []ledger.Cause{password, settings}, Labels: map[string]string{label: "1"},
		Failure: &ledger.Failure{Reason: ReasonRolloutFailed},
	}
	return Input{
		Now: time.Now(),
		Histories: map[checks.Object]ledger.History{
			failedWorkload: {Workload: failedWorkload, Attempts: []ledger.Attempt{attempt}},
		},
		Workloads: map[checks.Object]WorkloadState{failedWorkload: state}, Versions: map[SourceKey][]string{},
	}
}

func (in Input) change(workload checks.Object, change func(*WorkloadState)) {
	state := in.Workloads[workload]
	change(&state)
	in.Workloads[workload] = state
}

func (in Input) ask(request Request) {
	request.Workload = request.AsRead.Object
	in.change(request.Workload, func(s *WorkloadState) { s.Request = &request })
}

func rolledOut() WorkloadState {
	return (&model{Workload: apps.Workload{Object: failedWorkload, Desired: 1}}).state()
}

func TestARetryAnswersForTheSourcesThatDidNotChange(t *testing.T) {
	input, corrected := after(ledger.Halting, rolledOut()), settings
	corrected.Version = "2"
	input.Versions[KeyOf(password)], input.Versions[KeyOf(settings)] = []string{"1"}, []string{"2"}
	input.ask(Request{
		AsRead: rolledOut().Workload, Causes: []ledger.Cause{corrected},
		Restart: checks.Restart{Labels: map[string]string{label: "2"}},
	})

	plan := Decide(DefaultPolicy(), input)

	require.Len(t, plan.Begin, 1)
	assert.ElementsMatch(t, []ledger.Cause{password, corrected}, plan.Begin[0].Attempt.Causes)
}

func TestAHaltOnSourcesThatThisRunDoesNotSee(t *testing.T) {
	deleted := rolledOut()
	deleted.Workload.Deleting = true
	recorded := checks.Records{password.Source: []byte("{}")}
	for name, test := range map[string]struct {
		state    WorkloadState
		recorded checks.Records
		lifted   bool
	}{
		"the workload is well without them": {rolledOut(), recorded, true},
		"it is gone, and so are they":       {deleted, nil, true},
		"it is gone, and others use them":   {deleted, recorded, false},
	} {
		input := after(ledger.Halting, test.state)
		input.Recorded = test.recorded
		state := Decide(DefaultPolicy(), input).Histories[failedWorkload].Last().State
		assert.Equal(t, test.lifted, state == ledger.Closed, name)
	}
}

func TestAnotherChecksRestart(t *testing.T) {
	certificate := ledger.Cause{
		Check: "ca-bundle", Input: checks.Input{Source: failedWorkload.Sibling(checks.Secret, "tls")},
	}
	input := after(ledger.Reverted, rolledOut())
	input.ask(Request{AsRead: rolledOut().Workload, Causes: []ledger.Cause{certificate}})
	assert.Len(t, Decide(DefaultPolicy(), input).Begin, 1, "an old revert of other labels does not hold it")

	input.change(failedWorkload, func(s *WorkloadState) { s.Unstartable = checks.ReasonSourceMissing })
	assert.Equal(t, checks.ReasonSourceMissing, Decide(DefaultPolicy(), input).Decisions[failedWorkload].Reason)
}
