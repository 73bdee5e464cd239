package watching

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/faulty"
	"github.com/driftmend/driftmend/tests/internal/localbackend"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestABundleIsOverwrittenAndThenItsSecretRotated(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	p := newPolicy(s)
	w := s.Watch(s.LeastPrivileged(p.config, "--watch"), p.config)

	p.corrupt(s)

	w.Await("ca-bundle", p.webhook, "fixed/InvalidBundle")
	metrics := w.Get("/metrics")
	assert.Contains(t, metrics, `driftmend_event_to_repair_seconds_count{check="ca-bundle"} 1`)
	assert.Contains(t, metrics, `driftmend_last_repair_timestamp_seconds{check="ca-bundle"`)
	assert.Equal(t, "ok\n", w.Get("/healthz"))
	s.Eventually("the repair has an Event", func() bool {
		events, err := s.Cluster.Kube.CoreV1().Events("default").
			List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + p.webhook.Name})
		return err == nil && len(events.Items) == 1
	})

	next := pki.NewCA("next-ca")
	s.UpdateSecret("tls", objects.TLSData(next.Issue(s.Service("policy").DNSNames())))
	s.Eventually("the bundle has both CAs", func() bool {
		return len(s.CABundle(p.webhook)) == len(p.ca.PEM())+len(next.PEM())
	})

	assert.Equal(t, 1, w.Passes())
	result := w.Stop()
	assert.Len(t, result.Repairs, 2)
	watchesSecrets := func(e audit.Event) bool { return e.Verb == "watch" && e.Resource == "secrets" }
	for _, request := range result.Requests.Where(watchesSecrets) {
		assert.Equal(t, "tls", request.Name, "what the config names is watched by name")
	}
	assert.Empty(t, result.Requests.Forbidden().Strings())
}

func TestASecretComesToConsent(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	p := newPolicy(s)
	s.Update(p.webhook, func() {
		p.webhook.SetAnnotations(map[string]string{"cert-manager.io/inject-ca-from-secret": s.Namespace + "/tls"})
	})
	s.SetCABundle(p.webhook, nil)
	w := s.Watch(superuser, s.Config("revisions: {enabled: false}\ncompat: {certManager: true}"))
	w.Await("ca-bundle", p.webhook, "failed/NoConsent")

	secret := objects.Secret("tls", nil)
	s.Update(secret, func() { secret.Annotations = map[string]string{"cert-manager.io/allow-direct-injection": "true"} })

	w.Await("ca-bundle", p.webhook, "fixed/EmptyBundle")
	assert.Contains(t, w.Get("/metrics"), `driftmend_event_to_repair_seconds_count{check="ca-bundle"} 1`,
		"the event led to the repair, and not a retry")
}

func TestABackendIsReplacedByOneWithAnotherCertificate(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	p := newPolicy(s)
	w := s.Watch(superuser, p.config)
	stranger, err := localbackend.Start(s.Cluster.NewAddress(),
		pki.NewCA("stranger").Issue(s.Service("policy").DNSNames()))
	require.NoError(t, err)
	defer func() { assert.NoError(t, stranger.Close()) }()

	s.Update(p.backend.Slice, func() { p.backend.Slice.Endpoints[0].Addresses = []string{stranger.Address.String()} })

	w.Await("ca-bundle", p.webhook, "drifted/StalePods")
	assert.Contains(t, w.Get("/metrics"), `driftmend_findings{check="ca-bundle",status="drifted"} 1`)
	assert.Equal(t, "ok\n", w.Get("/healthz"))
}

func TestAWriterThatKeepsUndoingARepairIsNamedAndTriedAgain(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	p := newPolicy(s)
	w := s.Watch(superuser, p.config)

	for range 3 {
		p.corrupt(s.As("rival"))
	}
	s.As("rival").SetCABundle(p.webhook, []byte("garbage"))

	reverted := w.Await("ca-bundle", p.webhook, "failed/Reverted")
	assert.Contains(t, reverted.Message, "reverted by rival; it is tried again at ")
	p.awaitRepair(s)
	assert.Len(t, w.Stop().Landed(), 4)
}

func TestUnderTheRolesOfACronJobItSaysSoAndPolls(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	p := newPolicy(s)
	w := s.Watch(s.LeastPrivileged(p.config), p.config)

	p.corrupt(s)

	w.Await("ca-bundle", p.webhook, "fixed/InvalidBundle")
	report := w.Stop().Report
	require.Equal(t, 1, report.Summary["skipped"])
	assert.Contains(t, w.Stdout(), "may not be watched, and are polled: ValidatingWebhookConfiguration "+p.webhook.Name)
	assert.Contains(t, w.Stdout(), "driftmend rbac --watch")
}

func TestWhatAnExpiredWatchMissedIsObserved(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	p := newPolicy(s)
	var expired atomic.Bool
	expire := make(chan struct{})
	w := s.Watch(s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if faulty.IsWatch(r) && !expired.Load() {
			faulty.ExpireWhen(func() <-chan struct{} { return expire })(w, r, server)
			return
		}
		faulty.Pass(w, r, server)
	}), p.config)

	s.SetCABundle(p.webhook, []byte("garbage"))
	expired.Store(true)
	close(expire)

	p.awaitRepair(s)
	p.corrupt(s)
	assert.Contains(t, w.Stop().Stderr, "the watch has expired")
}
