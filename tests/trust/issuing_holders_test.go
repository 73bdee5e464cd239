package trust

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestARenewalWaitsForEveryHolderToBeListed(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*scenario.Scenario){
		"due":     func(*scenario.Scenario) {},
		"deleted": func(s *scenario.Scenario) { s.Delete(tlsSecret(s)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			b := newDueBackend(s)
			// A second Service leads to the same server.
			b.leaf = b.ca.Issue(slices.Concat(b.service.DNSNames(), s.Service("alias").DNSNames()), dueForRenewal())
			secret := s.UpdateSecret("tls", objects.TLSData(b.leaf))
			secret.Kind = "Secret"
			for _, endpoint := range b.Endpoints {
				endpoint.SetCertificate(b.leaf)
			}
			s.Create(objects.ManualService("alias", b.Endpoints[0].Address.String()))
			webhook, api := newHolders(s, b)
			crd := objects.ConvertingCRD(s.Service("alias"), b.ca.PEM())
			s.Create(crd)
			prepare(s)
			config := issuing(s, "issue: {adopt: true}", webhook)

			blocked := s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(1).RepairsNothing().
				Expect(caBundle, secret, "failed/IssuingBlocked")

			for _, forgotten := range []objects.Object{api, crd} {
				assert.Contains(t, blocked.Hint, "{target: "+target(forgotten)+", secret: "+s.Namespace+"/tls}")
			}
			stop := reloadAtOnce(t, s, b, "tls.crt", "tls.key", webhook, api, crd)
			s.Run(issuing(s, "issue: {adopt: true}", webhook, api, crd), "fix").Exits(0)
			stop()
			assertRenewed(t, s, webhook, api, crd)
		})
	}
}

func TestAMisspeltTargetHoldsUpTheReplacementOfADeletedSecret(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	webhook, _ := newHolders(s, newDueBackend(s))
	secret := tlsSecret(s)
	s.Delete(secret)
	config := s.Config("caBundles: [{target: %s-typo, secret: $NS/tls, issue: {services: [api]}}]", target(webhook))

	blocked := s.Run(config, "fix").Exits(1).RepairsNothing().Expect(caBundle, secret, "failed/IssuingBlocked")

	assert.Contains(t, blocked.Hint, target(webhook)+",")
}

func TestARenewalUnderRolesThatCannotListHoldersSaysWhatItCouldNotRuleOut(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newDueBackend(s)
	webhook := objects.ValidatingWebhook(b.service, b.ca.PEM())
	s.Create(webhook)
	defer reloadAtOnce(t, s, b, "tls.crt", "tls.key", webhook)()
	withoutIssue := s.LeastPrivileged(issuing(s, "", webhook))
	patch := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: []string{"patch"}}
	name := metav1.ObjectMeta{Name: "patch-secrets"}
	s.Create(&rbacv1.Role{ObjectMeta: name, Rules: []rbacv1.PolicyRule{patch}}, &rbacv1.RoleBinding{
		ObjectMeta: name, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name.Name},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: withoutIssue.User.Name}},
	})
	s.WaitAllowed(withoutIssue.User, s.Namespace, patch)

	fix := s.RunWith(withoutIssue, issuing(s, "issue: {adopt: true}", webhook), "fix").Exits(0)

	assert.Contains(t, fix.Expect(caBundle, tlsSecret(s), "fixed/RenewalDue").Message,
		"could not be ruled out that a holder which is not listed depends on it")
}

func TestAServiceThatServesAnotherSecretIsLeftOut(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newDueBackend(s)
	other := pki.NewCA("other-ca")
	s.LocalBackend("other", other.Issue(s.Service("other").DNSNames()))
	webhook := objects.ValidatingWebhook(b.service, b.ca.PEM())
	webhook.Webhooks = append(webhook.Webhooks, objects.ValidatingWebhook(s.Service("other"), other.PEM()).Webhooks[0])
	s.Create(webhook)
	defer reloadAtOnce(t, s, b, "tls.crt", "tls.key", webhook)()

	s.Run(issuing(s, "issue: {adopt: true}", webhook), "fix").Exits(0)

	secret := tlsSecret(s)
	assert.NotContains(t, pki.Load(secret.Data["tls.crt"], secret.Data["tls.key"]).X509.DNSNames,
		s.Service("other").DNSNames()[0])
	s.Get(webhook)
	assert.Equal(t, secret.Data["ca.crt"], webhook.Webhooks[0].ClientConfig.CABundle)
	assertBundle(t, webhook.Webhooks[1].ClientConfig.CABundle, other)
}

func TestTheEntryForAHolderThatHasAnotherSourceComesWithItsService(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newDueBackend(s)
	webhook, api := newHolders(s, b)
	s.ConfigMap("root", objects.Data{"ca.crt": string(b.ca.PEM())})
	const entries = "caBundles: [{target: %s, secret: $NS/tls, issue: {adopt: true, %s}}, " +
		"{target: %s, ca: $NS/configmap/root}, %s]"

	hint := s.Run(s.Config(entries, target(webhook), "", target(api), ""), "fix").Exits(1).
		Expect(caBundle, tlsSecret(s), "failed/IssuingBlocked").Hint

	entry := "{target: " + target(api) + ", secret: " + s.Namespace + "/tls}"
	assert.Equal(t, "add to caBundles: "+entry+"; add to issue.services: api", hint)
	defer reloadAtOnce(t, s, b, "tls.crt", "tls.key", webhook, api)()
	s.Run(s.Config(entries, target(webhook), "services: [api]", target(api), entry), "fix").Exits(0)
}

func TestAnotherPortOfTheServiceMayHaveItsOwnSecret(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	service, ca := s.Service("api"), pki.NewCA("old-ca")
	ours, theirs := ca.Issue(service.DNSNames(), dueForRenewal()), pki.NewCA("other-ca").Issue(service.DNSNames())
	secret := s.Secret("tls", objects.TLSData(ours))
	s.Secret("other", objects.TLSData(theirs))
	pod := podEndpoint(s, "api", serveTLS(ours), objects.MountSecret("tls", "/tls"),
		objects.MountSecret("other", "/other"))
	second := &endpoint{s: s, address: strings.Replace(pod.address, ":8443", ":9443", 1)}
	s.Cleanup(second.stop)
	second.serve(serveTLS(theirs))
	definition := objects.Service("api")
	s.Update(definition, func() {
		definition.Spec.Ports = append(definition.Spec.Ports, corev1.ServicePort{Name: "second", Port: 9443})
	})
	webhook, crd := objects.ValidatingWebhook(service, ca.PEM()), objects.ConvertingCRD(service, theirs.Root().PEM())
	crd.Spec.Conversion.Webhook.ClientConfig.Service.Port = new(int32(9443))
	s.Create(webhook, crd)
	s.Eventually("both ports have their endpoint", func() bool {
		return s.Run("", "check", "-n", s.Namespace).ExitCode == 0
	})

	s.Run(issuing(s, "issue: {adopt: true}", webhook), "check").Exits(1).Expect(caBundle, secret, "drifted/RenewalDue")
}
