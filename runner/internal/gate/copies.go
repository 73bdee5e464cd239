package gate

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// A source under restarts.sharedSources has a copy in many namespaces, and each copy has
// versions of its own. So an attempt stores a fingerprint of the content, by which its
// success or failure is applied to the copies that hold the same data.

// forgetCorrectedContent drops the fingerprint of a failure that has ended, once no copy is seen to have that content.
func (t *trials) forgetCorrectedContent() {
	if !t.Whole || len(t.failedWith) == 0 {
		return
	}
	isCorrected := func(failed ledger.Cause) bool {
		for _, state := range t.Workloads {
			hasFailedContent := func(c ledger.Cause) bool { return matches(failed.Fingerprint, *state.Request, c) }
			if state.Request != nil && slices.ContainsFunc(state.Request.Causes, hasFailedContent) {
				return false
			}
		}
		return true
	}
	canForget := func(c ledger.Cause) bool { return c.Fingerprint != nil && isCorrected(c) }
	for workload, history := range t.histories() {
		for i, attempt := range history.Ended() {
			if attempt.FailedOnCopy() && slices.ContainsFunc(attempt.Causes, canForget) {
				history.Attempts = slices.Clone(history.Attempts)
				history.Attempts[i].Causes = withoutFingerprints(attempt.Causes, isCorrected)
				t.plan.Histories[workload] = history
			}
		}
	}
}

// withFingerprints returns a request's causes, with a fingerprint on each that has copies. A cause
// that a canary has passed with gets none if the request also has an untried one. Otherwise a team's
// own bad value would halt the shared source in every namespace.
func (t *trials) withFingerprints(request Request) []ledger.Cause {
	causes := slices.Clone(request.Causes)
	for i, cause := range causes {
		shared := t.Reach(cause.Source) != cause.Source
		if shared && (!t.isProven(request, cause) || !t.isUnproven(request)) {
			// A salt must be unique, and need not be secret.
			salt := sha256.Sum256(fmt.Append(nil, request.AsRead.UID, t.Now.UnixNano()))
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
