package revisions

import (
	"testing"

	"github.com/stretchr/testify/assert"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestAPolicyQuotesTheLedgerInItsRefusal(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := newShop(s)
	meta := metav1.ObjectMeta{Name: s.Namespace}
	secrets := admissionv1.RuleWithOperations{
		Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
		Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"}},
	}
	s.Create(&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.StateNamespace}},
			ResourceRules:     []admissionv1.NamedRuleWithOperations{{RuleWithOperations: secrets}},
		},
		Validations: []admissionv1.Validation{
			{Expression: "false", MessageExpression: "'not allowed: ' + object.data['records.jsonl.gz']"},
		},
	}}, &admissionv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: meta,
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		},
	})
	s.Eventually("the policy is in force", func() bool {
		_, err := s.Cluster.Kube.CoreV1().Secrets(s.StateNamespace).
			Create(t.Context(), objects.Secret("trial", nil), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil
	})
	setPassword(s, "second")

	fix := s.Run(quick(s), "fix", "--log-level=debug").Exits(3)

	assert.Contains(t, fix.Expect(revision, shop, "unknown/LedgerUnavailable").Evidence, "not allowed: [withheld]")
	// That is how gzip begins, in base64.
	assert.NotContains(t, fix.Stdout+fix.Stderr, "H4sI")
}
