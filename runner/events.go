package runner

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner/internal/turns"
)

const (
	// maxEvents keeps the repair of many workloads from doubling its writes. It holds for
	// repairs and for failures apart, so that old failures cannot crowd out news.
	maxEvents       = 50
	maxEventMessage = 1024
	eventPatience   = 5 * time.Second
)

// recordEvents records the report's repairs and failures. It comes after
// every repair, and its own failure changes no verdict.
func (r *Runner) recordEvents(ctx context.Context, report Report) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), eventPatience)
	defer cancel()
	var repairs, failures []checks.Finding
	for _, finding := range report.Findings {
		switch {
		case finding.UID == "":
		case finding.Status == checks.Fixed:
			repairs = append(repairs, finding)
		case isFailure(finding):
			failures = append(failures, finding)
		}
	}
	var events []*corev1.Event
	for _, all := range [][]checks.Finding{repairs, failures} {
		for _, finding := range turns.Share(all, maxEvents, func(f checks.Finding) string { return f.Object.Namespace }) {
			events = append(events, newEvent(finding, time.Now()))
		}
	}
	omitted := len(repairs) + len(failures) - len(events)
	if omitted > 0 {
		r.options.Log.Info().Int("omitted", omitted).Msg("too many Events for one run; the report has them all")
	}
	r.createEvents(ctx, events, "Events were not recorded")
}

// isFailure reports whether a finding is worth a warning Event.
func isFailure(finding checks.Finding) bool {
	return finding.Status == checks.Failed || finding.Status == checks.Warning && finding.RefusesRequests()
}

// createEvents logs warning if any Event cannot be created. One that exists already is no failure.
func (r *Runner) createEvents(ctx context.Context, events []*corev1.Event, warning string) {
	failures := slices.DeleteFunc(parallel.Map(events, func(event *corev1.Event) error {
		return r.client.Writer(false).Create(ctx, checks.Event, event)
	}), func(err error) bool { return err == nil || apierrors.IsAlreadyExists(err) })
	if len(failures) > 0 {
		r.options.Log.Warn().AnErr("first", failures[0]).Int("count", len(failures)).Msg(warning)
	}
}

// newEvent gives a lasting failure the same name in every run, so that the
// server refuses it until the first has expired. Each repair is news.
func newEvent(finding checks.Finding, now time.Time) *corev1.Event {
	identity := fmt.Sprint(finding.UID, finding.Check, finding.Part, finding.Reason)
	if finding.Hold != nil {
		// The command that lifts one halt does not lift the next.
		identity += fmt.Sprint(finding.Hint, len(finding.OnCopy))
	}
	eventType, reason := corev1.EventTypeWarning, "DriftNotRepaired"
	if finding.Status == checks.Fixed {
		eventType, reason = corev1.EventTypeNormal, "DriftRepaired"
		identity = fmt.Sprint(identity, now.UnixNano())
	}
	message := strings.TrimSpace(finding.Check+" "+finding.Part) + ": " + string(finding.Reason) + ": " + finding.Message
	// A long message gives way to the hint, which may be a command to copy.
	room := max(maxEventMessage-len(finding.Hint)-len("; "), maxEventMessage/2)
	message = prose.Escape(prose.Clauses(strings.ToValidUTF8(message[:min(len(message), room)], ""), finding.Hint))
	at := metav1.NewTime(now)
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			// The API accepts Events about cluster-scoped objects only in default.
			Namespace: cmp.Or(finding.Object.Namespace, metav1.NamespaceDefault), Name: eventName(identity),
		},
		InvolvedObject: corev1.ObjectReference{
			APIVersion: finding.Object.Kind.Resource().GroupVersion().String(), Kind: finding.Object.Kind.Bare(),
			Namespace: finding.Object.Namespace, Name: finding.Object.Name, UID: finding.UID,
		},
		Type: eventType, Reason: reason, Message: strings.ToValidUTF8(message[:min(len(message), maxEventMessage)], ""),
		Source: corev1.EventSource{Component: checks.FieldManager}, FirstTimestamp: at, LastTimestamp: at, Count: 1,
	}
}

func eventName(identity string) string {
	sum := sha256.Sum256([]byte(identity))
	return fmt.Sprintf("driftmend.%x", sum[:12])
}
