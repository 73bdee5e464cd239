package checks

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
)

// Status is the verdict on one object.
type Status string

// The statuses. Only the engine concludes Fixed.
const (
	OK      Status = "ok"      // healthy
	Fixed   Status = "fixed"   // repaired, and seen healthy afterwards
	Skipped Status = "skipped" // not applicable
	Warning Status = "warning" // works now, and someone should look
	Pending Status = "pending" // a repair is under way, or is waiting
	Unknown Status = "unknown" // could not be observed
	Drifted Status = "drifted" // wrong, and not repaired
	Failed  Status = "failed"  // a repair did not or cannot work
)

// Statuses returns every status, the most urgent first.
func Statuses() []Status {
	return []Status{Failed, Drifted, Unknown, Pending, Warning, Fixed, Skipped, OK}
}

// Healthy reports whether nothing remains to be done or waited for.
func (s Status) Healthy() bool {
	return s == OK || s == Fixed || s == Skipped || s == Warning
}

// Reason is a stable CamelCase code for the cause of a status.
type Reason string

// The reasons that every check shares.
const (
	ReasonHealthy           Reason = "Healthy"
	ReasonIgnored           Reason = "Ignored"
	ReasonNotFound          Reason = "NotFound"
	ReasonNotApplicable     Reason = "NotApplicable"
	ReasonForbidden         Reason = "Forbidden"
	ReasonTimeout           Reason = "Timeout"
	ReasonUnreachable       Reason = "Unreachable"
	ReasonNotSeenLive       Reason = "NotSeenLive"
	ReasonSourceMissing     Reason = "SourceMissing"
	ReasonSourceInvalid     Reason = "SourceInvalid"
	ReasonPaused            Reason = "Paused"
	ReasonOnDelete          Reason = "OnDelete"
	ReasonRolloutInProgress Reason = "RolloutInProgress"
	ReasonLedgerUnavailable Reason = "LedgerUnavailable"
	ReasonInvalidAnnotation Reason = "InvalidAnnotation"
	ReasonTooLarge          Reason = "TooLarge"
)

// A Finding is a verdict on one object, or on one part of it. Its text must
// hold no Secret value, no digest of one, and no output of a pod.
type Finding struct {
	// Cluster is the kubeconfig context, if the run had one. The command line fills it in.
	Cluster string `json:"cluster,omitempty"`
	// Check is filled in by the engine.
	Check  string `json:"check"`
	Status Status `json:"status"`
	Reason Reason `json:"reason"`
	Object Object `json:"object"`
	// Part names the webhook entry or the pod.
	Part string `json:"part,omitempty"`
	// Message says what is wrong, Evidence how we know, and Hint what to do.
	Message  string `json:"message"`
	Evidence string `json:"evidence,omitempty"`
	Hint     string `json:"hint,omitempty"`
	// Diff shows what a dry run would change.
	Diff []string `json:"diff,omitempty"`
	// Expires is when the first certificate that the verdict rests on expires.
	Expires time.Time `json:"expires,omitzero"`
	// Hold is filled in by the engine, if a restart is held back or would be.
	Hold *Hold `json:"hold,omitempty"`

	// UID is the UID of Object, where it was read.
	UID types.UID `json:"-"`
	// Repairs are tried in order, each verified before the next.
	Repairs []Repair `json:"-"`
	// DependsOn names other objects whose change can change the verdict, so that the
	// engine observes Object again. A Service stands for the pods of its namespace.
	DependsOn []Object `json:"-"`

	Advice `json:"-"`
}

// A Hold is why the restart of a workload does not begin, or does not go on.
type Hold struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	// Until is when it ends by itself, if that is known.
	Until time.Time `json:"until,omitzero"`

	// Workload may differ from the finding's object, as when a webhook's pods are stale.
	Workload Object    `json:"-"`
	UID      types.UID `json:"-"`
}

// RefusesRequests reports whether the finding is about a broken webhook that fails closed.
func (f Finding) RefusesRequests() bool {
	return f.CallsFail == FailsClosed && f.Object.Kind != APIService &&
		(f.Status == Warning || f.Status == Drifted || f.Status == Failed)
}

// With returns the finding with another verdict, and no repair or hint.
func (f Finding) With(status Status, reason Reason, message string) Finding {
	f.Status, f.Reason, f.Message, f.Hold = status, reason, message, nil
	f.Hint, f.Repairs, f.Await, f.Advisory, f.Outage, f.Unstartable = "", nil, 0, false, false, ""
	return f
}

// WithHint returns the finding with advice on what to do next.
func (f Finding) WithHint(hint string) Finding {
	f.Hint = hint
	return f
}

// Unobserved returns the finding as Unknown because of err.
func (f Finding) Unobserved(err error) Finding {
	f = f.With(Unknown, ReasonUnreachable, err.Error())
	var (
		request *RequestError
		ledger  *LedgerError
		limit   *LimitError
	)
	switch {
	case errors.As(err, &limit):
		f.Status, f.Reason, f.Hint = Failed, ReasonTooLarge, limit.Cure
	case errors.As(err, &ledger) && !errors.Is(err, ErrCredentials):
		f.Reason, f.Hint = ReasonLedgerUnavailable, ledger.Cure
	case errors.Is(err, ErrCredentials):
		f.Hint = "log in again, or mend the exec command in the kubeconfig; it has written its own error to standard error"
	case apierrors.IsUnauthorized(err):
		f.Hint = "the API server does not accept the credentials: log in again"
	case errors.As(err, &request) && request.Denied():
		f.Reason, f.Hint = ReasonForbidden, request.Cure()
	case errors.Is(err, context.DeadlineExceeded) || apierrors.IsTimeout(err):
		f.Reason, f.Hint = ReasonTimeout, "look at the API server's health, or raise --timeout"
	case errors.As(err, &request) && errors.As(err, new(*url.Error)):
		f.Hint = "the API server did not answer: check the kubeconfig and the network"
	}
	return f
}

// Unread returns the verdict on a configured object that could not be read.
// An optional one may be absent, as it is before a first install.
func (f Finding) Unread(object Object, err error, optional bool) Finding {
	switch {
	case !apierrors.IsNotFound(err):
		return f.Unobserved(err)
	case optional:
		return f.With(Skipped, ReasonNotFound, object.String()+" does not exist, and is optional")
	}
	return f.With(Failed, ReasonNotFound, object.String()+" does not exist").
		WithHint("correct the name in the config, or set optional: true if it is installed later")
}

// Ignoring returns the verdict on an object whose annotations have it Ignored.
func (f Finding) Ignoring(object Object, annotations map[string]string) Finding {
	if _, err := AnswerOf(annotations, IgnoreAnnotation); err != nil {
		message := fmt.Sprintf("the annotation %s on %s cannot be read: %v", IgnoreAnnotation, object, err)
		return f.With(Failed, ReasonInvalidAnnotation, message).
			WithHint("correct the annotation, or remove it; nothing is repaired until then")
	}
	return f.With(Skipped, ReasonIgnored, object.String()+" is annotated "+IgnoreAnnotation)
}

// LimitError says that an object, or its namespace, is beyond a limit that keeps one team from using up what all share.
type LimitError struct{ Excess, Cure string }

func (e *LimitError) Error() string { return e.Excess }
