package deploy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

func TestWatchModeHealsAllThreeKindsOfDriftWithNoPass(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	ca, service := pki.NewCA("metrics-ca"), s.Service("metrics")
	s.Secret("tls", objects.TLSData(ca.Issue(service.DNSNames())))
	s.PodBackend("metrics", objects.Serving("tls"))
	api := objects.APIService(service, ca.PEM())
	s.Create(api)
	s.Secret("db", objects.Data{"PASSWORD": "old"})
	shop := s.Deploy("shop", objects.EnvFromSecret("db"), optedIn)
	corporate := string(pki.NewCA("corporate-ca").PEM())
	s.ConfigMap(objects.KappConfig, objects.Data{"caCerts": corporate})
	controller := s.Pod(s.KappController(objects.KappOptions{}).Deployment)
	s.WaitForFile(controller, objects.KappSidecar, objects.KappCAFile, corporate)
	config := s.Config(`
caBundles: [{target: apiservice/%s, secret: $NS/tls}]
sidecars:
  - workload: $NS/deployment/kapp-controller
    container: %s
    source: configmap/%[3]s
    expect: [{file: %[4]s, containsKey: caCerts}]
    repair: [{touch: configmap/%[3]s}]
restarts: {settle: 1s, soak: 1s}`, api.Name, objects.KappSidecar, objects.KappConfig, objects.KappCAFile)

	notes := s.release(tools.Helm4).run("install", "mode: watch", "--set-file=config="+s.file("config.yaml", config))

	assert.Contains(t, notes, "mode: watch adds list and watch")
	watcher := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.StateNamespace, Name: "driftmend"}}
	s.WaitRolledOut(watcher)
	pod := s.Pod(watcher)
	assert.Contains(t, pod.Spec.Containers[0].Args, "--schedule=@every 10m")
	s.WaitForLog(pod, "driftmend", "pass ended")

	s.SetCABundle(api, []byte("garbage"))
	s.UpdateSecret("db", objects.Data{"PASSWORD": "new"})
	s.RestartContainer(controller, objects.KappSidecar)

	s.EventuallySucceeds("each check has seen its repair work", func() error {
		scrape := s.Cluster.Kube.CoreV1().Pods(pod.Namespace).ProxyGet("http", pod.Name, "8080", "/metrics", nil)
		metrics, err := scrape.DoRaw(t.Context())
		require.NoError(t, err)
		for _, check := range []string{"ca-bundle", "revision", "sidecar"} {
			for _, series := range []string{
				fmt.Sprintf("driftmend_last_repair_timestamp_seconds{check=%q", check),
				fmt.Sprintf("driftmend_event_to_repair_seconds_count{check=%q} 1", check),
			} {
				if !strings.Contains(string(metrics), series) {
					return fmt.Errorf("%s is not in:\n%s", series, metrics)
				}
			}
		}
		return nil
	})
	s.WaitAPIAnswers(api)
	assert.Equal(t, "new\n", s.Exec(s.Pod(shop), objects.App, "sh", "-c", "echo $PASSWORD"))
	assert.Equal(t, 2, s.ReplicaSets(shop))
	assert.Contains(t, s.Exec(controller, objects.KappSidecar, "cat", objects.KappCAFile), corporate)
	assert.Equal(t, 1, strings.Count(s.Logs(pod, "driftmend"), "pass ended"))
	adHoc := s.kubectl("exec", "-n", s.StateNamespace, "deploy/driftmend", "--", "/driftmend", "check", "-o", "json")
	assert.Contains(t, adHoc, api.Name, "a run in the pod has its config")
	requests := s.requestsOf("driftmend")
	assert.Empty(t, requests.Forbidden().Strings())
}

func TestTwoReplicasAreSpreadAndOnlyOneMayBeDrained(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r := s.release(tools.Helm4)

	all := r.render("{mode: watch, replicas: 2}")

	spec := ofKind[appsv1.Deployment](s, all, "Deployment")[0].Spec
	assert.EqualValues(t, 2, *spec.Replicas)
	assert.NotEmpty(t, spec.Template.Spec.TopologySpreadConstraints)
	budgets := ofKind[policyv1.PodDisruptionBudget](s, all, "PodDisruptionBudget")
	require.Len(t, budgets, 1)
	assert.Equal(t, spec.Selector, budgets[0].Spec.Selector)
	assert.Empty(t, ofKind[policyv1.PodDisruptionBudget](s, r.render("mode: watch"), "PodDisruptionBudget"))
	_, err := r.try("template", "replicas: 2")
	assert.ErrorContains(t, err, "watch")
}
