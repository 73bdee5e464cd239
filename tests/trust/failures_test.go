package trust

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	fixture "github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// assertSameEverywhere checks that the audit, a listed bundle and a webhooks entry
// all report a failure with one reason, cause and cure.
func assertSameEverywhere(t *testing.T, s *scenario.Scenario, webhook objects.Object, reason, cause, cure string) {
	t.Helper()
	for _, finding := range []scenario.Finding{
		s.Run("", "check", "-n", s.Namespace).Exits(1).Expect(caBundle, webhook, "drifted/"+reason),
		s.Run(bySecret(s, webhook), "check").Exits(1).Expect(caBundle, webhook, "drifted/"+reason),
		s.Run(s.Config("webhooks: [{target: %s}]", target(webhook)), "check").Exits(1).Expect(apiReady,
			webhook, "drifted/"+reason),
	} {
		assert.Contains(t, finding.Message, cause)
		assert.Contains(t, finding.Hint, cure)
	}
}

func assertHealed(t *testing.T, s *scenario.Scenario, webhook objects.Object) {
	t.Helper()
	s.Eventually("the webhook admits", func() bool { return admits(t, s) })
	s.Run(bySecret(s, webhook), "check", "--fail-on", "warning").Exits(0).Expect(caBundle, webhook, "ok/Healthy")
}

func TestAServerThatFailsEveryHandshake(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		change              func(*tls.Config)
		reason, cause, cure string
	}{
		"plain HTTP": {nil, "NotTLS", "not with TLS", "turn TLS on"},
		"TLS 1.1": {
			func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS10, tls.VersionTLS11 },
			"HandshakeFailed", "neither TLS 1.2 nor TLS 1.3", "enable TLS 1.2",
		},
		"no common cipher": {
			func(c *tls.Config) {
				c.MaxVersion, c.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_ECDHE_ECDSA_WITH_RC4_128_SHA}
			}, "HandshakeFailed", "shares no cipher suite", "AES-GCM",
		},
		"no certificate": {
			func(c *tls.Config) {
				c.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return nil, errors.New("not loaded") }
			}, "HandshakeFailed", "no certificate to serve", "has not loaded",
		},
		"another key": {
			func(c *tls.Config) {
				c.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
					return &tls.Certificate{
						Certificate: pki.NewCA("a").TLS().Certificate, PrivateKey: pki.NewCA("b").TLS().PrivateKey,
					}, nil
				}
			}, "HandshakeFailed", "does not belong to its certificate", "matching certificate and key",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			leaf := pki.NewCA("ca").Issue(s.Service("api").DNSNames())
			s.Secret("tls", objects.TLSData(leaf))
			broken := server{handler: fixture.Handler()}
			if test.change != nil {
				broken = serveTLS(leaf, test.change)
			}
			pod := podEndpoint(s, "api", broken)
			webhook := objects.ValidatingWebhook(s.Service("api"), leaf.Root().PEM())
			s.Create(webhook)
			s.Eventually("the webhook refuses", func() bool { return !admits(t, s) })

			assertSameEverywhere(t, s, webhook, test.reason, test.cause, test.cure)

			pod.serve(serveTLS(leaf))
			assertHealed(t, s, webhook)
		})
	}
}

func TestTheServiceMovedToAnotherPort(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	leaf := pki.NewCA("ca").Issue(s.Service("api").DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	podEndpoint(s, "api", serveTLS(leaf))
	service, webhook := objects.Service("api"), objects.ValidatingWebhook(s.Service("api"), leaf.Root().PEM())
	s.Update(service, func() { service.Spec.Ports[0].Port = 10250 })
	s.Create(webhook)

	assertSameEverywhere(t, s, webhook, "ServicePortMissing", "has no port 443/TCP; it has 10250/TCP", "set service.port")

	s.Update(webhook, func() { webhook.Webhooks[0].ClientConfig.Service.Port = new(int32(10250)) })
	assertHealed(t, s, webhook)

	s.Update(service, func() { service.Spec.Ports[0].TargetPort = intstr.FromString("renamed") })
	s.Eventually("the webhook refuses", func() bool {
		return s.Run(bySecret(s, webhook), "check").Finding(caBundle, webhook).Reason == "ServicePortMissing"
	})
	assertSameEverywhere(t, s, webhook, "ServicePortMissing",
		`the port "renamed", which none of its ready pods has`, "targetPort")
}

func TestOneReadyEndpointRefuses(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	leaf := pki.NewCA("ca").Issue(s.Service("api").DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	b := s.LocalBackend("api", leaf, leaf)
	webhook := objects.ValidatingWebhook(s.Service("api"), leaf.Root().PEM())
	s.Create(webhook)
	require.NoError(t, b.Endpoints[1].Close())

	assertSameEverywhere(t, s, webhook, "EndpointDown",
		b.Endpoints[1].Address.String()+" refuses connections", "readiness probe")

	s.Update(b.Slice, func() { b.Slice.Endpoints[1].Conditions.Ready = new(false) })
	assertHealed(t, s, webhook)
}

func TestAWebhookThatInsistsOnAClientCertificate(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	leaf := pki.NewCA("ca").Issue(s.Service("api").DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	pod := podEndpoint(s, "api", serveTLS(leaf))
	webhook := objects.ValidatingWebhook(s.Service("api"), leaf.Root().PEM())
	s.Create(webhook)
	// These roles lack the service proxy, so the handshake alone must tell.
	listed := s.LeastPrivileged(bySecret(s, webhook))

	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		pod.serve(serveTLS(leaf, func(c *tls.Config) { c.MaxVersion, c.ClientAuth = version, tls.RequireAnyClientCert }))
		s.Eventually("the webhook refuses", func() bool { return !admits(t, s) })
		finding := s.RunWith(listed, bySecret(s, webhook), "check").Exits(0).
			Expect(caBundle, webhook, "warning/ClientCertificateRequired")
		assert.Contains(t, finding.Evidence, "insists on a client certificate")
		s.Run(s.Config("webhooks: [{target: %s}]", target(webhook)), "check").Exits(3).
			Expect(apiReady, webhook, "unknown/ClientCertificateRequired")

		pod.serve(serveTLS(leaf, func(c *tls.Config) { c.MaxVersion, c.ClientAuth = version, tls.RequestClientCert }))
		assertHealed(t, s, webhook)
	}
}

func TestAFirewallKeepsTheControlPlaneFromAWebhook(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	leaf := pki.NewCA("ca").Issue(s.Service("api").DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	unprobed := func(w *objects.Workload) { w.Template.Spec.Containers[0].ReadinessProbe = nil }
	pod := s.Pod(s.PodBackend("api", objects.Serving("tls"), unprobed))
	s.WaitForLog(pod, objects.App, "listening on")
	lift := s.DropTrafficTo(pod)
	webhook := objects.ValidatingWebhook(s.Service("api"), leaf.Root().PEM())
	s.Create(webhook)
	config := bySecret(s, webhook)

	assert.Contains(t,
		s.Run("", "check", "-n", s.Namespace).Exits(1).Expect(caBundle, webhook, "drifted/WebhookUnreachable").Hint,
		"firewalls")
	assert.Contains(t, s.Run(config, "check", "--hook").Expect(caBundle, webhook, "warning/WebhookUnreachable").Hint,
		"firewalls")
	gate := s.Start(config, "wait")
	s.Eventually("wait says what it waits for", func() bool {
		return strings.Contains(gate.Stderr(), "the API server cannot reach the backend")
	})
	require.Empty(t, gate.Stdout())

	lift()
	gate.Wait().Exits(0)
}

func TestRolesWithoutTheServiceProxyKeepTheirExitCode(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	webhook := objects.ValidatingWebhook(s.Service("api"), newBackend(s).ca.PEM())
	s.Create(webhook)
	config := bySecret(s, webhook)

	check := s.RunWith(s.LeastPrivileged(config), config, "check", "--fail-on", "warning").Exits(0)

	assert.Contains(t, check.Expect(caBundle, webhook, "ok/Healthy").Evidence, "resources: [services/proxy]")
}

func TestADeadAPIThatSkipsTLSVerification(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.Create(objects.Service("metrics"))
	api := objects.APIService(s.Service("metrics"), nil)
	api.Spec.InsecureSkipTLSVerify = true
	s.Create(api)

	finding := s.Run("", "check", "-n", s.Namespace).Exits(1).Expect(caBundle, api, "drifted/NoEndpoints")
	assert.Contains(t, finding.Message, "namespaces will hang in Terminating")

	s.WaitForLog(s.Pod(s.Deploy("metrics", objects.SelfSigning(s.Service("another-name")))), objects.App, "listening on")
	s.WaitAPIAnswers(api)
	s.Run("", "check", "-n", s.Namespace, "--fail-on", "warning").Exits(0).Expect(caBundle, api, "skipped/NotApplicable")
}

func TestAResourceListOfFiveMegabytes(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	leaf := pki.NewCA("ca").Issue(s.Service("api").DNSNames())
	large := serveTLS(leaf)
	large.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		groupVersion, isList := strings.CutPrefix(r.URL.Path, "/apis/")
		if !isList {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		// driftmend hangs up before the end.
		_, _ = fmt.Fprintf(w, `{"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": %q, `+
			`"resources": [{"name": "gadgets", "kind": %q, "verbs": []}]}`,
			groupVersion, strings.Repeat("G", 5<<20))
	})
	podEndpoint(s, "api", large)
	api := newAPI(s, leaf.Root().PEM())
	s.WaitAvailable(api)

	s.Run(s.Config("apis: [{apiService: %s}]", api.Name), "wait").Exits(0).Expect(apiReady, api, "ok/Healthy")
}

func TestABackendCannotRedirectOurRequests(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	leaf := pki.NewCA("ca").Issue(s.Service("api").DNSNames())
	redirecting := serveTLS(leaf)
	redirecting.handler = http.RedirectHandler("/elsewhere", http.StatusFound)
	podEndpoint(s, "api", redirecting)
	webhook := objects.ValidatingWebhook(s.Service("api"), leaf.Root().PEM())
	webhook.Webhooks[0].NamespaceSelector.MatchLabels[corev1.LabelMetadataName] = "none"
	s.Create(webhook)

	check := s.Run("", "check", "-n", s.Namespace).Exits(0)

	assert.Len(t, check.Requests.Where(isProxy), 1)
}
