package notify

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

var faultSeries = regexp.MustCompile(
	`(?m)^driftmend_(halted_sources|broken_webhooks|expiring_certificates|stale_workloads)\{.*$`,
)

// faults runs fix, and returns the series that name an object. The rules over them are tested in tests/deploy.
func faults(t *testing.T, s *scenario.Scenario, options scenario.RunOptions, config string) []string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "metrics")
	s.RunWith(options, config, "fix", "--metrics-file", path)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return faultSeries.FindAllString(string(text), -1)
}

func TestMetricsNameBrokenWebhooksListedOrNotAndCertificatesNearTheirEnd(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	listed, unlisted := newPolicy(s, "listed"), newPolicy(s, "unlisted")
	open, repaired := newPolicy(s, "open"), newPolicy(s, "repaired")
	s.Update(open.webhook, func() { open.webhook.Webhooks[0].FailurePolicy = new(admissionv1.Ignore) })
	repaired.createSecret()
	working := func(name string, age, left time.Duration) string {
		ca := pki.NewCA(name, pki.ValidFor(10*365*24*time.Hour))
		validity := pki.ValidBetween(time.Now().Add(-age), time.Now().Add(left))
		s.LocalBackend(name, ca.Issue(s.Service(name).DNSNames(), validity))
		webhook := objects.ValidatingWebhook(s.Service(name), ca.PEM())
		s.Create(webhook)
		return webhook.Name
	}
	const day = 24 * time.Hour
	ending := working("ending", 360*day, 5*day)
	working("weekly", 2*day, 5*day)
	const holder = `kind="ValidatingWebhookConfiguration",name=%q,object_namespace=""`
	broken := func(p policy, fails string) string {
		return fmt.Sprintf(`driftmend_broken_webhooks{fails=%q,`+holder+`,part=%q} 1`,
			fails, p.webhook.Name, p.webhook.Webhooks[0].Name)
	}

	assert.ElementsMatch(t, []string{
		broken(listed, "closed"), broken(unlisted, "closed"), broken(open, "open"),
		fmt.Sprintf(`driftmend_expiring_certificates{`+holder+`} 1`, ending),
	}, faults(t, s, superuser, s.Config("caBundles: [%s, %s]", listed.entry(), repaired.entry())))
}

func TestAHaltIsNamedInMetricsAMessageAndStatus(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	c, config := newChat(t), s.Config("audit: false\nrestarts: {settle: 0s, soak: 0s}\n"+toChat)
	s.Secret("db", objects.Data{"PASSWORD": "first"})
	for _, name := range []string{"cart", "web"} {
		s.Deploy(name, objects.Hollow(), objects.EnvFromSecret("db"), objects.Annotated("driftmend.io/revisions", "true"))
	}
	assert.Empty(t, faults(t, s, c.told(superuser), config))

	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if pod.Labels["revision.driftmend.io/secret-db"] != "" {
			return hollow.CrashLooping
		}
		return hollow.Ready
	})
	s.NextSecond()
	s.UpdateSecret("db", objects.Data{"PASSWORD": "wrong-password"})
	series := func(gauge, workload string) string {
		return fmt.Sprintf(`driftmend_%s{kind="Deployment",name=%q,object_namespace=%q,source="db",source_kind="Secret"} 1`,
			gauge, workload, s.Namespace)
	}
	want := []string{series("halted_sources", "cart"), series("stale_workloads", "web")}
	for range 2 {
		assert.Subset(t, faults(t, s, c.told(superuser), config), want)
	}
	require.Equal(t, []string{"driftmend in east: 2 failed"}, c.titles())
	assert.NotContains(t, c.received()[0], "wrong-password")
	assert.Regexp(t,
		`/cart +halting +key PASSWORD of Secret \S+/db changed\n +it failed: .*crash-looping.*\n\nhalting: it failed`,
		s.Run("", "status").Exits(0).Stdout)

	s.SetHollowBehavior(func(*corev1.Pod) hollow.State { return hollow.Ready })
	s.UpdateSecret("db", objects.Data{"PASSWORD": "right"})
	assert.Empty(t, faults(t, s, c.told(superuser), config))
	assert.Equal(t, []string{"driftmend in east: 2 failed", "driftmend in east: 2 resolved"}, c.titles())
}
