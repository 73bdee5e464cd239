package trust

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	fixture "github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestEveryKindOfHolderIsRestored(t *testing.T) {
	t.Parallel()
	for _, fault := range []struct {
		name, reason string
		bundle       []byte
	}{
		{"wiped", "EmptyBundle", nil},
		{"placeholder", "InvalidBundle", placeholder},
		{"another CA", "UnknownAuthority", pki.NewCA("another").PEM()},
	} {
		t.Run(fault.name, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			b := newBackend(s)
			api := newAPI(s, fault.bundle)
			holders := []objects.Object{
				objects.ValidatingWebhook(b.service, fault.bundle),
				objects.MutatingWebhook(b.service, fixture.InjectPath, fault.bundle),
				objects.ConvertingCRD(b.service, fault.bundle),
			}
			s.Create(holders...)
			holders = append(holders, api)
			entries := ""
			for _, holder := range holders {
				entries += "\n  - {target: " + target(holder) + ", secret: $NS/tls}"
			}
			config := s.Config("caBundles:%s", entries)
			runner := s.LeastPrivileged(config)
			s.Eventually("the webhook refuses", func() bool { return !admits(t, s) })

			fix := s.RunWith(runner, config, "fix").Exits(0)

			for _, holder := range holders {
				assert.Contains(t, fix.Expect(caBundle, holder, "fixed/"+fault.reason).Evidence,
					"handshake with 1 endpoint by address")
				assertBundle(t, s.CABundle(holder), b.ca)
			}
			require.Len(t, fix.Landed(), len(holders))
			assert.Contains(t, fix.Landed()[0].Resource, "webhookconfigurations", "webhooks go first")
			assert.Contains(t, fix.Landed()[1].Resource, "webhookconfigurations", "webhooks go first")
			assert.NoError(t, s.CallAPI(api))
			assert.True(t, admits(t, s))
			s.RunWith(runner, config, "fix").Exits(0).WritesNothing()
		})
	}
}

func TestCRDWithPlaceholderBecomesEstablished(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	crd := objects.ConvertingCRD(b.service, placeholder)
	s.Create(crd)
	s.Eventually("the CRD is refused", func() bool {
		s.Get(crd)
		established := apihelpers.FindCRDCondition(crd, apiextensionsv1.Established)
		return established != nil && established.Reason == "InvalidCABundle"
	})

	s.Run(bySecret(s, crd), "fix").Exits(0).Expect(caBundle, crd, "fixed/InvalidBundle")

	widget := &unstructured.Unstructured{}
	widget.SetAPIVersion(crd.Spec.Group + "/v2")
	widget.SetKind("Widget")
	widget.SetName("converted")
	s.EventuallySucceeds("a widget is converted", func() error {
		_, err := s.Cluster.Dynamic.Resource(widget.GroupVersionKind().GroupVersion().WithResource("widgets")).
			Namespace(s.Namespace).Create(t.Context(), widget, metav1.CreateOptions{})
		return err
	})
	s.Get(crd)
	assert.True(t, apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established))
}

func withEntry(
	configuration *admissionv1.ValidatingWebhookConfiguration, name string, service objects.ServiceRef, bundle []byte,
) {
	entry := objects.ValidatingWebhook(service, bundle).Webhooks[0]
	entry.Name = name + ".example.com"
	configuration.Webhooks = append(configuration.Webhooks, entry)
}

func TestEachWebhookEntryIsJudgedAloneAndPatchedTogether(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	stranger := pki.NewCA("stranger").Issue(s.Service("other").DNSNames())
	s.LocalBackend("other", stranger)
	unusual := slices.Concat([]byte("# written by hand\n"), b.ca.PEM(), b.ca.PEM(), stranger.Root().PEM())
	webhook := objects.ValidatingWebhook(b.service, nil)
	webhook.Webhooks = nil
	withEntry(webhook, "wiped", b.service, nil)
	withEntry(webhook, "working", b.service, unusual)
	withEntry(webhook, "garbled", b.service, placeholder)
	withEntry(webhook, "elsewhere", s.Service("other"), placeholder)
	s.Create(webhook)

	fix := s.Run(bySecret(s, webhook), "fix").Exits(1)

	for part, verdict := range map[string]string{
		"wiped": "fixed/EmptyBundle", "working": "ok/Healthy", "garbled": "fixed/InvalidBundle",
		"elsewhere": "drifted/InvalidBundle",
	} {
		assert.Equal(t, verdict, fix.PartFinding(caBundle, webhook, part+".example.com").Verdict(), part)
	}
	assert.Len(t, fix.Repairs, 1)
	assert.Empty(t, fix.Conflicts.Strings(), "a patch for each entry would conflict")
	s.Get(webhook)
	for i, want := range [][]byte{b.ca.PEM(), unusual, b.ca.PEM(), placeholder} {
		assert.Equal(t, want, webhook.Webhooks[i].ClientConfig.CABundle, webhook.Webhooks[i].Name)
	}
}

func TestAServiceIsDialledOnceHoweverManyBundlesPointAtIt(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	service := s.Service("api")
	leaf := pki.NewCA("api-ca").Issue(service.DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	s.PodBackend("api", objects.Serving("tls"), objects.Replicas(2))
	webhook := objects.ValidatingWebhook(service, leaf.Root().PEM())
	crd := objects.ConvertingCRD(service, leaf.Root().PEM())
	withEntry(webhook, "second", service, leaf.Root().PEM())
	s.Create(webhook, crd)

	laptop := s.Run(bySecret(s, crd), "check").Exits(0)
	inCluster := s.Run(bySecret(s, crd), "check", "--dial", "address").Exits(0)

	assert.Equal(t, 3, laptop.Report.Summary["ok"])
	assert.Contains(t, laptop.Finding(caBundle, crd).Evidence, "handshake with 2 endpoints by port-forward")
	assert.Len(t, laptop.Requests.Where(isPortForward), 2*(1+2),
		"for each pod, one handshake and one review for each path")
	assert.Contains(t, inCluster.Finding(caBundle, crd).Evidence, "handshake with 2 endpoints by address")
	assert.Empty(t, inCluster.Requests.Where(isPortForward))
}

func TestWhatUsesNoBundleIsSkippedAndNeverDialled(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	insecure := objects.APIService(b.service, nil)
	insecure.Spec.InsecureSkipTLSVerify = true
	byURL := objects.ValidatingWebhook(b.service, placeholder)
	byURL.Webhooks[0].ClientConfig = admissionv1.WebhookClientConfig{
		URL: new("https://127.0.0.1:1/validate"), CABundle: placeholder,
	}
	ignored := objects.MutatingWebhook(b.service, fixture.InjectPath, nil)
	ignored.Annotations = map[string]string{"driftmend.io/ignore": "true"}
	s.Create(insecure, byURL, ignored)
	s.WaitAPIAnswers(insecure)
	local := &apiregistrationv1.APIService{ObjectMeta: metav1.ObjectMeta{Name: "v1.apps"}}
	s.Get(local)

	fix := s.Run(s.Config(`
caBundles:
  - {target: %s, secret: $NS/tls}
  - {target: %s, secret: $NS/tls}
  - {target: %s, secret: $NS/tls}
  - {target: %s, secret: $NS/tls}
  - {target: crd/later.example.com, secret: $NS/tls, optional: true}`,
		target(insecure), target(byURL), target(local), target(ignored)), "fix")

	fix.Exits(0).WritesNothing()
	for _, holder := range []objects.Object{insecure, byURL, local} {
		fix.Expect(caBundle, holder, "skipped/NotApplicable")
	}
	fix.Expect(caBundle, ignored, "skipped/Ignored")
	assert.Equal(t, map[string]int{"skipped": 5}, fix.Report.Summary)
	assert.Empty(t, fix.Requests.To("services", "api"))
}

func isPortForward(e audit.Event) bool { return e.Subresource == "portforward" }
