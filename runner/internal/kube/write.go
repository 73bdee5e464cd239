package kube

import (
	"context"
	"encoding/json"
	"net/http"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/driftmend/driftmend/checks"
)

// Writer makes writes, or only has the server validate them.
type Writer = interface {
	// Patch decodes the result into into, if that is not nil.
	Patch(ctx context.Context, object checks.Object, patchType types.PatchType, body []byte, into runtime.Object) error
	// Create creates an object of a kind, and decodes the result into it.
	Create(ctx context.Context, kind checks.Kind, object runtime.Object) error
	// Delete deletes an object, unless it has changed since it had that version.
	Delete(ctx context.Context, object checks.Object, resourceVersion string) error
	// Evict evicts this very pod, and no successor of the same name.
	Evict(ctx context.Context, pod checks.Object, uid types.UID) error
}

type writer struct {
	client *Client
	dryRun bool
}

// Writer returns the client's writing side.
func (c *Client) Writer(dryRun bool) Writer { return writer{client: c, dryRun: dryRun} }

// Version is an object as it was read. A patch fails if it has changed since.
type Version struct {
	checks.Object
	ResourceVersion string
}

// Field is a value to set at a JSON pointer.
type Field[T any] struct {
	Path  string
	Value T
}

// Set patches fields, in one JSON Patch. It decodes the result into into, if
// that is not nil.
func Set[T any](ctx context.Context, w Writer, at Version, into runtime.Object, fields ...Field[T]) error {
	type operation[V any] struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value V      `json:"value"`
	}
	// Not a test operation, whose failure is a 422 like any invalid value.
	guard, err := json.Marshal(operation[string]{"replace", "/metadata/resourceVersion", at.ResourceVersion})
	if err != nil {
		return err
	}
	operations := []json.RawMessage{guard}
	for _, field := range fields {
		encoded, err := json.Marshal(operation[T]{"add", field.Path, field.Value})
		if err != nil {
			return err
		}
		operations = append(operations, encoded)
	}
	return patch(ctx, w, at.Object, types.JSONPatchType, operations, into)
}

// metadata is the part of a merge patch that guards, annotates or labels.
type metadata struct {
	ResourceVersion string             `json:"resourceVersion,omitempty"`
	Annotations     map[string]string  `json:"annotations,omitempty"`
	Labels          map[string]*string `json:"labels,omitempty"`
}

type withMetadata struct {
	Metadata metadata `json:"metadata"`
}

// Annotate sets annotations of an object.
func Annotate(ctx context.Context, w Writer, at Version, annotations map[string]string) error {
	body := withMetadata{metadata{ResourceVersion: at.ResourceVersion, Annotations: annotations}}
	return patch(ctx, w, at.Object, types.MergePatchType, body, nil)
}

// LabelTemplate sets labels of a workload's pod template, and removes nil ones.
func LabelTemplate(ctx context.Context, w Writer, at Version, labels map[string]*string) error {
	var body struct {
		withMetadata
		Spec struct {
			Template withMetadata `json:"template"`
		} `json:"spec"`
	}
	body.Metadata.ResourceVersion = at.ResourceVersion
	body.Spec.Template.Metadata.Labels = labels
	return patch(ctx, w, at.Object, types.MergePatchType, body, nil)
}

func patch[Body any](
	ctx context.Context, w Writer, object checks.Object, patchType types.PatchType, body Body, into runtime.Object,
) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	return w.Patch(ctx, object, patchType, encoded, into)
}

func (w writer) Patch(
	ctx context.Context, object checks.Object, patchType types.PatchType, body []byte, into runtime.Object,
) error {
	request := w.client.request(http.MethodPatch, object).SetHeader("Content-Type", string(patchType)).Body(body)
	return failed("patch", object, "", w.send(ctx, object.Kind, request, into))
}

func (w writer) Create(ctx context.Context, kind checks.Kind, object runtime.Object) error {
	meta := object.(metav1.Object)
	named := checks.Object{Kind: kind, Namespace: meta.GetNamespace(), Name: meta.GetName()}
	encoded, err := json.Marshal(object)
	if err != nil {
		return err
	}
	request := w.client.request(http.MethodPost, named.Sibling(kind, "")).
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(encoded)
	return failed("create", named, "", w.send(ctx, kind, request, object))
}

func (w writer) Delete(ctx context.Context, object checks.Object, resourceVersion string) error {
	encoded, err := json.Marshal(metav1.NewRVDeletionPrecondition(resourceVersion))
	if err != nil {
		return err
	}
	request := w.client.request(http.MethodDelete, object).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(encoded)
	return failed("delete", object, "", w.send(ctx, object.Kind, request, nil))
}

func (w writer) Evict(ctx context.Context, pod checks.Object, uid types.UID) error {
	encoded, err := json.Marshal(policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(uid))},
	})
	if err != nil {
		return err
	}
	request := w.client.request(http.MethodPost, pod).SubResource("eviction").
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(encoded)
	return failed("create", pod, "eviction", w.send(ctx, checks.Pod, request, nil))
}

// quietFor keeps admission's warnings about a Secret out of the log, since they may quote it.
func quietFor(kind checks.Kind, request *rest.Request) *rest.Request {
	if kind == checks.Secret {
		return request.WarningHandlerWithContext(rest.NoWarnings{})
	}
	return request
}

func (w writer) send(ctx context.Context, kind checks.Kind, request *rest.Request, into runtime.Object) error {
	ctx, cancel := context.WithTimeout(ctx, w.client.Timeout)
	defer cancel()
	request = request.Param("fieldManager", checks.FieldManager)
	if w.dryRun {
		request = request.Param("dryRun", metav1.DryRunAll)
	}
	result := quietFor(kind, request).Do(ctx)
	if err := result.Error(); err != nil || into == nil {
		return withoutValues(kind, err)
	}
	return result.Into(into)
}
