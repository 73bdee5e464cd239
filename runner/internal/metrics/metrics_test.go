package metrics

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
)

var (
	web  = checks.Object{Kind: checks.Deployment, Namespace: "shop", Name: "web"}
	hook = checks.Object{Kind: checks.MutatingWebhooks, Name: "inject"}
)

func runAt(second int64, succeeded bool, findings ...checks.Finding) Run {
	return Run{
		Report: runner.Report{Findings: findings}, Succeeded: succeeded,
		Began: time.Unix(second-2, 0), Ended: time.Unix(second, 0),
	}
}

func lines(t *testing.T, gauges Gauges) []string {
	t.Helper()
	var text strings.Builder
	require.NoError(t, gauges.Write(&text))
	return strings.Split(text.String(), "\n")
}

func TestRunIsDescribed(t *testing.T) {
	run := runAt(1000, true,
		checks.Finding{Check: "revision", Status: checks.Fixed, Object: web},
		checks.Finding{Check: "ca-bundle", Status: checks.OK, Object: hook, Part: "a\"\nb", Expires: time.Unix(5000, 0)},
		checks.Finding{Check: "ca-bundle", Status: checks.OK, Object: hook, Part: "a\"\nb", Expires: time.Unix(9000, 0)},
	)
	run.Checks, run.Report.Ledger = []string{"sidecar"}, &runner.LedgerInfo{Halts: 2}
	assert.Subset(t, lines(t, Of(run)), []string{
		`driftmend_certificate_expiry_timestamp_seconds` +
			`{kind="MutatingWebhookConfiguration",name="inject",object_namespace="",part="a\"\nb"} 5000`,
		`driftmend_findings{check="ca-bundle",status="ok"} 2`,
		`driftmend_findings{check="sidecar",status="failed"} 0`,
		`driftmend_halts 2`,
		`driftmend_last_repair_timestamp_seconds{check="revision",kind="Deployment",name="web",object_namespace="shop"} 1000`,
		`driftmend_last_run_timestamp_seconds 1000`,
		`driftmend_last_success_timestamp_seconds 1000`,
		`driftmend_run_duration_seconds 2`,
	})
}

func TestFileKeepsWhatOutlastsARun(t *testing.T) {
	path := filepath.Join(t.TempDir(), "driftmend.prom")
	write := func(run Run) string {
		require.NoError(t, Of(run).WriteFile(path))
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		return string(text)
	}
	repair := checks.Finding{Check: "revision", Status: checks.Fixed, Object: web, Expires: time.Unix(9000, 0)}

	assert.NotContains(t, write(runAt(1000, false)), lastSuccess)
	write(runAt(2000, true, repair))
	again := runAt(3000, true, repair)
	again.Report.Ledger = &runner.LedgerInfo{Halts: 1}
	write(again)

	failed := write(runAt(4000, false))
	assert.Contains(t, failed, lastRun+" 4000\n")
	assert.Contains(t, failed, lastSuccess+" 3000\n")
	assert.Contains(t, failed, halts+" 1\n", "a run that could not read the ledger has lifted no halt")
	assert.Contains(t, failed, `object_namespace="shop"} 3000`)
	assert.Equal(t, 1, strings.Count(failed, lastRepair+"{"))
	assert.NotContains(t, failed, expiry)

	assert.NotContains(t, write(runAt(3001+int64(repairsKept.Seconds()), true)), lastRepair)
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, entries, 1, "no temporary file is left")
}

func TestDamagedFileIsReportedAndReplaced(t *testing.T) {
	target, link := filepath.Join(t.TempDir(), "target"), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.WriteFile(target, []byte("{half"), 0o600))
	require.NoError(t, os.Symlink(target, link))
	assert.ErrorContains(t, Of(runAt(1000, true)).WriteFile(link), "the earlier values")
	text, err := os.ReadFile(target)
	require.NoError(t, err)
	assert.Contains(t, string(text), lastSuccess+" 1000\n")
}

func TestPushAddressesTheGroup(t *testing.T) {
	requests := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		requests <- r.Method + " " + r.URL.Path
	}))
	defer server.Close()
	for path, want := range map[string]string{
		"": "/metrics/job/driftmend", "/": "/metrics/job/driftmend", "/metrics": "/metrics/job/driftmend",
		"/push/":                            "/push/metrics/job/driftmend",
		"/metrics/job/driftmend/cluster/eu": "/metrics/job/driftmend/cluster/eu",
	} {
		gateway, err := ParsePushgateway(server.URL + path)
		require.NoError(t, err)
		require.NoError(t, gateway.Push(t.Context(), Of(runAt(1000, true))))
		assert.Equal(t, "POST "+want, <-requests)
	}
}

func TestRedirectedPushFailsWithoutThePassword(t *testing.T) {
	server := httptest.NewServer(http.RedirectHandler("/login", http.StatusFound))
	defer server.Close()
	gateway, err := ParsePushgateway(strings.Replace(server.URL, "//", "//ops:hunter2@", 1))
	require.NoError(t, err)
	err = gateway.Push(t.Context(), Of(runAt(1000, true)))
	require.ErrorContains(t, err, "answered 302")
	assert.NotContains(t, err.Error(), "hunter2")
}
