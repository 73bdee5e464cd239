package multicluster

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
)

func result(name, id string, statuses ...checks.Status) Result {
	report := runner.Report{Summary: map[checks.Status]int{}, NotSeen: 1}
	for _, status := range statuses {
		report.Findings = append(report.Findings, checks.Finding{Status: status})
		report.Summary[status]++
	}
	return Result{Name: name, ID: id, Report: report, ExitCode: report.ExitCode()}
}

func TestMergedExitCodeIsThatOfOneClusterWithAllTheFindings(t *testing.T) {
	for _, a := range checks.Statuses() {
		for _, b := range checks.Statuses() {
			_, code := MergeReports([]Result{result("a", "", a), result("b", "", b)})
			assert.Equal(t, result("both", "", a, b).ExitCode, code, "%s and %s", a, b)
		}
	}
}

func TestMergeOrdersFindingsAndNamesAliases(t *testing.T) {
	merged, _ := MergeReports([]Result{
		result("z", "1", checks.Warning, checks.OK), result("y", ""),
		result("x", "1", checks.Failed, checks.OK), result("w", ""), result("v", "1"),
	})
	var findings, sameAs []string
	for _, finding := range merged.Findings {
		findings = append(findings, finding.Cluster+" "+string(finding.Status))
	}
	for _, cluster := range merged.Clusters {
		sameAs = append(sameAs, cluster.SameAs)
	}
	assert.Equal(t, []string{"x failed", "z warning", "z ok", "x ok"}, findings)
	assert.Equal(t, []string{"", "", "z", "", "z"}, sameAs, "two clusters with no ID are not the same")
	assert.Equal(t, map[checks.Status]int{checks.Failed: 1, checks.Warning: 1, checks.OK: 2}, merged.Summary)
	assert.Equal(t, 5, merged.NotSeen)
}
