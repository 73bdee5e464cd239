package runner

import (
	"cmp"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/engine"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/repair"
	"github.com/driftmend/driftmend/runner/internal/restart"
)

// APIVersion is the version of the report and of the config.
const APIVersion = "driftmend.io/v1"

// The exit codes.
const (
	// ExitHealthy also follows a repair: a failed Job would fail a release.
	ExitHealthy = 0
	ExitDrift   = 1
	// ExitUsage is for a bad flag or config, before anything is written.
	ExitUsage   = 2
	ExitUnknown = 3
)

// The reasons that the engine gives, beside those of the restart gate.
const (
	ReasonVerifying        = gate.ReasonVerifying
	ReasonNotVerified      = repair.ReasonNotVerified
	ReasonRepairFailed     = repair.ReasonRepairFailed
	ReasonRepairRejected   = repair.ReasonRepairRejected
	ReasonDisruptionBudget = repair.ReasonDisruptionBudget
	ReasonRolledOut        = repair.ReasonRolledOut
	ReasonRestartsDisabled = restart.ReasonRestartsDisabled
	ReasonLeaseHeld        = restart.ReasonLeaseHeld
	ReasonInterrupted      = engine.ReasonInterrupted
	ReasonInternalError    = engine.ReasonInternalError
)

// Report is the result of a run.
type Report struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Version is the release of the program. It fills that in, and the two times.
	Version    string    `json:"version,omitempty"`
	StartedAt  time.Time `json:"startedAt,omitzero"`
	FinishedAt time.Time `json:"finishedAt,omitzero"`
	// Summary counts the findings of each status that occurs.
	Summary map[checks.Status]int `json:"summary"`
	// NotSeen counts the findings about backends that could not be reached at all.
	NotSeen int `json:"notSeen,omitempty"`
	// Ledger is set if the run read it.
	Ledger *LedgerInfo `json:"ledger,omitempty"`
	// Clusters is set, in place of Ledger, in a report of several clusters.
	Clusters []ClusterReport `json:"clusters,omitempty"`
	// Findings come most urgent first.
	Findings []checks.Finding `json:"findings"`
	// Halts are those that Ledger counts.
	Halts []Restart `json:"-"`
}

// ClusterReport is one cluster's share of a report of several.
type ClusterReport struct {
	// Name is the kubeconfig context, as in the Cluster of its findings.
	Name string `json:"name"`
	// SameAs names an earlier context that leads to the same cluster.
	SameAs string `json:"sameAs,omitempty"`
	// ExitCode is how a run on this cluster alone would have ended.
	ExitCode   int                   `json:"exitCode"`
	StartedAt  time.Time             `json:"startedAt"`
	FinishedAt time.Time             `json:"finishedAt"`
	Summary    map[checks.Status]int `json:"summary"`
	NotSeen    int                   `json:"notSeen,omitempty"`
	Ledger     *LedgerInfo           `json:"ledger,omitempty"`
}

// LedgerInfo names the ledger that a run used.
type LedgerInfo struct {
	Namespace string `json:"namespace"`
	// Name is the start of the names of its Secrets.
	Name string `json:"name"`
	// New is set if it held nothing when the run began.
	New bool `json:"new"`
	// Halts counts the failed restarts that hold back others, in any namespace.
	Halts int `json:"halts"`
}

func (r *Runner) report(result engine.Result) Report {
	all := append([]checks.Finding{}, result.Findings...)
	report := Report{APIVersion: APIVersion, Kind: "Report", Summary: map[checks.Status]int{}, Findings: all}
	if result.Ledger != nil {
		report.Ledger = new(r.describeLedger(*result.Ledger))
		report.Halts = haltsIn(*result.Ledger)
	}
	slices.SortFunc(all, compareFindings)
	adviseOnRefusals(all)
	for _, finding := range all {
		report.Summary[finding.Status]++
		if finding.Reason == checks.ReasonNotSeenLive && finding.Object.Name != "" {
			report.NotSeen++
		}
	}
	return report
}

// ExitCode returns the code that the report calls for. The statuses in failOn
// count as drift.
func (r Report) ExitCode(failOn ...checks.Status) int {
	occurs := func(status checks.Status) bool { return r.Summary[status] > 0 }
	switch {
	case occurs(checks.Drifted) || occurs(checks.Failed) || slices.ContainsFunc(failOn, occurs):
		return ExitDrift
	case occurs(checks.Unknown):
		return ExitUnknown
	}
	return ExitHealthy
}

// Has reports whether any finding has the reason.
func (r Report) Has(reason checks.Reason) bool {
	return slices.ContainsFunc(r.Findings, func(f checks.Finding) bool { return f.Reason == reason })
}

var byUrgency = checks.Statuses()

func compareFindings(a, b checks.Finding) int {
	urgency := cmp.Compare(slices.Index(byUrgency, a.Status), slices.Index(byUrgency, b.Status))
	return cmp.Or(urgency, findings.Compare(a, b))
}
