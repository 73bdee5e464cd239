package method

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// label changes the labels of the pod template, which has the workload's controller roll it.
type label struct {
	workload checks.Object
	attempt  ledger.Attempt
}

func (m label) String() string { return "the rollout of " + m.workload.String() }

func (label) Extent() Extent { return AllPods }

func (m label) Write(ctx context.Context, writer kube.Writer, workload *apps.Workload) error {
	return kube.LabelTemplate(ctx, writer, versionOf(workload), m.changes(workload))
}

func (m label) Diff(workload *apps.Workload) []string {
	lines, changes := []string{"patch the pod template of " + workload.String()}, m.changes(workload)
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		if old, had := workload.Template.Labels[key]; had {
			lines = append(lines, fmt.Sprintf("- %s: %q", key, old))
		}
		if value := changes[key]; value != nil {
			lines = append(lines, fmt.Sprintf("+ %s: %q", key, *value))
		}
	}
	return lines
}

// changes returns the labels to set, and as nil those to remove. A whole set of revision labels
// replaces those of the sources that are no longer used.
func (m label) changes(workload *apps.Workload) map[string]*string {
	changes, wanted := map[string]*string{}, m.attempt.Labels
	_, onlyRestarts := wanted[checks.RestartLabel]
	for key := range workload.Template.Labels {
		_, kept := wanted[key]
		if !kept && !onlyRestarts && key != checks.RestartLabel && strings.HasPrefix(key, checks.LabelPrefix) {
			changes[key] = nil
		}
	}
	for key, value := range wanted {
		if workload.Template.Labels[key] != value {
			changes[key] = &value
		}
	}
	return changes
}

func (m label) Effect(rollout apps.Rollout) Effect {
	switch shown := apps.HasLabels(rollout.Workload.Template.Labels, m.attempt.Labels); {
	case !shown && rollout.EverCarried(m.attempt.Labels):
		return TakenBack
	case !shown:
		return missing(m.attempt)
	case rollout.CarriedBefore(m.attempt.Labels):
		return Overtaken
	case rollout.Workload.Frozen():
		return CalledOff
	}
	return InEffect
}

func (label) Sort(rollout apps.Rollout) apps.Rollout { return rollout }

func (m label) Made(pod *apps.Pod) bool { return apps.HasLabels(pod.Labels, m.attempt.Labels) }
