package output

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/multicluster"
)

// Style is what a terminal allows. The zero value is for a file or a pipe.
type Style struct {
	Colour bool
	// Width is where sentences are wrapped. With 0 each stays one line, for grep.
	Width int

	// namesClusters is set for a report of several clusters.
	namesClusters bool
}

// forReport returns the style in which a report's findings are written.
func (s Style) forReport(report runner.Report) Style {
	s.namesClusters = len(report.Clusters) > 0
	return s
}

const (
	bold, faint              = "1", "2"
	red, green, yellow, cyan = "31", "32", "33", "36"
)

func (s Style) paint(code, text string) string {
	if !s.Colour || code == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

var appearances = map[checks.Status]struct{ mark, colour string }{
	checks.Failed:  {"✗", red},
	checks.Drifted: {"✗", red},
	checks.Unknown: {"?", yellow},
	checks.Pending: {"…", yellow},
	checks.Warning: {"!", yellow},
	checks.Fixed:   {"✓", green},
	checks.Skipped: {"-", faint},
	checks.OK:      {"✓", green},
}

// Table lists the findings that a person should read, the most urgent first,
// and counts the rest. In a report of several clusters, a line for each comes first.
func (s Style) Table(w io.Writer, report runner.Report) error {
	var table strings.Builder
	s = s.forReport(report)
	if s.namesClusters {
		s.writeClusters(&table, report)
	}
	for _, finding := range report.Findings {
		if Listed(finding) {
			s.writeFinding(&table, finding)
		}
	}
	if s.namesClusters {
		table.WriteString(s.contextReminder(table.String()) + s.countClusters(report.Clusters) + "\nfindings: ")
	}
	table.WriteString(s.Summary(report) + "\n")
	ledger := report.Ledger
	if ledger != nil {
		state := ""
		if ledger.New {
			state = " (new: it held no records)"
		}
		table.WriteString(s.paint(faint, fmt.Sprintf("ledger: %s/%s%s", ledger.Namespace, ledger.Name, state)) + "\n")
	}
	_, err := io.WriteString(w, table.String())
	return err
}

// Listed reports whether the table shows a finding. It passes over what is healthy,
// and the dozens of APIServices that the API server itself serves.
func Listed(finding checks.Finding) bool {
	return finding.Status != checks.OK && finding.Reason != checks.ReasonNotApplicable
}

func (s Style) writeFinding(table *strings.Builder, finding checks.Finding) {
	appearance := appearances[finding.Status]
	fmt.Fprintln(table,
		s.paint(appearance.colour, fmt.Sprintf("%s %-7s", appearance.mark, finding.Status)),
		s.paint(bold, prose.Escape(s.subject(finding))),
		s.paint(faint, fmt.Sprintf("[%s: %s]", finding.Check, finding.Reason)))
	s.writeSentence(table, "  ", "", finding.Message)
	s.writeSentence(table, "  ", faint, finding.Evidence)
	for _, line := range finding.Diff {
		line = prose.Escape(line)
		switch {
		case strings.HasPrefix(line, "+"):
			line = s.paint(green, line)
		case strings.HasPrefix(line, "-"):
			line = s.paint(red, line)
		}
		fmt.Fprintf(table, "    %s\n", line)
	}
	s.writeSentence(table, "  → ", cyan, finding.Hint)
	table.WriteString("\n")
}

func (s Style) writeSentence(table *strings.Builder, lead, colour, sentence string) {
	if sentence == "" {
		return
	}
	indent := utf8.RuneCountInString(lead)
	for _, line := range Wrap(prose.Escape(sentence), s.Width-indent) {
		table.WriteString(s.paint(colour, lead+line) + "\n")
		lead = strings.Repeat(" ", indent)
	}
}

// Subject names what a finding is about.
func Subject(finding checks.Finding) string {
	if finding.Part == "" {
		return finding.Object.String()
	}
	return finding.Object.String() + " (" + finding.Part + ")"
}

func (s Style) subject(finding checks.Finding) string {
	if s.namesClusters && finding.Object.Kind != multicluster.ClusterKind {
		return finding.Cluster + ": " + Subject(finding)
	}
	return Subject(finding)
}

// Summary counts the findings by status, in one line.
func (s Style) Summary(report runner.Report) string {
	afterSkipped := " (not applicable)"
	isListedSkip := func(f checks.Finding) bool { return f.Status == checks.Skipped && Listed(f) }
	if slices.ContainsFunc(report.Findings, isListedSkip) {
		afterSkipped = ""
	}
	summary := s.counts(report.Summary, afterSkipped)
	if report.NotSeen > 0 {
		summary += fmt.Sprintf("; %d of them not seen live", report.NotSeen)
	}
	return summary
}

// counts returns a line such as "1 failed, 2 skipped, 3 ok".
func (s Style) counts(byStatus map[checks.Status]int, afterSkipped string) string {
	var counts []string
	for _, status := range checks.Statuses() {
		if byStatus[status] == 0 {
			continue
		}
		text := fmt.Sprintf("%d %s", byStatus[status], status)
		if status == checks.Skipped {
			text += afterSkipped
		}
		counts = append(counts, s.paint(appearances[status].colour, text))
	}
	return cmp.Or(strings.Join(counts, ", "), "nothing to check")
}

// IsNews reports whether a report's table tells more than that of the one before:
// it has a repair, or other verdicts.
func IsNews(report, before runner.Report) bool {
	return before.Kind == "" || report.Summary[checks.Fixed] > 0 ||
		!slices.EqualFunc(report.Findings, before.Findings, func(a, b checks.Finding) bool {
			sameSubject := a.Check == b.Check && a.Object == b.Object && a.Part == b.Part
			return sameSubject && sameVerdict(a, b)
		})
}
