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

// Command returns the kubectl command that makes the change. Its patch merges by the webhook's name.
func (c WebhookChange) Command(configuration Object) string {
	patch, err := json.Marshal(map[string][]WebhookChange{"webhooks": {c}})
	if err != nil {
		panic(err) // It holds nothing but strings.
	}
	return fmt.Sprintf("kubectl patch %s %s -p '%s'", configuration.Kind.Lower(), configuration.Name, strings.ReplaceAll(string(patch), "'", `\u0027`))
}
