package objects

import (
	"context"
	"reflect"
	"slices"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/retry"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"sigs.k8s.io/yaml"
)

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientscheme.AddToScheme,
		apiextensionsv1.AddToScheme, apiregistrationv1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(s))
	return s
}()

// Scenarios break discovery, so the scope of a kind cannot be asked for.
var clusterScopedKinds = []string{
	"APIService", "ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "FlowSchema",
	"MutatingWebhookConfiguration", "Namespace", "Node", "PersistentVolume", "PriorityClass",
	"PriorityLevelConfiguration", "RuntimeClass", "StorageClass", "ValidatingAdmissionPolicy",
	"ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
}

// Client reads and writes objects of any kind without discovery. A read or a
// write overwrites its object with the server's answer.
type Client struct {
	Dynamic dynamic.Interface
	// Namespace is for namespaced objects that name none.
	Namespace string
	// FieldManager is the manager of its writes. Empty takes the User-Agent.
	FieldManager string
}

// Create creates the object.
func (c Client) Create(ctx context.Context, object Object) error {
	return c.exchange(object, func(
		resource dynamic.ResourceInterface, sent *unstructured.Unstructured,
	) (*unstructured.Unstructured, error) {
		return resource.Create(ctx, sent, metav1.CreateOptions{FieldManager: c.FieldManager})
	})
}

// Apply applies the object on the server, taking over fields from other managers.
func (c Client) Apply(ctx context.Context, object Object) error {
	return c.exchange(object, func(
		resource dynamic.ResourceInterface, sent *unstructured.Unstructured,
	) (*unstructured.Unstructured, error) {
		return resource.Apply(ctx, sent.GetName(), sent, metav1.ApplyOptions{FieldManager: c.FieldManager, Force: true})
	})
}

// Get reads the object again.
func (c Client) Get(ctx context.Context, object Object) error {
	return c.exchange(object, func(
		resource dynamic.ResourceInterface, sent *unstructured.Unstructured,
	) (*unstructured.Unstructured, error) {
		return resource.Get(ctx, sent.GetName(), metav1.GetOptions{})
	})
}

// Update reads the object, calls change to modify it, and writes it. After a
// conflict it starts over.
func (c Client) Update(ctx context.Context, object Object, change func()) error {
	return retry.RetryOnConflict(wait.Backoff{Steps: 50, Duration: 10 * time.Millisecond, Jitter: 1}, func() error {
		if err := c.Get(ctx, object); err != nil {
			return err
		}
		change()
		return c.exchange(object, func(
			resource dynamic.ResourceInterface, sent *unstructured.Unstructured,
		) (*unstructured.Unstructured, error) {
			return resource.Update(ctx, sent, metav1.UpdateOptions{FieldManager: c.FieldManager})
		})
	})
}

// Delete deletes the object and does not wait for it to go.
func (c Client) Delete(ctx context.Context, object Object) error {
	resource, _, err := c.resolve(object)
	if err != nil {
		return err
	}
	return resource.Delete(ctx, object.GetName(),
		metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
}

// Manifest returns the object as a YAML document, and sends nothing.
func (c Client) Manifest(object Object) (string, error) {
	_, converted, err := c.resolve(object)
	if err != nil {
		return "", err
	}
	delete(converted.Object, "status")
	document, err := yaml.Marshal(converted.Object)
	return "---\n" + string(document), err
}

type call func(dynamic.ResourceInterface, *unstructured.Unstructured) (*unstructured.Unstructured, error)

func (c Client) exchange(object Object, send call) error {
	resource, sent, err := c.resolve(object)
	if err != nil {
		return err
	}
	answer, err := send(resource, sent)
	if err != nil {
		return err
	}
	// Decoding alone would keep the fields that the answer lacks.
	reflect.ValueOf(object).Elem().SetZero()
	return runtime.DefaultUnstructuredConverter.FromUnstructured(answer.Object, object)
}

func (c Client) resolve(object Object) (dynamic.ResourceInterface, *unstructured.Unstructured, error) {
	kinds, _, err := scheme.ObjectKinds(object)
	if err != nil {
		return nil, nil, err
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, nil, err
	}
	converted := &unstructured.Unstructured{Object: content}
	converted.SetGroupVersionKind(kinds[0])
	if converted.GetNamespace() == "" && !slices.Contains(clusterScopedKinds, kinds[0].Kind) {
		converted.SetNamespace(c.Namespace)
	}
	resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
	return c.Dynamic.Resource(resource).Namespace(converted.GetNamespace()), converted, nil
}
