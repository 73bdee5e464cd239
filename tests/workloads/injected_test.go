package workloads

import (
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// injectProxy has each new pod get a container that reads the ConfigMap root-ca.
func injectProxy(t *testing.T, s *scenario.Scenario) {
	model := objects.Pod("proxy", objects.Sidecar("proxy", "idle"), objects.EnvFromConfigMap("root-ca"))
	proxy, err := json.Marshal(model.Spec.Containers[1])
	require.NoError(t, err)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&review))
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: slices.Concat([]byte(`[{"op": "add", "path": "/spec/containers/-", "value": `), proxy, []byte("}]")),
		}
		assert.NoError(t, json.NewEncoder(w).Encode(review))
	}))
	t.Cleanup(server.Close)
	webhook := objects.MutatingWebhook(s.Service("injector"), backend.InjectPath, nil)
	webhook.Webhooks[0].ClientConfig = registrationv1.WebhookClientConfig{
		URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
	}
	s.Create(webhook)
	s.Eventually("the injector works", func() bool {
		pod, err := s.Cluster.Kube.CoreV1().Pods(s.Namespace).
			Create(t.Context(), objects.Pod("trial"), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err == nil && len(pod.Spec.Containers) == 2
	})
}

func TestInjectedProxysRootCAChanges(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.ConfigMap("root-ca", objects.Data{"ROOT": "old"})
	injectProxy(t, s)
	rolls, reloads := s.Deploy("rolls", optIn), s.Deploy("reloads", objects.Hollow(), objects.Replicas(3), optIn)
	config := limits(s, "")
	baseline(s, config)
	healthy := s.Run(config, "fix").Exits(0).WritesNothing()
	podRequests := healthy.Requests.Where(func(e audit.Event) bool {
		return e.Resource == "pods" || e.Resource == "replicasets"
	})
	assert.Len(t, podRequests, 1, "one list of pods shows it")

	s.UpdateConfigMap("root-ca", objects.Data{"ROOT": "new"})

	for range 2 {
		warned := s.Run(config, "fix").Exits(0).RepairsNothing()
		assert.Contains(t, warned.Expect(revision, rolls, "warning/InjectedSourceChanged").Hint,
			"list configmap/root-ca in the annotation driftmend.io/extra-sources")
		assert.Contains(t, warned.Expect(revision, reloads, "warning/InjectedSourceChanged").Evidence, "3 pods")
	}

	s.Update(rolls, func() { rolls.Annotations["driftmend.io/extra-sources"] = "configmap/root-ca" })
	s.Update(reloads, func() { reloads.Annotations["driftmend.io/ignore-sources"] = "configmap/root-ca" })
	fix := s.Run(config, "fix").Exits(0)
	fix.Expect(revision, rolls, fixed)
	fix.Expect(revision, reloads, "ok/Healthy")
	assert.Equal(t, "new\n", s.Exec(s.Pod(rolls), "proxy", "sh", "-c", "echo $ROOT"))
}
