package output

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// History lists what is halted or blocked, and then the recent restarts.
func (s Style) History(w io.Writer, history runner.History) error {
	var text strings.Builder
	s.writeHistory(&text, history)
	_, err := io.WriteString(w, text.String())
	return err
}

func (s Style) writeHistory(text *strings.Builder, history runner.History) {
	writeProblem := func(status checks.Status, message, hint string) {
		mark := s.paint(appearances[status].colour, appearances[status].mark)
		fmt.Fprintf(text, "%s %s\n  → %s\n\n", mark, prose.Escape(message), prose.Escape(hint))
	}
	for _, stop := range history.Stops {
		writeProblem(checks.Failed, stop.Message, stop.Hint)
	}
	for _, restart := range history.Restarts {
		if restart.Cure != "" {
			writeProblem(checks.Pending, "the "+target(restart)+" is blocked: "+restart.Standstill, restart.Cure)
		}
		if !restart.NextHeldUntil.IsZero() {
			message := fmt.Sprintf("the hourly cap holds back the next restart of %s until %s",
				restart.Workload, restart.NextHeldUntil.Format(time.RFC3339))
			writeProblem(checks.Pending, message, "wait until then, or "+gate.PassCap(restart.Workload))
		}
	}
	s.writeRestarts(text, history.Restarts)
	location := history.Ledger.Namespace + "/" + history.Ledger.Name
	fmt.Fprintln(text, s.paint(faint, fmt.Sprintf("ledger: %s, sources tracked: %d", location, history.Sources)))
	if history.Ledger.New {
		text.WriteString("  → it holds no records: " +
			"if driftmend is installed in another namespace, name that with --state-namespace\n")
	}
}

// states explains each state of a restart, in the order of its life.
var states = []struct {
	name    ledger.State
	meaning string
}{
	{ledger.Intended, "it was about to begin when the last run ended; the next run finds out whether it did"},
	{ledger.Rolling, "its pods were being replaced when the last run looked"},
	{ledger.Done, "its new pods became ready, and the old ones are gone"},
	{ledger.Halting, "it failed, and holds back every restart for the same sources until a run sees a cure"},
	{ledger.Reverted, "something took driftmend's label off the pod template; " +
		"it is not rolled again until driftmend resume"},
	{ledger.Closed, "it is no longer followed and holds nothing back: " +
		"it was resumed or superseded, or its workload recovered, was paused or is gone"},
}

// writeRestarts writes a table, and then what the states in it mean.
func (s Style) writeRestarts(text *strings.Builder, restarts []runner.Restart) {
	if len(restarts) == 0 {
		text.WriteString("no recent restarts\n")
		return
	}
	rows := [][]cell{heading("BEGAN", "RESTART", "STATE", "WHY")}
	addRow := func(began, target, state, why string) {
		rows = append(rows, []cell{{text: began}, {text: prose.Escape(target)}, {text: state}, {text: prose.Escape(why)}})
	}
	for _, restart := range restarts {
		addRow(restart.At.Format(time.RFC3339), target(restart), restart.State, restart.Message)
		if restart.Failure != "" {
			addRow("", "", "", "it failed: "+restart.Failure)
		}
		if restart.Standstill != "" {
			addRow("", "", "", "it stands still: "+restart.Standstill)
		}
	}
	s.writeRows(text, rows)
	text.WriteString("\n")
	for _, state := range states {
		if slices.ContainsFunc(restarts, func(restart runner.Restart) bool { return restart.State == string(state.name) }) {
			fmt.Fprintln(text, s.paint(faint, string(state.name)+": "+state.meaning))
		}
	}
}

// Resumed lists the halts that were lifted.
func (Style) Resumed(w io.Writer, lifted []runner.Restart) error {
	lines := make([]string, len(lifted))
	for i, restart := range lifted {
		lines[i] = prose.Escape(fmt.Sprintf("resumed %s, held since the %s", sources(restart), target(restart)))
	}
	_, err := fmt.Fprintln(w, cmp.Or(strings.Join(lines, "\n"), "nothing was resumed: no halt matches"))
	return err
}

func target(restart runner.Restart) string {
	if restart.Pod != "" {
		return "eviction of pod " + restart.Workload.Namespace + "/" + restart.Pod
	}
	return "rollout of " + restart.Workload.String()
}

func sources(restart runner.Restart) string {
	names := make([]string, len(restart.Sources))
	for i, source := range restart.Sources {
		names[i] = source.String()
	}
	return strings.Join(names, ", ")
}
