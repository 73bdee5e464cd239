package output

import (
	"fmt"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner"
)

// Termination returns a report in brief, for a container's termination message.
func Termination(report runner.Report) string {
	const shown, longest = 5, 300
	style := Style{}.forReport(report)
	lines := []string{style.Summary(report)}
	for _, finding := range report.Findings[:min(shown, len(report.Findings))] {
		if finding.Status != checks.OK && finding.Status != checks.Skipped {
			line := fmt.Sprintf("%s %s: %s", finding.Status, style.subject(finding), finding.Message)
			lines = append(lines, fmt.Sprintf("%.*s", longest, prose.Escape(line)))
		}
	}
	return strings.Join(lines, "\n")
}
