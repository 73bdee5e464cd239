package trust

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

const apiReady = "api-ready"

func TestKubectlWaitPassesOnABrokenAPIAndDriftmendWaitDoesNot(t *testing.T) {
	t.Parallel()
	for words, bundle := range map[string][]byte{
		"unable to load root certificates": []byte("garbage"),
		"signed by unknown authority":      pki.NewCA("wrong").PEM(),
	} {
		t.Run(words, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			b := newBackend(s)
			api := newAPI(s, b.ca.PEM())
			s.WaitAvailable(api)
			s.SetCABundle(api, bundle)
			s.WaitAPIFails(api)
			config := s.Config("apis: [{apiService: %s}]", api.Name)

			kubectl := exec.CommandContext(t.Context(), s.Cluster.Tools[tools.Kubectl], "wait",
				"--for", "condition=Available", "apiservice/"+api.Name)
			kubectl.Env = append(kubectl.Environ(), "HOME="+t.TempDir())
			output, err := kubectl.CombinedOutput()
			require.NoError(t, err, "%s", output)
			refusal := s.Run(config, "wait", "--timeout", "8s").Exits(1).WritesNothing()

			finding := refusal.Expect(apiReady, api, "drifted/APIUntrusted")
			assert.Contains(t, finding.Evidence, words)
			assert.Contains(t, finding.Message, "its caBundle does not verify the backend")
			assert.Contains(t, refusal.Stderr, api.Name, "progress")

			s.SetCABundle(api, b.ca.PEM())
			passed := s.RunWith(s.LeastPrivileged(config, "--read-only"), config, "wait").Exits(0).WritesNothing()
			assert.GreaterOrEqual(t, len(passed.Requests.To("apiservices", api.Name)), 3)
		})
	}
}

func TestWaitHoldsUntilTheOldPodIsGone(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	leaf := pki.NewCA("api-ca").Issue(s.Service("api").DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	deployment := s.PodBackend("api", objects.Serving("tls"), objects.LingerOnExit(300))
	api := newAPI(s, leaf.Root().PEM())
	old := s.Pod(deployment)
	s.Update(deployment, func() { deployment.Spec.Template.Labels["release"] = "next" })
	s.Eventually("Kubernetes calls the rollout complete", func() bool {
		s.Get(deployment)
		status := deployment.Status
		return status.ObservedGeneration == deployment.Generation && status.Replicas == 1 &&
			status.UpdatedReplicas == 1 && status.AvailableReplicas == 1
	})
	s.WaitAPIAnswers(api)

	gate := s.Start(s.Config("apis: [{apiService: %s, workload: $NS/deployment/api}]", api.Name), "wait")
	s.Eventually("wait says what it waits for", func() bool {
		return strings.Contains(gate.Stderr(), "1 old pod not gone yet")
	})
	s.Eventually("it has looked more often than a pass needs", func() bool {
		return len(gate.Requests().To("apiservices", api.Name)) > 3
	})
	require.Empty(t, gate.Stdout())

	require.NoError(t, s.Cluster.Kube.CoreV1().Pods(s.Namespace).
		Delete(t.Context(), old.Name, *metav1.NewDeleteOptions(0)))
	gate.Wait().Exits(0).WritesNothing().Expect(apiReady, api, "ok/Healthy")
}

func TestHalfOfAnUpgradeDoesNotPass(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	api := objects.APIService(s.Service("api"), newBackend(s).ca.PEM())
	api.Annotations = map[string]string{"example.com/version": "v2"}
	s.Create(api)
	deployment := s.Deploy("server", objects.Hollow(), objects.Annotated("example.com/version", "v1"))
	s.WaitAPIAnswers(api)
	config := s.Config("apis: [{apiService: %s, workload: $NS/deployment/server, versionAnnotation: example.com/version}]",
		api.Name)

	finding := s.Run(config, "check").Exits(1).Expect(apiReady, api, "drifted/VersionMismatch")
	assert.Contains(t, finding.Message, `"v2" on the APIService and "v1" on Deployment`)

	s.Update(deployment, func() { deployment.Annotations["example.com/version"] = "v2" })
	s.Run(config, "wait").Exits(0)
}

func TestWaitRefusesAListedAPIThatNobodyCanReach(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	api := newAPI(s, b.ca.PEM())
	require.NoError(t, b.Endpoints[0].Close())

	gate := s.Run(bySecret(s, api), "wait", "--timeout", "6s").Exits(1)

	assert.Contains(t, gate.Expect(caBundle, api, "drifted/APIUnavailable").Evidence, "returned 503")
}

func TestTheAPIServerSeesStalePodsThatWeCannot(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	b := newBackend(s)
	api := newAPI(s, b.ca.PEM())
	s.WaitAvailable(api)
	next := pki.NewCA("next")
	s.UpdateSecret("tls", objects.TLSData(next.Issue(b.service.DNSNames())))
	s.SetCABundle(api, next.PEM())
	s.WaitAPIFails(api)

	// This backend is no pod, so no port-forward reaches it.
	s.Run(bySecret(s, api), "check", "--dial", "port-forward").Exits(1).Expect(caBundle, api, "drifted/APIUntrusted")
}
