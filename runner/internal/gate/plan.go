package gate

import (
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/turns"
)

// Plan is what the gate has decided.
type Plan struct {
	// Histories have changed, and must be stored before anything in Begin is written.
	Histories map[checks.Object]ledger.History
	Begin     []Start
	// Evict holds, by workload, the next pod of a restart by eviction, one that a failed roll has left in
	// the way of its correction, or one that would come back on a last good copy.
	Evict map[checks.Object]*apps.Pod
	// Watch holds the canaries on probation whose change others are taking now.
	Watch     []checks.Object
	Decisions map[checks.Object]Decision
	// Begun is Input.Begun once the plan is carried out.
	Begun turns.Spent
}

// Start is a restart that may begin.
type Start struct {
	Request
	Attempt *ledger.Attempt
}

// Decision is the state of a workload's restart. With no Status it leaves the
// findings as they are; Fixed means that an attempt has just ended well.
type Decision struct {
	Status        checks.Status
	Reason        checks.Reason
	Message, Hint string
	// Evidence, if set, is added to the finding's own.
	Evidence string
	// Err is why the workload could not be followed.
	Err error
	// Attempt is set if the decision is about one, and not about a request.
	Attempt *ledger.Attempt
	// AboutPods is set if it is about neither, but about pods that run on a halted value.
	AboutPods bool
	Wait      Wait
	Next      Next
	// Due, unless zero, is when the clock alone will change the decision.
	Due time.Time
	// Forecast is set under Input.Foretell, if a run that restarts pods would have the request wait.
	Forecast *Decision
}

// Wait says whether a run should go on for the sake of a decision or a finding.
type Wait int

// The kinds of wait.
const (
	NoWait Wait = iota
	ForRollout
	// Briefly is a wait that even a run that skips rollouts makes.
	Briefly
)

// Next says what a workload needs for its decision to move on.
type Next int

const (
	// Queued needs no observation of the workload: only time, or the progress of others.
	Queued Next = iota
	// Poll needs one observation after another, as its pods are changing.
	Poll
	// PollComplete is Poll for a rollout whose pods are all there.
	PollComplete
	// ObserveNow needs one observation at once, as its turn has come and its findings are old.
	ObserveNow
	// Ended needs nothing: the attempt is over, and no later plan will decide about it.
	Ended
)

// Polls reports whether a rollout is under way.
func (n Next) Polls() bool { return n == Poll || n == PollComplete }

func pending(reason checks.Reason, message string) Decision {
	return Decision{Status: checks.Pending, Reason: reason, Message: message}
}

// briefly is pending for a wait of a few seconds, which any run sits out.
func briefly(reason checks.Reason, message string) Decision {
	return Decision{Status: checks.Pending, Reason: reason, Message: message, Wait: Briefly}
}
