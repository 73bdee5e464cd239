package ledger

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

// The types of this file are stored in users' clusters, so the names of their JSON fields must stay. Format 2
// added optional fields to format 1. A field that is called a hint needs no new format: a release that does
// not know it may drop it, and every rule works without it.

// History is the recent restarts of one workload, the oldest first.
type History struct {
	Workload checks.Object `json:"workload"`
	Attempts []Attempt     `json:"attempts"`
}

// Attempt is one restart of a workload. Labels, Eviction and ByAge are how it is made, which package method reads.
type Attempt struct {
	At    time.Time `json:"at"`
	State State     `json:"state"`
	// UID is the workload's.
	UID types.UID `json:"uid"`
	// Summary says why it was made.
	Summary string  `json:"summary"`
	Causes  []Cause `json:"causes"`
	// Labels say which content it is for. They are put on the pod template, unless ByAge is set.
	Labels map[string]string `json:"labels,omitempty"`
	// Eviction is set, in place of Labels, if it evicts one pod.
	Eviction *Eviction `json:"eviction,omitempty"`
	// Pods is the number of pods that must be ready afterwards.
	Pods int `json:"pods"`
	// Canary is set if it must soak, and others with its causes wait for it.
	Canary bool `json:"canary,omitempty"`
	// WasCrashing is set if its pods were down before it, so that a failure halts nothing.
	WasCrashing bool `json:"wasCrashing,omitempty"`
	// Recheck names the checks that must find the new pods healthy.
	Recheck []string `json:"recheck,omitempty"`
	// Failure is set if it ever failed.
	Failure *Failure `json:"failure,omitempty"`
	// Readers names the containers that read its causes. Empty means any.
	Readers  []string `json:"readers,omitempty"`
	Progress Progress `json:"progress,omitzero"`
	// Standstill is set while it is blocked, or has not moved for minutes.
	Standstill *Standstill `json:"standstill,omitempty"`
	Steady     Steady      `json:"steady,omitzero"`
	// Ended is when it was seen to be done. Its probation counts from then.
	Ended   time.Time   `json:"ended,omitzero"`
	Breaker BreakerRole `json:"breaker,omitempty"`
	// ByAge is set if it replaces pods without changing their template.
	ByAge *ByAge `json:"byAge,omitempty"`
	// Resume is a digest of the workload's annotation driftmend.io/resume, from when
	// it began or failed. Any other value asks for its halt to be lifted.
	Resume string `json:"resume,omitempty"`
	// CappedUntil is a hint. It is set while the hourly cap holds back the restart that is to follow.
	CappedUntil time.Time `json:"cappedUntil,omitzero"`
}

// ByAge is a restart of the pods that were created before a time.
type ByAge struct {
	Method apps.RestartMethod `json:"method"`
	Cutoff time.Time          `json:"cutoff"`
	// Template is the hash of the pod template, by which someone else's deploy is noticed.
	Template string `json:"template"`
	// Size is set for an owner, of which nothing says how many pods it should have. It is how many it had.
	Size int `json:"size,omitempty"`
	// Spared holds the pods of an owner that stay, although they are older than Cutoff.
	Spared []types.UID `json:"spared,omitempty"`
}

// Progress is the furthest that an attempt was seen to have come. It is noted now
// and then, so that a pod which turns ready again and again cannot pass for progress.
type Progress struct {
	At time.Time `json:"at"`
	// Ready is the number of new pods that were ready.
	Ready int `json:"ready"`
}

// Standstill is a rollout that does not move.
type Standstill struct {
	// Since is when it last did.
	Since time.Time `json:"since"`
	// Obstacle is what blocks it, and Cure what would free it. Both are empty
	// if it waits for new pods that have started.
	Obstacle string `json:"obstacle,omitempty"`
	Cure     string `json:"cure,omitempty"`
}

// Steady says since when all of an attempt's pods have been ready.
type Steady struct {
	// Seen is when driftmend first saw that, by its own clock.
	Seen time.Time `json:"seen"`
	// ReadySince is the same by their nodes' clocks. It serves only to notice an interruption.
	ReadySince time.Time `json:"readySince"`
}

// BreakerRole is an attempt's part in stopping a namespace or the cluster.
type BreakerRole string

const (
	// Tripped attempts are the failed or blocked ones that have tripped the breaker.
	Tripped BreakerRole = "tripped"
	// Excused ones stop nothing but their own sources: their workload is gone, or they were blocked when
	// someone resumed restarts.
	Excused BreakerRole = "excused"
)

// Blocked reports whether the attempt is open, and stands still through no fault of its causes.
func (a Attempt) Blocked() bool {
	return a.State.Open() && a.Standstill != nil && a.Standstill.Obstacle != ""
}

// Size is ByAge.Size, or 0.
func (a Attempt) Size() int { return ptr.Deref(a.ByAge, ByAge{}).Size }

// FailedOnCopy reports whether the attempt's failure counts against the content of a shared source.
func (a Attempt) FailedOnCopy() bool {
	hasFingerprint := func(cause Cause) bool { return cause.Fingerprint != nil }
	return a.Failure != nil && !a.WasCrashing && slices.ContainsFunc(a.Causes, hasFingerprint)
}

// State is how far an attempt has come.
type State string

// The states of an attempt.
const (
	// Intended is recorded before the write, which may or may not have landed.
	Intended State = "intended"
	Rolling  State = "rolling"
	Done     State = "done"
	// Halting is a failure that holds back every restart for its causes.
	Halting State = "halting"
	// Reverted means that someone took the labels off before it was done.
	Reverted State = "reverted"
	// Closed ended with no verdict: it was superseded or resumed, its workload
	// was paused or deleted, or something else is to blame for its state.
	Closed State = "closed"
)

// Open reports whether the attempt may be replacing pods now.
func (s State) Open() bool { return s == Intended || s == Rolling }

// Cause is a version of a source, as one check counts versions.
type Cause struct {
	Check string `json:"check"`
	checks.Input
	// Fingerprint is set for a source that has copies in other namespaces. It is a salt
	// and a salted digest of the content, by which a copy is known to be alike.
	Fingerprint []byte `json:"fingerprint,omitempty"`
}

// Eviction is the pod that an attempt evicts.
type Eviction struct {
	Pod string    `json:"pod"`
	UID types.UID `json:"uid"`
	// Youngest is when the workload's youngest pod was created. Later ones are
	// replacements.
	Youngest time.Time `json:"youngest"`
}

// Failure is why an attempt failed.
type Failure struct {
	At      time.Time     `json:"at"`
	Reason  checks.Reason `json:"reason"`
	Message string        `json:"message"`
}

// Last returns the latest attempt, or the zero one.
func (h History) Last() Attempt {
	if len(h.Attempts) == 0 {
		return Attempt{}
	}
	return h.Attempts[len(h.Attempts)-1]
}

// WithoutLast returns the history less its latest attempt.
func (h History) WithoutLast() History {
	h.Attempts = slices.Clip(h.Attempts[:len(h.Attempts)-1])
	return h
}

// With returns the history with a further attempt.
func (h History) With(attempt Attempt) History {
	h.Attempts = append(slices.Clip(h.Attempts), attempt)
	return h
}

// WithLast returns the history with its latest attempt replaced.
func (h History) WithLast(attempt Attempt) History { return h.WithoutLast().With(attempt) }

// WithLastIn returns the history with its latest attempt in another state.
func (h History) WithLastIn(state State) History {
	last := h.Last()
	last.State = state
	return h.WithLast(last)
}

// NotAfter replaces the dates that lie beyond limit by now, and reports whether there were any.
func (h History) NotAfter(limit, now time.Time) (corrected History, found bool) {
	for i, attempt := range h.Attempts {
		for _, date := range []*time.Time{&attempt.At, &attempt.Progress.At, &attempt.Steady.Seen, &attempt.Ended} {
			if date.After(limit) {
				*date, found = now, true
				h.Attempts = slices.Clone(h.Attempts)
				h.Attempts[i] = attempt
			}
		}
	}
	return h, found
}

// pruned drops what no rule needs any more. The hourly cap needs an hour's
// attempts; the latest one is how a revert is known, and may be a halt. While it
// is open, the one before it says which pods a roll that never ended has left behind.
// A failure on a shared source holds back its copies for as long as it has a fingerprint.
func (h History) pruned(now time.Time) History {
	const (
		shown, shownFor = 5, 7 * 24 * time.Hour
		latestFor       = 90 * 24 * time.Hour
	)
	var kept []Attempt
	for i, attempt := range h.Attempts {
		age, later := now.Sub(attempt.At), len(h.Attempts)-1-i
		recent := age < time.Hour || later < shown && age < shownFor
		neededAsLatest := later == 0 && (age < latestFor || attempt.State == Halting)
		precedesOpen := later == 1 && attempt.State != Done && h.Last().State.Open()
		if recent || neededAsLatest || precedesOpen || attempt.FailedOnCopy() {
			kept = append(kept, attempt)
		}
	}
	h.Attempts = kept
	return h
}
