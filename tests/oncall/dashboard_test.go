package oncall

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

// startPrometheus scrapes an address twice over, as it would two replicas, and returns its own URL.
func startPrometheus(t *testing.T, s *scenario.Scenario, target string) string {
	t.Helper()
	dir, address := t.TempDir(), s.Cluster.NewAddress().String()+":9090"
	config := fmt.Appendf(nil, `
global: {scrape_interval: 1s}
scrape_configs:
  - job_name: driftmend
    static_configs:
      - {targets: [%[1]q], labels: {cluster: east, namespace: ops, pod: a}}
      - {targets: [%[1]q], labels: {cluster: east, namespace: ops, pod: b}}`, target)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), config, 0o600))
	server := s.Command(s.Tool(tools.Prometheus),
		"--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+address)
	server.Dir = dir
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // The test's context has killed it.
	return "http://" + address
}

// query returns the series of an instant query, a line each.
func query(prometheus, expression string) (lines string, err error) {
	response, err := http.PostForm(prometheus+"/api/v1/query", url.Values{"query": {expression}})
	if err != nil {
		return "", err
	}
	var answer struct {
		Error string
		Data  struct {
			Result []struct {
				Metric map[string]string
				Value  [2]json.RawMessage
			}
		}
	}
	err = errors.Join(json.NewDecoder(response.Body).Decode(&answer), response.Body.Close())
	for _, series := range answer.Data.Result {
		lines += fmt.Sprintf("%v %s\n", series.Metric, strings.Trim(string(series.Value[1]), `"`))
	}
	return lines + answer.Error, err
}

func TestDashboardShowsARealIncident(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	ca := pki.NewCA("ca")
	leaf := ca.Issue(s.Service("policy").DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	s.LocalBackend("policy", leaf)
	s.LocalBackend("lost", ca.Issue(s.Service("lost").DNSNames()))
	kept := objects.ValidatingWebhook(s.Service("policy"), ca.PEM())
	config := s.Config("restarts: {settle: 0s, soak: 0s, probation: 1s, fallback: true}\n"+
		"caBundles: [{target: validatingwebhookconfiguration/%s, secret: $NS/tls}]", kept.Name)
	s.InstallChart(config, "--set", "metrics.dashboard.enabled=true")
	s.Create(kept, objects.ValidatingWebhook(s.Service("lost"), []byte("garbage")))
	setPassword(s, "first")
	db := objects.Secret("db", nil)
	s.Update(db, func() { db.Annotations = map[string]string{"driftmend.io/fallback": "true"} })
	s.NextSecond()
	onDB(s, "cart", optIn)
	onDB(s, "web", optIn)
	w := s.Watch(admin, config)
	prometheus := startPrometheus(t, s, w.Address)
	w.Await("revision", db, "fixed/CopyDue")
	s.Eventually("the calm is on record", func() bool {
		answer, _ := query(prometheus, "driftmend_halts") // It fails until Prometheus has started.
		return strings.HasSuffix(answer, " 0\n")
	})

	restartedPodsAre(s, hollow.CrashLooping)
	setPassword(s, "bad")
	s.SetCABundle(kept, []byte("garbage"))

	stored := objects.ConfigMap("driftmend-dashboard", nil)
	stored.Namespace = s.StateNamespace
	s.Get(stored)
	assert.Equal(t, "1", stored.Labels["grafana_dashboard"])
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(stored.Data["driftmend.json"]), &dashboard))
	// Each is part of what the panel's query must return.
	shows := map[string]string{
		"Broken now":                      "map[] 2\n",
		"Halts":                           "map[] 1\n",
		"Pods on a last good copy":        "map[] 1\n",
		"Since the last run":              "map[] ",
		"Halted sources":                  "name:cart object_namespace:" + s.Namespace + " source:db] 1",
		"Webhooks that cannot be called":  "fails:closed name:" + s.Service("lost").UniqueName(),
		"Certificates by time left":       "name:" + kept.Name + "] ",
		"Stale workloads by namespace":    "object_namespace:" + s.Namespace + "] 2\n",
		"Faults by check":                 "map[check:revision] 2\n",
		"Time to repair, 90th percentile": "map[check:ca-bundle] ",
	}
	require.Len(t, dashboard.Panels, len(shows))
	for _, panel := range dashboard.Panels {
		require.Contains(t, shows, panel.Title)
		s.EventuallySucceeds(panel.Title+" shows the incident", func() error {
			answer, err := query(prometheus, strings.ReplaceAll(panel.Targets[0].Expr, "$cluster", "east"))
			if err == nil && !strings.Contains(answer, shows[panel.Title]) {
				return errors.New("it shows " + answer)
			}
			return err
		})
	}
}
