package repair

import (
	"errors"
	"math"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/kube"
)

const (
	// maxPatches ends a series of patches that differ each time, and never stand.
	maxPatches = 20
	// MaxFailures is how often a write may fail for a passing cause.
	MaxFailures = 8
	// patchHold is how long a patch must stand, since a revert takes a moment.
	patchHold = 2 * time.Second
	// listenPatience is how long a sidecar gets to start listening.
	listenPatience = time.Minute
)

var failureBackoff = wait.Backoff{Duration: 200 * time.Millisecond, Factor: 2, Cap: 2 * time.Second, Steps: math.MaxInt}

// Unsuccessful is a command or a call that ran and reported failure, so that it is not tried again.
type Unsuccessful string

func (u Unsuccessful) Error() string { return string(u) }

// Refusal is a server's answer that it will not take its config. A new pod would get the same.
type Refusal struct{ Unsuccessful }

func (r Refusal) Unwrap() error { return r.Unsuccessful }

// tries is what was done about a finding.
type tries struct {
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
	// lostRace is set if the last try found that someone else had written first.
	lostRace bool
}

// wasFinishedByAnother reports whether another run made the last write, or saw the restart to its end. Of two
// replicas that share the work, only that one tells of the repair. t may be nil.
func (t *tries) wasFinishedByAnother() bool {
	return t != nil && (t.lostRace || t.restarted.Name != "" && !t.restartDone)
}

// Record notes a try of a repair, and its answer. One whose reply was lost may have taken effect.
func (p *Progress) Record(repair checks.Repair, err error, now time.Time) {
	if p.tries == nil {
		p.tries = &tries{original: p.Finding, steps: map[string]*step{}, confirmed: true}
	}
	t := p.tries
	if len(t.steps) == 0 && p.limits.Stays() && p.Finding.Reason != t.original.Reason {
		// The last repair has held, and this fault has come before that could be reported. It must not pass for the old one.
		t.original = p.Finding
	}
	if t.steps[repair.Name] == nil {
		t.steps[repair.Name] = &step{first: now, backoff: failureBackoff}
	}
	t.steps[repair.Name].record(err, now)
	p.affected, t.lostRace = now, kube.Outdated(err) && StageOf(repair) != Restarts
	if err == nil {
		p.reverts = p.reverts.wrote(repair, now)
	}
	if !kube.MayHaveLanded(err) {
		return
	}
	t.unverified = true
	if !slices.Contains(t.applied, repair.Name) {
		t.applied = append(t.applied, repair.Name)
	}
	switch action := repair.Action.(type) {
	case checks.Patch:
		t.confirmAt, t.confirmed = now.Add(patchHold), false
	case gate.Request:
		t.restarted, t.restartDone = action.Workload, false
	}
}

// observe forgets the tries of a repair that has held. If the object goes
// wrong again in a long run, that is a new fault, and it starts at the first step.
func (t *tries) observe(finding checks.Finding, observed time.Time) {
	t.unverified, t.confirmed = false, !observed.Before(t.confirmAt)
	if t.confirmed && finding.Status.Healthy() && len(finding.Repairs) == 0 {
		clear(t.steps)
	}
}

// stepOf returns nil for a repair that has not been tried. t may be nil.
func (t *tries) stepOf(repair checks.Repair) *step {
	if t == nil {
		return nil
	}
	return t.steps[repair.Name]
}

// errorOf returns that of a repair's last try. t may be nil.
func (t *tries) errorOf(repair checks.Repair) error {
	if s := t.stepOf(repair); s != nil {
		return s.err
	}
	return nil
}

// refused reports whether any of repairs has met a Refusal. t may be nil.
func (t *tries) refused(repairs []checks.Repair) bool {
	return slices.ContainsFunc(repairs, func(r checks.Repair) bool { return errors.As(t.errorOf(r), new(Refusal)) })
}

// worthRepeating returns a repair that may have had no effect only because it came
// too early. Several such repairs take turns. t may be nil.
func (t *tries) worthRepeating(repairs []checks.Repair) (repair checks.Repair, found bool) {
	for _, candidate := range repairs {
		s := t.stepOf(candidate)
		if s != nil && s.err == nil && s.last.Before(candidate.RepeatUntil) &&
			(!found || s.last.Before(t.stepOf(repair).last)) {
			repair, found = candidate, true
		}
	}
	return repair, found
}

// step is the history of one repair of one finding.
type step struct {
	// writes counts the tries that succeeded, and failures the others.
	writes, failures int
	first, last      time.Time
	// err is the last try's, and retryAt when the next may follow it. That is zero for never.
	err     error
	retryAt time.Time
	backoff wait.Backoff
}

func (s *step) record(err error, now time.Time) {
	s.last, s.err = now, err
	if err == nil {
		s.writes++
		return
	}
	s.failures++
	s.retryAt = now.Add(s.backoff.Step())
	if seconds, asked := apierrors.SuggestsClientDelay(err); asked {
		s.retryAt = now.Add(time.Duration(seconds) * time.Second)
	}
	switch {
	case errors.Is(err, checks.ErrNotListening) && now.Sub(s.first) < listenPatience:
	case kube.Refused(err), errors.As(err, new(Unsuccessful)), s.failures >= MaxFailures:
		s.retryAt = time.Time{}
	case kube.Outdated(err):
		s.retryAt = now
	}
}
