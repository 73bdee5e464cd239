// Package multicluster merges the results of one command on many clusters.
package multicluster

import (
	"cmp"
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
)

// ClusterKind is the kind of object in a finding about a cluster as a whole. Its name is the context's.
const ClusterKind checks.Kind = "Cluster"

// Result is how a command ended on one cluster. If it could not run there, Report has one finding that says why.
type Result struct {
	// Name is the kubeconfig context.
	Name string
	// ID is equal for two contexts of one cluster. It is empty if it could not be read.
	ID     string
	Report runner.Report
	// History is what the status command has in place of a report.
	History  *runner.History
	ExitCode int
}

// MergeReports returns one report of all the results, and the worst of their exit codes.
// Findings of one status keep the order of their clusters.
func MergeReports(results []Result) (merged runner.Report, code int) {
	merged = runner.Report{APIVersion: runner.APIVersion, Kind: "Report", Summary: map[checks.Status]int{}}
	firstNames := map[string]string{}
	total := 0
	for _, result := range results {
		report := result.Report
		merged.Clusters = append(merged.Clusters, runner.ClusterReport{
			Name: result.Name, SameAs: firstNames[result.ID], ExitCode: result.ExitCode,
			StartedAt: report.StartedAt, FinishedAt: report.FinishedAt,
			Summary: report.Summary, NotSeen: report.NotSeen, Ledger: report.Ledger,
		})
		if result.ID != "" {
			firstNames[result.ID] = cmp.Or(firstNames[result.ID], result.Name)
		}
		for status, count := range report.Summary {
			merged.Summary[status] += count
		}
		merged.NotSeen += report.NotSeen
		total += len(report.Findings)
		code = worse(code, result.ExitCode)
	}

	merged.Findings = make([]checks.Finding, 0, total)
	for _, status := range checks.Statuses() {
		for _, result := range results {
			for _, finding := range result.Report.Findings {
				if finding.Status == status {
					finding.Cluster = result.Name
					merged.Findings = append(merged.Findings, finding)
				}
			}
		}
	}
	return merged, code
}

// worse returns the worse of two exit codes. As within one cluster, drift that was seen outranks what could not be.
func worse(a, b int) int {
	rising := []int{runner.ExitHealthy, runner.ExitUnknown, runner.ExitDrift}
	return rising[max(slices.Index(rising, a), slices.Index(rising, b))]
}

// Histories is what the ledgers of several clusters hold.
type Histories struct {
	APIVersion string           `json:"apiVersion"`
	Kind       string           `json:"kind"`
	Clusters   []ClusterHistory `json:"clusters"`
}

// ClusterHistory has either a cluster's history, or the finding that says why it could not be read.
type ClusterHistory struct {
	// Name is the kubeconfig context.
	Name    string          `json:"name"`
	History *runner.History `json:"history,omitempty"`
	Unknown *checks.Finding `json:"unknown,omitempty"`
}

// MergeHistories returns one list of the results of the status command, and the worst of their exit codes.
func MergeHistories(results []Result) (merged Histories, code int) {
	merged = Histories{APIVersion: runner.APIVersion, Kind: "HistoryList"}
	for _, result := range results {
		cluster := ClusterHistory{Name: result.Name, History: result.History}
		if result.History == nil {
			cluster.Unknown = &result.Report.Findings[0]
		}
		merged.Clusters = append(merged.Clusters, cluster)
		code = worse(code, result.ExitCode)
	}
	return merged, code
}
