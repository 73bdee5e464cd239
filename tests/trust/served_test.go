package trust

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func servedBy(s *scenario.Scenario, holder objects.Object, deployment string) string {
	return s.Config("caBundles: [{target: %s, servedBy: $NS/deployment/%s}]", target(holder), deployment)
}

func TestTerminatingPodOverwritesTheBundle(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	kapp := s.KappController(objects.KappOptions{OverwriteOnExit: true, Tweaks: []objects.Tweak{objects.GracePeriod(300)}})
	api, dying := kapp.APIService, s.Pod(kapp.Deployment)
	dyingBundle := s.CABundle(api)

	s.Update(kapp.Deployment, func() { kapp.Deployment.Spec.Template.Labels["release"] = "next" })
	s.Eventually("the dying pod has had the last word", func() bool {
		s.Get(dying)
		return dying.DeletionTimestamp != nil && string(s.CABundle(api)) == string(dyingBundle)
	})
	s.WaitAPIFails(api)
	s.WaitAvailable(api)
	config := servedBy(s, api, objects.KappName)
	runner := s.LeastPrivileged(config)

	check := s.RunWith(runner, config, "check").Exits(1)
	assert.Contains(t, check.Expect(caBundle, api, "drifted/UnknownAuthority").Message, s.Pod(kapp.Deployment).Name)
	fix := s.RunWith(runner, config, "fix").Exits(0)

	fix.Expect(caBundle, api, "fixed/UnknownAuthority")
	assert.NoError(t, s.CallAPI(api))
	assert.Equal(t, 2, certificatesIn(s.CABundle(api)), "the live pod's leaf and CA")
	assert.NotContains(t, string(s.CABundle(api)), string(dyingBundle))
	s.RunWith(runner, config, "fix").Exits(0).WritesNothing()
}

func TestTwoReplicasSignTheirOwnCertificates(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.PodBackend("api", objects.SelfSigning(s.Service("api")), objects.Replicas(2))
	api := newAPI(s, nil)

	audit := s.Config("revisions: {enabled: false}")
	untrusting := s.RunWith(s.LeastPrivileged(audit), audit, "fix").Exits(0).WritesNothing()
	assert.Contains(t, untrusting.Expect(caBundle, api, "warning/EmptyBundle").Hint,
		"servedBy: "+s.Namespace+"/deployment/api")
	fix := s.Run(servedBy(s, api, "api"), "fix").Exits(0)

	assert.Contains(t, fix.Expect(caBundle, api, "fixed/EmptyBundle").Evidence, "2 endpoints")
	assert.Equal(t, 4, certificatesIn(s.CABundle(api)))
	for range 20 { // The API server picks an endpoint at random.
		require.NoError(t, s.CallAPI(api))
	}
}

func TestPodThatOnlyCarriesTheLabelsIsNeverTrusted(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.PodBackend("api", objects.SelfSigning(s.Service("api")))
	intruder := pki.NewCA("intruder").Issue(s.Service("api").DNSNames())
	s.Secret("intruder", objects.TLSData(intruder))
	s.Create(objects.Pod("intruder", objects.Serving("intruder"), objects.PodLabeled(objects.AppLabel, "api")))
	s.WaitForEndpoints("api", 2)
	webhook := objects.ValidatingWebhook(s.Service("api"), nil)
	s.Create(webhook)

	fix := s.Run(servedBy(s, webhook, "api"), "fix").Exits(1)

	assert.Contains(t, fix.Expect(caBundle, webhook, "drifted/ForeignEndpoint").Message, "/intruder")
	bundle := s.CABundle(webhook)
	assert.Equal(t, 2, certificatesIn(bundle), "the workload's own pod is trusted")
	assert.NotContains(t, string(bundle), string(intruder.PEM()))
	assert.NotContains(t, string(bundle), string(intruder.Root().PEM()))
}

func TestServedByWithNoPodIsUnknown(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	s.Create(objects.Service("api"), objects.Deployment("api", objects.Replicas(0)))
	webhook := objects.ValidatingWebhook(s.Service("api"), placeholder)
	s.Create(webhook)

	s.Run(servedBy(s, webhook, "api"), "fix").Exits(3).WritesNothing().Expect(caBundle, webhook, "unknown/NotSeenLive")
}

func TestOneConfigurationWithASourceForEachService(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	webhook := objects.ValidatingWebhook(s.Service("a"), nil)
	webhook.Webhooks = nil
	entries := ""
	for _, name := range []string{"a", "b"} {
		s.PodBackend(name, objects.SelfSigning(s.Service(name)))
		withEntry(webhook, name, s.Service(name), nil)
		entries += "\n  - {target: validatingwebhookconfiguration/" + webhook.Name +
			", servedBy: $NS/deployment/" + name + "}"
	}
	authorities := map[int]*pki.Cert{2: pki.NewCA("c"), 3: pki.NewCA("d")}
	for _, name := range []string{"c", "d"} {
		ca := authorities[len(webhook.Webhooks)]
		s.Secret(name, objects.Data{"ca.crt": string(ca.PEM())})
		s.LocalBackend(name, ca.Issue(s.Service(name).DNSNames()))
		withEntry(webhook, name, s.Service(name), nil)
		entries += "\n  - {target: validatingwebhookconfiguration/" + webhook.Name + ", secret: $NS/" + name + "}"
	}
	s.Create(webhook)

	fix := s.Run(s.Config("caBundles:%s", entries), "fix").Exits(0)

	assert.Equal(t, map[string]int{"fixed": 4}, fix.Report.Summary)
	s.Get(webhook)
	for i, ca := range authorities {
		assertBundle(t, webhook.Webhooks[i].ClientConfig.CABundle, ca)
	}
}

func TestRestartStaleNeverRollsAStranger(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	leaf := pki.NewCA("api-ca").Issue(s.Service("api").DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	s.Deploy("own", objects.Serving("tls"), objects.PodLabeled("serves", "api"))
	s.Deploy("stranger", objects.SelfSigning(s.Service("api")), objects.PodLabeled("serves", "api"))
	service, webhook := objects.Service("api"), objects.ValidatingWebhook(s.Service("api"), leaf.Root().PEM())
	service.Spec.Selector = map[string]string{"serves": "api"}
	s.Create(service, webhook)
	s.WaitForEndpoints("api", 2)

	config := s.Config("caBundles: [{target: %s, secret: $NS/tls, restartStale: true}]\nrestarts: {settle: 0s}",
		target(webhook))
	fix := s.Run(config, "fix")

	assert.Contains(t, fix.Exits(1).WritesNothing().Expect(caBundle, webhook, "drifted/StalePods").Message, "/stranger-")
}

func TestServedByWarnsWhenItCanOnlyPinALeaf(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.Secret("tls", objects.TLSData(pki.NewCA("never-sent").Issue(s.Service("api").DNSNames())))
	s.PodBackend("api", objects.Serving("tls"))
	webhook := objects.ValidatingWebhook(s.Service("api"), placeholder)
	s.Create(webhook)
	config := s.Config("caBundles: [{target: %s, servedBy: $NS/deployment/api}]", target(webhook))

	s.Run(config, "fix").Exits(0).Expect(caBundle, webhook, "fixed/InvalidBundle")

	s.Run(config, "check").Exits(0).Expect(caBundle, webhook, "warning/PinnedCertificate")
	s.Run(bySecret(s, webhook), "check").Exits(0)
}
