package trust

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	fixture "github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

const strictly = "--fail-on=warning,pending"

func TestOneSecretIsIssuedForAllFourKindsOfHolder(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	api, hooks := s.Service("api"), s.Service("hooks")
	holders := []objects.Object{
		objects.APIService(api, nil), objects.ConvertingCRD(hooks, nil),
		objects.ValidatingWebhook(hooks, nil), objects.MutatingWebhook(hooks, fixture.ValidatePath, nil),
	}
	s.Create(holders...)
	config := issuing(s, "issue: {}", holders...)
	runner := s.LeastPrivileged(config)
	absent := objects.Secret("tls", nil)
	absent.Kind, absent.Namespace = "Secret", s.Namespace

	checked := s.RunWith(runner, config, "check").Exits(1).WritesNothing().
		Expect(caBundle, absent, "drifted/SourceMissing")
	assert.Contains(t, checked.Hint, api.DNSNames()[0]+", "+hooks.DNSNames()[0])
	diff := s.RunWith(runner, config, "fix", "--dry-run").Exits(1).WritesNothing().
		Expect(caBundle, absent, "drifted/SourceMissing").Diff
	assert.Contains(t, strings.Join(diff, "\n"), "+ tls.crt: a certificate that lasts 8760h0m0s, for "+api.DNSNames()[0])

	s.RunWith(runner, config, "fix").Exits(0).Expect(caBundle, absent, "fixed/SourceMissing")

	assertRenewed(t, s, holders...)
	secret := tlsSecret(s)
	assert.Equal(t, corev1.SecretTypeTLS, secret.Type)
	leaf := pki.Load(secret.Data["tls.crt"], secret.Data["tls.key"])
	s.LocalBackend("api", leaf)
	s.LocalBackend("hooks", leaf)
	s.RunWith(runner, config, "wait").Exits(0)
	assert.True(t, admits(t, s))
	s.RunWith(runner, config, "fix", strictly).Exits(0).WritesNothing()
}

func TestTheSecretIsMadeBeforeItsTargetsExist(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	webhook := objects.ValidatingWebhook(s.Service("api"), nil)
	webhook.Kind = "ValidatingWebhookConfiguration"

	unnamed := s.Run(issuing(s, "issue: {}", webhook), "fix").Exits(1).RepairsNothing()
	assert.Contains(t, unnamed.Stdout, "name the Services in issue.services")
	config := issuing(s, "issue: {keys: certgen, validity: 48h, services: [api]}", webhook)
	s.Run(config, "fix", "--no-restarts", "--lenient").Exits(0)

	secret := tlsSecret(s)
	require.Equal(t, []string{"ca", "cert", "key"}, keysOf(secret))
	leaf := pki.Load(secret.Data["cert"], secret.Data["key"])
	assert.WithinDuration(t, time.Now().Add(48*time.Hour), leaf.X509.NotAfter, time.Hour)
	s.LocalBackend("api", leaf)
	s.Create(webhook)
	assert.Len(t, s.Run(config, "fix", strictly).Exits(0).Repairs, 1)
	assert.Equal(t, secret.Data["ca"], s.CABundle(webhook))
}

func TestAnAdoptedSecretIsLeftAloneUntilItLacksAName(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	s.UpdateSecret("tls", objects.Data{
		"ca": string(b.ca.PEM()), "cert": string(b.leaf.PEM()), "key": string(b.leaf.KeyPEM()), "token": "stays",
	})
	webhook := objects.ValidatingWebhook(b.service, b.ca.PEM())
	s.Create(webhook)
	stop := reloadAtOnce(t, s, b, "cert", "key", webhook)

	foreign := s.Run(issuing(s, "issue: {}", webhook), "fix").Exits(1).RepairsNothing().
		Expect(caBundle, tlsSecret(s), "failed/SecretNotOurs")
	assert.Contains(t, foreign.Hint, "adopt: true")
	misread := s.Run(issuing(s, "issue: {adopt: true}", webhook), "fix").Exits(1).RepairsNothing().
		Expect(caBundle, tlsSecret(s), "failed/SourceInvalid")
	assert.Contains(t, misread.Hint, "certgen")
	s.Run(issuing(s, "issue: {adopt: true, keys: certgen}", webhook), "fix", strictly).Exits(0).WritesNothing()

	fix := s.Run(issuing(s, "issue: {adopt: true, keys: certgen, services: [second]}", webhook), "fix", strictly).Exits(0)

	secret := tlsSecret(s)
	fix.Expect(caBundle, secret, "fixed/NameMismatch")
	assert.Equal(t, []string{"ca", "cert", "key", "token"}, keysOf(secret))
	assert.Equal(t, "stays", string(secret.Data["token"]))
	assert.Equal(t, secret.Data["ca"], s.CABundle(webhook))
	assert.NoError(t,
		pki.Load(secret.Data["cert"], secret.Data["key"]).X509.VerifyHostname(s.Service("second").DNSNames()[0]))
	assert.Equal(t, 1, stop())
}

func TestASecretThatMayNotBeWrittenIsRefused(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change        func(*corev1.Secret)
		verdict, says string
	}{
		"immutable": {func(s *corev1.Secret) { s.Immutable = new(true) }, "failed/SecretImmutable", "immutable"},
		"cert-manager": {func(s *corev1.Secret) {
			s.Annotations = map[string]string{"cert-manager.io/certificate-name": "api"}
		}, "failed/SecretNotOurs", "belongs to cert-manager"},
		"controller": {func(s *corev1.Secret) {
			s.OwnerReferences = []metav1.OwnerReference{
				{APIVersion: "bitnami.com/v1alpha1", Kind: "SealedSecret", Name: "tls", UID: "1", Controller: new(true)},
			}
		}, "failed/SecretNotOurs", "belongs to SealedSecret tls"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			b := newDueBackend(s)
			webhook, secret := objects.ValidatingWebhook(b.service, b.ca.PEM()), tlsSecret(s)
			s.Create(webhook)
			s.Update(secret, func() { c.change(secret) })
			config := issuing(s, "issue: {adopt: true}", webhook)

			assert.Contains(t, s.Run(config, "fix").Exits(1).RepairsNothing().Expect(caBundle, tlsSecret(s), c.verdict).Message,
				c.says)

			s.Delete(secret)
			reloadAtOnce(t, s, b, "tls.crt", "tls.key", webhook)
			s.Run(config, "fix", strictly).Exits(0)
			assertRenewed(t, s, webhook)
		})
	}
}

func TestTheSecretIsNotWrittenUnlessEveryHolderCanBe(t *testing.T) {
	t.Parallel()
	for _, beginning := range beginnings {
		t.Run(beginning.name, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			b := newDueBackend(s)
			webhook, api := newHolders(s, b)
			beginning.begin(s)
			config := issuing(s, "issue: {adopt: true}", webhook, api)
			// It may read the webhook, under webhooks, and may not patch it.
			webhookEntry := "webhooks: [{target: " + target(webhook) + "}]\n"
			narrow := s.LeastPrivileged(issuing(s, "issue: {adopt: true}", api) + webhookEntry)

			fix := s.RunWith(narrow, config, "fix").Exits(1).RepairsNothing()

			assert.Contains(t, fix.Stdout, "resources: [validatingwebhookconfigurations], verbs: [patch]")
			assert.Len(t, fix.Requests.Where(func(e audit.Event) bool { return e.Code == http.StatusForbidden && e.DryRun }), 1)
		})
	}
}

func TestNoBundleIsWrittenUnlessTheSecretCanBe(t *testing.T) {
	t.Parallel()
	for _, beginning := range beginnings {
		t.Run(beginning.name, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			webhook, api := newHolders(s, newDueBackend(s))
			beginning.begin(s)

			fix := s.RunWith(s.LeastPrivileged(issuing(s, "", webhook, api)),
				issuing(s, "issue: {adopt: true}", webhook, api), "fix").Exits(1)

			assert.Empty(t, fix.Landed().Strings())
			assert.Contains(t, fix.Stdout, "resources: [secrets]")
		})
	}
}

// undoing puts a bundle back after each patch of a webhook configuration.
func undoing(t *testing.T, s *scenario.Scenario, webhook string, bundle []byte) scenario.RunOptions {
	revert := fmt.Appendf(nil, `[{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": %q}]`,
		base64.StdEncoding.EncodeToString(bundle))
	return s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if server.ServeHTTP(w, r); r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, webhook) {
			_, err := s.Cluster.Kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().
				Patch(t.Context(), webhook, types.JSONPatchType, revert, metav1.PatchOptions{FieldManager: "argocd-controller"})
			assert.NoError(t, err)
		}
	})
}

func TestADeletedSecretIsNotCreatedWhileAnotherWriterUndoesTheNewCA(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newDueBackend(s)
	webhook, secret := objects.ValidatingWebhook(b.service, b.ca.PEM()), tlsSecret(s)
	s.Create(webhook)
	s.Delete(secret)
	config := issuing(s, "issue: {}", webhook)
	reloadAtOnce(t, s, b, "tls.crt", "tls.key", webhook)

	fix := s.RunWith(undoing(t, s, webhook.Name, b.ca.PEM()), config, "fix").Exits(1)

	assert.Contains(t, fix.Expect(caBundle, secret, "failed/RepairFailed").Message, "another writer took the new CA out")
	s.Run(config, "fix", strictly).Exits(0).Expect(caBundle, secret, "fixed/SourceMissing")
	assertRenewed(t, s, webhook)
}

func TestARenewalIsNotHeldUpByManySlowHolders(t *testing.T) {
	t.Parallel()
	for _, beginning := range beginnings {
		t.Run(beginning.name, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			b := newDueBackend(s)
			var holders []objects.Object
			for i := range 20 {
				webhook := objects.ValidatingWebhook(b.service, b.ca.PEM())
				webhook.Name += fmt.Sprint("-", i)
				holders = append(holders, webhook)
			}
			s.Create(holders...)
			beginning.begin(s)
			reloadAtOnce(t, s, b, "tls.crt", "tls.key", holders[0])
			// One after another, these patches would outlast the time that a run has to create a Secret.
			slow := s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
				if r.Method == http.MethodPatch {
					<-time.After(800 * time.Millisecond)
				}
				server.ServeHTTP(w, r)
			})

			s.RunWith(slow, issuing(s, "issue: {adopt: true}", holders...), "fix", strictly).Exits(0)

			assertRenewed(t, s, holders...)
		})
	}
}

func TestNothingNewIsServedWhileAnotherWriterUndoesTheNewCA(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newDueBackend(s)
	webhook := objects.ValidatingWebhook(b.service, b.ca.PEM())
	s.Create(webhook)
	config := issuing(s, "issue: {adopt: true}", webhook)

	fix := s.RunWith(undoing(t, s, webhook.Name, b.ca.PEM()), config, "fix").Exits(1)

	assert.Contains(t, fix.Expect(caBundle, webhook, "failed/Reverted").Hint, "ignoreDifferences")
	fix.Expect(caBundle, tlsSecret(s), "drifted/NewCAMissing")
	assert.Equal(t, b.leaf.PEM(), tlsSecret(s).Data["tls.crt"])
	reloadAtOnce(t, s, b, "tls.crt", "tls.key", webhook)
	s.Run(config, "fix", strictly).Exits(0)
	assertRenewed(t, s, webhook)
}

func TestAMisspeltTargetHoldsUpARenewal(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newDueBackend(s)
	webhook, api := newHolders(s, b)
	config := issuing(s, "issue: {adopt: true}", webhook, api)

	fix := s.Run(strings.Replace(config, "apiservice/v1.", "apiservice/v2.", 1), "fix").Exits(1).RepairsNothing()

	assert.Contains(t, fix.Expect(caBundle, tlsSecret(s), "failed/IssuingBlocked").Message, "APIService v2.")
	reloadAtOnce(t, s, b, "tls.crt", "tls.key", webhook, api)
	s.Run(config, "fix", strictly).Exits(0)
}

func TestTheOldCAStaysForAnEndpointThatIsNotReady(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newDueBackend(s)
	webhook := objects.ValidatingWebhook(b.service, b.ca.PEM())
	s.Create(webhook)
	s.Update(b.Slice, func() { b.Slice.Endpoints[1].Conditions = discoveryv1.EndpointConditions{Ready: new(false)} })
	reloadAtOnce(t, s, b, "tls.crt", "tls.key", webhook)
	config := issuing(s, "issue: {adopt: true}", webhook)

	fix := s.Start(config, "fix", strictly)
	s.Eventually("only the old CA is left to drop", func() bool {
		return s.Run(config, "check").Finding(caBundle, webhook).Verdict() == "warning/OldCAKept"
	})
	assert.Equal(t, 2, certificatesIn(s.CABundle(webhook)))
	s.Update(b.Slice, func() { b.Slice.Endpoints[1].Conditions.Ready = new(true) })

	fix.Wait().Exits(0)
	assertRenewed(t, s, webhook)
}

func TestAWebhookOfTheSameHolderKeepsItsOwnSource(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b, otherCA := newDueBackend(s), pki.NewCA("other-ca")
	// The other Secret is listed first, and still names both Services, as it did before they were split.
	other := otherCA.Issue(append(s.Service("other").DNSNames(), b.service.DNSNames()...))
	s.Secret("other", objects.TLSData(other))
	s.LocalBackend("other", other)
	webhook := objects.ValidatingWebhook(b.service, b.ca.PEM())
	withEntry(webhook, "other", s.Service("other"), otherCA.PEM())
	s.Create(webhook)
	reloadAtOnce(t, s, b, "tls.crt", "tls.key", webhook)

	config := s.Config("caBundles: [{target: %[1]s, secret: $NS/other}, "+
		"{target: %[1]s, secret: $NS/tls, issue: {adopt: true, services: [api]}}]\naudit: false", target(webhook))
	s.Run(config, "fix", strictly).Exits(0)

	assert.Equal(t, tlsSecret(s).Data["ca.crt"], s.CABundle(webhook))
	assertBundle(t, webhook.Webhooks[1].ClientConfig.CABundle, otherCA)
}

func TestAValidityTooShortToRenewIsAUsageError(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	fix := s.Run(s.Config("caBundles: [{target: crd/a.example.com, secret: $NS/tls, issue: {validity: 5m}}]"), "fix").
		Exits(2)
	assert.Contains(t, fix.Stderr, "at least 1h")
	assert.Empty(t, fix.Requests)
}
