//go:build argocd

package deploy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

func TestArgoCDRunsTheReadyHooksOnEachSync(t *testing.T) {
	s := newSiteWithImage(t)
	argo := s.startArgoCD()
	s.StateNamespace = "driftmend"
	argo.commit("driftmend.yaml", s.read("jobs/argocd/driftmend.yaml"))

	for range 2 {
		before := len(s.requestsOf("driftmend-pre-hook"))
		argo.mustSync()
		assert.Greater(t, len(s.requestsOf("driftmend-pre-hook")), before)
		assert.Empty(t, argo.outOfSync())
		assert.NotContains(t, fmt.Sprint(s.release(tools.Helm4).identities()), "pre-hook")
	}
	for _, account := range []string{"driftmend-pre-hook", "driftmend"} {
		assert.Empty(t, s.requestsOf(account).Forbidden().Strings())
	}

	argo.uninstall()
	assert.Empty(t, s.release(tools.Helm4).identities())
	phase := s.kubectl("get", "namespace", "driftmend", "--output=jsonpath={.status.phase}")
	assert.Equal(t, "Active", phase, "the ledger stays")
}

// argoHooks renders a release of hooks alone, which repairs the test's namespace and the given bundles.
func (s site) argoHooks(more string, targets ...string) string {
	s.t.Helper()
	var bundles []string
	for _, target := range targets {
		bundles = append(bundles, fmt.Sprintf("{target: %s, secret: %s/tls}", target, s.Namespace))
	}
	return s.release(tools.Helm4).run("template", fmt.Sprintf(`
mode: none
timeoutSeconds: 40
hooks: {deployer: argocd}
config:
  namespaces: [%s]
  restarts: {settle: 0s, soak: 0s}
  caBundles: [%s]
  %s`, s.Namespace, strings.Join(bundles, ", "), more))
}

func TestArgoCDObeysTheHooks(t *testing.T) {
	s := newSiteWithImage(t)
	argo := s.startArgoCD()
	webhook, _ := s.brokenWebhook()
	// The webhook refuses this ConfigMap unless the pre-hook runs first.
	argo.commit("app.yaml", s.Manifest(objects.ConfigMap("guarded", nil)))
	argo.commit("hooks.yaml", s.argoHooks("", "validatingwebhookconfiguration/"+webhook.Name))
	argo.mustSync()

	argo.commit("hooks.yaml", s.argoHooks("apis: [{apiService: v1.absent.example.com}]"))
	failed := argo.sync()

	assert.Equal(t, "Failed", failed.Phase)
	assert.Equal(t, []string{"driftmend-pre-hook Succeeded", "driftmend-post-hook Failed"}, failed.jobs())
	hook := s.waitForJob(s.StateNamespace, "driftmend-post-hook")
	assert.Contains(t, hook.containers[0].Message, "v1.absent.example.com", "the failed Job stays, to be read")
	assert.NotContains(t, fmt.Sprint(s.release(tools.Helm4).identities()), "pre-hook")
	argo.uninstall()
}

func TestArgoCDKeepsOurRepairs(t *testing.T) {
	for _, option := range []string{"ServerSideApply=false", "ServerSideApply=true"} {
		t.Run(option, func(t *testing.T) {
			s := newSiteWithImage(t)
			argo := s.startArgoCD()
			s.Secret("db", objects.Data{"PASSWORD": "one"})
			service, _ := s.backend()
			stale := pki.NewCA("stale").PEM()
			release := func(number int32) {
				web, holders := gitOpsApp(service, stale, number)
				argo.commit("app.yaml", s.Manifest(append(holders, web)...))
			}
			repairs := func() int { return len(s.requestsOf("driftmend").Landed().Outside(s.StateNamespace).Where(isPatch)) }
			web, holders := gitOpsApp(service, stale, 1)
			argo.commit("hooks.yaml", s.argoHooks("", "validatingwebhookconfiguration/"+holders[0].GetName(),
				"mutatingwebhookconfiguration/"+holders[1].GetName(),
				"apiservice/"+holders[2].GetName(), "crd/"+holders[3].GetName()))
			release(1)

			argo.addOption(option)
			argo.mustSync()
			require.Equal(t, 4, repairs())
			assert.Len(t, argo.outOfSync(), 4)
			argo.mustSync()
			require.Equal(t, 8, repairs(), "without the settings, each sync writes the stale bundles back")

			argo.merge(s.read("jobs/settings/argocd.yaml"))
			argo.addOption(option)
			for _, password := range []string{"two", "three"} {
				s.UpdateSecret("db", objects.Data{"PASSWORD": password})
				argo.mustSync()
				assert.Empty(t, argo.outOfSync())
			}
			argo.mustSync()
			assert.Equal(t, 3, s.ReplicaSets(web), "one rollout for each new password")

			release(2)
			assert.Len(t, argo.outOfSync(), 5)
			argo.mustSync()
			assert.Empty(t, argo.outOfSync(), "the settings hold back no other field")
			assert.Equal(t, "2", s.Pod(web).Labels["release"])
			assert.Equal(t, 4, s.ReplicaSets(web))
			assert.Equal(t, 10, repairs(), "no bundle was written back")
			argo.uninstall()
		})
	}
}

func isPatch(event audit.Event) bool { return event.Verb == "patch" }

func TestArgoCDWithSelfHealAndPruningLetsTheFallbackWork(t *testing.T) {
	s := newSite(t)
	argo := s.startArgoCD()
	argo.merge(s.read("jobs/settings/argocd.yaml"))
	argo.merge("spec: {syncPolicy: {automated: {selfHeal: true, prune: true}}}")

	s.survivesABadValue(func(manifest string) {
		argo.commit("app.yaml", manifest)
		argo.merge("metadata: {annotations: {argocd.argoproj.io/refresh: normal}}")
	}, func() {
		argo.await()
		assert.Empty(t, argo.outOfSync())
	})

	argo.uninstall()
	s.UninstallChart()
}
