package restart

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

const (
	// cluesAfter is how long a rollout must stand still before its Events and nodes are
	// read, and cluesLife how long what they said is used. Both shrink under a short
	// deadline, so that the verdict at its end can quote an Event that came late.
	cluesAfter, cluesLife = 5 * time.Second, 10 * time.Second
	// cluesPatience keeps a namespace with a flood of Events from holding up the others.
	cluesPatience = 2 * time.Second
	// maxNodes is how many nodes are read for one rollout.
	maxNodes = 10
)

// quotedReasons are those of the Events that say why a pod is not made or not started.
// Others, such as a failed probe's, can hold what a pod has printed.
var quotedReasons = sets.New(
	"FailedCreate", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "NetworkNotReady",
)

// datedClues is what was last read about one workload.
type datedClues struct {
	gate.Clues
	at time.Time
}

// update reads why a rollout stands still, unless it has just moved or what was last read is recent.
func (kept *datedClues) update(
	ctx context.Context, cluster checks.Cluster, policy gate.Policy, rollout apps.Rollout, attempt ledger.Attempt,
) gate.Clues {
	now := time.Now()
	still := min(now.Sub(attempt.At), now.Sub(rollout.LastReplacement(now)))
	finished := rollout.Remaining(min(attempt.Pods, rollout.Workload.Desired), 0, now) == ""
	if finished || still < min(cluesAfter, policy.Deadline/2) || now.Sub(kept.at) < min(cluesLife, policy.Deadline/4) {
		return kept.Clues
	}
	ctx, cancel := context.WithTimeout(ctx, cluesPatience)
	defer cancel()

	subjects, nodes := sets.New(rollout.Workload.UID), sets.New[string]()
	for _, pod := range slices.Concat(rollout.Current, rollout.Old, rollout.Leaving, rollout.Held) {
		if !pod.Ready {
			subjects.Insert(pod.UID)
		}
		if !pod.Ready && pod.Node != "" && nodes.Len() < maxNodes {
			nodes.Insert(pod.Node)
		}
	}
	var (
		clues               gate.Clues
		eventsErr, nodesErr error
	)
	parallel.Do(
		func() { clues.Warnings, eventsErr = readWarnings(ctx, cluster, rollout.Workload.Namespace, subjects) },
		func() { clues.Nodes, nodesErr = readNodes(ctx, cluster, sets.List(nodes)) },
	)
	if err := cmp.Or(eventsErr, nodesErr); err != nil {
		clues.Unread = "Kubernetes may know more, but that could not be read: " + err.Error()
	}
	*kept = datedClues{clues, now}
	return clues
}

func readWarnings(
	ctx context.Context, cluster checks.Cluster, namespace string, subjects sets.Set[types.UID],
) (map[types.UID]gate.Warning, error) {
	warnings := map[types.UID]gate.Warning{}
	query := checks.Query{Kind: checks.Event, Namespace: namespace, Fields: "type=" + corev1.EventTypeWarning}
	return warnings, checks.List(ctx, cluster, query, func(event *corev1.Event) {
		uid, at := event.InvolvedObject.UID, cmp.Or(event.LastTimestamp.Time, event.CreationTimestamp.Time)
		if subjects.Has(uid) && quotedReasons.Has(event.Reason) && !at.Before(warnings[uid].At) {
			warnings[uid] = gate.Warning{Reason: event.Reason, Message: event.Message, At: at}
		}
	})
}

// readNodes leaves out a node that is gone, or has never reported.
func readNodes(ctx context.Context, cluster checks.Cluster, names []string) (map[string]string, error) {
	down := map[string]string{}
	for _, name := range names {
		node, err := checks.Get[corev1.Node](ctx, cluster, checks.Object{Kind: checks.Node, Name: name})
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return down, err
		}
		for _, condition := range node.Status.Conditions {
			switch {
			case condition.Type != corev1.NodeReady:
			case condition.Status == corev1.ConditionTrue:
				down[name] = ""
			default:
				down[name] = cmp.Or(condition.Message, condition.Reason, "it is not Ready")
			}
		}
	}
	return down, nil
}
