package gate

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/kubectl"
	"github.com/driftmend/driftmend/checks/prose"
)

// teams applies the annotations by which a team steers its restarts. They can only hold
// a restart back: each adds a condition, and none takes one away. So a workload cannot
// undo what its Namespace says, nor either of them the config.
type teams struct {
	platform  []Window
	installed []Limits
	now       time.Time
	// Most workloads share their windows, so each text is parsed, and each pair compared, once.
	parsed   map[string]parsedWindows
	overlaps map[[3]string]overlap
	// written holds, by namespace, the different values of its workloads' windows annotation.
	written map[string]sets.Set[string]
}

// maxWindowTexts bounds the time that one namespace's windows take in each plan.
const maxWindowTexts = 64

var errTooManyWindowTexts = &checks.LimitError{
	Excess: fmt.Sprintf("the workloads that wait in its namespace have more than %d different values of %s",
		maxWindowTexts, apps.WindowsAnnotation),
	Cure: "use fewer different values, or annotate the Namespace",
}

type parsedWindows struct {
	windows []Window
	err     error
}

type overlap struct {
	at    time.Time
	found bool
}

func newTeams(policy Policy, installed []Limits, now time.Time) *teams {
	return &teams{
		platform: policy.Windows, installed: installed, now: now,
		parsed: map[string]parsedWindows{}, overlaps: map[[3]string]overlap{}, written: map[string]sets.Set[string]{},
	}
}

// HeldBack returns what annotations, a paused rollout and windows say to a restart of a workload that is asked
// for now, or the zero Decision. Unlike the gate's other rules, these need no ledger.
func HeldBack(policy Policy, workload *apps.Workload, namespace apps.Namespace, now time.Time) Decision {
	t := newTeams(policy, nil, now)
	state := WorkloadState{Rollout: apps.Rollout{Workload: workload}, Namespace: namespace}
	if decision := t.objection(state); decision.Status != "" {
		return decision
	}
	if workload.Paused {
		return pausedRollout(workload)
	}
	return t.outsideWindows(state)
}

// annotated is an object whose annotations apply to a workload.
type annotated struct {
	checks.Object
	annotations map[string]string
}

func (s WorkloadState) annotated() [2]annotated {
	return [2]annotated{{s.Namespace.Object, s.Namespace.Annotations}, {s.Workload.Object, s.Workload.Annotations}}
}

// objection returns a decision if annotations hold restarts back until someone changes them.
func (t *teams) objection(state WorkloadState) Decision {
	for _, a := range state.annotated() {
		if checks.Ignored(a.annotations) {
			verdict := checks.Finding{}.Ignoring(a.Object, a.annotations)
			return Decision{Status: verdict.Status, Reason: verdict.Reason, Message: verdict.Message, Hint: verdict.Hint}
		}
	}
	for _, a := range state.annotated() {
		if _, err := t.windowsOf(a); err != nil {
			return malformed(a, apps.WindowsAnnotation, err)
		}
		switch paused, err := checks.AnswerOf(a.annotations, apps.PausedAnnotation); {
		case err != nil:
			return malformed(a, apps.PausedAnnotation, err)
		case paused == checks.Yes:
			decision := pending(checks.ReasonPaused,
				fmt.Sprintf("restarts are paused by the annotation %s on %s", apps.PausedAnnotation, a.Object))
			decision.Hint = "to go on, " + annotateCommand(a.Object, apps.PausedAnnotation+"-")
			if a.Kind != checks.Namespace {
				// The annotation may be on its pod template, where a change would roll it. The workload's own wins.
				decision.Hint = "to go on, " + annotateCommand(a.Object, "--overwrite "+apps.PausedAnnotation+"=false")
			}
			return decision
		}
	}
	if _, err := checks.AnswerOf(state.Workload.Annotations, apps.CanaryAnnotation); err != nil {
		return malformed(annotated{Object: state.Workload.Object}, apps.CanaryAnnotation, err)
	}
	// A misspelt evict must not pass for a wish to have the template changed.
	value, set := state.Workload.Annotations[apps.RestartByAnnotation]
	if set && state.Workload.RestartBy != apps.ByEviction {
		err := fmt.Errorf("%.60q is not %q", value, apps.ByEviction)
		return malformed(annotated{Object: state.Workload.Object}, apps.RestartByAnnotation, err)
	}
	return Decision{}
}

func malformed(a annotated, key string, err error) Decision {
	if limit, is := errors.AsType[*checks.LimitError](err); is {
		return Decision{Status: checks.Failed, Reason: checks.ReasonTooLarge, Message: limit.Excess, Hint: limit.Cure}
	}
	return Decision{
		Status: checks.Failed, Reason: checks.ReasonInvalidAnnotation, Hint: "correct the annotation, or remove it",
		Message: fmt.Sprintf("the annotation %s on %s cannot be read, and so holds restarts back: %s",
			key, a.Object, prose.Quote(err.Error())),
	}
}

func (t *teams) windowsOf(a annotated) ([]Window, error) {
	text, set := a.annotations[apps.WindowsAnnotation]
	if !set {
		return nil, nil
	}
	if a.Kind != checks.Namespace && !t.written[a.Namespace].Has(text) {
		if t.written[a.Namespace].Len() >= maxWindowTexts {
			return nil, errTooManyWindowTexts
		}
		t.written[a.Namespace] = t.written[a.Namespace].Union(sets.New(text))
	}
	p, known := t.parsed[text]
	if !known {
		p.windows, p.err = parseWindows(text)
		t.parsed[text] = p
	}
	return p.windows, p.err
}

// outsideWindows returns a decision unless a window is open for the config, for the installations, for the
// Namespace and for the workload.
func (t *teams) outsideWindows(state WorkloadState) Decision {
	var (
		lists  [][]Window
		owners []string
		texts  [3]string
	)
	if len(t.platform) > 0 {
		lists = append(lists, t.platform)
		owners = append(owners, "restarts.windows")
	}
	for _, limits := range governing(t.installed, state.Namespace) {
		// The run may be that installation's own.
		if windows := limits.Policy.Windows; len(windows) > 0 && !reflect.DeepEqual(windows, t.platform) {
			lists = append(lists, windows)
			owners = append(owners, "restarts.windows of the installation "+limits.Installation)
			texts[2] += limits.Installation + " "
		}
	}
	for i, a := range state.annotated() {
		windows, err := t.windowsOf(a)
		if err != nil {
			return malformed(a, apps.WindowsAnnotation, err)
		}
		if len(windows) > 0 {
			lists = append(lists, windows)
			owners = append(owners, apps.WindowsAnnotation+" on "+a.String())
			texts[i] = a.annotations[apps.WindowsAnnotation]
		}
	}
	next, known := t.overlaps[texts]
	if !known {
		next.at, next.found = nextOverlap(lists, t.now)
		t.overlaps[texts] = next
	}

	switch by := strings.Join(owners, " and "); {
	case !next.found && texts[0]+texts[1] == "":
		return Decision{
			Status: checks.Failed, Reason: ReasonOutsideWindow,
			Hint:    "move this run's windows into the installation's, or run driftmend fix --now",
			Message: fmt.Sprintf("%s are never open together, as far ahead as %s", by, next.at.Format(time.DateOnly)),
		}
	case !next.found:
		return Decision{
			Status: checks.Failed, Reason: checks.ReasonInvalidAnnotation,
			Hint: "move the annotation's windows into the others: it can only narrow them",
			Message: fmt.Sprintf("the windows of %s are never open together, as far ahead as %s",
				by, next.at.Format(time.DateOnly)),
		}
	case next.at.After(t.now):
		decision := pending(ReasonOutsideWindow, "the next maintenance window opens at "+next.at.Format(time.RFC3339))
		decision.Due = next.at
		if texts != [3]string{} {
			decision.Message += ", by " + by
		}
		return decision
	}
	return Decision{}
}

// annotateCommand is a clause of a hint.
func annotateCommand(object checks.Object, arguments string) string {
	if object.Kind.IsOwner() {
		// Its annotations are read from its pods.
		return "run " + kubectl.Command("annotate", object.Sibling(checks.Pod, "POD"), arguments) +
			", where POD is any pod of " + object.String()
	}
	return "run " + kubectl.Command("annotate", object, arguments)
}
