// Package sidecars_test proves the sidecar check and its presets on real pods.
package sidecars_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

const check = "sidecar"

func TestMain(m *testing.M) {
	scenario.Main(m,
		cluster.Options{Level: cluster.Node, Programs: []string{scenario.Driftmend}, Tools: []tools.Tool{tools.Nginx}})
}

// quickRestarts spares the tests the gate's waits, which have tests of their own.
const quickRestarts = "restarts: {settle: 0s, soak: 0s}\n"

// configOf returns a config with one sidecar of Deployment web. fields are its
// other keys, in flow style.
func configOf(s *scenario.Scenario, fields string) string {
	return s.Config("audit: false\nsidecars: [{workload: $NS/deployment/web, %s}]", fields) + quickRestarts
}

// proxyProbes are the fields that compare the fixture's server with its ConfigMap.
const proxyProbes = `container: proxy, source: configmap/proxy-config, expect: [
  {file: /config/config.yaml, equalsKey: config.yaml},
  {http: {port: 9901, path: /config_hash}, sha256OfKey: config.yaml}]`

// proxy adds the fixture's server, which loads its ConfigMap once.
func proxy(flags ...string) objects.Tweak {
	return func(w *objects.Workload) {
		objects.Sidecar("proxy", append([]string{"server"}, flags...)...)(w)
		objects.MountConfigMap("proxy-config", "/config")(w)
	}
}

// staleProxy deploys web, and then changes the config behind its proxy's back.
func staleProxy(s *scenario.Scenario, tweaks ...objects.Tweak) *appsv1.Deployment {
	s.ConfigMap("proxy-config", objects.Data{"config.yaml": "upstream: old\n"})
	web := s.Deploy("web", tweaks...)
	outdate(s, web)
	return web
}

func outdate(s *scenario.Scenario, workload objects.Object) {
	for _, pod := range s.Pods(workload) {
		s.WaitForLog(pod, "proxy", "config loaded")
	}
	s.NextSecond()
	s.UpdateConfigMap("proxy-config", objects.Data{"config.yaml": "upstream: new\n"})
	for _, pod := range s.Pods(workload) {
		s.WaitForFile(pod, "proxy", "/config/config.yaml", "new")
	}
}

func loadedConfig(s *scenario.Scenario, pod *corev1.Pod) string {
	return s.Exec(pod, "proxy", "wget", "-qO-", "http://127.0.0.1:9901/config")
}

func evictions(run scenario.Result) audit.Events {
	return run.Repairs.Where(func(e audit.Event) bool { return e.Subresource == "eviction" })
}

// requireAtRest requires that a further fix finds every pod healthy, and writes nothing.
func requireAtRest(t *testing.T, s *scenario.Scenario, config string, flags ...string) {
	t.Helper()
	again := s.Run(config, append([]string{"fix"}, flags...)...)
	require.Zero(t, again.ExitCode)
	require.True(t, slices.ContainsFunc(again.Report.Findings, func(f scenario.Finding) bool { return f.Check == check }))
	for _, finding := range again.Report.Findings {
		if finding.Check == check {
			assert.Equal(t, "ok", finding.Status, finding.Message)
		}
	}
	require.Empty(t, again.Writes.Strings())
}
