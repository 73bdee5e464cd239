package trust

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestChartRegeneratesSecretAndBundleWhilePodsKeepTheOldCertificate(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	names := s.Service("api").DNSNames()
	s.Secret("tls", objects.TLSData(pki.NewCA("first-release").Issue(names)))
	deployment := s.PodBackend("api", objects.Serving("tls"))
	stalePod := s.Pod(deployment).Name
	leaf := pki.NewCA("second-release").Issue(names)
	s.UpdateSecret("tls", objects.TLSData(leaf))
	api := newAPI(s, leaf.Root().PEM())

	unaided := s.Run(bySecret(s, api), "fix").Exits(1).WritesNothing()
	assert.Contains(t, unaided.Expect(caBundle, api, "drifted/StalePods").Message, stalePod)

	config := s.Config("caBundles: [{target: %s, secret: $NS/tls, restartStale: true}]\n"+
		"restarts: {settle: 0s, soak: 0s}\nrevisions: {enabled: false}", target(api))
	s.Run(config, "fix", "--no-restarts").Exits(0).WritesNothing().Expect(caBundle, api, "pending/RestartsDisabled")
	runner := s.LeastPrivileged(config)
	fix := s.RunWith(runner, config, "fix").Exits(0)

	fix.Expect(caBundle, api, "fixed/StalePods")
	assert.Equal(t, []string{"patch deployments " + s.Namespace + "/api 200"}, fix.Landed().Strings())
	assert.Contains(t, s.Pod(deployment).Labels, "revision.driftmend.io/restart")
	assert.NoError(t, s.CallAPI(api))
	s.RunWith(runner, config, "fix").Exits(0).WritesNothing()
}

func TestCARotatesBeforeThePodsReload(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	names := s.Service("api").DNSNames()
	oldCA, newCA := pki.NewCA("old-ca"), pki.NewCA("new-ca")
	s.Secret("tls", objects.TLSData(oldCA.Issue(names)))
	deployment := s.PodBackend("api", objects.Serving("tls"), objects.LingerOnExit(3))
	api := newAPI(s, oldCA.PEM())
	s.WaitAvailable(api)
	s.WaitAPIAnswers(api)
	name := api.DeepCopy()
	stopCalling := s.Meanwhile(100*time.Millisecond, func(ctx context.Context, _ objects.Client) error {
		return s.Cluster.CallAPI(ctx, name)
	})

	s.UpdateSecret("tls", objects.TLSData(newCA.Issue(names)))
	s.Run(bySecret(s, api), "fix").Exits(0).Expect(caBundle, api, "fixed/UnknownAuthority")
	assertBundle(t, s.CABundle(api), newCA, oldCA)

	s.Update(deployment, func() { deployment.Spec.Template.Labels["reloaded"] = "true" })
	s.WaitRolledOut(deployment)
	s.Run(bySecret(s, api), "fix").Exits(0).WritesNothing().Expect(caBundle, api, "ok/Healthy")
	assert.Greater(t, stopCalling(), 10)
}

func TestAWriteKeepsOnlyWhatIsNeeded(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	unused, expired := pki.NewCA("unused"), pki.NewCA("expired", pki.Expired())
	webhook := objects.ValidatingWebhook(b.service,
		append([]byte("garbage\n"), pki.Bundle(unused, b.ca, expired, b.ca)...))
	s.Create(webhook)
	next := pki.NewCA("next")
	s.UpdateSecret("tls", objects.TLSData(next.Issue(b.service.DNSNames())))

	s.Run(bySecret(s, webhook), "fix").Exits(0)

	assertBundle(t, s.CABundle(webhook), next, b.ca)
}

func TestAnUnseenEndpointKeepsEveryValidAnchor(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	unknown, expired := pki.NewCA("perhaps-needed"), pki.NewCA("expired", pki.Expired())
	webhook := objects.ValidatingWebhook(b.service, pki.Bundle(unknown, expired))
	s.Create(webhook)
	require.NoError(t, b.Endpoints[0].Close())

	fix := s.Run(bySecret(s, webhook), "fix").Exits(0)

	assert.Contains(t, fix.Expect(caBundle, webhook, "fixed/UnknownAuthority").Evidence, "not seen live")
	assertBundle(t, s.CABundle(webhook), b.ca, unknown)
	s.Run(bySecret(s, webhook), "fix").Exits(0).WritesNothing().Expect(caBundle, webhook, "warning/NotSeenLive")
}

func TestSelfSignedLeafIsTheAnchor(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	leaf := pki.SelfSigned(s.Service("api").DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	s.LocalBackend("api", leaf)
	api := newAPI(s, nil)

	s.Run(bySecret(s, api), "fix").Exits(0).Expect(caBundle, api, "fixed/EmptyBundle")

	assertBundle(t, s.CABundle(api), leaf)
	assert.NoError(t, s.CallAPI(api))
}

func TestUnusableSourceFailsWithNoWrite(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	webhook := objects.ValidatingWebhook(b.service, placeholder)
	s.Create(webhook)
	names := b.service.DNSNames()

	for secret, want := range map[string]struct {
		data            objects.Data
		reason, message string
	}{
		"missing": {nil, "SourceMissing", "does not exist"},
		"unparsable": {
			objects.Data{"tls.crt": "nonsense", "ca.crt": string(b.ca.PEM())}, "SourceInvalid", "no certificate",
		},
		"wrong-ca": {
			objects.Data{"tls.crt": string(b.leaf.PEM()), "ca.crt": string(pki.NewCA("other").PEM())},
			"SourceInvalid", "does not verify",
		},
		"expired-ca": {
			objects.TLSData(pki.NewCA("lapsed", pki.Expired()).Issue(names)), "SourceExpired", `the CA "lapsed"`,
		},
		"expired-leaf": {objects.TLSData(b.ca.Issue(names, pki.Expired())), "SourceExpired", "tls.crt expired"},
		"other-name":   {objects.TLSData(b.ca.Issue([]string{"other.example.com"})), "NameMismatch", "[other.example.com]"},
	} {
		if want.data != nil {
			s.Secret(secret, want.data)
		}
		fix := s.Run(s.Config("caBundles: [{target: %s, secret: $NS/%s}]", target(webhook), secret), "fix").
			Exits(1).RepairsNothing()
		assert.Contains(t, fix.Expect(caBundle, webhook, "failed/"+want.reason).Message, want.message)
	}
}

func TestExpiryIsAnnouncedThirtyDaysAhead(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s, pki.ValidBetween(time.Now().AddDate(-1, 0, 0), time.Now().AddDate(0, 0, 29)))
	webhook := objects.ValidatingWebhook(b.service, b.ca.PEM())
	s.Create(webhook)

	for _, config := range []string{bySecret(s, webhook), s.Config("audit: true")} {
		finding := s.Run(config, "fix").Exits(0).WritesNothing().Expect(caBundle, webhook, "warning/ExpiresSoon")
		assert.Contains(t, finding.Message, `"api-ca" expires`)
	}
	s.Run(bySecret(s, webhook), "check", "--fail-on", "warning").Exits(1)
}

func TestNoBundleCouldVerifyWhatIsServed(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	webhook := objects.ValidatingWebhook(b.service, b.ca.PEM())
	s.Create(webhook)

	for cause, served := range map[string]*pki.Cert{
		"expired at":                     b.ca.Issue(b.service.DNSNames(), pki.Expired()),
		"valid for misnamed.example.com": b.ca.Issue([]string{"misnamed.example.com"}),
	} {
		b.Endpoints[0].SetCertificate(served)
		fix := s.Run(bySecret(s, webhook), "fix").Exits(1).WritesNothing()
		assert.Contains(t, fix.Expect(caBundle, webhook, "drifted/ServedCertificateInvalid").Message, cause)
	}
}
