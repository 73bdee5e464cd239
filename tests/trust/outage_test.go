package trust

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// It runs alone, as its webhook refuses every write in the cluster.
func TestBrokenWebhookThatMatchesEverything(t *testing.T) {
	s := scenario.New(t)
	b := newBackend(s)
	api := newAPI(s, placeholder)
	s.Secret("db", objects.Data{"password": "old"})
	shop := s.Deploy("shop", objects.Hollow(), objects.EnvFromSecret("db"),
		objects.Annotated("driftmend.io/revisions", "true"))
	s.Run(s.Config("audit: false"), "fix").Exits(0)
	s.UpdateSecret("db", objects.Data{"password": "new"})
	everything := []string{"*"}
	webhook := objects.ValidatingWebhook(b.service, placeholder)
	webhook.Webhooks[0].NamespaceSelector = nil
	webhook.Webhooks[0].Rules = []admissionv1.RuleWithOperations{{
		Operations: []admissionv1.OperationType{admissionv1.OperationAll},
		Rule:       admissionv1.Rule{APIGroups: everything, APIVersions: everything, Resources: everything},
	}}
	s.Create(webhook)
	s.Eventually("the webhook refuses", func() bool { return !admits(t, s) })

	blocked := s.Run(s.Config("restarts: {settle: 0s}"), "fix").Exits(3).RepairsNothing()
	assert.Contains(t, blocked.Expect("revision", shop, "unknown/LedgerUnavailable").Evidence, "failed calling webhook")

	fix := s.Run(s.Config("caBundles: [{target: %s, secret: $NS/tls}, {target: %s, secret: $NS/tls}]\n"+
		"restarts: {settle: 0s, soak: 0s}", target(api), target(webhook)), "fix").Exits(0)

	assert.Equal(t, "validatingwebhookconfigurations", fix.Writes[0].Resource)
	fix.Expect(caBundle, webhook, "fixed/InvalidBundle")
	fix.Expect(caBundle, api, "fixed/InvalidBundle")
	fix.Expect("revision", shop, "fixed/SourceChanged")
	assert.GreaterOrEqual(t, fix.Landed()[2].Time.Sub(fix.Landed()[0].Time), 2*time.Second,
		"no pod is replaced before the repair has stood")
}

func TestTrustIsRepairedWhileLedgerLeaseAndEventsAreRefused(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	webhook := objects.ValidatingWebhook(newBackend(s).service, placeholder)
	s.Create(webhook)
	config := bySecret(s, webhook)
	withNoState := s.LeastPrivileged(config, "--only", caBundle, "--no-events")

	fix := s.RunWith(withNoState, config, "fix")

	fix.Expect(caBundle, webhook, "fixed/InvalidBundle")
	assert.NotEmpty(t, fix.Writes.Where(func(e audit.Event) bool { return e.Resource == "events" && e.Code == 403 }))
}

func TestBackendWasUninstalled(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	api := newAPI(s, pki.NewCA("gone").PEM())

	audited := s.Run("", "check", "-n", s.Namespace).Exits(1).Expect(caBundle, api, "drifted/BackendMissing")
	listed := s.Run(bySecret(s, api), "fix").Exits(1).RepairsNothing().Expect(caBundle, api, "failed/SourceMissing")

	for _, finding := range []scenario.Finding{audited, listed} {
		assert.Contains(t, finding.Message, "uninstalled")
		assert.Contains(t, finding.Message, "namespaces will hang in Terminating")
	}
}

func TestAPIServerCannotReachThePod(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	leaf := pki.NewCA("api-ca").Issue(s.Service("api").DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	unprobed := func(w *objects.Workload) { w.Template.Spec.Containers[0].ReadinessProbe = nil }
	pod := s.Pod(s.PodBackend("api", objects.Serving("tls"), unprobed))
	s.WaitForLog(pod, objects.App, "listening on")
	// A port-forward enters the pod's network from the inside, and so still works.
	s.BlockTrafficTo(pod)
	api := newAPI(s, leaf.Root().PEM())

	config := s.Config("caBundles: [{target: %s, secret: $NS/tls}]\napis: [{apiService: %s}]", target(api), api.Name)
	fix := s.Run(config, "fix").Exits(1).WritesNothing()

	assert.Contains(t, fix.Expect(caBundle, api, "warning/APIUnavailable").Message,
		"caBundle is right, but the API server cannot reach the backend")
	assert.Contains(t, fix.Expect("api-ready", api, "drifted/APIUnavailable").Hint, "firewalls")
}

func TestUnrelatedAPIServiceIsBroken(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	s.Create(objects.APIService(objects.ServiceRef{Namespace: s.StateNamespace, Name: "gone"}, placeholder))
	s.Eventually("discovery fails", func() bool {
		_, _, err := s.Cluster.Kube.Discovery().ServerGroupsAndResources()
		return err != nil
	})
	newBackend(s)
	api := newAPI(s, nil)
	s.Secret("db", objects.Data{"password": "old"})
	shop := s.Deploy("shop", objects.Hollow(), objects.EnvFromSecret("db"),
		objects.Annotated("driftmend.io/revisions", "true"))

	config := s.Config("caBundles: [{target: %s, secret: $NS/tls}]\napis: [{apiService: %s}]", target(api), api.Name)
	fix := s.Run(config, "fix").Exits(0)

	fix.Expect(caBundle, api, "fixed/EmptyBundle")
	fix.Expect("api-ready", api, "ok/Healthy")
	fix.Expect("revision", shop, "ok/Healthy")
}
