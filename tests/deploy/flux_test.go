//go:build flux

package deploy

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

const detectDrift = "spec: {driftDetection: {mode: enabled}}"

// fluxApp is gitOpsApp under Flux, with driftmend run from outside the cluster.
type fluxApp struct {
	flux
	service objects.ServiceRef
	ca      *pki.Cert
}

func newFluxApp(t *testing.T, kind fluxKind, patches ...string) fluxApp {
	t.Helper()
	s := newSite(t)
	s.Secret("db", objects.Data{"PASSWORD": "one"})
	service, ca := s.backend()
	app := fluxApp{s.startFlux(kind, "app"), service, ca}
	for _, patch := range patches {
		app.merge(patch)
	}
	return app
}

// underEachFlux runs a test under each setup of Flux that corrects drift.
func underEachFlux(t *testing.T, test func(*testing.T, fluxApp)) {
	t.Helper()
	for name, setup := range map[string]struct {
		kind    fluxKind
		patches []string
	}{
		"Kustomization": {kustomization, nil},
		"HelmRelease":   {helmRelease, []string{detectDrift}},
		// So are releases applied that were installed before Flux had Helm 4.
		"client-side HelmRelease": {helmRelease, []string{detectDrift, "spec: {install: {serverSideApply: false}}"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newFluxApp(t, setup.kind, setup.patches...))
		})
	}
}

// deployHolders deploys one release of the four holders.
func (a fluxApp) deployHolders(release int32, caBundle []byte) {
	a.t.Helper()
	_, holders := gitOpsApp(a.service, caBundle, release)
	a.deploy(a.Manifest(holders...))
	priority := a.kubectl("get", "apiservice", holders[2].GetName(), "--output=jsonpath={.spec.versionPriority}")
	require.EqualValues(a.t, fmt.Sprint(release), priority)
}

// repairHolders requires that all four need a repair, and get it.
func (a fluxApp) repairHolders() scenario.Result {
	a.t.Helper()
	fix := a.Run(a.Config(`
audit: false
revisions: {enabled: false}
caBundles:
  - {target: validatingwebhookconfiguration/%[1]s, secret: $NS/tls}
  - {target: mutatingwebhookconfiguration/%[1]s, secret: $NS/tls}
  - {target: apiservice/v1.%[1]s, secret: $NS/tls}
  - {target: crd/widgets.crd.%[1]s, secret: $NS/tls}`, a.service.UniqueName()), "fix").Exits(0)
	require.Equal(a.t, 4, fix.Report.Summary["fixed"])
	return fix
}

func (a fluxApp) assertBundles(want *pki.Cert, why string) {
	a.t.Helper()
	_, holders := gitOpsApp(a.service, nil, 0)
	for _, holder := range holders {
		assert.Equal(a.t, string(want.PEM()), string(a.CABundle(holder)), "%T: %s", holder, why)
	}
}

func TestFluxKeepsOurLabels(t *testing.T) {
	t.Parallel()
	underEachFlux(t, func(t *testing.T, app fluxApp) {
		release := func(number int32) string {
			web, _ := gitOpsApp(app.service, nil, number)
			return app.Manifest(web)
		}
		web, _ := gitOpsApp(app.service, nil, 1)
		config := app.Config("audit: false\nrestarts: {settle: 0s, soak: 0s}")
		app.deploy(release(1))
		app.WaitRolledOut(web)
		app.Run(config, "fix").Exits(0).RepairsNothing()
		app.UpdateSecret("db", objects.Data{"PASSWORD": "two"})
		app.Run(config, "fix").Exits(0).Expect("revision", web, "fixed/SourceChanged")
		app.Get(web)
		labels := web.Spec.Template.Labels

		// A reconcile that did nothing at all would keep our labels too.
		app.Update(web, func() { web.Spec.Replicas = new(int32(0)) })
		app.reconcile()
		app.Get(web)
		require.EqualValues(t, 1, *web.Spec.Replicas, "Flux corrected the drift")
		assert.Equal(t, labels, web.Spec.Template.Labels)
		app.WaitRolledOut(web)
		assert.Equal(t, 2, app.ReplicaSets(web))

		app.deploy(release(2))
		app.WaitRolledOut(web)
		app.Get(web)
		labels["release"] = "2"
		assert.Equal(t, labels, web.Spec.Template.Labels)
		app.Run(config, "fix").Exits(0).RepairsNothing()
		assert.Equal(t, 3, app.ReplicaSets(web), "one rollout for the password, and one for the release")
	})
}

func TestFluxWritesBackABundleUntilTheManifestOmitsIt(t *testing.T) {
	t.Parallel()
	underEachFlux(t, func(_ *testing.T, app fluxApp) {
		stale := pki.NewCA("stale")
		app.deployHolders(1, stale.PEM())
		app.repairHolders()
		app.reconcile()
		app.assertBundles(stale, "Flux takes the repair for drift")

		app.deployHolders(2, nil)
		app.repairHolders()
		app.reconcile()
		app.assertBundles(app.ca, "the manifest omits the field")
		app.deployHolders(3, nil)
		app.assertBundles(app.ca, "the next release omits it too")
		app.uninstall()
	})
}

func TestFluxKustomizationKeepsAnIgnoredBundle(t *testing.T) {
	t.Parallel()
	app, stale := newFluxApp(t, kustomization), pki.NewCA("stale")
	app.merge(app.read("jobs/settings/flux-kustomization.yaml"))
	app.deployHolders(1, stale.PEM())
	app.assertBundles(stale, "an ignored field is still created")
	for _, finding := range app.repairHolders().Report.Findings {
		assert.Contains(t, finding.Hint, "kustomize-controller applied this field")
	}

	app.reconcile()
	app.assertBundles(app.ca, "it is ignored")
	app.deployHolders(2, stale.PEM())
	app.assertBundles(app.ca, "the next release ignores it too")
	app.uninstall()
}

func TestFluxHelmReleaseKeepsAnIgnoredBundleUntilAnUpgrade(t *testing.T) {
	t.Parallel()
	app, stale := newFluxApp(t, helmRelease), pki.NewCA("stale")
	app.deployHolders(1, stale.PEM())
	for _, finding := range app.repairHolders().Report.Findings {
		assert.Contains(t, finding.Hint, "driftDetection.ignore")
	}
	app.reconcile()
	app.assertBundles(app.ca, "drift detection is off by default")

	app.merge(app.read("jobs/settings/flux-helmrelease.yaml"))
	app.merge(detectDrift)
	webhook := objects.ValidatingWebhook(app.service, nil)
	app.Update(webhook, func() { webhook.Webhooks[0].TimeoutSeconds = new(int32(30)) })
	app.reconcile()
	app.assertBundles(app.ca, "it is ignored")
	app.Get(webhook)
	assert.EqualValues(t, 1, *webhook.Webhooks[0].TimeoutSeconds, "other drift is still corrected")

	app.deployHolders(2, stale.PEM())
	app.assertBundles(stale, "an upgrade forces its conflicts, and knows no ignore rules")
	app.uninstall()
}
