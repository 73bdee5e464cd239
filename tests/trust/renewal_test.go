package trust

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// backdate has a Secret's last change lie further back than the kubelet may take to pass it on.
func backdate(s *scenario.Scenario, name string) {
	secret := objects.Secret(name, nil)
	s.Update(secret, func() {
		for i := range secret.ManagedFields {
			// The API server ignores an update that changes only the times.
			secret.ManagedFields[i].Manager = "issuer"
			secret.ManagedFields[i].Time = new(metav1.NewTime(time.Now().Add(-3 * time.Minute)))
		}
	})
}

func TestALeafIsRenewedUnderTheSameCA(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	ca, names := pki.NewCA("steady-ca"), append(s.Service("deaf").DNSNames(), s.Service("reloading").DNSNames()...)
	s.Secret("tls", objects.TLSData(ca.Issue(names)))
	deaf := s.PodBackend("deaf", objects.Serving("tls"))
	reloading := s.PodBackend("reloading", objects.Serving("tls", "-reload"))
	webhook := objects.ValidatingWebhook(s.Service("deaf"), ca.PEM())
	withEntry(webhook, "reloading", s.Service("reloading"), ca.PEM())
	s.Create(webhook)
	renewed := ca.Issue(names)
	s.UpdateSecret("tls", objects.TLSData(renewed))
	config := s.Config("caBundles: [{target: %s, secret: $NS/tls, restartStale: true}]\nrestarts: {settle: 0s, soak: 0s}",
		target(webhook))
	part := webhook.Webhooks[0].Name

	s.Run(config, "fix", "--fail-on", "warning").Exits(0).RepairsNothing()

	s.WaitForFile(s.Pod(reloading), objects.App, "/tls/tls.crt", string(renewed.PEM()))
	backdate(s, "tls")
	named := s.Run(bySecret(s, webhook), "fix").Exits(0).RepairsNothing().PartFinding(caBundle, webhook, part)
	assert.Equal(t, "warning/StalePods", named.Verdict())
	assert.Contains(t, named.Message, s.Pod(deaf).Name)
	assert.Contains(t, named.Hint, "restartStale: true")

	runner := s.LeastPrivileged(config)
	fix := s.RunWith(runner, config, "fix").Exits(0)
	assert.Equal(t, "fixed/StalePods", fix.PartFinding(caBundle, webhook, part).Verdict())
	assert.Equal(t, []string{"patch deployments " + s.Namespace + "/deaf 200"}, fix.Landed().Strings())
	s.RunWith(runner, config, "fix", "--fail-on", "warning").Exits(0).WritesNothing()
}

func TestAStalePodNearItsEndIsDrift(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	b.Endpoints[0].SetCertificate(b.ca.Issue(b.service.DNSNames(),
		pki.ValidBetween(time.Now().AddDate(0, -3, 0), time.Now().AddDate(0, 0, 1))))
	webhook := objects.ValidatingWebhook(b.service, b.ca.PEM())
	s.Create(webhook)
	backdate(s, "tls")

	s.Run(bySecret(s, webhook), "check").Exits(1).Expect(caBundle, webhook, "drifted/StalePods")

	b.Endpoints[0].SetCertificate(b.leaf)
	assertHealed(t, s, webhook)
}

func TestASecretWithOnlyALeafNeverReplacesTheCA(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	s.UpdateSecret("tls", objects.Data{"cert.pem": string(b.leaf.PEM()), "key.pem": string(b.leaf.KeyPEM())})
	s.ConfigMap("trust", objects.Data{"root": string(b.ca.PEM())})
	webhook := objects.ValidatingWebhook(b.service, b.ca.PEM())
	s.Create(webhook)

	finding := s.Run(bySecret(s, webhook), "fix").Exits(0).WritesNothing().
		Expect(caBundle, webhook, "warning/SourceInvalid")
	assert.Contains(t, finding.Message, "no CA certificate was found")
	assert.Contains(t, finding.Hint, "ca: NAMESPACE/secret/NAME or NAMESPACE/configmap/NAME")

	s.SetCABundle(webhook, placeholder)
	s.Run(bySecret(s, webhook), "fix").Exits(1).RepairsNothing().Expect(caBundle, webhook, "failed/SourceInvalid")
	config := s.Config("caBundles: [{target: %s, secret: $NS/tls, ca: $NS/configmap/trust, key: root}]\n"+
		"revisions: {enabled: false}", target(webhook))
	s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(0).Expect(caBundle, webhook, "fixed/InvalidBundle")
	assertBundle(t, s.CABundle(webhook), b.ca)
}

func TestACAAloneMayLieInAnotherNamespaceThanItsService(t *testing.T) {
	t.Parallel()
	s, pkiTeam := scenario.New(t), scenario.New(t)
	b := newBackend(s)
	pkiTeam.ConfigMap("trust", objects.Data{"root": string(pki.NewCA("unrelated").PEM())})
	webhook := objects.ValidatingWebhook(b.service, placeholder)
	s.Create(webhook)
	config := s.Config("caBundles: [{target: %s, ca: %s/configmap/trust}]\naudit: false\nrevisions: {enabled: false}",
		target(webhook), pkiTeam.Namespace)

	s.RunWith(s.LeastPrivileged(config), config, "fix", "--dial", "address").Exits(1).RepairsNothing().
		Expect(caBundle, webhook, "drifted/InvalidBundle")
	pkiTeam.UpdateConfigMap("trust", objects.Data{"root": string(b.ca.PEM())})
	s.Run(config, "fix", "-n", s.Namespace).Exits(0).Expect(caBundle, webhook, "fixed/InvalidBundle")
	assert.Empty(t, s.Run(config, "check", "-n", "default").Report.Summary)

	require.NoError(t, b.Endpoints[0].Close())
	s.Run(config, "check").Exits(3).Expect(caBundle, webhook, "unknown/NotSeenLive")
}
