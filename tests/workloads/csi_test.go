package workloads

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/driftmend/driftmend/tests/internal/faulty"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

const csiGroup = "secrets-store.csi.x-k8s.io"

var onVault = objects.Mount(corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{
	Driver: "secrets-store.csi.k8s.io", VolumeAttributes: map[string]string{"secretProviderClass": "vault"},
}}, "/vault")

// csiCRD has no status subresource, like the driver's own, so a new status raises the generation.
func csiCRD(t *testing.T, kind string) *apiextensionsv1.CustomResourceDefinition {
	t.Helper()
	var crd apiextensionsv1.CustomResourceDefinition
	require.NoError(t, yaml.Unmarshal(fmt.Appendf(nil, `
metadata: {name: %[1]s.%[2]s}
spec:
  group: %[2]s
  names: {kind: %[3]s, plural: %[1]s}
  scope: Namespaced
  versions:
    - {name: v1, served: true, storage: true,
       schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}`,
		strings.ToLower(kind)+"es", csiGroup, kind), &crd))
	return &crd
}

func csiObject(kind, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(csiGroup + "/v1")
	object.SetKind(kind)
	object.SetName(name)
	return object
}

// driver stands in for the Secrets Store CSI driver, and keeps a status for each pod of the test.
type driver struct {
	version atomic.Int32
	// dynamic gives each pod a version of its own.
	dynamic bool
}

func startDriver(s *scenario.Scenario, dynamic bool) *driver {
	d := &driver{dynamic: dynamic}
	s.EventuallySucceeds("the class is made", func() error {
		client := objects.Client{Dynamic: s.Cluster.Dynamic, Namespace: s.Namespace}
		return client.Create(context.Background(), csiObject("SecretProviderClass", "vault"))
	})
	s.Meanwhile(100*time.Millisecond, func(ctx context.Context, client objects.Client) error {
		pods, err := s.Cluster.Kube.CoreV1().Pods(s.Namespace).List(ctx, metav1.ListOptions{})
		for i := 0; i < len(pods.Items) && err == nil; i++ {
			err = d.mount(ctx, client, &pods.Items[i])
		}
		return err
	})
	return d
}

func (d *driver) mount(ctx context.Context, client objects.Client, pod *corev1.Pod) error {
	version := fmt.Sprint(d.version.Load())
	if d.dynamic {
		version += string(pod.UID)
	}
	status := csiObject("SecretProviderClassPodStatus", pod.Name+"-"+pod.Namespace+"-vault")
	status.Object["status"] = map[string]any{
		"podName": pod.Name, "secretProviderClassName": "vault", "mounted": true,
		"objects": []any{map[string]any{"id": "secret/password", "version": version}},
	}
	status.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID}})
	client.FieldManager = "secrets-store-csi"
	if err := client.Apply(ctx, status); !apierrors.IsNotFound(err) {
		return err
	}
	return nil // The CRD is not served yet.
}

// rotate returns once the status of each workload's pods shows the new version.
func (d *driver) rotate(s *scenario.Scenario, workloads ...objects.Object) {
	s.NextSecond()
	version := fmt.Sprint(d.version.Add(1))
	for _, workload := range workloads {
		for _, pod := range s.Pods(workload) {
			s.Eventually(pod.Name+" is rotated", func() bool {
				status := csiObject("SecretProviderClassPodStatus", pod.Name+"-"+pod.Namespace+"-vault")
				s.Get(status)
				return strings.Contains(fmt.Sprint(status.Object["status"]), "version:"+version)
			})
		}
	}
}

func skipped(run scenario.Result) (reasons []string) {
	for _, finding := range run.Report.Findings {
		if finding.Status == "skipped" {
			reasons = append(reasons, finding.Reason)
		}
	}
	return reasons
}

// It is one test, since the cluster lacks the CRDs only until it makes them.
func TestSecretProviderClasses(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	for _, name := range []string{"a", "b"} {
		s.Deploy(name, objects.Hollow(), optIn, onVault)
	}
	assert.Equal(t, []string{"NotApplicable"}, skipped(s.Run(limits(s, ""), "fix").Exits(0)), "with no CRD")
	s.Create(csiCRD(t, "SecretProviderClass"), csiCRD(t, "SecretProviderClassPodStatus"))
	refused := s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.Contains(r.URL.Path, csiGroup) {
			http.Error(w, "forbidden", http.StatusForbidden)
			return
		}
		faulty.Pass(w, r, server)
	})
	assert.Equal(t, []string{"Forbidden"}, skipped(s.RunWith(refused, limits(s, ""), "fix").Exits(0)))

	for name, story := range map[string]func(*testing.T, *scenario.Scenario){
		"a rotation restarts each user once":             rotationRestartsOnce,
		"a bad rotation halts at the canary":             badRotationHalts,
		"a user of the synced Secret too restarts once":  syncedSecretRestartsOnce,
		"credentials that differ by pod restart nothing": dynamicCredentialsRestartNothing,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(t, scenario.New(t))
		})
	}
}

func rotationRestartsOnce(t *testing.T, s *scenario.Scenario) {
	d := startDriver(s, false)
	a := s.Deploy("a", objects.Hollow(), objects.Replicas(2), optIn, onVault)
	b := s.Deploy("b", objects.Hollow(), onVault,
		objects.Annotated("secretproviderclass.reloader.stakater.com/auto", "true"))
	config := limits(s, "") + "\ncompat: {reloader: true}"
	baseline(s, config)
	d.rotate(s, a, b)

	fix := s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(0)

	assert.Contains(t, fix.Expect(revision, a, fixed).Message, "SecretProviderClass")
	fix.Expect(revision, b, fixed)
	assert.Len(t, fix.Landed(), 2)
	s.Run(config, "fix").Exits(0).RepairsNothing()
}

func badRotationHalts(t *testing.T, s *scenario.Scenario) {
	d, config := startDriver(s, false), limits(s, "")
	a, b := s.Deploy("a", objects.Hollow(), optIn, onVault), s.Deploy("b", objects.Hollow(), optIn, onVault)
	baseline(s, config)
	old := append(s.Pods(a), s.Pods(b)...)
	newPodsAre(s, hollow.CrashLooping, old)
	d.rotate(s, a, b)

	halt := s.Run(config, "fix").Exits(1)

	halt.Expect(revision, a, "failed/RolloutFailed")
	halt.Expect(revision, b, "failed/Halted")
	s.Run(config, "fix").Exits(1).RepairsNothing()
	s.SetHollowBehavior(nil)
	d.rotate(s, a, b)
	assert.Len(t, s.Run(config, "fix").Exits(0).Landed(), 2)
}

func syncedSecretRestartsOnce(t *testing.T, s *scenario.Scenario) {
	d, config := startDriver(s, false), limits(s, "")
	synced := objects.Secret("db", objects.Data{"PASSWORD": "first"})
	synced.Labels = map[string]string{"secrets-store.csi.k8s.io/managed": "true"}
	s.Create(synced)
	web := s.Deploy("web", hollowOn("db"), optIn, onVault)
	baseline(s, config)
	w := s.Watch(s.LeastPrivileged(config, "--watch"), config)

	d.rotate(s, web)
	w.Await(revision, web, "pending/AwaitingSync")
	s.UpdateSecret("db", objects.Data{"PASSWORD": "second"})

	w.Await(revision, web, fixed)
	w.Stop()
	s.Run(config, "fix").Exits(0).RepairsNothing()
	assert.Equal(t, 2, s.ReplicaSets(web))
}

func dynamicCredentialsRestartNothing(_ *testing.T, s *scenario.Scenario) {
	startDriver(s, true)
	web, config := s.Deploy("web", objects.Hollow(), optIn, onVault), limits(s, "")
	baseline(s, config)

	s.Update(web, func() { web.Spec.Replicas = new(int32(3)) })
	s.WaitRolledOut(web)

	s.Run(config, "fix").Exits(0).RepairsNothing().Expect(revision, web, "ok/Healthy")
}
