package repair

import (
	"cmp"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/kube"
)

const (
	// maxReverts is how often the same patch is made before we take it that someone undoes it.
	maxReverts = 3
	// maxPatches ends a series of patches that differ each time, and never stand.
	maxPatches = 20
	// MaxFailures is how often a write may fail for a passing cause.
	MaxFailures = 8
	// patchHold is how long a patch must stand, since a revert takes a moment.
	patchHold = 2 * time.Second
	// listenPatience is how long a sidecar gets to start listening.
	listenPatience = time.Minute

	shortestBackoff, longestBackoff = 100 * time.Millisecond, 2 * time.Second
)

// repairState is what was done about a finding.
type repairState struct {
	// original is the finding that the first repair answered.
	original checks.Finding
	steps    map[string]*step
	// applied names the repairs that may have taken effect, in order.
	applied []string
	// unverified is set from a write until the next observation.
	unverified bool
	// confirmAt is when a patch has stood long enough to be believed, and
	// confirmed is set by an observation after that.
	confirmAt time.Time
	confirmed bool
	// restarted is the workload whose restart is to cure it, and restartDone is
	// set once that has ended well.
	restarted   checks.Object
	restartDone bool
}

// step is the history of one repair of one finding.
type step struct {
	// writes counts the tries that succeeded, and failures the others.
	writes, failures int
	// value is what a patch last wrote, and sameValue how many times in a row.
	value     string
	sameValue int

	first, last time.Time
	// err is the last try's.
	err error
}

// record notes a try. One whose reply was lost may have taken effect.
func (f *trackedFinding) record(repair checks.Repair, err error, now time.Time) {
	if f.repairState == nil {
		f.repairState = &repairState{original: f.finding, steps: map[string]*step{}, confirmed: true}
	}
	s := cmp.Or(f.steps[repair.Name], &step{first: now})
	f.steps[repair.Name], s.last, s.err = s, now, err
	patch, isPatch := repair.Action.(checks.Patch)
	switch {
	case err != nil:
		s.failures++
	case patch.Value == s.value:
		s.writes, s.sameValue = s.writes+1, s.sameValue+1
	default:
		s.writes, s.value, s.sameValue = s.writes+1, patch.Value, 1
	}
	if !kube.MayHaveLanded(err) {
		return
	}
	if f.unverified = true; !slices.Contains(f.applied, repair.Name) {
		f.applied = append(f.applied, repair.Name)
	}
	if isPatch {
		f.confirmAt, f.confirmed = now.Add(patchHold), false
	}
}

// observedAfterWrite forgets the tries of a repair that has held. If the object
// goes wrong again in a long run, that is a new fault, and it starts at the first step.
func (r *repairState) observedAfterWrite(finding checks.Finding, observed time.Time) {
	r.unverified, r.confirmed = false, !observed.Before(r.confirmAt)
	if r.confirmed && finding.Status.Healthy() {
		clear(r.steps)
	}
}

// Unsuccessful is a command or a call that ran and reported failure, so that it is not tried again.
type Unsuccessful string

func (u Unsuccessful) Error() string { return string(u) }

// Refusal is a server's answer that it will not take its config. A new pod would get the same.
type Refusal struct{ Unsuccessful }

func (r Refusal) Unwrap() error { return r.Unsuccessful }

// refused reports whether a step of a finding has met a Refusal.
func (f *trackedFinding) refused() bool {
	return slices.ContainsFunc(f.finding.Repairs, func(repair checks.Repair) bool { return errors.As(f.errorOf(repair), new(Refusal)) })
}

// heldByRefusal reports whether no pod may be replaced, for whichever check, since one has refused its config.
func (f *trackedFinding) heldByRefusal() bool {
	return f.refused() && !f.insists()
}

func (f *trackedFinding) insists() bool {
	return slices.ContainsFunc(f.finding.Repairs, func(repair checks.Repair) bool { return repair.AfterRefusal })
}

func mayBeRefused(repair checks.Repair) bool {
	switch repair.Action.(type) {
	case checks.Exec, checks.Call:
		return true
	}
	return false
}

// retryAt returns when a step that failed may be tried again, or zero for never.
func (s *step) retryAt() time.Time {
	backoff := min(shortestBackoff<<min(s.failures, MaxFailures), longestBackoff)
	if seconds, asked := apierrors.SuggestsClientDelay(s.err); asked {
		backoff = time.Duration(seconds) * time.Second
	}
	switch {
	case errors.Is(s.err, checks.ErrNotListening) && s.last.Sub(s.first) < listenPatience:
	case kube.Refused(s.err), errors.As(s.err, new(Unsuccessful)), s.failures >= MaxFailures:
		return time.Time{}
	case kube.Outdated(s.err):
		return s.last
	}
	return s.last.Add(backoff)
}

// phase is how far a repair has come.
type phase int

const (
	// due means that the repair should be made now.
	due phase = iota
	// retrying waits to try a failed repair again, or for a repair's After to pass.
	retrying
	// verifying waits for a repair to take effect.
	verifying
	// exhausted means that there is nothing left to try.
	exhausted
)

// nextRepair returns the repair that a finding has reached at the time of its observation.
func (f *trackedFinding) nextRepair(limits Limits, observed time.Time) (checks.Repair, phase) {
	again, repeat := f.worthRepeating()
	// Repeating must end while there is still time for a restart, or for a verdict.
	repeat = repeat && limits.Deadline.Sub(observed) > 3*limits.Patience()
	for _, repair := range f.finding.Repairs {
		if isRestart(repair) && repeat {
			return again, due
		}
		if isRestart(repair) && !repair.AfterRefusal && f.refused() {
			continue
		}
		if repair.After > 0 && observed.Sub(f.since) < repair.After {
			return repair, retrying
		}
		if f.repairState == nil || f.steps[repair.Name] == nil {
			return repair, due
		}
		if at := f.steps[repair.Name].phaseOf(repair, limits, observed); at != exhausted {
			return repair, at
		}
	}
	if repeat {
		return again, due
	}
	return checks.Repair{}, exhausted
}

func isRestart(repair checks.Repair) bool {
	_, is := repair.Action.(checks.Restart)
	return is
}

// worthRepeating returns a step that may have had no effect only because it came
// too early. Several such steps take turns.
func (f *trackedFinding) worthRepeating() (repair checks.Repair, found bool) {
	if f.repairState == nil {
		return repair, false
	}
	for _, candidate := range f.finding.Repairs {
		s := f.steps[candidate.Name]
		if s != nil && s.err == nil && s.last.Before(candidate.RepeatUntil) && (!found || s.last.Before(f.steps[repair.Name].last)) {
			repair, found = candidate, true
		}
	}
	return repair, found
}

func (s *step) phaseOf(repair checks.Repair, limits Limits, observed time.Time) phase {
	patch, isPatch := repair.Action.(checks.Patch)
	idle := observed.Sub(s.last)
	switch retry := s.retryAt(); {
	case s.err != nil && retry.IsZero():
		return exhausted
	case s.err != nil && observed.Before(retry):
		return retrying
	case s.err != nil || isRestart(repair):
		// Whether a restart is made again is for the gate to say.
		return due
	case isPatch && (s.sameValue >= maxReverts && patch.Value == s.value || s.writes >= maxPatches):
		return exhausted
	case isPatch && idle < patchHold/4:
		return retrying
	case isPatch:
		return due
	case idle < limits.Patience():
		return verifying
	}
	return exhausted
}
