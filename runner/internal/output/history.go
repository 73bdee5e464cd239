package output

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// History lists what is halted or blocked, and then the recent restarts.
func (s Style) History(w io.Writer, history runner.History) error {
	var text strings.Builder
	for _, stop := range history.Stops {
		fmt.Fprintf(&text, "%s %s\n  → %s\n\n", s.paint(red, "✗"), Plain(stop.Message), Plain(stop.Hint))
	}
	for _, restart := range history.Restarts {
		if restart.Cure != "" {
			fmt.Fprintf(&text, "%s the %s is blocked: %s\n  → %s\n\n", s.paint(yellow, "…"), Plain(target(restart)), Plain(restart.Standstill), Plain(restart.Cure))
		}
		if !restart.NextHeldUntil.IsZero() {
			fmt.Fprintf(&text, "%s the hourly cap holds back the next restart of %s until %s\n  → wait until then, or %s\n\n",
				s.paint(yellow, "…"), Plain(restart.Workload.String()), restart.NextHeldUntil.Format(time.RFC3339), Plain(gate.PassCap(restart.Workload)))
		}
	}
	if err := s.restarts(&text, history.Restarts); err != nil {
		return err
	}
	fmt.Fprintln(&text, s.paint(faint, fmt.Sprintf("ledger: %s/%s, sources tracked: %d", history.Ledger.Namespace, history.Ledger.Name, history.Sources)))
	if history.Ledger.New {
		text.WriteString("  → it holds no records: if driftmend is installed in another namespace, name that with --state-namespace\n")
	}
	_, err := io.WriteString(w, text.String())
	return err
}

// states explains each state of a restart, in the order of its life.
var states = []struct {
	name    ledger.State
	meaning string
}{
	{ledger.Intended, "it was about to begin when the last run ended; the next run finds out whether it did"},
	{ledger.Rolling, "its pods were being replaced when the last run looked"},
	{ledger.Done, "its new pods became ready, and the old ones are gone"},
	{ledger.Halting, "it failed, and holds back every restart for the same sources"},
	{ledger.Reverted, "something took driftmend's label off the pod template; it is not rolled again until driftmend resume"},
	{ledger.Closed, "it is no longer followed and holds nothing back: it was resumed or superseded, or its workload recovered, was paused or is gone"},
}

// restarts writes a table, and then what the states in it mean.
func (s Style) restarts(w io.Writer, restarts []runner.Restart) error {
	if len(restarts) == 0 {
		_, err := fmt.Fprintln(w, "no recent restarts")
		return err
	}
	lines := []string{"BEGAN\tRESTART\tSTATE\tWHY"}
	for _, restart := range restarts {
		lines = append(lines, strings.Join([]string{restart.At.Format(time.RFC3339), Plain(target(restart)), restart.State, Plain(restart.Message)}, "\t"))
		if restart.Failure != "" {
			lines = append(lines, "\t\t\tit failed: "+Plain(restart.Failure))
		}
		if restart.Standstill != "" {
			lines = append(lines, "\t\t\tit stands still: "+Plain(restart.Standstill))
		}
	}
	lines = append(lines, "")
	for _, state := range states {
		if slices.ContainsFunc(restarts, func(restart runner.Restart) bool { return restart.State == string(state.name) }) {
			lines = append(lines, s.paint(faint, string(state.name)+": "+state.meaning))
		}
	}
	rows := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintln(rows, strings.Join(lines, "\n")); err != nil {
		return err
	}
	return rows.Flush()
}

// Resumed lists the halts that were lifted.
func (Style) Resumed(w io.Writer, lifted []runner.Restart) error {
	lines := make([]string, len(lifted))
	for i, restart := range lifted {
		lines[i] = Plain(fmt.Sprintf("resumed %s, held since the %s", sources(restart), target(restart)))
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
