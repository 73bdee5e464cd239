package gate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

var (
	hairTrigger = Policy{Deadline: time.Minute, Probation: time.Hour, Breaker: Breaker{Namespaces: 1, Within: time.Hour}}
	bystander   = checks.Object{Kind: checks.Deployment, Namespace: "elsewhere", Name: "bystander"}
)

// add gives the input a healthy workload that asks for a restart.
func (in Input) add(object checks.Object, request Request) {
	m := &model{Workload: apps.Workload{Object: object, Desired: 1}}
	in.Workloads[object], request.AsRead, request.Labels = m.state(), &m.Workload, map[string]string{label: "2"}
	in.ask(request)
}

func causeIn(namespace, version string) ledger.Cause {
	cause := password
	cause.Source.Namespace, cause.Version = namespace, version
	return cause
}

func TestTheServerOfAFailedClientPassesTheBreaker(t *testing.T) {
	input := after(ledger.Halting, rolledOut())
	corrected := causeIn("shop", "2")
	server := failedWorkload.Sibling(checks.Deployment, "server")
	input.Versions[KeyOf(password)] = []string{"2"}
	input.Behind = map[checks.Object][]SourceKey{server: {KeyOf(password)}}
	input.add(failedWorkload, Request{
		Causes: []ledger.Cause{corrected}, Restart: checks.Restart{After: []checks.Object{server}},
	})
	input.add(server, Request{Causes: []ledger.Cause{corrected}})
	input.add(bystander, Request{Causes: []ledger.Cause{causeIn("elsewhere", "1")}})

	decisions := Decide(hairTrigger, input).Decisions

	assert.Equal(t, ReasonRollingOut, decisions[server].Reason)
	assert.Equal(t, ReasonAwaitingPredecessor, decisions[failedWorkload].Reason)
	assert.Equal(t, ReasonHalted, decisions[bystander].Reason)
}

func TestADeletedWorkloadHaltsOnlyItsSource(t *testing.T) {
	deleted, sibling := rolledOut(), failedWorkload.Sibling(checks.Deployment, "sibling")
	deleted.Workload.Deleting = true
	input := after(ledger.Halting, deleted)
	input.Versions[KeyOf(password)] = []string{"1"}
	input.add(sibling, Request{Causes: []ledger.Cause{password}})
	input.add(bystander, Request{Causes: []ledger.Cause{causeIn("elsewhere", "1")}})

	decisions := Decide(hairTrigger, input).Decisions

	assert.Equal(t, ReasonHalted, decisions[sibling].Reason)
	assert.Equal(t, ReasonRollingOut, decisions[bystander].Reason)
}

func TestThoseBehindAHaltKnowWhenItLifts(t *testing.T) {
	input, sibling := after(ledger.Halting, rolledOut()), failedWorkload.Sibling(checks.Deployment, "sibling")
	input.Workloads[failedWorkload].Current[0].Since = input.Now
	input.Versions[KeyOf(password)] = []string{"1"}
	input.add(sibling, Request{Causes: []ledger.Cause{password}})

	assert.Equal(t, input.Now.Add(time.Hour+time.Second), Decide(hairTrigger, input).Decisions[sibling].Due)
}

func TestContentOfASharedSourceThatHasFailed(t *testing.T) {
	policy := Policy{
		Deadline: time.Minute, Canary: true, SharedSources: []conf.SourceRef{{Kind: checks.Secret, Name: "db"}},
	}
	copyWith := func(namespace, content string) Request {
		cause := causeIn(namespace, "1")
		return Request{
			Causes:  []ledger.Cause{cause},
			Restart: checks.Restart{Contents: map[checks.Object][]byte{cause.Source: []byte(content)}},
		}
	}
	for content, want := range map[string]checks.Reason{"bad": ReasonHalted, "corrected": ReasonRollingOut} {
		deleted := rolledOut()
		deleted.Workload.Deleting = true
		input := after(ledger.Halting, deleted)
		input.Whole = true
		cause := &input.Histories[failedWorkload].Attempts[0].Causes[0]
		cause.Fingerprint = fingerprint(make([]byte, saltSize), copyWith("shop", "bad"), password)
		input.add(bystander, copyWith(bystander.Namespace, content))

		plan := Decide(policy, input)

		assert.Equal(t, want, plan.Decisions[bystander].Reason, "its only user is deleted, and another copy is %s", content)
		assert.Equal(t, want == ReasonHalted, len(Stops(plan.Histories)) == 1, "status agrees")
	}
}

func TestATeamsOwnChangeCannotHaltASharedSourceThatIsProven(t *testing.T) {
	policy := Policy{
		Deadline: time.Minute, Canary: true, SharedSources: []conf.SourceRef{{Kind: checks.Secret, Name: "db"}},
	}
	input := after(ledger.Done, rolledOut())
	attempt := &input.Histories[failedWorkload].Attempts[0]
	attempt.Canary = true
	attempt.Causes = []ledger.Cause{password}
	input.add(failedWorkload.Sibling(checks.Deployment, "sibling"), Request{Causes: []ledger.Cause{password, settings}})

	plan := Decide(policy, input)

	require.Len(t, plan.Begin, 1)
	assert.Nil(t, plan.Begin[0].Attempt.Causes[0].Fingerprint)
}
