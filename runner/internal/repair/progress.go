// Package repair follows one finding through a run: which of its repairs is due, and what its final status is.
// It does no I/O, and is told the time.
package repair

import (
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
)

// Limits is how much time a run has.
type Limits struct {
	Timeout time.Duration
	// Deadline is zero for a run that stays.
	Deadline time.Time
}

// Patience is how long a repair gets to take effect. It shrinks with the timeout,
// so that a short run still gets to its later steps.
func (l Limits) Patience() time.Duration { return min(10*time.Second, l.Timeout/6) }

// Stays reports whether the run has no end.
func (l Limits) Stays() bool { return l.Deadline.IsZero() }

// LastsUntil reports whether the run will still be there at a time.
func (l Limits) LastsUntil(at time.Time) bool { return l.Stays() || at.Before(l.Deadline) }

// Progress is a finding, and what has been done about it.
type Progress struct {
	// Finding is the latest verdict.
	Finding checks.Finding

	limits *Limits
	// observed is when the observation began that made it, since when it has had its reason, and affected
	// when something that it rests on last changed.
	observed, since, affected time.Time
	// wasSeen is set once it has had a verdict other than Unknown, and gone if the latest observation had none.
	wasSeen, gone bool
	// tries is nil until a repair is tried, and reverts until one has written what others can undo.
	tries   *tries
	reverts *reverts
	dryRun  *dryRun
}

// New returns the progress of a finding that has yet to be observed.
func New(limits *Limits) *Progress { return &Progress{limits: limits} }

// Observe takes a new verdict, from an observation that began at a time.
func (p *Progress) Observe(finding checks.Finding, observed time.Time) {
	if p.reverts.undid(finding, observed) {
		p.tries, finding = nil, p.reverts.verdict(finding, p.limits.Stays())
	}
	if finding.Reason != p.Finding.Reason {
		p.since = observed
	}
	p.Finding, p.observed, p.gone = finding, observed, false
	p.wasSeen = p.wasSeen || finding.Status != checks.Unknown
	if p.tries != nil {
		p.tries.observe(finding, observed)
	}
}

// Vanish notes that an observation had nothing to say of the finding, and reports whether the report must
// still tell of it. cause, unless nil, is the finding that says why it could not be seen.
func (p *Progress) Vanish(cause *checks.Finding, observed time.Time) (kept bool) {
	switch {
	case p.tries == nil:
		return false
	case cause != nil:
		p.Observe(Unseen(p.Finding, *cause), observed)
	case len(p.tries.applied) > 0:
		p.Observe(p.Finding.With(checks.Skipped, checks.ReasonNotFound, "it went away while it was being repaired"), observed)
		p.gone = true
	default:
		return false
	}
	return true
}

// Unseen returns a finding as unknown, for the reason that another gives.
func Unseen(finding, cause checks.Finding) checks.Finding {
	return finding.With(checks.Unknown, cause.Reason, cause.Message).WithHint(cause.Hint)
}

// Affect notes that something which the finding rests on has changed. What it awaits is awaited anew.
func (p *Progress) Affect(now time.Time) { p.affected = now }

// Tried reports whether any repair has been tried.
func (p *Progress) Tried() bool { return p.tries != nil }

// unseenPatience is how long an object that was seen or repaired may stay out of sight.
const unseenPatience = 30 * time.Second

// Wait says whether the finding could change by being observed again, and when it last had cause to.
func (p *Progress) Wait() (wait gate.Wait, since time.Time) {
	since = slices.MaxFunc([]time.Time{p.since, p.affected}, time.Time.Compare)
	outOfSight := p.Finding.Status == checks.Unknown && (p.wasSeen || p.tries != nil) &&
		p.Finding.Reason != checks.ReasonForbidden && len(p.Finding.Repairs) == 0
	switch _, phase := p.Next(); {
	case phase == Retrying:
		return gate.Briefly, since
	case phase == Verifying,
		p.Finding.Await > 0 && p.observed.Sub(since) < p.Finding.Await,
		p.tries != nil && !p.tries.confirmed && p.Finding.Status.Healthy(),
		outOfSight && p.observed.Sub(p.since) < unseenPatience:
		return gate.ForRollout, since
	}
	return gate.NoWait, since
}

// RetryAt returns when a run that stays should observe the finding although nothing has changed, or zero.
func (p *Progress) RetryAt() time.Time {
	switch {
	case p.reverts != nil && p.reverts.undone && p.reverts.nextAt.After(p.observed):
		return p.reverts.nextAt
	case p.Finding.RecheckAt.After(p.observed):
		return p.Finding.RecheckAt
	}
	return time.Time{}
}

// StartOver has the repairs begin at the first step again, if there is none left to try.
func (p *Progress) StartOver(now time.Time) {
	if _, phase := p.Next(); phase == Exhausted && p.tries != nil && len(p.Finding.Repairs) > 0 {
		clear(p.tries.steps)
		p.since = now
	}
}

// Forget drops what was tried, once that has been reported. It returns false if nothing is left of the finding.
func (p *Progress) Forget() bool {
	p.tries = nil
	return !p.gone
}
