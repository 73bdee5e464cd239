package scenario_test

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestMain(m *testing.M) {
	scenario.Main(m, cluster.Options{Level: cluster.Node})
}

func TestAggregatedAPIInRealPods(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	ca, service := pki.NewCA("ca"), s.Service("api")
	s.Secret("tls", objects.TLSData(ca.Issue(service.DNSNames())))
	s.PodBackend("api", objects.Serving("tls"), objects.Bare())
	api := objects.APIService(service, ca.PEM())
	s.Create(api)
	s.WaitAPIAnswers(api)

	s.As("helm").SetCABundle(api, []byte("garbage"))
	s.WaitAPIFails(api)
	assert.Equal(t, "garbage", string(s.CABundle(api)))
}

func TestSidecarRestartLosesThePush(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.Secret(objects.KappConfig, objects.Data{"caCerts": "custom CA", "httpProxy": "proxy:3128"})
	pod := s.Pod(s.KappController(objects.KappOptions{}).Deployment)
	assert.Contains(t, s.Exec(pod, objects.KappSidecar, "cat", objects.KappCAFile), "custom CA")
	assert.Contains(t, s.Logs(pod, objects.KappSidecar), "Setting http_proxy")

	s.RestartContainer(pod, objects.KappSidecar)
	s.WaitForLog(pod, objects.KappSidecar, "listening on")
	assert.NotContains(t, s.Exec(pod, objects.KappSidecar, "cat", objects.KappCAFile), "custom CA")

	s.ConfigMap(objects.KappConfig, nil)
	s.WaitForFile(pod, objects.KappSidecar, objects.KappCAFile, "custom CA")
	s.WaitForLog(pod, objects.KappName, "Failed applying CA certificates")
}

func TestLateSidecarMissesThePush(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	config := s.ConfigMap(objects.KappConfig, objects.Data{"caCerts": "custom CA"})
	pod := s.Pod(s.KappController(objects.KappOptions{LateSidecar: true}).Deployment)
	assert.NotContains(t, s.Exec(pod, objects.KappSidecar, "cat", objects.KappCAFile), "custom CA")

	s.Update(config, func() { metav1.SetMetaDataAnnotation(&config.ObjectMeta, "touched", "true") })
	s.WaitForFile(pod, objects.KappSidecar, objects.KappCAFile, "custom CA")

	s.UpdateConfigMap(objects.KappConfig, objects.Data{"appDefaultSyncPeriod": "soon"})
	s.WaitForLog(pod, objects.KappName, "appDefaultSyncPeriod")
}

func TestDyingPodOverwritesTheBundle(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	kapp := s.KappController(objects.KappOptions{OverwriteOnExit: true})
	oldBundle := s.CABundle(kapp.APIService)

	s.Update(kapp.Deployment, func() { kapp.Deployment.Spec.Template.Labels["release"] = "2" })
	s.WaitRolledOut(kapp.Deployment)
	assert.Equal(t, oldBundle, s.CABundle(kapp.APIService))
	s.WaitAPIFails(kapp.APIService)
}

func TestServerReloadsOnlyWhenTold(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.ConfigMap("proxy", objects.Data{"config.yaml": "one"})
	daemons := objects.DaemonSet("web", objects.Sidecar("proxy", "server"),
		objects.MountConfigMap("proxy", "/config"), objects.Native())
	s.Create(daemons)
	s.WaitRolledOut(daemons)
	pod := s.Pod(daemons)
	assert.Equal(t, cluster.NodeName, pod.Spec.NodeName)
	get := func(path string) string { return s.Exec(pod, "proxy", "wget", "-qO-", "http://127.0.0.1:9901"+path) }

	s.UpdateConfigMap("proxy", objects.Data{"config.yaml": "two"})
	s.WaitForFile(pod, "proxy", "/config/config.yaml", "two")
	assert.Equal(t, "one", get("/config"))

	s.Exec(pod, "proxy", "kill", "-HUP", "1")
	s.Eventually("it has reloaded", func() bool {
		return get("/config_hash") == fmt.Sprintf("%x\n", sha256.Sum256([]byte("two")))
	})
}

func TestLocalBackendServesEveryHolder(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	ca, service := pki.NewCA("ca"), s.Service("hook")
	local := s.LocalBackend("hook", ca.Issue(service.DNSNames()))
	api, crd := objects.APIService(service, ca.PEM()), objects.ConvertingCRD(service, ca.PEM())
	s.Create(api, crd, objects.ValidatingWebhook(service, ca.PEM()),
		objects.MutatingWebhook(service, backend.InjectNativePath, ca.PEM()))
	s.WaitAPIAnswers(api)

	core, dryRun := s.Cluster.Kube.CoreV1(), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
	s.Eventually("the sidecar is injected", func() bool {
		pod, err := core.Pods(s.Namespace).Create(t.Context(), objects.Pod("web"), dryRun)
		return err == nil && len(pod.Spec.InitContainers) == 1
	})
	s.ConfigMap("admitted", nil)

	widget := &unstructured.Unstructured{}
	widget.SetAPIVersion(crd.Spec.Group + "/v2")
	widget.SetKind("Widget")
	widget.SetName("converted")
	client := objects.Client{Dynamic: s.Cluster.Dynamic, Namespace: s.Namespace}
	s.EventuallySucceeds("a Widget is converted", func() error { return client.Create(t.Context(), widget) })
	s.Delete(widget)

	local.Endpoints[0].SetCertificate(pki.SelfSigned(service.DNSNames()))
	require.NoError(t, local.Endpoints[0].DropConnections())
	s.WaitAPIFails(api)
	s.Eventually("the webhook fails closed", func() bool {
		_, err := core.ConfigMaps(s.Namespace).Create(t.Context(), objects.ConfigMap("refused", nil), dryRun)
		return err != nil
	})
}

func TestHollowRollout(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web := s.Deploy("web", objects.Hollow(), objects.Replicas(3))
	database := objects.StatefulSet("db", objects.Hollow(), objects.Replicas(2))
	agent := objects.DaemonSet("agent", objects.Hollow())
	s.Create(database, agent)
	s.WaitRolledOut(database, agent)

	pod := s.Pod(agent)
	started := s.ContainerStatus(pod, objects.App).State.Running.StartedAt
	s.NextSecond()
	s.RestartContainer(pod, objects.App)
	assert.True(t, s.ContainerStatus(pod, objects.App).State.Running.StartedAt.After(started.Time))

	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if pod.Labels["release"] == "2" {
			return hollow.CrashLooping
		}
		return hollow.Ready
	})
	s.Update(web, func() { web.Spec.Template.Labels["release"] = "2" })
	s.Eventually("the new pod crash-loops", func() bool {
		return slices.ContainsFunc(s.Pods(web), func(pod *corev1.Pod) bool {
			return len(pod.Status.ContainerStatuses) == 1 && pod.Status.ContainerStatuses[0].State.Waiting != nil
		})
	})

	s.SetHollowBehavior(nil)
	s.WaitRolledOut(web)
	assert.Equal(t, 2, s.ReplicaSets(web))
}

func TestAuditLogHoldsEveryRequestThatReturned(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	s.ConfigMap("counter", nil)
	user := cluster.Superuser(s.Namespace)
	client, err := kubernetes.NewForConfig(s.Cluster.ConfigFor(user))
	require.NoError(t, err)
	configMaps := client.CoreV1().ConfigMaps(s.Namespace)

	for i := range 100 {
		mark, err := s.Cluster.Audit.Mark()
		require.NoError(t, err)
		require.NoError(t, configMaps.Delete(t.Context(), "counter",
			metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}))
		patch := fmt.Sprintf(`{"data": {"n": "%d"}}`, i)
		_, err = configMaps.Patch(t.Context(), "counter", types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		require.NoError(t, err)

		events, err := s.Cluster.Audit.Since(t.Context(), mark, user.Name)
		require.NoError(t, err)
		require.Len(t, events, 2)
		require.Equal(t, []string{"patch configmaps " + s.Namespace + "/counter 200"}, events.Writes().Strings())
		require.JSONEq(t, patch, string(events[1].Body))
	}
}

func TestServiceAccountHasOnlyItsOwnRights(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	client, err := kubernetes.NewForConfig(s.Cluster.ConfigFor(cluster.ServiceAccount(s.Namespace, "default")))
	require.NoError(t, err)
	_, err = client.CoreV1().Secrets(s.Namespace).List(t.Context(), metav1.ListOptions{})
	assert.ErrorContains(t, err, "forbidden")
}

// It is not parallel, since the other tests would lose their API server.
func TestClusterSurvivesAnAPIServerRestart(t *testing.T) {
	s := scenario.New(t)
	web := s.Deploy("web", objects.Hollow())

	require.NoError(t, s.Cluster.RestartAPIServer(t.Context()))
	s.Update(web, func() { web.Spec.Replicas = new(int32(2)) })
	s.WaitRolledOut(web)
	events, err := s.Cluster.Audit.Since(t.Context(), 0, cluster.Admin.Name)
	require.NoError(t, err)
	assert.NotEmpty(t, events.To("deployments", "web").Writes())
}
