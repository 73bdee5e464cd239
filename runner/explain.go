package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/engine"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// Explanation is all that driftmend knows of one workload.
type Explanation struct {
	APIVersion string        `json:"apiVersion"`
	Kind       string        `json:"kind"`
	Workload   checks.Object `json:"workload"`
	// Tracked is set if any check follows it. Tracking has each check's reasons, and what it follows.
	Tracked  bool              `json:"tracked"`
	Tracking []checks.Tracking `json:"tracking"`
	// MayBeTracked is set in place of Tracked if that depends on a config that is not known.
	MayBeTracked bool `json:"mayBeTracked,omitempty"`
	// Findings are those of a check now. A restart that waits has a Hold.
	Findings []checks.Finding `json:"findings"`
	// WouldHold is set if no finding has a Hold, and an annotation or a window would hold back a restart now.
	WouldHold *checks.Hold `json:"wouldHold,omitempty"`
	// Ledger is nil if it could not be read. Restarts is empty then, and Events stands in for it.
	Ledger *LedgerInfo `json:"ledger,omitempty"`
	// Restarts and Events come newest first.
	Restarts []Restart       `json:"restarts"`
	Events   []RecordedEvent `json:"events"`
	// Unknown says what could not be found out.
	Unknown []string `json:"unknown"`
}

// LacksConfig marks an explanation as made with the default config, so that it claims nothing about
// the platform's real one. cause is why that config is not known.
func (x *Explanation) LacksConfig(cause string) {
	x.Unknown = append(x.Unknown, cause+", so the platform's own windows, limits and selectors are left out")
	for i, tracking := range x.Tracking {
		if tracking.WhyMaybe != "" {
			x.Tracking[i].Why = tracking.WhyMaybe
			x.MayBeTracked = !x.Tracked
		}
	}
}

// HasInstallation keeps an explanation from asking for a fix by hand, which would lack the installation's config.
func (x *Explanation) HasInstallation() {
	for i, finding := range x.Findings {
		if len(finding.Repairs) > 0 && finding.Hold == nil && finding.Status == checks.Drifted {
			x.Findings[i].Hint = "nothing: the installation repairs it at its next run, or within seconds if it watches"
		}
	}
}

// HasPublishedConfig marks an explanation as made with the settings that teams may know. If those are narrowed, only
// a trace of driftmend's work shows that it comes to this workload.
func (x *Explanation) HasPublishedConfig(narrowed bool) {
	x.Unknown = append(x.Unknown,
		"entries of the platform's config that name workloads, such as sidecars, are not published")
	if narrowed && x.Tracked && len(x.Events) == 0 {
		x.Unknown = append(x.Unknown, "the platform leaves out some namespaces, and does not publish which")
		x.Tracked, x.MayBeTracked = false, true
	}
}

// Neighbours returns the workloads of a namespace as KIND/NAME, as far as they can be read.
func (r *Runner) Neighbours(ctx context.Context, namespace string) (names []string) {
	ctx, cancel := context.WithTimeout(ctx, r.options.Timeout)
	defer cancel()
	// They serve only to suggest a name, so an error makes no difference.
	for _, kind := range checks.WorkloadKinds() {
		_ = r.client.List(ctx, checks.Query{Kind: kind, Namespace: namespace}, func(item runtime.Object) {
			names = append(names, kind.Lower()+"/"+item.(metav1.Object).GetName())
		})
	}
	selected, _ := r.snapshot().Selected(ctx, namespace)
	for _, owner := range selected.Owners {
		names = append(names, owner.KindName())
	}
	return names
}

// RecordedEvent is an Event that a repairing run left on a workload.
type RecordedEvent struct {
	At      time.Time `json:"at"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}

// Explain observes one workload, and writes nothing. It fails only if the workload cannot
// be read. Whatever else it cannot read, such as the ledger, it does without.
func (r *Runner) Explain(ctx context.Context, object checks.Object) (Explanation, error) {
	ctx, cancel := context.WithTimeout(ctx, r.options.Timeout)
	defer cancel()
	env := checks.Env{Cluster: r.client, Scope: r.options.Scope, Cache: &sync.Map{}}
	view := apps.In(env)
	workload, err := view.Get(ctx, object)
	if err != nil {
		return Explanation{}, err
	}
	x := &explainer{Runner: r, view: view, workload: workload, Explanation: Explanation{
		APIVersion: APIVersion, Kind: "Explanation", Workload: workload.Object,
		Tracking: []checks.Tracking{}, Restarts: []Restart{}, Events: []RecordedEvent{}, Unknown: []string{},
	}}
	env.Memory = x.readLedger(ctx)
	x.observe(ctx)
	x.askChecks(ctx, env)
	x.askGate(ctx)
	return x.Explanation, nil
}

// explainer is an Explanation in the making.
type explainer struct {
	*Runner
	Explanation
	view     *apps.Snapshot
	workload *apps.Workload
}

func (x *explainer) doesNotKnow(format string, args ...any) {
	x.Unknown = append(x.Unknown, fmt.Sprintf(format, args...))
}

// readLedger falls back on Events. Teams are not meant to read the ledger, so being refused has no cure.
func (x *explainer) readLedger(ctx context.Context) checks.Memory {
	const lacking = "so halts, past restarts and which keys changed are known only from Events"
	book, err := ledger.Load(ctx, x.client, x.options.StateNamespace)
	switch {
	case apierrors.IsForbidden(err):
		x.doesNotKnow("driftmend's own records are not open to you, %s", lacking)
	case err != nil:
		x.doesNotKnow("the ledger could not be read, %s: %v", lacking, err)
	default:
		x.Ledger = new(x.describeLedger(book.Summary()))
		if x.Ledger.New {
			x.doesNotKnow("the ledger in namespace %s holds no records: "+
				"if driftmend is installed in another, name that with --state-namespace", x.Ledger.Namespace)
		}
		x.Restarts = append(x.Restarts, restartsIn(book.Histories[x.Workload])...)
		return readOnlyMemory(book.Sources)
	}
	x.readEvents(ctx)
	return readOnlyMemory(nil)
}

// readOnlyMemory implements checks.Memory.
type readOnlyMemory checks.Records

func (m readOnlyMemory) Records(_ context.Context, namespace string) (checks.Records, error) {
	records := checks.Records{}
	for source, record := range m {
		if namespace == metav1.NamespaceAll || source.Namespace == namespace {
			records[source] = record
		}
	}
	return records, nil
}

func (readOnlyMemory) Keeps() bool { return false }

// Standing is not asked for an explanation.
func (readOnlyMemory) Standing(checks.Input, []byte) checks.Standing { return checks.Standing{} }

func (x *explainer) readEvents(ctx context.Context) {
	selector := fields.Set{"involvedObject.uid": string(x.workload.UID), "source": checks.FieldManager}
	var events []*corev1.Event
	query := checks.Query{Kind: checks.Event, Namespace: x.Workload.Namespace, Fields: selector.String()}
	err := checks.List(ctx, x.client, query, func(event *corev1.Event) {
		events = append(events, event.DeepCopy())
	})
	if err != nil {
		x.doesNotKnow("its Events could not be read: %v", err)
	}
	slices.SortFunc(events, func(a, b *corev1.Event) int {
		// Dates are in whole seconds, so the order of writing breaks a tie.
		return cmp.Or(
			b.LastTimestamp.Compare(a.LastTimestamp.Time),
			cmp.Compare(len(b.ResourceVersion), len(a.ResourceVersion)),
			cmp.Compare(b.ResourceVersion, a.ResourceVersion))
	})
	for _, event := range events {
		x.Events = append(x.Events, RecordedEvent{
			At: event.LastTimestamp.UTC(), Reason: event.Reason, Message: event.Message,
		})
	}
}

// observe keeps what a check would report, less what the explanation says in its own words.
func (x *explainer) observe(ctx context.Context) {
	result := x.runNarrowed(ctx, x.engineOptions(engine.Observe), gate.Target{Workload: x.Workload})
	x.Findings = slices.DeleteFunc(x.report(result).Findings, func(f checks.Finding) bool {
		return f.Reason == checks.ReasonLedgerUnavailable || f.Reason == ReasonNotTracked ||
			f.Check == engine.Name && f.Status == checks.Skipped
	})
}

func (x *explainer) askChecks(ctx context.Context, env checks.Env) {
	scope := x.options.Scope
	if !scope.Allows(x.Workload.Namespace) {
		x.Tracking = append(x.Tracking, checks.Tracking{
			Check: engine.Name, Why: "driftmend runs with --namespace, which leaves its namespace out",
		})
		return
	}
	scope.Only, scope.Focus = []string{x.Workload.Namespace}, map[checks.Object]bool{x.Workload: true}
	scope, err := x.view.Namespaces.Resolve(ctx, scope)
	if err != nil {
		x.doesNotKnow("namespaceSelector could not be applied, and its namespace is taken to match: %v", err)
		scope.Selected = nil
	}
	env.Scope = scope
	for _, check := range x.options.Checks {
		tracking := checks.Tracking{Tracked: true, Why: "the config has an entry for it, in the check " + check.Name()}
		if explainer, explains := check.(checks.Explainer); explains {
			if tracking, err = explainer.Explain(ctx, env, x.Workload); err != nil {
				x.doesNotKnow("%v", err)
			}
		} else if !slices.ContainsFunc(x.Findings, func(f checks.Finding) bool {
			return f.Check == check.Name() && isVerdict(f) && f.Reason != checks.ReasonIgnored
		}) {
			continue
		}
		tracking.Check = check.Name()
		x.Tracking = append(x.Tracking, tracking)
		x.Tracked = x.Tracked || tracking.Tracked
	}
}

// askGate tells of a pause, a closed window or a malformed annotation before any restart has met it.
func (x *explainer) askGate(ctx context.Context) {
	namespace, err := x.view.Namespaces.Get(ctx, x.Workload.Namespace)
	err = cmp.Or(err, x.view.Namespaces.Forbidden())
	if err != nil {
		x.doesNotKnow("the annotations of its Namespace could not be read: %v", err)
	}
	if !x.Tracked || slices.ContainsFunc(x.Findings, func(f checks.Finding) bool { return f.Hold != nil }) {
		return
	}
	if decision := gate.HeldBack(x.options.Restarts, x.workload, namespace, time.Now()); decision.Status != "" {
		x.WouldHold = &checks.Hold{Reason: decision.Reason, Message: decision.Message, Until: decision.Due}
	}
}
