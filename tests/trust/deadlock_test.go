package trust

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	fixture "github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// podGuard runs a backend in a real pod, and builds a webhook that guards the other pods of its namespace.
func podGuard(s *scenario.Scenario, name string) (*appsv1.Deployment, *admissionv1.MutatingWebhookConfiguration) {
	ca := pki.NewCA(name)
	s.Secret(name, objects.TLSData(ca.Issue(s.Service(name).DNSNames())))
	return s.PodBackend(name, objects.Serving(name)),
		objects.MutatingWebhook(s.Service(name), fixture.ValidatePath, ca.PEM())
}

// losePods ends the pods of the deployments together, as the loss of their node would, and waits until new ones are
// refused.
func losePods(t *testing.T, s *scenario.Scenario, deployments ...*appsv1.Deployment) {
	scale := func(replicas int32) {
		for _, deployment := range deployments {
			s.Update(deployment, func() { deployment.Spec.Replicas = &replicas })
		}
	}
	scale(0)
	s.Eventually("no pod is left", func() bool {
		pods, err := s.Cluster.Kube.CoreV1().Pods(s.Namespace).List(t.Context(), metav1.ListOptions{})
		return err == nil && len(pods.Items) == 0
	})
	scale(1)
	for _, deployment := range deployments {
		s.Eventually(deployment.Name+" cannot create a pod", func() bool {
			s.Get(deployment)
			return slices.ContainsFunc(deployment.Status.Conditions, func(c appsv1.DeploymentCondition) bool {
				return c.Type == appsv1.DeploymentReplicaFailure && strings.Contains(c.Message, "failed calling webhook")
			})
		})
	}
}

func TestAWebhookThatGuardsItsOwnPodsDeadlocksUntilItsHintIsFollowed(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	deployment, webhook := podGuard(s, "guard")
	s.Create(webhook)
	s.Run("", "check", "-n", s.Namespace).Exits(0).Expect(caBundle, webhook, "ok/Healthy")
	s.Update(webhook, func() { webhook.Webhooks[0].ObjectSelector = nil })

	warned := s.RunWith(s.LeastPrivileged("", "--read-only"), "", "check", "-n", s.Namespace).Exits(0).
		Expect(caBundle, webhook, "warning/CouldDeadlock")
	losePods(t, s, deployment)
	stuck := s.Run("", "check", "-n", s.Namespace).Exits(1).Expect(caBundle, webhook, "drifted/NoEndpoints")

	assert.Contains(t, warned.Message, "its own pods")
	assert.Contains(t, stuck.Hint, warned.Hint)
	patchesIn(t, s, warned.Hint)[0]()
	s.WaitForEndpoints("guard", 1)
	s.Run("", "check", "-n", s.Namespace).Exits(0).Expect(caBundle, webhook, "ok/Healthy")
}

func TestTwoWebhooksThatGuardEachOthersPodsDeadlockUntilOneHintIsFollowed(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	policy, onPolicy := podGuard(s, "policy")
	mesh, onMesh := podGuard(s, "mesh")
	s.Create(onPolicy, onMesh)

	audit := s.Run("", "check", "-n", s.Namespace).Exits(0)
	losePods(t, s, policy, mesh)

	assert.Contains(t, audit.Expect(caBundle, onMesh, "warning/CouldDeadlock").Message, onPolicy.Webhooks[0].Name)
	warned := audit.Expect(caBundle, onPolicy, "warning/CouldDeadlock")
	assert.Contains(t, warned.Message, onMesh.Webhooks[0].Name)
	patchesIn(t, s, warned.Hint)[0]()
	s.WaitForEndpoints("mesh", 1)
	s.WaitForEndpoints("policy", 1)
	s.Run("", "check", "-n", s.Namespace, "--fail-on", "warning").Exits(0)
}

// It runs alone, as its webhooks guard the whole cluster.
func TestWhichWebhooksCouldKeepAClusterFromRecovering(t *testing.T) {
	s := scenario.New(t)
	b := newBackend(s)
	on := func(group, resource string, operation admissionv1.OperationType) []admissionv1.RuleWithOperations {
		return []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{operation},
			Rule:       admissionv1.Rule{APIGroups: []string{group}, APIVersions: []string{"*"}, Resources: []string{resource}},
		}}
	}
	onPods := on("", "pods", admissionv1.Create)
	optIn := &metav1.LabelSelector{MatchLabels: map[string]string{"inject": "true"}}
	cases := map[string]struct {
		admissionv1.ValidatingWebhook
		exempts string
	}{
		"pods": {admissionv1.ValidatingWebhook{Rules: onPods}, `["kube-system"]`},
		"leases": {
			admissionv1.ValidatingWebhook{Rules: on("coordination.k8s.io", "leases", admissionv1.Update)}, `["kube-node-lease"]`,
		},
		"everything": {
			admissionv1.ValidatingWebhook{Rules: on("*", "*", admissionv1.OperationAll)}, `["kube-node-lease","kube-system"]`,
		},
		"fails-open":       {admissionv1.ValidatingWebhook{Rules: onPods, FailurePolicy: new(admissionv1.Ignore)}, ""},
		"pod-opt-in":       {admissionv1.ValidatingWebhook{Rules: onPods, ObjectSelector: optIn}, ""},
		"namespace-opt-in": {admissionv1.ValidatingWebhook{Rules: onPods, NamespaceSelector: optIn}, ""},
		"pod-updates":      {admissionv1.ValidatingWebhook{Rules: on("", "pods", admissionv1.Update)}, ""},
		"evictions":        {admissionv1.ValidatingWebhook{Rules: on("", "pods/eviction", admissionv1.Create)}, ""},
		"conditions": {
			admissionv1.ValidatingWebhook{
				Rules: onPods, MatchConditions: []admissionv1.MatchCondition{{Name: "never", Expression: "false"}},
			},
			"",
		},
	}
	configuration := objects.ValidatingWebhook(b.service, b.ca.PEM())
	template := configuration.Webhooks[0]
	configuration.Webhooks = nil
	for name, c := range cases {
		c.Name = name + ".example.com"
		c.ClientConfig = template.ClientConfig
		c.SideEffects = template.SideEffects
		c.AdmissionReviewVersions = template.AdmissionReviewVersions
		configuration.Webhooks = append(configuration.Webhooks, c.ValidatingWebhook)
	}
	s.Create(configuration)

	// No installation is there, so that no pod of its own could be kept out.
	check := []string{"check", "-n", s.Namespace, "--only", caBundle, "--state-namespace", "not-installed"}
	audit := s.Run("", check...).Exits(0)

	for name, c := range cases {
		finding := audit.PartFinding(caBundle, configuration, name+".example.com")
		if c.exempts == "" {
			assert.Equal(t, "ok/Healthy", finding.Verdict(), name)
			continue
		}
		assert.Equal(t, "warning/CouldDeadlock", finding.Verdict(), name)
		assert.Contains(t, finding.Hint, `"operator":"NotIn","values":`+c.exempts, name)
		patchesIn(t, s, finding.Hint)[0]()
	}
	s.Run("", append(check, "--fail-on", "warning")...).Exits(0)
}
