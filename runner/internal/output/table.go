package output

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/driftmend/driftmend/checks"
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

// of returns the style in which a report's findings are written.
func (s Style) of(report runner.Report) Style {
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

var looks = map[checks.Status]struct{ mark, colour string }{
	checks.Failed: {"✗", red}, checks.Drifted: {"✗", red}, checks.Unknown: {"?", yellow}, checks.Pending: {"…", yellow},
	checks.Warning: {"!", yellow}, checks.Fixed: {"✓", green}, checks.Skipped: {"-", faint}, checks.OK: {"✓", green},
}

// Table lists the findings that a person should read, the most urgent first,
// and counts the rest. In a report of several clusters, a line for each comes first.
func (s Style) Table(w io.Writer, report runner.Report) error {
	var table strings.Builder
	if s = s.of(report); s.namesClusters {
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
	if ledger := report.Ledger; ledger != nil {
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
	look := looks[finding.Status]
	fmt.Fprintf(table, "%s %s %s\n", s.paint(look.colour, fmt.Sprintf("%s %-7s", look.mark, finding.Status)),
		s.paint(bold, Plain(s.subject(finding))), s.paint(faint, fmt.Sprintf("[%s: %s]", finding.Check, finding.Reason)))
	s.writeSentence(table, "  ", "", finding.Message)
	s.writeSentence(table, "  ", faint, finding.Evidence)
	for _, line := range finding.Diff {
		switch line = Plain(line); {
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
	for _, line := range Wrap(Plain(sentence), s.Width-indent) {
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

const notApplicable = " (not applicable)"

// Summary counts the findings by status, in one line.
func (s Style) Summary(report runner.Report) string {
	var counts []string
	for _, status := range checks.Statuses() {
		if count := report.Summary[status]; count > 0 {
			text := fmt.Sprintf("%d %s", count, status)
			if status == checks.Skipped && !slices.ContainsFunc(report.Findings, func(f checks.Finding) bool { return f.Status == status && Listed(f) }) {
				text += notApplicable
			}
			counts = append(counts, s.paint(looks[status].colour, text))
		}
	}
	if len(counts) == 0 {
		return "nothing to check"
	}
	if report.NotSeen > 0 {
		return fmt.Sprintf("%s; %d of them not seen live", strings.Join(counts, ", "), report.NotSeen)
	}
	return strings.Join(counts, ", ")
}

// IsNews reports whether a report's table tells more than that of the one before:
// it has a repair, or other verdicts. Messages may differ by a count of seconds.
func IsNews(report, before runner.Report) bool {
	return before.Kind == "" || report.Summary[checks.Fixed] > 0 ||
		!slices.EqualFunc(report.Findings, before.Findings, func(a, b checks.Finding) bool {
			return a.Check == b.Check && a.Object == b.Object && a.Part == b.Part && a.Status == b.Status && a.Reason == b.Reason
		})
}
