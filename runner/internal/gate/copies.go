package gate

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// A source under restarts.sharedSources has a copy in many namespaces, and each copy has
// versions of its own. So an attempt stores a fingerprint of the content, by which its
// success or failure is applied to the copies that hold the same data.

// copyHasNotFailed holds back a copy that still has the content which failed in another
// namespace, and has been corrected only there.
func (p *planner) copyHasNotFailed(request Request) Decision {
	for _, cause := range request.Causes {
		for _, v := range p.failedWith[p.Reach(cause.Source)] {
			if matches(v.fingerprint, request, cause) && !p.isProven(request, cause) && v.workload.Namespace != request.Workload.Namespace {
				return p.stopped(checks.Failed, copyStop(v.workload, v.attempt), "correct this copy; or "+askOperator+operatorResume(v.workload))
			}
		}
	}
	return Decision{}
}

// forgetCorrectedContent drops the fingerprint of a failure that has ended, once no copy is seen to have that content.
func (p *planner) forgetCorrectedContent(workloads []checks.Object) {
	if !p.Whole || len(p.failedWith) == 0 {
		return
	}
	isCorrected := func(failed ledger.Cause) bool {
		for _, state := range p.Workloads {
			if state.Request != nil && slices.ContainsFunc(state.Request.Causes, func(c ledger.Cause) bool { return matches(failed.Fingerprint, *state.Request, c) }) {
				return false
			}
		}
		return true
	}
	for _, workload := range workloads {
		history := p.history(workload)
		for i, attempt := range endedAttempts(history) {
			if attempt.FailedOnCopy() && slices.ContainsFunc(attempt.Causes, func(c ledger.Cause) bool { return c.Fingerprint != nil && isCorrected(c) }) {
				history.Attempts = slices.Clone(history.Attempts)
				history.Attempts[i].Causes = withoutFingerprints(attempt.Causes, isCorrected)
				p.plan.Histories[workload] = history
			}
		}
	}
}

// endedAttempts leaves out a halt that is in force, and one that a write which may never land has replaced.
func endedAttempts(history ledger.History) []ledger.Attempt {
	if history.Last().State == ledger.Intended {
		history = history.WithoutLast()
	}
	if history.Last().State == ledger.Halting {
		history = history.WithoutLast()
	}
	return history.Attempts
}

// withFingerprints returns a request's causes, with a fingerprint on each that has copies. A cause
// that a canary has passed with gets none if the request also has an untried one. Otherwise a team's
// own bad value would halt the shared source in every namespace.
func (p *planner) withFingerprints(request Request) []ledger.Cause {
	causes := slices.Clone(request.Causes)
	for i, cause := range causes {
		if p.Reach(cause.Source) != cause.Source && (!p.isProven(request, cause) || !p.isUnproven(request)) {
			// A salt must be unique, and need not be secret.
			salt := sha256.Sum256(fmt.Append(nil, request.Workload.UID, p.Now.UnixNano()))
			causes[i].Fingerprint = fingerprint(salt[:saltSize], request, cause)
		}
	}
	return causes
}

func withoutFingerprints(causes []ledger.Cause, drop func(ledger.Cause) bool) []ledger.Cause {
	causes = slices.Clone(causes)
	for i, cause := range causes {
		if drop(cause) {
			causes[i].Fingerprint = nil
		}
	}
	return causes
}

const saltSize = 16

// fingerprint returns the salt, followed by a digest of the cause's content. Where
// its check gives no content, the cause is like no other copy.
func fingerprint(salt []byte, request Request, cause ledger.Cause) []byte {
	mac := hmac.New(sha256.New, salt)
	if content, given := request.Contents[cause.Source]; given {
		mac.Write(content)
	} else {
		mac.Write([]byte(cause.Source.String() + " " + cause.Version))
	}
	return mac.Sum(slices.Clone(salt))[:2*saltSize]
}

func matches(stored []byte, request Request, cause ledger.Cause) bool {
	return len(stored) > saltSize && hmac.Equal(stored, fingerprint(stored[:saltSize], request, cause))
}
