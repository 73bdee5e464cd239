package apiready

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
)

// Webhook is a webhook configuration, or a CRD's conversion webhook, that must answer.
type Webhook struct {
	// Target is mutatingwebhookconfiguration/NAME, validatingwebhookconfiguration/NAME or crd/NAME.
	Target conf.HolderRef `json:"target"`
	// Workload serves the webhook. Its rollout must be complete and its old pods gone.
	Workload *conf.WorkloadRef `json:"workload,omitempty"`
	// Probe is sent through admission as a dry run, and so is never stored.
	Probe *Probe `json:"probe,omitempty"`
	// Optional skips an absent target or workload, as on a first install.
	Optional bool `json:"optional,omitempty"`
}

// Probe is an object to create, and what the webhook must make of it.
type Probe struct {
	// Resource is the plural name of the object's kind, such as configmaps.
	Resource string `json:"resource"`
	// Object is a whole manifest, with a namespace unless its kind has none.
	Object Manifest `json:"object"`
	// Expect is the answer, by default allowed. Only denied and mutated prove that a fail-open webhook was called.
	Expect Expectation `json:"expect,omitempty"`
	// Changes narrows mutated to a field, such as spec.containers, where other webhooks mutate the object too.
	Changes string `json:"changes,omitempty"`
}

// Expectation is what a webhook must answer to a probe.
type Expectation string

// The answers.
const (
	Allowed Expectation = "allowed"
	Denied  Expectation = "denied"
	Mutated Expectation = "mutated"
)

// UnmarshalText accepts the answers.
func (e *Expectation) UnmarshalText(text []byte) error {
	if *e = Expectation(text); *e != Allowed && *e != Denied && *e != Mutated {
		return fmt.Errorf("%.40q is not one of %s, %s, %s", text, Allowed, Denied, Mutated)
	}
	return nil
}

// Manifest is a Kubernetes object of any kind.
type Manifest struct {
	header  metav1.PartialObjectMetadata
	encoded []byte
}

// UnmarshalJSON accepts an object that has an apiVersion, a kind and a name.
func (m *Manifest) UnmarshalJSON(encoded []byte) error {
	var header metav1.PartialObjectMetadata
	if err := json.Unmarshal(encoded, &header); err != nil {
		return fmt.Errorf("it is no Kubernetes object: %w", err)
	}
	version, err := schema.ParseGroupVersion(header.APIVersion)
	switch {
	case err != nil || len(validation.IsDNS1123Label(version.Version)) > 0 ||
		version.Group != "" && len(validation.IsDNS1123Subdomain(version.Group)) > 0:
		return errors.New("it needs an apiVersion, such as v1 or apps/v1")
	case header.Kind == "":
		return errors.New("it needs a kind")
	case header.Name == "" && header.GenerateName == "":
		return errors.New("it needs metadata.name or metadata.generateName")
	case header.Namespace != "":
		err = conf.ValidateNamespace(header.Namespace)
	}
	*m = Manifest{header, append([]byte(nil), encoded...)}
	return err
}

// Validate implements conf.Validator.
func (w Webhook) Validate() (problems []conf.Problem) {
	if w.Target.Kind == checks.APIService {
		problems = append(problems, conf.Problem{Key: "target", Message: "an APIService is no webhook: list it under apis"})
	}
	switch p := w.Probe; {
	case p == nil:
	case p.Expect == Mutated && w.Target.Kind != checks.MutatingWebhooks:
		problems = append(problems, conf.Problem{
			Key: "probe", Message: "expect: mutated needs a mutatingwebhookconfiguration",
		})
	case p.Expect == Denied && w.Target.Kind == checks.CRD:
		problems = append(problems, conf.Problem{
			Key: "probe", Message: "a conversion webhook denies nothing: use expect: allowed",
		})
	}
	return problems
}

// Validate implements conf.Validator.
func (p Probe) Validate() (problems []conf.Problem) {
	if len(validation.IsDNS1035Label(p.Resource)) > 0 {
		problems = append(problems, conf.Problem{
			Key: "resource",
			Message: fmt.Sprintf("%.80q is not a plural name such as configmaps; the group comes from the object's apiVersion",
				p.Resource),
		})
	}
	// Without one, the printed role would allow creating such objects in every namespace.
	resource := p.resource()
	if p.Object.header.Kind != "" && p.Object.header.Namespace == "" && isNamespaced(resource.GroupResource()) {
		problems = append(problems, conf.Problem{
			Key: "object", Message: "needs metadata.namespace, since " + resource.Resource + " live in one",
		})
	}
	if p.Changes != "" && p.Expect != Mutated {
		problems = append(problems, conf.Problem{Key: "changes", Message: "needs expect: mutated"})
	}
	if strings.ContainsAny(p.Changes, "[] ") || strings.HasPrefix(p.Changes, ".") {
		problems = append(problems, conf.Problem{
			Key: "changes",
			Message: fmt.Sprintf("%.80q is not a field such as spec.containers: join names with dots, and leave out indexes",
				p.Changes),
		})
	}
	return problems
}

// isNamespaced knows the resources that most probes use. The API server judges the others.
func isNamespaced(resource schema.GroupResource) bool {
	return slices.Contains([]string{"apps", "batch"}, resource.Group) || resource.Group == "" &&
		slices.Contains([]string{
			"configmaps", "persistentvolumeclaims", "pods", "secrets", "serviceaccounts", "services",
		}, resource.Resource)
}

func (p Probe) resource() schema.GroupVersionResource {
	return p.Object.header.GroupVersionKind().GroupVersion().WithResource(p.Resource)
}
