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
	"k8s.io/apimachinery/pkg/util/sets"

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

// eventLog records the Events of one run, or of one update of a Watcher. Its own failure changes no verdict.
type eventLog struct {
	*Runner
	// told holds the findings that have had their Event, and spent counts them by whether they are repairs.
	told  sets.Set[string]
	spent map[bool]int
}

func (r *Runner) newEventLog() *eventLog {
	return &eventLog{Runner: r, told: sets.New[string](), spent: map[bool]int{}}
}

// recordEarly tells of the restarts that have ended, while the run still waits for others. Any other verdict may
// yet change. Most of the budget is left for the end, when all namespaces can take turns.
func (l *eventLog) recordEarly(ctx context.Context, findings []checks.Finding) {
	l.record(ctx, slices.DeleteFunc(slices.Clone(findings), func(f checks.Finding) bool {
		return !f.Object.Kind.IsWorkload() || f.Part != "" || f.Status != checks.Fixed && f.Hold == nil
	}), maxEvents/5)
}

// record tells of repairs and failures, until it has told of most of each. It returns how many it has left out.
func (l *eventLog) record(ctx context.Context, findings []checks.Finding, most int) (omitted int) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), eventPatience)
	defer cancel()
	var events []*corev1.Event
	for _, ofRepairs := range []bool{true, false} {
		due := slices.DeleteFunc(slices.Clone(findings), func(f checks.Finding) bool {
			isOfKind := ofRepairs && f.Status == checks.Fixed || !ofRepairs && isFailure(f)
			return f.UID == "" || !isOfKind || l.told.Has(newEvent(f, time.Time{}).Name)
		})
		chosen := turns.Share(due, max(most-l.spent[ofRepairs], 0),
			func(f checks.Finding) string { return f.Object.Namespace })
		for _, finding := range chosen {
			l.told.Insert(newEvent(finding, time.Time{}).Name)
			events = append(events, newEvent(finding, time.Now()))
		}
		l.spent[ofRepairs] += len(chosen)
		omitted += len(due) - len(chosen)
	}
	l.createEvents(ctx, events, "Events were not recorded")
	return omitted
}

// recordAll is for a report that is final.
func (l *eventLog) recordAll(ctx context.Context, findings []checks.Finding) {
	if omitted := l.record(ctx, findings, maxEvents); omitted > 0 {
		l.options.Log.Info().Int("omitted", omitted).Msg("too many Events for one run; the report has them all")
	}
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
	subject := strings.TrimSpace(finding.Check + " " + finding.Part)
	message := subject + ": " + string(finding.Reason) + ": " + brief(finding.Message)
	if finding.Hint != "" {
		message += ". What to do: " + finding.Hint
	}
	message = prose.Escape(message)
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

// brief keeps the first clauses of a message, which say what is wrong. The report has the rest.
func brief(message string) string {
	const longest = 400
	if len(message) <= longest {
		return message
	}
	if end := strings.LastIndex(message[:longest], "; "); end > longest/2 {
		return message[:end]
	}
	return strings.ToValidUTF8(message[:longest], "")
}

func eventName(identity string) string {
	sum := sha256.Sum256([]byte(identity))
	return fmt.Sprintf("driftmend.%x", sum[:12])
}
