package repair

import (
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
)

// Phase is how far a repair has come.
type Phase int

const (
	// Due means that the repair should be made now.
	Due Phase = iota
	// Retrying waits to try a failed repair again, or for a repair's After to pass.
	Retrying
	// Verifying waits for a repair to take effect.
	Verifying
	// Exhausted means that there is nothing left to try.
	Exhausted
)

// Next returns the repair that the finding had reached at the time of its observation.
func (p *Progress) Next() (checks.Repair, Phase) {
	again, repeat := p.tries.worthRepeating(p.Finding.Repairs)
	// Repeating must end while there is still time for a restart, or for a verdict.
	repeat = repeat && p.limits.LastsUntil(p.observed.Add(3*p.limits.Patience()))
	for _, repair := range p.Finding.Repairs {
		switch s := p.tries.stepOf(repair); {
		case StageOf(repair) == Restarts && repeat:
			return again, Due
		case StageOf(repair) == Restarts && !repair.AfterRefusal && p.tries.refused(p.Finding.Repairs):
		case repair.After > 0 && p.observed.Sub(p.since) < repair.After:
			return repair, Retrying
		case s == nil:
			return repair, Due
		default:
			if phase := s.phase(repair, p.observed, p.limits.Patience()); phase != Exhausted {
				return repair, phase
			}
		}
	}
	if repeat {
		return again, Due
	}
	return checks.Repair{}, Exhausted
}

func (s *step) phase(repair checks.Repair, observed time.Time, patience time.Duration) Phase {
	_, isPatch := repair.Action.(checks.Patch)
	switch idle := observed.Sub(s.last); {
	case s.err != nil && s.retryAt.IsZero():
		return Exhausted
	case s.err != nil && observed.Before(s.retryAt):
		return Retrying
	case s.err != nil, StageOf(repair) == Restarts:
		// Whether a restart is made again is for the gate to say.
		return Due
	case isPatch && s.writes >= maxPatches:
		return Exhausted
	case isPatch && idle < patchHold/4:
		return Retrying
	case isPatch:
		return Due
	case idle < patience:
		return Verifying
	}
	return Exhausted
}

// Share credits the finding with a repair that was made for another, if that came after its own fault was
// first seen. It reports whether it did.
func (p *Progress) Share(repair checks.Repair, madeAt time.Time) bool {
	if madeAt.Before(p.since) || p.tries.stepOf(repair) != nil {
		return false
	}
	p.Record(repair, nil, madeAt)
	return true
}

// TrustSettling reports whether a patch is about to be made, or has yet to stand
// for long enough. One that hangs or keeps failing holds nothing up.
func (p *Progress) TrustSettling(posted, now time.Time) bool {
	if p.tries != nil {
		return !p.tries.confirmed && now.Sub(p.tries.confirmAt) < patchHold
	}
	_, patches := firstAction[checks.Patch](p.Finding)
	return patches && now.Sub(posted) < patchHold
}

// Stage orders the repairs that are due at the same moment.
type Stage int

const (
	// Webhooks come first: no webhook is called for their configurations, and a
	// broken one may refuse every other write.
	Webhooks Stage = iota
	// OtherTrust is any other patch, and the issuing of a certificate.
	OtherTrust
	// Nudges are touches, calls and commands.
	Nudges
	// Restarts pass the gate.
	Restarts
)

// StageOf returns Nudges for a repair that has no action.
func StageOf(repair checks.Repair) Stage {
	switch action := repair.Action.(type) {
	case checks.Patch:
		if kind := action.Object.Kind; kind == checks.MutatingWebhooks || kind == checks.ValidatingWebhooks {
			return Webhooks
		}
		return OtherTrust
	case checks.Issue, checks.Promote:
		return OtherTrust
	case gate.Request:
		return Restarts
	}
	return Nudges
}
