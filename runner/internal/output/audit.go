package output

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/cabundle"
	"github.com/driftmend/driftmend/runner"
)

// Audit is Table for a check with no config that found no fault. It ends with
// what was proved and what to do next, and counts nothing that did not apply.
func (s Style) Audit(w io.Writer, report runner.Report) error {
	report.Summary = maps.Clone(report.Summary)
	report.Findings = slices.DeleteFunc(slices.Clone(report.Findings), func(f checks.Finding) bool {
		inapplicable := f.Status == checks.Skipped && !Listed(f)
		if inapplicable {
			report.Summary[checks.Skipped]--
		}
		return inapplicable
	})
	if err := s.Table(w, report); err != nil {
		return err
	}
	var ending strings.Builder
	s.writeSentence(&ending, "proved: ", "", proof(report.Findings))
	s.writeSentence(&ending, "next:   ", cyan, "to have faults repaired as they come, "+
		"run driftmend init > driftmend.yaml, and install the chart with that config")
	_, err := io.WriteString(w, ending.String())
	return err
}

// proof says what the findings about bundles have shown to work.
func proof(findings []checks.Finding) string {
	var (
		webhooks, apis int
		expires        time.Time
	)
	for _, f := range findings {
		// Only a bundle that was seen to verify its endpoints has a date.
		if f.Check != cabundle.Name || f.Expires.IsZero() || f.CallsFail != "" || f.Status == checks.Skipped {
			continue
		}
		if f.Object.Kind == checks.APIService {
			apis++
		} else {
			webhooks++
		}
		if expires.IsZero() || f.Expires.Before(expires) {
			expires = f.Expires
		}
	}
	counts := slices.Concat(countOf(webhooks, "webhook"), countOf(apis, "aggregated API"))
	if len(counts) == 0 {
		return ""
	}
	return fmt.Sprintf("the caBundle verifies every endpoint of %s; the first of their certificates expires on %s",
		strings.Join(counts, " and "), expires.UTC().Format(time.DateOnly))
}

// countOf returns "1 webhook", "2 webhooks", or nothing.
func countOf(n int, noun string) []string {
	switch n {
	case 0:
		return nil
	case 1:
		return []string{"1 " + noun}
	}
	return []string{fmt.Sprintf("%d %ss", n, noun)}
}
