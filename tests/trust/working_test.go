package trust

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fixture "github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestAPathThatTheServerDoesNotKnow(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	service, ca := s.Service("api"), pki.NewCA("ca")
	s.Secret("tls", objects.TLSData(ca.Issue(service.DNSNames())))
	s.PodBackend("api", objects.Serving("tls"))
	webhook, crd := objects.ValidatingWebhook(service, placeholder), objects.ConvertingCRD(service, ca.PEM())
	webhook.Webhooks[0].ClientConfig.Service.Path = new("/of-a-newer-version")
	crd.Spec.Conversion.Webhook.ClientConfig.Service.Path = new("/of-a-newer-version/convert")
	s.Create(webhook, crd)
	gate := s.Config("webhooks: [{target: %s}]", target(webhook))

	for range 2 {
		s.Run(bySecret(s, webhook), "fix").Exits(1).Expect(caBundle, webhook, "drifted/PathUnknown")
	}
	s.Run(gate, "wait", "--timeout=3s").Exits(1).Expect("api-ready", webhook, "drifted/PathUnknown")
	for _, route := range []string{"address", "port-forward"} {
		audit := s.Run("", "check", "-n", s.Namespace, "--dial", route).Exits(1)
		audit.Expect(caBundle, crd, "drifted/PathUnknown")
		assert.Contains(t, audit.Expect(caBundle, webhook, "drifted/PathUnknown").Hint, "correct its service.path")
	}
	assert.False(t, admits(t, s))

	s.Update(webhook, func() { webhook.Webhooks[0].ClientConfig.Service.Path = new(fixture.ValidatePath) })
	s.Update(crd, func() { crd.Spec.Conversion.Webhook.ClientConfig.Service.Path = new(fixture.ConvertPath) })
	s.Run(gate, "wait").Exits(0)
	s.Run(gate, "check").Exits(0)
	assert.True(t, admits(t, s))
}

func TestOnlyADryRunReviewIsSentToAPathAndNoneByAScheduledAudit(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	service, ca := s.Service("api"), pki.NewCA("ca")
	recording, requests := serveTLS(ca.Issue(service.DNSNames())), make(chan string, 100)
	recording.handler = http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if body, err := io.ReadAll(r.Body); assert.NoError(t, err) && r.URL.Path != "/" {
			requests <- r.Method + " " + r.Header.Get("Content-Type") + " " + string(body)
		}
	})
	podEndpoint(s, "api", recording)
	webhook := objects.ValidatingWebhook(service, ca.PEM())
	webhook.Webhooks[0].ObjectSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"checked": "true"}}
	s.Create(webhook)

	s.Run(s.Config(""), "fix").Exits(0).Expect(caBundle, webhook, "ok/Healthy")
	assert.Empty(t, requests)

	s.Run(s.Config(""), "check").Exits(0).Expect(caBundle, webhook, "ok/Healthy")
	require.Len(t, requests, 1)
	assert.Regexp(t, `^POST application/json \{"kind":"AdmissionReview".*"kind":"ConfigMap".*"dryRun":true`, <-requests)
}

func TestAMeshSidecarThatTakesThePortIsNamedAndNothingIsRolled(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	service, ca := s.Service("api"), pki.NewCA("ca")
	leaf := ca.Issue(service.DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	identity := pki.NewCA("mesh").Issue([]string{"unused"}, func(c *pki.Cert) {
		c.X509.DNSNames, c.X509.URIs = nil, []*url.URL{{Scheme: "spiffe", Host: "cluster.local", Path: "/ns/default/sa/api"}}
	})
	mesh := serveTLS(identity, func(c *tls.Config) { c.ClientAuth = tls.RequireAnyClientCert })
	// The API server's proxy sends no server name. So here it meets the mesh, while driftmend gets past as by a
	// port-forward.
	bypassed := serveTLS(leaf, func(c *tls.Config) {
		c.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			return map[bool]*tls.Config{true: mesh.tls}[hello.ServerName == ""], nil
		}
	})
	pod := podEndpoint(s, "api", mesh, objects.Sidecar("istio-proxy", "idle"))
	webhook := objects.ValidatingWebhook(service, ca.PEM())
	s.Create(webhook)
	listed := s.Config("caBundles: [{target: %s, secret: $NS/tls, restartStale: true}]", target(webhook))

	for _, seen := range []server{mesh, bypassed} {
		pod.serve(seen)
		finding := s.Run("", "check", "-n", s.Namespace).Exits(1).Expect(caBundle, webhook, "drifted/PortIntercepted")
		assert.Contains(t, finding.Message, "the sidecar istio-proxy")
		assert.Contains(t, finding.Hint, `traffic.sidecar.istio.io/excludeInboundPorts: "8443"`)
		s.Run(listed, "fix", "--no-wait").Exits(1).RepairsNothing()
	}

	pod.serve(serveTLS(leaf))
	s.Run(listed, "check").Exits(0).Expect(caBundle, webhook, "ok/Healthy")
}

func TestTheFirstRunCountsPodsOlderThanTheirSourcesAndSaysWhatItProved(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	s.Create(objects.ValidatingWebhook(b.service, b.ca.PEM()))
	s.Secret("db", objects.Data{"password": "old"})
	s.Secret("other", objects.Data{"password": "same"})
	s.Deploy("current", objects.Hollow(), objects.EnvFromSecret("other"), objects.MountSecret("tls", "/tls"))
	var behind []*appsv1.Deployment
	for _, name := range []string{"a", "b", "c", "d"} {
		behind = append(behind, s.Deploy(name, objects.Hollow(), objects.EnvFromSecret("db")))
	}
	s.NextSecond()
	s.UpdateSecret("db", objects.Data{"password": "new"})
	s.UpdateSecret("tls", objects.TLSData(b.ca.Issue(b.service.DNSNames())))
	look := func(config string) string {
		return s.Run(config, "check", "-n", s.Namespace, "-o", "table", "--fail-on", "warning").
			Exits(0).WritesNothing().Stdout
	}

	first := look("")

	assert.Contains(t, first, "pods of 4 untracked workloads started before")
	assert.Contains(t, first, "Deployment "+s.Namespace+"/a (Secret "+s.Namespace+"/db, written at")
	assert.Regexp(t, `proved: the caBundle verifies every endpoint of 1 webhook; .*\nnext: +.*driftmend init.*\n$`, first)
	assert.NotContains(t, look(s.Config("")), "untracked")
	s.NextSecond()
	for _, deployment := range behind {
		restart(s, deployment)
	}
	assert.NotContains(t, look(""), "untracked")
}
