package gate

import (
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/turns"
)

// Input is all that a plan rests on.
type Input struct {
	Now time.Time
	// Until is when the run must end. It is zero for a run with no time limit.
	Until     time.Time
	Histories map[checks.Object]ledger.History
	// Landed holds the workloads whose last attempt is still stored as intended, and whose write is known
	// to have landed.
	Landed sets.Set[checks.Object]
	// Workloads holds those to decide about. An open attempt of any other keeps its
	// slot, and a halt of any other stays in force.
	Workloads map[checks.Object]WorkloadState
	// Whole is set if Workloads has every request that the config's namespaces hold.
	Whole bool
	// Undecided holds the workloads that this run follows, and has no news of.
	Undecided sets.Set[checks.Object]
	// Outdated holds the requests that are left out of Workloads until they have been observed again.
	Outdated []Request
	// Installed holds the limits of the installations that share the ledger, unless InstalledErr says why they
	// are not known.
	Installed    []Limits
	InstalledErr error
	// Behind holds, for each workload that a request must follow, the sources that it has yet to take.
	Behind map[checks.Object][]SourceKey
	// Versions lists the versions of each source that this run has seen, in order.
	Versions map[SourceKey][]string
	// Checks names the checks of this run.
	Checks []string
	// Recorded holds the sources that some workload still refers to.
	Recorded checks.Records
	// HistoryBytes, if set, returns how much of ledger.HistoryShare a namespace has taken.
	HistoryBytes func(namespace string) int
	// Begun counts the restarts of this run that have landed, or may have.
	Begun turns.Spent
	// TrustSettling is set while a repair of a caBundle has yet to take effect.
	TrustSettling bool
	// Hold, if set, is the decision on every request that nothing else stops.
	Hold *Decision
	// Foretell, beside Hold, also asks what would keep each request waiting without it.
	Foretell bool
	// AnyTime passes over all windows, the hourly cap, and the time that sources get to settle.
	AnyTime bool
	// Only says what may be restarted.
	Only Target
}

// Target narrows a run to one workload, to the users of one source, or to both. The zero value is everything.
type Target struct {
	Workload checks.Object
	Source   conf.SourceRef
}

// Includes reports whether the restart of a workload for some causes is within the target.
func (t Target) Includes(workload checks.Object, causes []ledger.Cause) bool {
	fromSource := func(cause ledger.Cause) bool { return t.IsSource(cause.Source) }
	return (t.Workload.Name == "" || t.Workload == workload) &&
		(t.Source.Name == "" || slices.ContainsFunc(causes, fromSource))
}

// IsSource reports whether an object has the kind and name of the target's source.
func (t Target) IsSource(object checks.Object) bool { return object == t.Source.In(object.Namespace) }

func (t Target) String() string {
	if t.Workload.Name != "" {
		return t.Workload.String()
	}
	return "the users of " + t.Source.String()
}

// SourceKey is a source as one check sees it. Each check counts versions its own way.
type SourceKey struct {
	Check  string
	Source checks.Object
}

// KeyOf returns the source of a cause.
func KeyOf(cause ledger.Cause) SourceKey { return SourceKey{cause.Check, cause.Source} }

// WorkloadState is what a run knows of one workload.
type WorkloadState struct {
	// Rollout is its pods, unless Err says why they could not be read.
	apps.Rollout
	Err error
	// Namespace is its own, unless NamespaceErr says why that could not be read.
	Namespace    apps.Namespace
	NamespaceErr error
	RestartFindings
	// OwnAttempt is set if this run has begun its last attempt, which Input.Begun then counts.
	OwnAttempt bool
	// WasComplete is set if its rollout was complete at the previous observation too.
	WasComplete bool
	Clues       Clues
	// EvictionErr is why the last pod in Plan.Evict could not be evicted.
	EvictionErr error
}

// Clues is what Events and Nodes say about a rollout that stands still.
type Clues struct {
	// Warnings holds the latest warning about the workload and each of its pods, by UID.
	Warnings map[types.UID]Warning
	// Nodes holds, for each node that could be read, why it is down, or "" if it is not.
	Nodes map[string]string
	// Unread says what could not be read.
	Unread string
}

// Warning is an Event.
type Warning struct {
	Reason, Message string
	At              time.Time
}

// RestartFindings is what the checks' findings say about restarting a workload.
type RestartFindings struct {
	// Request is nil unless a check asks for a restart now.
	Request *Request
	// RetryPending is set if a restart's write failed, and will be asked for again after a pause.
	RetryPending bool
	Unhealthy    []UnhealthyFinding
	// Unstartable, if set, is why new pods could not start, or would be worse than the old.
	Unstartable checks.Reason
	// Reloading is set while a step that may be refused has yet to be tried on one of its sidecars.
	Reloading bool
	// UnwellWith, Redirected and Rescue are as in checks.Finding.
	UnwellWith, Redirected []checks.Object
	Rescue                 *checks.Rescue
	// Behind holds the sources of which its pods have old values. One with no Source
	// means that the check cannot tell.
	Behind []SourceKey
}

// UnhealthyFinding is what a check finds wrong with a workload.
type UnhealthyFinding struct {
	Check string
	// Pod is empty if it is about no one pod.
	Pod string
	// Restart is set if nothing short of a restart is left to try.
	Restart bool
}

// lastsUntil reports whether the run will still be there at a time.
func (in Input) lastsUntil(at time.Time) bool { return in.Until.IsZero() || at.Before(in.Until) }

// gone reports whether the workload of an attempt no longer exists.
func (s WorkloadState) gone(attempt ledger.Attempt) bool {
	return s.absent() || s.Err == nil && s.Workload.UID != attempt.UID
}

// absent reports whether a workload has been deleted, and no other has taken its name.
func (s WorkloadState) absent() bool {
	return apierrors.IsNotFound(s.Err) || s.Err == nil && s.Workload.Deleting
}
