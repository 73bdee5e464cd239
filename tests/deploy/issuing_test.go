package deploy

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

// uncertifiedApp is a webhook whose manifests have no Secret and no caBundle.
type uncertifiedApp struct {
	site
	webhook  *admissionv1.ValidatingWebhookConfiguration
	manifest string
	// values are the manual's, for a chart that has driftmend as a dependency.
	values string
}

func (s site) uncertifiedApp() uncertifiedApp {
	s.t.Helper()
	webhook := objects.ValidatingWebhook(s.Service("policy"), nil)
	s.t.Cleanup(func() {
		webhooks := s.Cluster.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
		err := webhooks.Delete(context.Background(), webhook.Name, metav1.DeleteOptions{})
		assert.True(s.t, err == nil || apierrors.IsNotFound(err), err)
	})
	values := regexp.MustCompile("(?s)```yaml\n(driftmend:\n.*?)```").FindStringSubmatch(s.read("docs/trust.md"))
	require.NotNil(s.t, values)
	// The fixture reads tls.crt and tls.key.
	names := strings.NewReplacer(", keys: certgen", "",
		"policy-system", s.Namespace, "configuration/policy", "configuration/"+webhook.Name)
	return uncertifiedApp{
		site: s, webhook: webhook,
		manifest: s.Manifest(objects.Service("policy"), objects.Deployment("policy", objects.Serving("policy-tls")), webhook),
		values:   names.Replace(values[1]),
	}
}

// hooks renders driftmend's chart alone, for another deployer than Helm.
func (a uncertifiedApp) hooks(deployer string) string {
	a.t.Helper()
	var umbrella struct{ Driftmend map[string]any }
	require.NoError(a.t, yaml.Unmarshal([]byte(a.values), &umbrella))
	values, err := yaml.Marshal(umbrella.Driftmend)
	require.NoError(a.t, err)
	return a.release(tools.Helm4).run("template", string(values), "--set=mode=none", "--set=hooks.deployer="+deployer)
}

// assertAnswers does not wait, since the post-hook has.
func (a uncertifiedApp) assertAnswers() {
	a.t.Helper()
	secret := objects.Secret("policy-tls", nil)
	a.Get(secret)
	assert.Equal(a.t, string(secret.Data["ca.crt"]), string(a.CABundle(a.webhook)))
	configMaps := a.Cluster.Kube.CoreV1().ConfigMaps(a.Namespace)
	dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	_, err := configMaps.Create(a.t.Context(), objects.ConfigMap("probe", nil), dryRun)
	assert.NoError(a.t, err)
}

func (s site) repairsOf(account string) []string {
	s.t.Helper()
	notEvent := func(e audit.Event) bool { return e.Resource != "events" }
	return s.requestsOf(account).Writes().Landed().Outside(s.StateNamespace).Where(notEvent).Strings()
}

func (a uncertifiedApp) assertEachHookWroteOnce(account string) {
	a.t.Helper()
	assert.Equal(a.t, []string{"create secrets " + a.Namespace + "/policy-tls 201"}, a.repairsOf(account+"-pre-hook"))
	assert.Equal(a.t, []string{"patch validatingwebhookconfigurations " + a.webhook.Name + " 200"}, a.repairsOf(account))
}

func TestHelmHooksReplaceCertgenAsTheManualSays(t *testing.T) {
	t.Parallel()
	for _, helm := range helms {
		t.Run(string(helm), func(t *testing.T) {
			t.Parallel()
			s := newSiteWithImage(t)
			app := s.uncertifiedApp()
			deploy := []string{
				"upgrade", "--install", "app", s.umbrella(app.manifest), "--namespace", s.StateNamespace,
				"--values", s.file("values.yaml", app.values), "--set=driftmend.cronJob.suspend=true",
			}

			s.must(s.Command(s.Tool(helm), append(deploy, "--wait")...))
			app.assertAnswers()

			s.must(s.Command(s.Tool(helm), deploy...))
			app.assertAnswers()
			app.assertEachHookWroteOnce("app-driftmend")
		})
	}
}

// The deployers themselves are run only under their build tags.
func TestFirstInstallInTheOrderOfOtherDeployers(t *testing.T) {
	t.Parallel()
	for _, deployer := range []string{"argocd", "kapp"} {
		t.Run(deployer, func(t *testing.T) {
			t.Parallel()
			s := newSiteWithImage(t)
			app, steps := s.uncertifiedApp(), map[int]manifests{}
			for _, object := range s.parse(app.hooks(deployer) + "\n---\n" + app.manifest) {
				step := argoStep(t, object)
				switch annotations := object.GetAnnotations(); {
				case object.GetKind() == "Config":
					continue
				case annotations["kapp.k14s.io/change-group.driftmend-pre-hook"] == "driftmend.io/pre-hook-identity":
					step = -2
				case annotations["kapp.k14s.io/change-group.driftmend-pre-hook"] != "":
					step = -1
				case annotations["kapp.k14s.io/change-rule.driftmend-post-hook"] != "":
					step = 1
				}
				steps[step] = append(steps[step], object)
			}

			for _, step := range slices.Sorted(maps.Keys(steps)) {
				s.send("apply", steps[step])
				if first := steps[step][0]; first.GetKind() == "Job" {
					require.Equal(t, "Complete", s.waitForJob(first.GetNamespace(), first.GetName()).verdict)
				}
			}

			app.assertAnswers()
			app.assertEachHookWroteOnce("driftmend")
		})
	}
}
