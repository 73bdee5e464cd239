package runner

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/runner/internal/turns"
)

const (
	// holdEventReason marks the Events that say why a restart waits.
	holdEventReason = "RestartWaiting"
	// briefHold is how soon a hold must end by itself to be worth no Event.
	briefHold = time.Minute
)

// holdEvents returns, by name, an Event for each restart that waits. It goes on the workload,
// where its team can read it. The name stays the same for one reason and one change.
func (r *Runner) holdEvents(report Report) map[string]*corev1.Event {
	events, now := map[string]*corev1.Event{}, time.Now()
	for _, finding := range report.Findings {
		hold := holdOf(finding)
		switch {
		case hold == nil || hold.UID == "":
		// These are about one run, and the next may restart it.
		case hold.Reason == ReasonLeaseHeld || hold.Reason == ReasonRestartsDisabled:
		case !hold.Until.IsZero() && hold.Until.Sub(now) < briefHold:
		// A failure has an Event of its own, on the finding's object.
		case finding.Status == checks.Failed && finding.Object == hold.Workload:
		default:
			identity := fmt.Sprint(holdEventReason, hold.UID, hold.Reason)
			for _, input := range finding.Inputs {
				identity += " " + input.Version
			}
			finding.Object, finding.UID, finding.Part = hold.Workload, hold.UID, ""
			event := newEvent(finding, now)
			event.Name, event.Reason = eventName(identity), holdEventReason
			if finding.Status == checks.Pending {
				event.Type = corev1.EventTypeNormal
			}
			events[event.Name] = event
		}
	}
	return events
}

// holdOf also knows the two holds that a check finds by itself, so that the gate is never asked.
func holdOf(finding checks.Finding) *checks.Hold {
	if finding.Hold == nil && !finding.Status.Healthy() && finding.Object.Kind.IsWorkload() &&
		(finding.Reason == checks.ReasonPaused || finding.Reason == checks.ReasonSourceMissing) {
		return &checks.Hold{Reason: finding.Reason, Message: finding.Message, Workload: finding.Object, UID: finding.UID}
	}
	return finding.Hold
}

// recordHolds records those of events that the cluster does not have, up to maxEvents.
// Namespaces take turns, and later runs record the rest.
func (r *Runner) recordHolds(ctx context.Context, events map[string]*corev1.Event) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), eventPatience)
	defer cancel()
	byNamespace := map[string][]*corev1.Event{}
	for _, name := range slices.Sorted(maps.Keys(events)) {
		byNamespace[events[name].Namespace] = append(byNamespace[events[name].Namespace], events[name])
	}
	queues := parallel.Map(slices.Sorted(maps.Keys(byNamespace)), func(namespace string) []*corev1.Event {
		return r.unrecorded(ctx, namespace, byNamespace[namespace])
	})
	due := turns.Share(slices.Concat(queues...), maxEvents, func(event *corev1.Event) string { return event.Namespace })
	r.createEvents(ctx, due, "Events about waiting restarts were not recorded")
}

// unrecorded leaves out the Events that a namespace has. If those cannot be listed, as
// under the roles of an earlier release, the API server still refuses a second of one name.
func (r *Runner) unrecorded(ctx context.Context, namespace string, events []*corev1.Event) []*corev1.Event {
	selector := fields.OneTermEqualSelector("reason", holdEventReason)
	query := checks.Query{Kind: checks.Event, Namespace: namespace, Fields: selector.String()}
	recorded := sets.New[string]()
	if err := checks.List(ctx, r.client, query, func(event *corev1.Event) { recorded.Insert(event.Name) }); err != nil {
		r.options.Log.Debug().Err(err).Msg("Events that exist may be sent again")
	}
	return slices.DeleteFunc(events, func(event *corev1.Event) bool { return recorded.Has(event.Name) })
}

// recordNewHolds spares the API server the holds that the last update had. After a pass it
// offers all of them, as a run does, since their Events expire.
func (w *Watcher) recordNewHolds(ctx context.Context, report Report, afterPass bool) {
	all := w.runner.holdEvents(report)
	news := maps.Clone(all)
	maps.DeleteFunc(news, func(name string, _ *corev1.Event) bool { return !afterPass && w.holds.Has(name) })
	w.holds = sets.KeySet(all)
	w.runner.recordHolds(ctx, news)
}
