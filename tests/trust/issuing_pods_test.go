package trust

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fixture "github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// busyBackend is two real pods on a certificate that is due, behind a fail-closed
// webhook and an aggregated API. A client calls both, with a new handshake each
// time, and its first failure fails the test.
type busyBackend struct {
	deployment *appsv1.Deployment
	holders    []objects.Object
	stopClient func() (calls int)
}

func newBusyBackend(s *scenario.Scenario, flags ...string) busyBackend {
	service, ca := s.Service("api"), pki.NewCA("old-ca")
	s.Secret("tls", objects.TLSData(ca.Issue(service.DNSNames(), dueForRenewal())))
	deployment := s.PodBackend("api", objects.Replicas(2),
		objects.Serving("tls", append(flags, "-no-keep-alive")...), objects.LingerOnExit(3))
	webhook, api := objects.ValidatingWebhook(service, nil), newAPI(s, ca.PEM())
	admit := func(ctx context.Context) error {
		_, err := s.Cluster.Kube.CoreV1().ConfigMaps(s.Namespace).
			Create(ctx, objects.ConfigMap("probe", nil), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	s.Create(webhook)
	s.Eventually("the webhook is called, and fails closed", func() bool { return admit(context.Background()) != nil })
	s.SetCABundle(webhook, ca.PEM())
	s.EventuallySucceeds("the webhook answers", func() error { return admit(context.Background()) })
	s.WaitAPIAnswers(api)
	called := api.DeepCopy()
	stop := s.Meanwhile(50*time.Millisecond, func(ctx context.Context, _ objects.Client) error {
		return errors.Join(admit(ctx), s.Cluster.CallAPI(ctx, called))
	})
	return busyBackend{deployment, []objects.Object{webhook, api}, stop}
}

func TestNoRequestFailsWhilePodsReloadARenewedCertificate(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	b := newBusyBackend(s, "-reload")
	config := issuing(s, "restartStale: true, issue: {adopt: true}", b.holders...)
	runner := s.LeastPrivileged(config)

	fix := s.RunWith(runner, config, "fix", strictly).Exits(0)

	fix.Expect(caBundle, tlsSecret(s), "fixed/RenewalDue")
	for _, holder := range b.holders {
		fix.Expect(caBundle, holder, "fixed/NewCAMissing")
	}
	assertRenewed(t, s, b.holders...)
	assert.Equal(t, 1, s.ReplicaSets(b.deployment), "pods that reload are not rolled")
	s.RunWith(runner, config, "fix", strictly).Exits(0).WritesNothing()
	assert.Greater(t, b.stopClient(), 10)
}

func TestNoRequestFailsWhilePodsAreRolledOntoARenewedCertificate(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	b := newBusyBackend(s)
	webhook, config := b.holders[0], issuing(s, "issue: {adopt: true}", b.holders...)
	before := tlsSecret(s).Data["tls.crt"]

	first := s.Start(config, "fix")
	s.Eventually("the Secret is renewed", func() bool { return string(tlsSecret(s).Data["tls.crt"]) != string(before) })
	s.Run(config, "check").Exits(0).Expect(caBundle, webhook, "pending/AwaitingReload")
	backdate(s, "tls")
	named := first.Wait().Exits(0).Expect(caBundle, webhook, "warning/StalePods")
	for _, pod := range s.Pods(b.deployment) {
		assert.Contains(t, named.Message, pod.Name)
	}
	assert.Equal(t, 2, certificatesIn(s.CABundle(webhook)))

	require.Contains(t, named.Hint, "restartStale: true")
	config = issuing(s, "restartStale: true, issue: {}", b.holders...)
	runner := s.LeastPrivileged(config)
	s.RunWith(runner, config, "fix", strictly).Exits(0).Expect(caBundle, webhook, "fixed/StalePods")

	assertRenewed(t, s, b.holders...)
	assert.Equal(t, 2, s.ReplicaSets(b.deployment))
	s.RunWith(runner, config, "fix", strictly).Exits(0).WritesNothing()
	assert.Greater(t, b.stopClient(), 10)
}

func TestAnExpiredCertificateIsHealedWhileItsWebhookBlocksNewPods(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	service, ca, shop := s.Service("api"), pki.NewCA("old-ca", pki.Expired()), s.NewNamespace()
	s.Secret("tls", objects.TLSData(ca.Issue(service.DNSNames(), pki.Expired())))
	s.PodBackend("api", objects.Replicas(2), objects.Serving("tls"))
	webhook := objects.MutatingWebhook(service, fixture.ValidatePath, ca.PEM())
	webhook.Webhooks[0].NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: "kubernetes.io/metadata.name", Operator: metav1.LabelSelectorOpIn, Values: []string{shop, s.StateNamespace}},
	}}
	s.Create(webhook)
	startPod := func() error {
		_, err := s.Cluster.Kube.CoreV1().Pods(shop).
			Create(t.Context(), objects.Pod("web"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	s.Eventually("new pods are refused", func() bool {
		err := startPod()
		return err != nil && strings.Contains(err.Error(), "expired")
	})

	fix := s.Run(issuing(s, "restartStale: true, issue: {adopt: true}", webhook), "fix", strictly).Exits(0)

	fix.Expect(caBundle, tlsSecret(s), "fixed/SourceExpired")
	assert.Equal(t, "fixed", fix.Finding(caBundle, webhook).Status)
	assert.NoError(t, startPod())
	assertRenewed(t, s, webhook)
}

func TestDeletedSecretIsNotMadeWithKeysThatItsPodsDoNotRead(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	ca := pki.NewCA("certgen")
	data := objects.TLSData(ca.Issue(s.Service("api").DNSNames()))
	secret := s.Secret("tls", objects.Data{"ca": data["ca.crt"], "cert": data["tls.crt"], "key": data["tls.key"]})
	s.PodBackend("api", objects.Serving("tls"), func(w *objects.Workload) {
		w.Template.Spec.Volumes[0].Secret.Items = []corev1.KeyToPath{{Key: "cert", Path: "tls.crt"},
			{Key: "key", Path: "tls.key"}}
	})
	webhook := objects.ValidatingWebhook(s.Service("api"), ca.PEM())
	s.Create(webhook)
	s.Delete(secret)
	config := issuing(s, "issue: {}", webhook)

	refused := s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(1).RepairsNothing()

	assert.Contains(t, refused.Expect(caBundle, secret, "failed/SourceInvalid").Hint, "certgen")
	s.Run(issuing(s, "issue: {keys: certgen}", webhook), "fix", "--no-wait")
	assert.Equal(t, []string{"ca", "cert", "key"}, keysOf(tlsSecret(s)))
}
