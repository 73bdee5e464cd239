package faults

import (
	"slices"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// holdToPromises judges the runs that met the faults, and then has a calm one converge, which it returns.
func (i *incident) holdToPromises(storm []scenario.Result) scenario.Result {
	t := i.t
	for _, run := range storm {
		// The margin is for a loaded machine: a run that ignored its timeout would stall for minutes.
		assert.Less(t, run.Duration, stormTimeout+20*time.Second, "the run ends by its timeout")
		t.Logf("exit %d after %d requests: %v", run.ExitCode, len(run.Requests), run.Report.Summary)
		i.secrets.assertAbsent(t, run.Stdout+run.Stderr)
		if run.ExitCode != -1 {
			i.assertTruthful(run)
		}
	}

	i.ExpireLease()
	wantCode := 0
	if i.removed == i.webhook.Name && !i.recreated {
		wantCode = 1 // The config still lists it.
	}
	calm := i.Run(i.config, "fix").Exits(wantCode)
	assert.Zero(t, calm.Report.Summary["pending"])
	if wantCode == 0 {
		assert.Equal(t, i.ca.PEM(), i.CABundle(i.webhook))
		assert.EqualValues(t, 2, i.webhook.Generation, "the webhook configuration was written once")
	}
	for workload := range i.ailing {
		if workload.GetName() != i.removed {
			i.WaitRolledOut(workload)
			assert.Equal(t, 1, i.births.of(workload.GetName()), "restarts of %s", workload.GetName())
		}
	}
	assert.Zero(t, i.births.of(i.bystander.GetName()))
	i.births.mu.Lock()
	assert.LessOrEqual(t, i.births.mostAtOnce, maxConcurrent)
	i.births.mu.Unlock()

	again := i.Run(i.config, "fix", "--no-events").Exits(wantCode).WritesNothing()
	assert.Zero(t, again.Report.Summary["fixed"])
	return calm
}

// assertTruthful compares a report with its exit code, and with the cluster.
func (i *incident) assertTruthful(run scenario.Result) {
	t, summary := i.t, run.Report.Summary
	require.NotEmpty(t, run.Report.Kind, "a run that was not killed reports")
	switch {
	case summary["drifted"]+summary["failed"] > 0:
		run.Exits(1)
	case summary["unknown"] > 0:
		run.Exits(3)
	default:
		run.Exits(0)
	}
	for _, finding := range run.Report.Findings {
		assert.NotContains(t, []string{"Reverted", "Halted", "RolloutFailed", "RestartIneffective"}, finding.Reason,
			"nobody did that: %s", finding.Message)
	}

	judge := func(check string, object objects.Object, cured func() bool) {
		if object.GetName() == i.removed {
			return
		}
		findings := run.Findings(check, object)
		assert.True(t, len(findings) > 0 || run.ExitCode != 0, "it exits 0, and says nothing of %s", object.GetName())
		unwell := slices.ContainsFunc(findings, func(f scenario.Finding) bool {
			return f.Status != "ok" && f.Status != "fixed" && f.Status != "skipped"
		})
		if len(findings) > 0 && !unwell {
			assert.True(t, cured(), "it calls %s healthy", object.GetName())
		}
	}
	judge("ca-bundle", i.webhook, func() bool { return string(i.CABundle(i.webhook)) == string(i.ca.PEM()) })
	for workload, check := range i.ailing {
		judge(check, workload, func() bool { return i.births.of(workload.GetName()) > 0 })
	}
}
