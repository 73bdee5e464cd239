package trust

import (
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestAuditSuggestsTheEntryThatRepairsADeadFailOpenWebhook(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	service := s.Service("policy")
	s.Secret("database-cert", objects.TLSData(pki.NewCA("database").Issue([]string{"db.example.com"})))
	s.Secret("serving", objects.TLSData(pki.NewCA("policy-ca").Issue(service.DNSNames())))
	s.PodBackend("policy", objects.MountSecret("database-cert", "/db"), objects.Serving("serving"))
	webhook := objects.ValidatingWebhook(service, pki.NewCA("retired").PEM())
	webhook.Webhooks[0].FailurePolicy = new(admissionv1.Ignore)
	s.Create(webhook)

	audit := s.RunWith(s.LeastPrivileged("", "--read-only"), "", "check").Exits(1).WritesNothing()

	finding := audit.Expect(caBundle, webhook, "drifted/UnknownAuthority")
	assert.Contains(t, finding.Message, "its policy is not being enforced")
	entry := regexp.MustCompile(`\{.*\}`).FindString(finding.Hint)
	require.Equal(t, "{target: "+target(webhook)+", secret: "+s.Namespace+"/serving}", entry)

	s.Run("", "fix", "-n", s.Namespace).Exits(0).WritesNothing().Expect(caBundle, webhook, "warning/UnknownAuthority")
	s.Run("", "wait", "-n", s.Namespace).Exits(0)
	s.Run(s.Config("caBundles: [%s]", entry), "fix").Exits(0).Expect(caBundle, webhook, "fixed/UnknownAuthority")
}

func TestAuditWarnsOfAWebhookThatCouldBlockDriftmend(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	webhook := objects.MutatingWebhook(b.service, "/validate", b.ca.PEM())
	s.Create(webhook)

	s.Run("", "check", "-n", s.Namespace).Exits(0).Expect(caBundle, webhook, "ok/Healthy")
	s.Run("", "check", "-n", s.Namespace, "--state-namespace", s.Namespace).Exits(0).
		Expect(caBundle, webhook, "warning/CouldBlockDriftmend")
}

func TestAuditCountsWhatItCannotSeeAndFailsIfThatIsEverything(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	webhook := objects.ValidatingWebhook(b.service, b.ca.PEM())
	s.Create(webhook)
	require.NoError(t, b.Endpoints[0].Close())

	s.Run("", "check", "-n", s.Namespace).Exits(3).Expect(caBundle, webhook, "skipped/NotSeenLive")
	s.Run(s.Config("audit: true"), "check").Exits(0)

	s.LocalBackend("seen", b.ca.Issue(s.Service("seen").DNSNames()))
	s.Create(objects.ValidatingWebhook(s.Service("seen"), b.ca.PEM()))
	assert.Contains(t, s.Run("", "check", "-n", s.Namespace, "-o", "table").Exits(0).Stdout,
		"1 skipped, 1 ok; 1 of them not seen live")
}

func TestHealthyOdditiesRaiseNoAlarm(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	ca := pki.NewCA("ca")
	s.LocalBackend("week", ca.Issue(s.Service("week").DNSNames(), pki.ValidFor(7*24*time.Hour)))
	week := objects.ValidatingWebhook(s.Service("week"), ca.PEM())
	loopback := objects.ValidatingWebhook(objects.ServiceRef{Namespace: "default", Name: "kubernetes"}, nil)
	loopback.Webhooks[0].Rules = nil
	s.Create(week, loopback)

	check := s.Run("", "check", "-n", s.Namespace, "-n", "default", "--only", caBundle, "--fail-on", "warning").Exits(0)

	check.Expect(caBundle, week, "ok/Healthy")
	check.Expect(caBundle, loopback, "skipped/NotApplicable")
}

func TestAdviceNamesOnlyEntriesThatWork(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	ca := pki.NewCA("split-ca")
	leafOnly := func(service string) objects.Data {
		data := objects.TLSData(ca.Issue(s.Service(service).DNSNames()))
		delete(data, "ca.crt")
		return data
	}
	s.Secret("split-tls", leafOnly("split"))
	s.Secret("split-ca", objects.Data{"tls.crt": string(ca.PEM())})
	s.Secret("lone-tls", leafOnly("lone"))
	s.PodBackend("split", objects.Serving("split-tls"))
	s.PodBackend("lone", objects.Serving("lone-tls"))
	// Like cert-manager's webhook, these have their leaf in memory, and do not send its CA.
	for _, name := range []string{"memory", "injected"} {
		podEndpoint(s, name, serveTLS(ca.Issue(s.Service(name).DNSNames())))
	}
	webhooks := map[string]*admissionv1.ValidatingWebhookConfiguration{}
	for _, name := range []string{"split", "lone", "memory", "injected"} {
		webhooks[name] = objects.ValidatingWebhook(s.Service(name), placeholder)
	}
	webhooks["injected"].Annotations = map[string]string{
		"cert-manager.io/inject-ca-from-secret": s.Namespace + "/split-ca",
	}
	secret := objects.Secret("split-ca", nil)
	s.Update(secret, func() { secret.Annotations = map[string]string{"cert-manager.io/allow-direct-injection": "true"} })
	for _, webhook := range webhooks {
		s.Create(webhook)
	}

	audit := s.Run("", "check", "-n", s.Namespace).Exits(1)
	starter := s.Run("", "init", "-n", s.Namespace).Exits(0).Stdout

	hint := func(name string) string { return audit.Expect(caBundle, webhooks[name], "drifted/InvalidBundle").Hint }
	assert.Contains(t, hint("split"), "secret: "+s.Namespace+"/split-tls, ca: "+s.Namespace+"/secret/split-ca}")
	assert.Contains(t, hint("lone"), "which lacks its CA")
	assert.Contains(t, hint("memory"), `does not send its CA "split-ca"`)
	assert.Contains(t, hint("injected"), "cainjector writes this bundle")
	assert.Contains(t, starter, "cert-manager keeps it")
	assert.NotContains(t, starter, "servedBy:")
	config := regexp.MustCompile(`(?m)^( *)# `).ReplaceAllString(starter, "$1")
	fix := s.RunWith(s.LeastPrivileged(config), config, "fix", "--only", caBundle).Exits(0)
	assert.Len(t, fix.Landed(), 2)
	for _, name := range []string{"split", "injected"} {
		fix.Expect(caBundle, webhooks[name], "fixed/InvalidBundle")
		assertBundle(t, s.CABundle(webhooks[name]), ca)
	}
}
