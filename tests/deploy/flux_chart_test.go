//go:build flux

package deploy

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

// setValues merges values, as YAML, into the HelmRelease's.
func (f flux) setValues(values string) {
	f.t.Helper()
	converted, err := yaml.YAMLToJSON([]byte(values))
	require.NoError(f.t, err)
	f.merge(fmt.Sprintf(`{"spec": {"values": %s}}`, converted))
}

func TestFluxRunsTheChartsHooksOnEachRelease(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	webhook, config := s.brokenWebhook()
	f, r := s.startFlux(helmRelease, "driftmend"), s.release(tools.Helm4)
	f.merge(detectDrift)
	f.setValues("{cronJob: {suspend: true}, hooks: {deployer: helm}, config: " + config + "}")

	f.deployChart(chart)
	assert.Len(t, s.repairsOf("driftmend-pre-hook"), 1)
	gated := len(s.requestsOf("driftmend"))
	assert.NotZero(t, gated, "the post-hook ran")
	assert.NotContains(t, fmt.Sprint(r.identities()), "pre-hook")

	s.SetCABundle(webhook, pki.NewCA("stale").PEM())
	f.reconcile()
	assert.Len(t, s.repairsOf("driftmend-pre-hook"), 1, "no hook runs between releases")
	events := s.kubectl("get", "events", "--namespace", s.StateNamespace)
	assert.NotContains(t, events, "DriftDetected", "the chart does not drift by itself")

	f.setValues("schedule: '@hourly'")
	f.reconcile()
	assert.Len(t, s.repairsOf("driftmend-pre-hook"), 2)
	assert.Greater(t, len(s.requestsOf("driftmend")), gated)
	schedule := s.kubectl("get", "cronjob", "driftmend", "--namespace", s.StateNamespace,
		"--output=jsonpath={.spec.schedule}")
	assert.Equal(t, "@hourly", schedule)
	assert.Empty(t, append(s.requestsOf("driftmend-pre-hook"), s.requestsOf("driftmend")...).Forbidden().Strings())

	f.uninstall()
	assert.Empty(t, r.identities())
}

func TestFluxFailsAReleaseWhoseGateFails(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	_, config := s.brokenWebhook()
	f := s.startFlux(helmRelease, "driftmend")
	f.setValues("{mode: none, hooks: {deployer: helm, pre: false}, config: " + config + "}")
	f.deployChart(chart)

	f.setValues("{timeoutSeconds: 3, config: {apis: [{apiService: v1.absent.example.com}]}}")
	failed := f.tryReconcile()
	assert.Equal(t, metav1.ConditionFalse, failed.Status)
	assert.Equal(t, "UpgradeFailed", failed.Reason)
	assert.Contains(t, failed.Message, "driftmend-post-hook")
	hook := s.waitForJob(s.StateNamespace, "driftmend-post-hook")
	assert.Contains(t, hook.containers[0].Message, "v1.absent.example.com", "the failed Job stays, to be read")

	f.setValues("{timeoutSeconds: null, config: {apis: null}}")
	f.reconcile()
	f.uninstall()
}

func TestFluxRunsTheCronJobAndLeavesItsNamespace(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	_, config := s.brokenWebhook()
	f, r := s.startFlux(kustomization, "driftmend"), s.release(tools.Helm4)
	f.deploy(r.run("template", "{createNamespace: true, cronJob: {suspend: true}, config: "+config+"}"))

	require.Equal(t, "Complete", r.runNow("fix").verdict)
	assert.Len(t, s.repairsOf("driftmend"), 1)

	f.uninstall()
	assert.Empty(t, r.identities())
	phase := s.kubectl("get", "namespace", s.StateNamespace, "--output=jsonpath={.status.phase}")
	assert.Equal(t, "Active", phase, "the ledger stays")
}

func TestFluxHelmReleaseInstallsAWebhookThatHasNoCertificate(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	f, app := s.startFlux(helmRelease, "app"), s.uncertifiedApp()
	f.merge(detectDrift)
	f.setValues(app.values)
	f.setValues("driftmend: {cronJob: {suspend: true}}")

	for release := range 2 {
		f.deployChart(s.umbrella(app.manifest + s.Manifest(objects.Service(fmt.Sprint("release-", release)))))
		app.assertAnswers()
		f.reconcile()
		app.assertAnswers()
	}
	app.assertEachHookWroteOnce("app-driftmend")
}

func TestFluxKustomizationKeepsWhatWeIssued(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	f, app := s.startFlux(kustomization, "app"), s.uncertifiedApp()
	var values struct {
		Driftmend struct{ Config json.RawMessage }
	}
	require.NoError(t, yaml.Unmarshal([]byte(app.values), &values))
	config := string(values.Driftmend.Config)

	// A Kustomization has no hooks, so the pod waits for its Secret until a scheduled run.
	f.deploy(app.manifest)
	s.Run(config, "fix", "--lenient").Exits(0)
	s.Run(config, "wait").Exits(0)
	app.assertAnswers()

	f.reconcile()
	f.deploy(app.manifest + s.Manifest(objects.Service("added")))
	app.assertAnswers()
	s.Run(config, "fix").Exits(0).RepairsNothing()
}
