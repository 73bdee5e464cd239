package trust

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestAnotherControllerRevertsTheRepair(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	webhook := objects.ValidatingWebhook(b.service, placeholder)
	s.Create(webhook)
	s.Meanwhile(50*time.Millisecond, func(ctx context.Context, client objects.Client) error {
		client.FieldManager = "argocd-controller"
		return client.Apply(ctx, objects.ValidatingWebhook(b.service, placeholder))
	})

	fix := s.Run(bySecret(s, webhook), "fix").Exits(1)

	finding := fix.Expect(caBundle, webhook, "failed/Reverted")
	assert.Contains(t, finding.Message, "reverted by argocd-controller")
	assert.Contains(t, finding.Hint, "RespectIgnoreDifferences=true")
	assert.Len(t, fix.Landed(), 3)
}

func TestTheDisplacedManagerIsNamedWithItsCure(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	webhook := objects.ValidatingWebhook(newBackend(s).service, placeholder)
	s.As("helm").Apply(webhook)

	finding := s.Run(bySecret(s, webhook), "fix").Exits(0).Expect(caBundle, webhook, "fixed/InvalidBundle")

	assert.Contains(t, finding.Evidence, "written by helm")
	assert.Contains(t, finding.Hint, "leave caBundle out of the chart")
}

func TestCertManagerSecretMustConsent(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	webhook := objects.ValidatingWebhook(b.service, nil)
	webhook.Annotations = map[string]string{"cert-manager.io/inject-ca-from-secret": s.Namespace + "/tls"}
	s.Create(webhook)
	config := s.Config("compat: {certManager: true}")

	s.Run(s.Config("audit: true"), "fix").Exits(0).RepairsNothing().Expect(caBundle, webhook, "warning/EmptyBundle")
	s.Run(config, "fix").Exits(1).RepairsNothing().Expect(caBundle, webhook, "failed/NoConsent")

	secret := objects.Secret("tls", nil)
	s.Update(secret, func() { secret.Annotations = map[string]string{"cert-manager.io/allow-direct-injection": "true"} })
	s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(0).Expect(caBundle, webhook, "fixed/EmptyBundle")
	assertBundle(t, s.CABundle(webhook), b.ca)
}

func TestCertManagerCertificateLeadsToItsSecret(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	crd := objects.ConvertingCRD(b.service, nil)
	crd.Name = "certificates.cert-manager.io"
	crd.Spec.Group = "cert-manager.io"
	crd.Spec.Conversion = nil
	crd.Spec.Versions = crd.Spec.Versions[:1]
	crd.Spec.Names = apiextensionsv1.CustomResourceDefinitionNames{Plural: "certificates", Kind: "Certificate"}
	s.Create(crd)
	certificate := &unstructured.Unstructured{}
	assert.NoError(t, certificate.UnmarshalJSON([]byte(
		`{"apiVersion": "cert-manager.io/v1", "kind": "Certificate", `+
			`"metadata": {"name": "serving"}, "spec": {"secretName": "tls"}}`)))
	s.EventuallySucceeds("Certificates are served", func() error {
		return objects.Client{Dynamic: s.Cluster.Dynamic, Namespace: s.Namespace}.Create(t.Context(), certificate)
	})
	secret := objects.Secret("tls", nil)
	s.Update(secret, func() { secret.Annotations = map[string]string{"cert-manager.io/certificate-name": "serving"} })
	webhook := objects.ValidatingWebhook(b.service, nil)
	webhook.Annotations = map[string]string{"cert-manager.io/inject-ca-from": s.Namespace + "/serving"}
	s.Create(webhook)
	config := s.Config("compat: {certManager: true}")

	s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(0).Expect(caBundle, webhook, "fixed/EmptyBundle")

	assertBundle(t, s.CABundle(webhook), b.ca)
}

func TestOfBothAnnotationsTheSecretWinsAsForCainjector(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	secret := objects.Secret("tls", nil)
	s.Update(secret, func() { secret.Annotations = map[string]string{"cert-manager.io/allow-direct-injection": "true"} })
	webhook := objects.ValidatingWebhook(b.service, nil)
	webhook.Annotations = map[string]string{
		"cert-manager.io/inject-ca-from":        s.Namespace + "/another",
		"cert-manager.io/inject-ca-from-secret": s.Namespace + "/tls",
	}
	s.Create(webhook)

	s.Run(s.Config("compat: {certManager: true}"), "fix").Exits(0).Expect(caBundle, webhook, "fixed/EmptyBundle")

	assertBundle(t, s.CABundle(webhook), b.ca)
}
