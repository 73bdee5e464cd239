package deploy

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

// backend serves a certificate that the Secret tls holds.
func (s site) backend() (service objects.ServiceRef, ca *pki.Cert) {
	s.t.Helper()
	service, ca = s.Service("policy"), pki.NewCA("policy")
	leaf := ca.Issue(service.DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	s.LocalBackend(service.Name, leaf)
	return service, ca
}

// trustOnly is a config, on one line, that repairs one bundle from the Secret tls.
func (s site) trustOnly(target string) string {
	return fmt.Sprintf("{audit: false, revisions: {enabled: false}, caBundles: [{target: %s, secret: %s/tls}]}",
		target, s.Namespace)
}

// brokenWebhook refuses every new ConfigMap in the namespace, until config mends it.
func (s site) brokenWebhook() (webhook *admissionv1.ValidatingWebhookConfiguration, config string) {
	s.t.Helper()
	service, _ := s.backend()
	webhook = objects.ValidatingWebhook(service, pki.NewCA("stale").PEM())
	s.Create(webhook)
	return webhook, s.trustOnly("validatingwebhookconfiguration/" + webhook.Name)
}

func TestPreHookPassesBeforeAnythingElseExists(t *testing.T) {
	t.Parallel()
	for _, helm := range helms {
		t.Run(string(helm), func(t *testing.T) {
			t.Parallel()
			s := newSiteWithImage(t)
			// An umbrella chart brings both the namespace and what lives in it.
			later := s.Namespace + "-later"
			values := fmt.Sprintf(`
driftmend:
  mode: none
  hooks: {deployer: helm, post: false}
  config:
    namespaces: [%[1]s]
    caBundles: [{target: apiservice/v1.%[1]s.example.com, secret: %[1]s/tls}]`, later)
			umbrella := s.umbrella(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", later))
			s.must(s.Command(s.Tool(helm), "install", "driftmend", umbrella,
				"--namespace", s.StateNamespace, "--values", s.file("values.yaml", values)))

			requests := s.requestsOf("driftmend-pre-hook").To("apiservices", "v1."+later+".example.com")
			assert.NotEmpty(t, requests, "it ran as itself, with its config")
			assert.NotContains(t, fmt.Sprint(s.release(helm).identities()), "pre-hook")
		})
	}
}

func TestOnlyAStrictPreHookBlocksTheCure(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	r := s.release(tools.Helm3)
	config := s.trustOnly("apiservice/v1.absent.example.com")
	values := "{mode: none, hooks: {deployer: helm, post: false}, config: " + config + "}"
	r.run("install", values)

	_, err := r.try("upgrade", values, "--set=hooks.strict=true")
	require.ErrorContains(t, err, "pre-upgrade hooks failed")
	hook := s.waitForJob(s.StateNamespace, "driftmend-pre-hook")
	assert.Contains(t, hook.containers[0].Message, "v1.absent.example.com", "the failed Job stays, to be read")

	// A deploy that was killed would leave this behind.
	s.kubectl("create", "clusterrole", s.StateNamespace+":driftmend-pre-hook", "--verb=get", "--resource=pods")
	r.uninstall()
	assert.Empty(t, r.identities())
}

func TestRejectedRepairFailsThePreHook(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	service, _ := s.backend()
	crd := objects.ConvertingCRD(service, pki.NewCA("stale").PEM())
	s.Create(crd)
	s.freeze("apiextensions.k8s.io", "customresourcedefinitions", crd.Name)

	r := s.release(tools.Helm4)
	_, err := r.try("install", "{mode: none, hooks: {deployer: helm}, config: "+s.trustOnly("crd/"+crd.Name)+"}")
	require.ErrorContains(t, err, "failed pre-install")
	assert.Contains(t, s.waitForJob(s.StateNamespace, "driftmend-pre-hook").containers[0].Message, crd.Name)
	assert.Empty(t, r.identities())
}

func TestPostHookFailsADeployWhoseAPINeverAnswers(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	_, err := s.release(tools.Helm4).try("install", `
mode: none
timeoutSeconds: 3
hooks: {deployer: helm, pre: false}
config: {audit: false, revisions: {enabled: false}, apis: [{apiService: v1.absent.example.com}]}`)
	require.ErrorContains(t, err, "failed post-install")
	end := s.waitForJob(s.StateNamespace, "driftmend-post-hook")
	require.Len(t, end.containers, 1)
	assert.EqualValues(t, 1, end.containers[0].ExitCode)
}

func TestHelmTreatsARepairedBundleAsTheManualSays(t *testing.T) {
	t.Parallel()
	for _, helm := range helms {
		t.Run(string(helm), func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			service, _ := s.backend()
			stale := pki.NewCA("stale").PEM()
			webhook := objects.ValidatingWebhook(service, stale)
			deploy := []string{
				"upgrade", "--install", "app", s.umbrella(s.Manifest(webhook)),
				"--namespace", s.StateNamespace, "--set=driftmend.enabled=false",
			}
			s.must(s.Command(s.Tool(helm), deploy...))
			t.Cleanup(func() {
				webhooks := s.Cluster.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations()
				assert.NoError(t, webhooks.Delete(context.Background(), webhook.Name, metav1.DeleteOptions{}))
			})
			fix := s.Run(s.trustOnly("validatingwebhookconfiguration/"+webhook.Name), "fix")
			require.Equal(t, 1, fix.Report.Summary["fixed"])

			if helm == tools.Helm4 {
				_, err := output(s.Command(s.Tool(helm), deploy...))
				require.ErrorContains(t, err, `conflict with "driftmend"`)
				deploy = append(deploy, "--force-conflicts")
			}
			s.must(s.Command(s.Tool(helm), deploy...))
			assert.Equal(t, stale, s.CABundle(webhook))
		})
	}
}

// freeze has an admission policy refuse every change to one object.
func (s site) freeze(group, resource, name string) {
	s.t.Helper()
	meta := metav1.ObjectMeta{Name: s.Namespace}
	s.Create(&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{ResourceRules: []admissionv1.NamedRuleWithOperations{{
			ResourceNames: []string{name},
			RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{group}, APIVersions: []string{"*"}, Resources: []string{resource}},
			},
		}}},
		Validations: []admissionv1.Validation{{Expression: "false", Message: "change freeze"}},
	}}, &admissionv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: meta,
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		},
	})
	s.Eventually("the freeze holds", func() bool {
		_, err := output(s.Command(s.Tool(tools.Kubectl), "label", "--dry-run=server", resource, name, "probe=1"))
		return strings.Contains(fmt.Sprint(err), "change freeze")
	})
}

// umbrella returns a chart that holds one manifest, and driftmend as a subchart.
func (s site) umbrella(manifest string) string {
	s.t.Helper()
	dir := s.t.TempDir()
	const metadata = `{apiVersion: v2, name: app, version: 1.0.0,
  dependencies: [{name: driftmend, version: '*', condition: driftmend.enabled}]}`
	require.NoError(s.t, os.CopyFS(dir, fstest.MapFS{
		"Chart.yaml":         {Data: []byte(metadata)},
		"templates/app.yaml": {Data: []byte("# The application.\n" + manifest)},
	}))
	require.NoError(s.t, os.CopyFS(filepath.Join(dir, "charts", "driftmend"), os.DirFS(chart)))
	return dir
}
