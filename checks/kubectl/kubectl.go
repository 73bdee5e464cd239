// Package kubectl spells the commands that hints ask a person to run.
package kubectl

import (
	"encoding/json"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
)

// Command returns a command about one object, such as "kubectl -n shop describe pod web".
func Command(verb string, object checks.Object, arguments ...string) string {
	words := []string{"kubectl"}
	if object.Namespace != "" {
		words = append(words, "-n", object.Namespace)
	}
	words = append(words, verb, object.Kind.Lower(), object.Name)
	return strings.Join(append(words, arguments...), " ")
}

// WebhookChange is a change of one admission webhook that a hint asks a person to make.
type WebhookChange struct {
	Name              string                        `json:"name"`
	FailurePolicy     admissionv1.FailurePolicyType `json:"failurePolicy,omitempty"`
	NamespaceSelector *metav1.LabelSelector         `json:"namespaceSelector,omitempty"`
}

// PatchWebhooks returns the command that makes changes in one configuration. Its patch merges by the webhooks' names.
func PatchWebhooks(configuration checks.Object, changes ...WebhookChange) string {
	patch, err := json.Marshal(map[string][]WebhookChange{"webhooks": changes})
	if err != nil {
		panic(err) // It holds nothing but strings.
	}
	return Command("patch", configuration, "-p", "'"+strings.ReplaceAll(string(patch), "'", `\u0027`)+"'")
}

// LastLog returns the command that shows what a container printed before it last ended.
func LastLog(pod checks.Object, container string) string {
	return "kubectl -n " + pod.Namespace + " logs " + pod.Name + " -c " + container + " --previous"
}
