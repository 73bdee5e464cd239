package cabundle

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/driftmend/driftmend/checks/internal/holder"
)

// addOn is a default installation, as the add-on's source and chart lay it out.
type addOn struct {
	webhook, annotation, label string
	// writer is empty where Helm or a hook Job writes the bundle once.
	writer string
	// serving and ca are its Secrets. With no ca, the CA is in serving.
	serving, ca func(leaf, ca *signer) data
	// The leaf lives for lifetime, and is renewed when it has renewedWith left.
	lifetime, renewedWith time.Duration
	// shapeCA and shapeLeaf give the certificates their oddities.
	shapeCA, shapeLeaf func(*x509.Certificate)
	selfSigned         bool
	// pinsLeaf is set if the add-on's own bundle is the leaf.
	pinsLeaf bool
}

func keys(leafKey string, caKeys ...string) func(leaf, ca *signer) data {
	return func(leaf, ca *signer) data {
		secret := data{"tls.key": []byte("-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n")}
		if leafKey != "" {
			secret[leafKey] = pemOf(leaf)
		}
		for _, key := range caKeys {
			secret[key] = pemOf(ca)
		}
		return secret
	}
}

func named(name string) func(*x509.Certificate) {
	return func(c *x509.Certificate) { c.Subject.CommonName, c.DNSNames = name, []string{name} }
}

func noCommonName(c *x509.Certificate) { c.Subject.CommonName = "" }

var addOns = map[string]addOn{
	"cert-manager": {
		webhook: "webhook.cert-manager.io", annotation: holder.InjectFromSecret, writer: "cert-manager",
		serving: keys("", "ca.crt", "tls.crt"), lifetime: 7 * day, renewedWith: 56 * time.Hour, shapeLeaf: noCommonName,
	},
	"Kyverno": {
		webhook: "validate.kyverno.svc-fail", writer: "Kyverno", serving: keys("tls.crt"),
		ca: keys("", "tls.crt"), lifetime: 150 * day, renewedWith: 14 * day,
	},
	"Longhorn": {
		webhook: "validator.longhorn.io", writer: "Longhorn", serving: keys("tls.crt"),
		ca: keys("", "tls.crt"), lifetime: year, renewedWith: 89 * day,
	},
	"Istio": {
		webhook: "rev.namespace.sidecar-injector.istio.io", writer: "Istio",
		lifetime: 10 * year, renewedWith: 2 * year, shapeLeaf: noCommonName,
		serving: func(_, ca *signer) data {
			return data{"ca-cert.pem": pemOf(ca), "root-cert.pem": pemOf(ca), "cert-chain.pem": nil}
		},
	},
	"Gatekeeper": {
		webhook: "validation.gatekeeper.sh", writer: "Gatekeeper", serving: keys("tls.crt", "ca.crt"),
		lifetime: year, renewedWith: 89 * day, shapeCA: named("gatekeeper-ca"),
	},
	"KEDA": {
		webhook: "vscaledobject.kb.io", writer: "KEDA", serving: keys("tls.crt", "ca.crt"),
		lifetime: year, renewedWith: 89 * day, shapeCA: named("keda"),
	},
	"MetalLB": {
		webhook: "bgppeervalidationwebhook.metallb.io", writer: "MetalLB",
		serving: keys("tls.crt", "ca.crt"), lifetime: year, renewedWith: 89 * day, shapeCA: named("cert"),
	},
	"external-secrets": {
		webhook: "validate.secretstore.external-secrets.io", writer: "external-secrets", serving: keys("tls.crt", "ca.crt"),
		lifetime: 10 * year, renewedWith: 89 * day, shapeCA: named("external-secrets"),
	},
	"Knative": {
		webhook: "validation.webhook.serving.knative.dev", writer: "Knative", serving: keys("server-cert.pem", "ca-cert.pem"),
		lifetime: 7 * day, renewedWith: day, shapeCA: named(metrics.Host()), shapeLeaf: named(metrics.Host()),
	},
	"Tekton": {
		webhook: "webhook.pipeline.tekton.dev", writer: "Tekton", serving: keys("server-cert.pem", "ca-cert.pem"),
		lifetime: 7 * day, renewedWith: day, shapeCA: named(metrics.Host()), shapeLeaf: named(metrics.Host()),
	},
	"CloudNativePG": {
		webhook: "vcluster.cnpg.io", writer: "CloudNativePG", serving: keys("tls.crt"), ca: keys("", "ca.crt"),
		lifetime: 90 * day, renewedWith: 7*day - time.Hour, pinsLeaf: true,
	},
	"Vault's injector": {webhook: "vault.hashicorp.com", writer: "Vault's injector", lifetime: day, renewedWith: day / 10},
	"OpenShift": {
		webhook: "any.example.com", annotation: "service.beta.openshift.io/inject-cabundle", writer: "OpenShift",
		serving: keys("tls.crt"), ca: keys("", "service-ca.crt"), lifetime: 2 * year, renewedWith: time.Hour,
	},
	"an operator under OLM": {
		webhook: "vcluster.cnpg.io", label: "olm.owner", writer: "OLM",
		serving: keys("tls.crt", "olmCAKey"), lifetime: 2 * year, renewedWith: day,
	},
	"Linkerd": {
		webhook: "linkerd-proxy-injector.linkerd.io", serving: keys("tls.crt"),
		lifetime: year, renewedWith: year, selfSigned: true,
	},
	"AWS load balancer controller": {
		webhook: "mpod.elbv2.k8s.aws", serving: keys("tls.crt", "ca.crt"), lifetime: 10 * year, renewedWith: 10 * year,
	},
	"ingress-nginx": {
		webhook: "validate.nginx.ingress.kubernetes.io", serving: keys("cert", "ca"),
		lifetime: 100 * year, renewedWith: 100 * year, shapeLeaf: noCommonName,
	},
	"kube-prometheus-stack": {
		webhook: "prometheusrulemutate.monitoring.coreos.com",
		serving: keys("cert", "ca"), lifetime: 100 * year, renewedWith: 100 * year,
	},
	"VPA": {
		webhook: "vpa.k8s.io", serving: keys("serverCert.pem", "caCert.pem"),
		lifetime: 100 * year, renewedWith: 100 * year, shapeCA: named("vpa_webhook_ca"),
	},
}

func (a addOn) holder() holder.Holder {
	return holder.New(&admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{
			Name: "release", Annotations: map[string]string{a.annotation: "true"}, Labels: map[string]string{a.label: "x"},
		},
		Webhooks: []admissionv1.ValidatingWebhook{{Name: a.webhook}},
	})
}

// issue returns the certificates just before the add-on renews its leaf.
func (a addOn) issue() (leaf, ca *signer) {
	shaped := func(shape func(*x509.Certificate)) func(*x509.Certificate) {
		if shape == nil {
			return func(*x509.Certificate) {}
		}
		return shape
	}
	if !a.selfSigned {
		ca = sign(nil, "ca", "", 100*year, shaped(a.shapeCA))
	}
	leaf = sign(ca, "leaf", metrics.Host(), a.renewedWith, lifetime(a.lifetime), shaped(a.shapeLeaf))
	if a.selfSigned {
		ca = leaf
	}
	return leaf, ca
}

func TestAddOnsAreRecognisedLeftAloneAndRepairable(t *testing.T) {
	for name, a := range addOns {
		t.Run(name, func(t *testing.T) {
			leaf, ca := a.issue()
			healthy, writer := evaluate(pemOf(ca), serving(chain(leaf)), now), a.holder().Writer
			if a.pinsLeaf {
				healthy = evaluate(pemOf(leaf), serving(chain(leaf)), now)
			}
			if a.writer == "" {
				require.Nil(t, writer)
			} else {
				require.NotNil(t, writer)
				assert.Equal(t, a.writer, writer.Name)
				healthy.renewsWithin = writer.RenewsWithin
			}
			assert.Equal(t, "ok/Healthy", healthy.byEndpoints().String(), "audited")
			if a.serving == nil {
				return
			}

			caData := a.serving(leaf, ca)
			if a.ca != nil {
				caData = a.ca(leaf, ca)
			}
			listed := authority{material: readMaterial(a.serving(leaf, ca), caData, "", metrics.Host(), now)}
			require.Nil(t, listed.fault)
			assert.Equal(t, "ok/Healthy", healthy.bySource(listed).String(), "listed")
			assert.Equal(t, chain(ca), evaluate(nil, serving(chain(leaf)), now).bySource(listed).write)
		})
	}
}

func TestTheMetricsAPIsHaveAWriterOnlyUnderKEDA(t *testing.T) {
	writerOf := func(api, service string) *holder.Writer {
		return holder.New(&apiregistrationv1.APIService{
			ObjectMeta: metav1.ObjectMeta{Name: api},
			Spec:       apiregistrationv1.APIServiceSpec{Service: &apiregistrationv1.ServiceReference{Name: service}},
		}).Writer
	}
	assert.NotNil(t, writerOf("v1beta1.external.metrics.k8s.io", "keda-operator-metrics-apiserver"))
	assert.Nil(t, writerOf("v1beta1.external.metrics.k8s.io", "prometheus-adapter"))
	assert.Nil(t, writerOf("v1beta1.metrics.k8s.io", "metrics-server"))
}
