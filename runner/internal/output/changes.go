package output

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner"
)

// Changes returns the findings of a report whose verdict is news since the one before. That a repair still holds
// is none, and neither is a step of a few seconds between two others.
func Changes(report, before runner.Report) (changed []checks.Finding) {
	type subject struct {
		check, part string
		object      checks.Object
	}
	earlier := map[subject][]checks.Finding{}
	for _, f := range before.Findings {
		earlier[subject{f.Check, f.Part, f.Object}] = append(earlier[subject{f.Check, f.Part, f.Object}], f)
	}
	for _, f := range report.Findings {
		was := earlier[subject{f.Check, f.Part, f.Object}]
		isSame := func(old checks.Finding) bool { return sameVerdict(old, f) }
		wasWrong := func(old checks.Finding) bool { return Listed(old) && old.Status != checks.Fixed }
		switch {
		case f.Status != checks.Fixed && slices.ContainsFunc(was, isSame), f.Reason == runner.ReasonVerifying:
		case Listed(f) || slices.ContainsFunc(was, wasWrong):
			changed = append(changed, f)
		}
	}
	return changed
}

// sameVerdict tells one halt from the next by the command that lifts it. Messages may differ by a count of seconds.
func sameVerdict(a, b checks.Finding) bool {
	return a.Status == b.Status && a.Reason == b.Reason && (a.Status != checks.Failed || a.Hold == nil || a.Hint == b.Hint)
}

// Lines gives each finding one line, and one more for the hint of a fault.
func (s Style) Lines(w io.Writer, findings []checks.Finding, at time.Time) error {
	var text strings.Builder
	for _, f := range findings {
		appearance := appearances[f.Status]
		fmt.Fprintln(&text, s.paint(faint, at.Format(time.TimeOnly)),
			s.paint(appearance.colour, fmt.Sprintf("%s %-7s", appearance.mark, f.Status)),
			s.paint(bold, prose.Escape(Subject(f))), s.paint(faint, fmt.Sprintf("[%s: %s]", f.Check, f.Reason)),
			prose.Escape(prose.Clauses(f.Message, evidenceOfFault(f))))
		if f.Hint != "" && f.Status != checks.Pending {
			fmt.Fprintln(&text, s.paint(cyan, "  → "+prose.Escape(f.Hint)))
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func evidenceOfFault(f checks.Finding) string {
	if f.Status == checks.Pending || f.Status == checks.Fixed {
		return ""
	}
	return f.Evidence
}

// JSONLines gives each finding one line of JSON, with the fields of a report's finding and a time.
func JSONLines(w io.Writer, findings []checks.Finding, at time.Time) error {
	for _, finding := range findings {
		line := struct {
			Time string `json:"time"`
			checks.Finding
		}{at.Format(time.RFC3339), finding}
		if err := JSONLine(w, line); err != nil {
			return err
		}
	}
	return nil
}
