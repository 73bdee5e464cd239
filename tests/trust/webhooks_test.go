package trust

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"

	fixture "github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

const (
	configMapProbe = "resource: configmaps, " +
		"object: {apiVersion: v1, kind: ConfigMap, metadata: {name: probe, namespace: $NS}}"
	podProbe = `resource: pods, object: {apiVersion: v1, kind: Pod, metadata: {generateName: probe-, namespace: $NS},
  spec: {containers: [{name: app, image: app, ports: [{containerPort: 80}], resources: {limits: {cpu: 0.5}}}]}}`
)

func isProxy(e audit.Event) bool { return e.Subresource == "proxy" }

func probing(s *scenario.Scenario, holder objects.Object, probe string) string {
	return s.Config("audit: false\nrevisions: {enabled: false}\nwebhooks: [{target: %s, probe: {%s}}]",
		target(holder), probe)
}

// probeBecomes allows for the moment that the API server takes to learn of a changed webhook.
func probeBecomes(s *scenario.Scenario, holder objects.Object, probe, verdict string) (finding scenario.Finding) {
	s.EventuallySucceeds("the probe is "+verdict, func() error {
		finding = s.Run(probing(s, holder, probe), "check").WritesNothing().PartFinding(apiReady, holder, "probe")
		if finding.Verdict() != verdict {
			return fmt.Errorf("%+v", finding)
		}
		return nil
	})
	return finding
}

func TestWaitHoldsAFirstInstallUntilTheWebhookAnswers(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	leaf := pki.NewCA("ca").Issue(s.Service("api").DNSNames())
	webhook := objects.ValidatingWebhook(s.Service("api"), nil)
	s.Create(webhook, objects.Service("api"), objects.Deployment("api", objects.Serving("tls")))
	config := s.Config("webhooks: [{target: %s, workload: $NS/deployment/api, probe: {%s}}]",
		target(webhook), configMapProbe)
	gate := s.StartWith(s.LeastPrivileged(config, "--read-only"), config, "wait", "--dial", "address")
	waitsFor := func(words string) {
		s.Eventually("wait says "+words, func() bool { return strings.Contains(gate.Stderr(), words) })
		require.Empty(t, gate.Stdout())
	}

	waitsFor("no ready endpoint")
	s.Secret("tls", objects.TLSData(leaf))
	waitsFor("caBundle")
	s.SetCABundle(webhook, leaf.Root().PEM())

	passed := gate.Wait().Exits(0).WritesNothing()
	assert.Equal(t, map[string]int{"ok": 2}, passed.Report.Summary)
	// The roles of a webhooks entry grant the service proxy too, which Forbidden would leave out.
	assert.Empty(t, passed.Requests.Where(func(e audit.Event) bool { return e.Code == 403 }).Strings())
	assert.True(t, admits(t, s))
}

func TestAFailedCallIsNotTakenForADenial(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	webhook := objects.ValidatingWebhook(b.service, pki.NewCA("wrong").PEM())
	webhook.Webhooks[0].ClientConfig.Service.Path = new(fixture.DenyPath)
	s.Create(webhook)
	denied := configMapProbe + ", expect: denied"

	assert.Contains(t, probeBecomes(s, webhook, denied, "drifted/WebhookCallFailed").Message, "caBundle does not verify")

	s.Update(webhook, func() { webhook.Webhooks[0].FailurePolicy = new(admissionv1.Ignore) })
	assert.Contains(t, probeBecomes(s, webhook, denied, "drifted/ProbeAnswerUnexpected").Message, "was allowed")

	s.SetCABundle(webhook, b.ca.PEM())
	probeBecomes(s, webhook, denied, "ok/Healthy")
	// The service proxy does not lead to this backend, which is no pod. The probe stands in for it.
	s.Run(probing(s, webhook, denied), "wait").Exits(0)
	s.Run(s.Config("webhooks: [{target: %s}]", target(webhook)), "check").Exits(3)
	probeBecomes(s, webhook, configMapProbe, "drifted/ProbeAnswerUnexpected")
}

func TestAProbeFindsAWrongPathAndItsOwnMistakes(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	webhook := objects.ValidatingWebhook(b.service, b.ca.PEM())
	webhook.Webhooks[0].ClientConfig.Service.Path = new("/moved")
	s.Create(webhook)

	s.Eventually("the hint names the path", func() bool {
		return strings.Contains(probeBecomes(s, webhook, configMapProbe, "drifted/WebhookCallFailed").Hint,
			"clientConfig.service.path")
	})
	s.Update(webhook, func() { webhook.Webhooks[0].ClientConfig.Service.Path = new(fixture.ValidatePath) })
	probeBecomes(s, webhook, configMapProbe, "ok/Healthy")

	probeBecomes(s, webhook, strings.Replace(configMapProbe, "name: probe", "name: kube-root-ca.crt", 1), "ok/Healthy")
	probeBecomes(s, webhook, strings.Replace(configMapProbe, "name: probe", "name: Probe", 1), "drifted/ProbeInvalid")
	for _, unmatched := range []string{podProbe, strings.Replace(configMapProbe, "$NS", "default", 1)} {
		assert.Contains(t, probeBecomes(s, webhook, unmatched, "drifted/ProbeInvalid").Message,
			"none of its webhooks is called")
	}
}

func TestAProbeTellsAMissingServiceFromMissingEndpoints(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	webhook := objects.ValidatingWebhook(s.Service("api"), pki.NewCA("ca").PEM())
	s.Create(webhook)
	fails := func(cause string) {
		s.Eventually("the probe says that "+cause, func() bool {
			return strings.HasSuffix(probeBecomes(s, webhook, configMapProbe, "drifted/WebhookCallFailed").Message, cause)
		})
	}

	fails("its Service does not exist")
	service, _ := objects.ManualService("api")
	s.Create(service)
	fails("its Service has no ready endpoint")
}

func TestDefaultsAreNotTakenForAnInjection(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	webhook := objects.MutatingWebhook(b.service, fixture.InjectPath, b.ca.PEM())
	webhook.Webhooks[0].FailurePolicy = new(admissionv1.Ignore)
	s.Create(webhook)
	mutated := podProbe + ", expect: mutated"

	assert.True(t, strings.HasSuffix(probeBecomes(s, webhook, mutated, "ok/Healthy").Evidence,
		"which changed spec.containers.sidecar"))
	probeBecomes(s, webhook, mutated+", changes: spec.initContainers", "drifted/ProbeAnswerUnexpected")

	require.NoError(t, b.Endpoints[0].Close())
	probeBecomes(s, webhook, mutated, "drifted/ProbeAnswerUnexpected")
}

func TestAConversionWebhookIsProbedThroughAnotherVersion(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	crd := objects.ConvertingCRD(b.service, pki.NewCA("wrong").PEM())
	s.Create(crd)
	widget := "resource: widgets, " +
		"object: {apiVersion: " + crd.Spec.Group + "/v2, kind: Widget, metadata: {name: probe, namespace: $NS}}"

	probeBecomes(s, crd, widget, "drifted/WebhookCallFailed")
	s.SetCABundle(crd, b.ca.PEM())
	probeBecomes(s, crd, widget, "ok/Healthy")
}

func TestOneServiceIsProbedOnceHoweverManyEntriesCallIt(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	service := s.Service("api")
	leaf := pki.NewCA("ca").Issue(service.DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	s.PodBackend("api", objects.Serving("tls"))
	webhook := objects.ValidatingWebhook(service, leaf.Root().PEM())
	crd := objects.ConvertingCRD(service, leaf.Root().PEM())
	withEntry(webhook, "second", service, leaf.Root().PEM())
	s.Create(webhook, crd)

	webhooks := fmt.Sprintf("webhooks: [{target: %s}, {target: %s}]", target(webhook), target(crd))
	check := s.Run(bySecret(s, webhook)+webhooks, "check").Exits(0)

	assert.Equal(t, map[string]int{"ok": 6}, check.Report.Summary)
	assert.Len(t, check.Requests.Where(isProxy), 1)
	assert.Len(t, check.Requests.Where(isPortForward), 1+2, "one handshake, and one review for each path")
}

func TestAProbeVouchesOnlyForWhatItCalled(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	webhook := objects.ValidatingWebhook(b.service, b.ca.PEM())
	for name, change := range map[string]func(*admissionv1.ValidatingWebhook){
		"same-bundle": func(*admissionv1.ValidatingWebhook) {},
		"other-bundle": func(w *admissionv1.ValidatingWebhook) {
			w.ClientConfig.CABundle = pki.Bundle(b.ca, pki.NewCA("other"))
		},
		"by-url": func(w *admissionv1.ValidatingWebhook) {
			w.ClientConfig = admissionv1.WebhookClientConfig{URL: new("https://127.0.0.1:1/")}
		},
	} {
		sibling := webhook.Webhooks[0].DeepCopy()
		sibling.Name, sibling.Rules[0].Resources = name+".example.com", []string{"limitranges"}
		change(sibling)
		webhook.Webhooks = append(webhook.Webhooks, *sibling)
	}
	s.Create(webhook)
	probeBecomes(s, webhook, configMapProbe, "ok/Healthy")

	// A port-forward does not lead to this backend, which is no pod. So only the probe sees it.
	check := s.Run(probing(s, webhook, configMapProbe), "check", "--dial", "port-forward").Exits(3)
	for name, want := range map[string]string{"same-bundle": "ok", "other-bundle": "unknown", "by-url": "unknown"} {
		assert.Equal(t, want, check.PartFinding(apiReady, webhook, name+".example.com").Status, name)
	}

	s.Update(webhook, func() { webhook.Webhooks[0].Rules[0].APIVersions = []string{"v1beta1"} })
	probeBecomes(s, webhook, configMapProbe, "warning/NotSeenLive")
	s.Run(probing(s, webhook, strings.Replace(configMapProbe, ", namespace: $NS", "", 1)), "check").Exits(2)
}
