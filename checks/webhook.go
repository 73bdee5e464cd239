package checks

import (
	"encoding/json"
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// WebhookChange is a change of one admission webhook that a hint asks a person to make.
type WebhookChange struct {
	Name              string                        `json:"name"`
	FailurePolicy     admissionv1.FailurePolicyType `json:"failurePolicy,omitempty"`
	NamespaceSelector *metav1.LabelSelector         `json:"namespaceSelector,omitempty"`
}

// PatchCommand returns the kubectl command that makes changes in one configuration. Its patch merges by the webhooks' names.
func PatchCommand(configuration Object, changes ...WebhookChange) string {
	patch, err := json.Marshal(map[string][]WebhookChange{"webhooks": changes})
	if err != nil {
		panic(err) // It holds nothing but strings.
	}
	return fmt.Sprintf("kubectl patch %s %s -p '%s'", configuration.Kind.Lower(), configuration.Name, strings.ReplaceAll(string(patch), "'", `\u0027`))
}
