package metrics

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
)

var db = web.Sibling(checks.Secret, "db")

func linesOf(t *testing.T, gauges Gauges, name string) []string {
	t.Helper()
	return slices.DeleteFunc(lines(t, gauges), func(line string) bool { return !strings.HasPrefix(line, name) })
}

func TestFaultsAreNamedWhileTheyLast(t *testing.T) {
	api, cart := checks.Object{Kind: checks.APIService, Name: "api"}, web.Sibling(checks.Deployment, "cart")
	run := runAt(1000, false,
		checks.Finding{
			Status: checks.Warning, Object: hook, Part: "a",
			Advice: checks.Advice{CallsFail: checks.FailsClosed, Expiring: true},
		},
		checks.Finding{Status: checks.Drifted, Object: hook, Part: "a", Advice: checks.Advice{CallsFail: checks.FailsClosed}},
		checks.Finding{Status: checks.Fixed, Object: hook, Part: "b", Advice: checks.Advice{CallsFail: checks.FailsOpen}},
		checks.Finding{Status: checks.Drifted, Object: api, Advice: checks.Advice{CallsFail: checks.FailsClosed}},
		checks.Finding{Status: checks.Pending, Object: web, Advice: checks.Advice{Behind: []checks.Object{db}}},
		checks.Finding{Status: checks.Fixed, Object: cart, Advice: checks.Advice{Behind: []checks.Object{db}}},
	)
	run.Report.Ledger = &runner.LedgerInfo{Halts: 1}
	run.Report.Halts = []runner.Restart{{Workload: web, Sources: []checks.Object{db}}}
	const webOnDB = `{kind="Deployment",name="web",object_namespace="shop",source="db",source_kind="Secret"} 1`
	healthy := runAt(2000, true)
	healthy.Report.Ledger = &runner.LedgerInfo{}

	for name, labels := range map[string]string{
		haltedSources: webOnDB, staleWorkloads: webOnDB,
		brokenWebhooks: `{fails="closed",kind="MutatingWebhookConfiguration",name="inject",object_namespace="",part="a"} 1`,
		expiring:       `{kind="MutatingWebhookConfiguration",name="inject",object_namespace=""} 1`,
	} {
		assert.Equal(t, []string{name + " 0", name + labels}, linesOf(t, Of(run), name))
		assert.Equal(t, []string{name + " 0"}, linesOf(t, Of(healthy).After(Of(run)), name),
			"a push must name the gauge to clear it")
	}
	assert.Contains(t, lines(t, Of(runAt(2000, false)).After(Of(run))), haltedSources+webOnDB,
		"a run that could not read the ledger has lifted no halt")
}

func TestFaultsAreBoundedAndEachNamespaceIsNamed(t *testing.T) {
	var findings []checks.Finding
	for i := range 5000 {
		workload := web.Sibling(checks.Deployment, fmt.Sprint(i))
		findings = append(findings, checks.Finding{
			Status: checks.Pending, Object: workload,
			Advice: checks.Advice{Behind: []checks.Object{db}},
		})
	}
	last := checks.Object{Namespace: "zoo", Name: "last"}
	findings = append(findings, checks.Finding{
		Status: checks.Pending, Object: last, Advice: checks.Advice{Behind: []checks.Object{db}},
	})

	stale := linesOf(t, Of(runAt(1000, true, findings...)), staleWorkloads)

	assert.Len(t, stale, maxFaults+1)
	assert.Contains(t, stale, staleWorkloads+" 4901")
	assert.Contains(t, strings.Join(stale, "\n"), `object_namespace="zoo"`)
}
