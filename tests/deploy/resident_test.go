package deploy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

func TestTheAuditJudgesTheNamespaceOfThePodAndNotOfTheLedger(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	service, ca := s.backend()
	webhook := objects.MutatingWebhook(service, backend.ValidatePath, ca.PEM())
	webhook.Webhooks[0].NamespaceSelector.MatchLabels["kubernetes.io/metadata.name"] = s.StateNamespace
	s.Create(webhook)
	r := s.release(tools.Helm4)
	r.run("install", fmt.Sprintf("{stateNamespace: %s, config: {namespaces: [%s], revisions: {enabled: false}}}",
		s.NewNamespace(), s.Namespace))

	assert.Equal(t, "Complete", r.runNow("audit").verdict)

	log := s.kubectl("logs", "--namespace", s.StateNamespace, "job/audit")
	assert.Contains(t, log, "it fails closed on new pods in namespace "+s.StateNamespace+":")
	assert.Empty(t, s.requestsOf("driftmend").Forbidden().Strings())
}

func TestResidentHealsAWebhookThatBlocksEveryNewPod(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	service, ca := s.backend()
	webhook := objects.MutatingWebhook(service, backend.ValidatePath, ca.PEM())
	webhook.Webhooks[0].NamespaceSelector.MatchLabels["kubernetes.io/metadata.name"] = s.StateNamespace
	// Until this is lifted, the fault stays for the test to see.
	webhook.Annotations = map[string]string{"driftmend.io/ignore": "true"}
	s.Create(webhook)
	config := s.trustOnly("mutatingwebhookconfiguration/" + webhook.Name)
	s.release(tools.Helm4).run("install", "{mode: resident, schedule: '@every 10s', config: "+config+"}")
	assert.Empty(t, s.kubectl("get", "cronjobs", "--namespace", s.StateNamespace, "--output=name"))
	resident := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.StateNamespace, Name: "driftmend"}}
	s.WaitRolledOut(resident)

	// A CronJob's pod would be one like this.
	pod := s.Pod(resident)
	admit := func() error {
		another := pod.DeepCopy()
		another.ObjectMeta = metav1.ObjectMeta{Name: "another"}
		dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
		_, err := s.Cluster.Kube.CoreV1().Pods(s.StateNamespace).Create(t.Context(), another, dryRun)
		return err
	}
	require.NoError(t, admit())
	s.SetCABundle(webhook, pki.NewCA("stale").PEM())
	s.Eventually("new pods are refused", func() bool { return strings.Contains(fmt.Sprint(admit()), "unknown authority") })

	s.Update(webhook, func() { webhook.Annotations = nil })
	s.EventuallySucceeds("new pods are admitted again", admit)
	assert.Len(t, s.requestsOf("driftmend").Landed().To("mutatingwebhookconfigurations", webhook.Name), 1)
	s.Eventually("the repair is in the metrics", func() bool {
		scrape := s.Cluster.Kube.CoreV1().Pods(pod.Namespace).ProxyGet("http", pod.Name, "8080", "/metrics", nil)
		metrics, err := scrape.DoRaw(t.Context())
		require.NoError(t, err)
		return strings.Contains(string(metrics), `driftmend_last_repair_timestamp_seconds{check="ca-bundle"`)
	})
}
