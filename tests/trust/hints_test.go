package trust

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	fixture "github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

var kubectlPatch = regexp.MustCompile(`kubectl patch (\S+) (\S+) -p '([^']*)'`)

// patchesIn returns a function for each kubectl patch in a hint, which sends it as kubectl would.
func patchesIn(t *testing.T, s *scenario.Scenario, hint string) (patches []func()) {
	for _, command := range kubectlPatch.FindAllStringSubmatch(hint, -1) {
		patches = append(patches, func() {
			require.NoError(t, s.Cluster.Kube.AdmissionregistrationV1().RESTClient().Patch(types.StrategicMergePatchType).
				Resource(command[1]+"s").Name(command[2]).Body([]byte(command[3])).Do(t.Context()).Error())
		})
	}
	require.NotEmpty(t, patches, hint)
	return patches
}

// entriesIn returns the config that consists of the entries in a hint.
func entriesIn(t *testing.T, s *scenario.Scenario, hint string) string {
	entries := regexp.MustCompile(`\{target.*\}`).FindString(hint)
	require.NotEmpty(t, entries, hint)
	return s.Config("caBundles: [%s]\nrestarts: {settle: 0s, soak: 0s}", entries)
}

func restart(s *scenario.Scenario, deployment *appsv1.Deployment) {
	s.Update(deployment, func() {
		deployment.Spec.Template.Annotations = map[string]string{"restarted": time.Now().String()}
	})
	s.WaitRolledOut(deployment)
}

func TestARegeneratedSelfSignedCertificateIsNotBlamed(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	service := s.Service("api")
	s.Secret("tls", objects.TLSData(pki.SelfSigned(service.DNSNames())))
	s.PodBackend("api", objects.Serving("tls"))
	next := pki.SelfSigned(service.DNSNames())
	s.UpdateSecret("tls", objects.TLSData(next))
	webhook := objects.ValidatingWebhook(service, next.PEM())
	s.Create(webhook)
	s.Eventually("the webhook refuses", func() bool { return !admits(t, s) })

	finding := s.Run("", "check", "-n", s.Namespace).Exits(1).Expect(caBundle, webhook, "drifted/UnknownAuthority")

	assert.NotContains(t, finding.Message+finding.Hint, "CA:TRUE")
	s.Run(entriesIn(t, s, finding.Hint), "fix").Exits(0)
	s.Eventually("the webhook admits", func() bool { return admits(t, s) })
}

func TestWhatIsPrintedForAnExpiredSecretRenewsItForEveryHolder(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]func(*testing.T, *scenario.Scenario, objects.Object) string{
		"audit": func(t *testing.T, s *scenario.Scenario, webhook objects.Object) string {
			return entriesIn(t, s,
				s.Run("", "check", "-n", s.Namespace).Exits(1).Expect(caBundle, webhook, "drifted/CAExpired").Hint)
		},
		"init": func(_ *testing.T, s *scenario.Scenario, _ objects.Object) string {
			starter, _, _ := strings.Cut(s.Run("", "init", "-n", s.Namespace).Exits(0).Stdout, "\napis:")
			return regexp.MustCompile(`(?m)^( *)# `).ReplaceAllString(starter, "$1") + "\nrestarts: {settle: 0s, soak: 0s}"
		},
		"listed with ca": func(t *testing.T, s *scenario.Scenario, webhook objects.Object) string {
			listed := s.Config("caBundles: [{target: %s, secret: $NS/tls, ca: $NS/secret/tls}]", target(webhook))
			return entriesIn(t, s, s.Run(listed, "fix").Exits(1).Expect(caBundle, webhook, "failed/SourceExpired").Hint)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario.NewWithPods(t)
			service, ca := s.Service("api"), pki.NewCA("old-ca", pki.Expired())
			s.Secret("tls", objects.TLSData(ca.Issue(service.DNSNames())))
			s.PodBackend("api", objects.Serving("tls"))
			webhook, crd := objects.ValidatingWebhook(service, ca.PEM()), objects.ConvertingCRD(service, ca.PEM())
			s.Create(webhook, crd)

			printed := config(t, s, webhook)
			s.RunWith(s.LeastPrivileged(printed), printed, "fix").Exits(0)

			assertRenewed(t, s, webhook, crd)
			s.Eventually("the webhook admits", func() bool { return admits(t, s) })
		})
	}
}

func TestAnOwnerWhoseCAHasExpiredIsAskedForANewOne(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	service, ca := s.Service("kyverno-svc"), pki.NewCA("*.kyverno.svc", pki.Expired())
	pod := podEndpoint(s, "kyverno-svc", serveTLS(ca.Issue(service.DNSNames())))
	webhook := objects.ValidatingWebhook(service, ca.PEM())
	webhook.Webhooks[0].Name = "validate.kyverno.svc-fail"
	s.Create(webhook)

	finding := s.Run("", "check", "-n", s.Namespace).Exits(1).Expect(caBundle, webhook, "drifted/CAExpired")

	assert.Contains(t, finding.Message, `the CA "*.kyverno.svc"`)
	assert.Contains(t, finding.Hint, "have Kyverno issue a new CA")
	next := pki.NewCA("*.kyverno.svc")
	pod.serve(serveTLS(next.Issue(service.DNSNames())))
	s.SetCABundle(webhook, next.PEM())
	s.Run("", "check", "-n", s.Namespace).Exits(0).Expect(caBundle, webhook, "ok/Healthy")
}

func TestReplicasThatEachHaveTheirOwnCA(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	service, first, last := s.Service("injector"), pki.NewCA("own"), pki.NewCA("own")
	b := s.LocalBackend("injector", first.Issue(service.DNSNames()), last.Issue(service.DNSNames()))
	webhook := objects.ValidatingWebhook(service, last.PEM())
	webhook.Webhooks[0].Name = "vault.hashicorp.com"
	s.Create(webhook)

	hint := s.Run("", "check", "-n", s.Namespace).Exits(1).Expect(caBundle, webhook, "drifted/UnknownAuthority").Hint

	assert.Contains(t, hint, "a restart only moves the fault")
	s.Update(b.Slice, func() { b.Slice.Endpoints = b.Slice.Endpoints[:1] })
	s.SetCABundle(webhook, first.PEM())
	s.Run("", "check", "-n", s.Namespace).Exits(0).Expect(caBundle, webhook, "ok/Healthy")
}

func TestAnInjectionThatNamesNothingIsNotPromisedARepair(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	secret := objects.Secret("tls", nil)
	s.Update(secret, func() { secret.Annotations = map[string]string{"cert-manager.io/allow-direct-injection": "true"} })
	webhook := objects.ValidatingWebhook(b.service, nil)
	s.Create(webhook)
	hintFor := func(annotation, name string) string {
		s.Update(webhook, func() { webhook.Annotations = map[string]string{annotation: s.Namespace + "/" + name} })
		return s.Run("", "check", "-n", s.Namespace).Exits(1).Expect(caBundle, webhook, "drifted/EmptyBundle").Hint
	}

	for _, annotation := range []string{"cert-manager.io/inject-ca-from", "cert-manager.io/inject-ca-from-secret"} {
		hint := hintFor(annotation, "misspelt")
		assert.Contains(t, hint, s.Namespace+"/misspelt does not exist")
		assert.NotContains(t, hint, "certManager: true")
	}

	assert.Contains(t, hintFor("cert-manager.io/inject-ca-from-secret", "tls"), "compat: {certManager: true}")
	s.Run(s.Config("compat: {certManager: true}"), "fix").Exits(0).Expect(caBundle, webhook, "fixed/EmptyBundle")
}

func TestElasticsOperatorIsLeftItsLastDayToRenew(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	service, ca := s.Service("elastic"), pki.NewCA("elastic")
	leaving := func(left time.Duration) *pki.Cert {
		return ca.Issue(service.DNSNames(), pki.ValidBetween(time.Now().AddDate(-1, 0, 0), time.Now().Add(left)))
	}
	b := s.LocalBackend("elastic", leaving(48*time.Hour))
	webhook := objects.ValidatingWebhook(service, ca.PEM())
	webhook.Webhooks[0].Name = "elastic-es-validation-v1.k8s.elastic.co"
	s.Create(webhook)

	s.Run("", "check", "-n", s.Namespace).Expect(caBundle, webhook, "ok/Healthy")
	b.Endpoints[0].SetCertificate(leaving(6 * time.Hour))
	s.Run("", "check", "-n", s.Namespace).Expect(caBundle, webhook, "warning/ExpiresSoon")
}

func TestAWebhookThatRefusesItsOwnCure(t *testing.T) {
	t.Parallel()
	for _, guarded := range []string{"secrets", "pods"} {
		t.Run(guarded, func(t *testing.T) {
			t.Parallel()
			s := scenario.NewWithPods(t)
			service, ca := s.Service("api"), pki.NewCA("ca")
			s.Secret("tls", objects.TLSData(ca.Issue(service.DNSNames(), pki.Expired())))
			s.PodBackend("api", objects.Serving("tls"))
			webhook := objects.ValidatingWebhook(service, ca.PEM())
			rule := &webhook.Webhooks[0].Rules[0]
			rule.Operations = []admissionv1.OperationType{admissionv1.Create, admissionv1.Update}
			rule.Resources = []string{"configmaps", guarded}
			second := objects.MutatingWebhook(service, fixture.ValidatePath, ca.PEM())
			second.Webhooks[0].Rules, second.Webhooks[0].ObjectSelector = webhook.Webhooks[0].Rules, nil
			s.Create(webhook, second)
			s.Eventually("the webhook refuses", func() bool { return !admits(t, s) })
			config := issuing(s, "restartStale: true, issue: {adopt: true}", webhook, second)

			refused := s.Run(config, "fix", "--timeout=25s")

			i := slices.IndexFunc(refused.Report.Findings, func(f scenario.Finding) bool {
				return strings.Contains(f.Hint, "refuses its own cure")
			})
			require.GreaterOrEqual(t, i, 0)
			patches := patchesIn(t, s, refused.Report.Findings[i].Hint)
			require.Len(t, patches, 4)
			patches[0]()
			patches[1]()
			s.Eventually("the webhook fails open", func() bool { return admits(t, s) })
			s.Run(config, "fix").Exits(0)
			patches[2]()
			patches[3]()
			s.Run(config, "check").Exits(0).Expect(caBundle, webhook, "ok/Healthy")
			s.Get(webhook)
			assert.Equal(t, admissionv1.Fail, *webhook.Webhooks[0].FailurePolicy)
		})
	}
}

func TestAnExpiredCopyOfARenewedCANeedsOnlyTheBundleWritten(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	service, ca := s.Service("api"), pki.NewCA("ca")
	s.Secret("tls", objects.TLSData(ca.Issue(service.DNSNames())))
	s.PodBackend("api", objects.Serving("tls"))
	old := *ca.X509
	old.NotBefore, old.NotAfter = time.Now().AddDate(-1, 0, 0), time.Now().Add(-time.Hour)
	signed, err := x509.CreateCertificate(rand.Reader, &old, &old, old.PublicKey, ca.TLS().PrivateKey)
	require.NoError(t, err)
	webhook := objects.ValidatingWebhook(service, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))
	s.Create(webhook)

	hint := s.Run("", "check", "-n", s.Namespace).Exits(1).Expect(caBundle, webhook, "drifted/CAExpired").Hint

	assert.Len(t, s.Run(entriesIn(t, s, hint), "fix").Exits(0).Landed(), 1)
}

func TestASecretWithItsPrivateKeyUnderAnotherNameIsNotIssued(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	service, ca := s.Service("api"), pki.NewCA("ca")
	data := objects.TLSData(ca.Issue(service.DNSNames()))
	s.Secret("tls", data)
	s.PodBackend("api", objects.Serving("tls"))
	data["key.pem"] = data["tls.key"]
	delete(data, "tls.key")
	s.Delete(tlsSecret(s))
	s.As("helm").Secret("tls", data)
	webhook := objects.ValidatingWebhook(service, ca.PEM())
	s.Create(webhook)

	assert.NotContains(t, s.Run("", "init", "-n", s.Namespace).Exits(0).Stdout, "issue:")
	refused := s.Run(issuing(s, "issue: {adopt: true}", webhook), "fix").Exits(1).RepairsNothing().
		Expect(caBundle, tlsSecret(s), "failed/SourceInvalid")
	assert.Contains(t, refused.Message, "its private key is in key.pem")
}
