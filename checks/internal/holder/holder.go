// Package holder reads the four kinds of object that hold a caBundle as one.
package holder

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/owners"
	"github.com/driftmend/driftmend/checks/prose"
)

// Holder is an object with caBundles, whichever of the four kinds it is.
type Holder struct {
	checks.Object
	UID             types.UID
	ResourceVersion string
	Annotations     map[string]string
	Entries         []Entry
	// Writer is the controller that keeps its bundles, if one is recognised.
	Writer *Writer
}

// Entry is one caBundle, and the backend that it must verify.
type Entry struct {
	// Part is the name of an admission webhook.
	Part string
	// Path is the JSON pointer to the caBundle.
	Path   string
	Bundle []byte
	// Owner last wrote the field.
	Owner checks.Owner
	// Inapplicable says why the bundle verifies no Service.
	Inapplicable string
	Service      backend.Service
	// ServicePath is the path at which a webhook's server is called, and ReviewVersions those that it reads.
	ServicePath    string
	ReviewVersions []string
	// URL is set in place of Service for a webhook that is called by URL.
	URL string
	// Outage says what happens while the backend cannot be called.
	Outage string

	// API is set for an aggregated API, and Webhook for an admission webhook.
	API     *apiregistrationv1.APIService
	Webhook *admissionv1.ValidatingWebhook
	// namespaces and objects return the Webhook's selectors, which are parsed once.
	namespaces, objects func() labels.Selector
	// Group and StoredVersion are set for a conversion webhook, which is called for every other version.
	Group, StoredVersion string
}

const byURL = "it is called by URL, and driftmend dials only Services"

// Read gets a holder.
func Read(ctx context.Context, cluster checks.Cluster, object checks.Object) (Holder, error) {
	var into runtime.Object
	switch object.Kind {
	case checks.APIService:
		into = &apiregistrationv1.APIService{}
	case checks.MutatingWebhooks:
		into = &admissionv1.MutatingWebhookConfiguration{}
	case checks.ValidatingWebhooks:
		into = &admissionv1.ValidatingWebhookConfiguration{}
	default:
		into = &apiextensionsv1.CustomResourceDefinition{}
	}
	if err := cluster.Get(ctx, object, into); err != nil {
		return Holder{}, err
	}
	return New(into), nil
}

// New summarises an object of one of checks.HolderKinds.
func New(object runtime.Object) Holder {
	meta := object.(metav1.Object)
	h := Holder{
		Object: checks.Object{Name: meta.GetName()},
		UID:    meta.GetUID(), ResourceVersion: meta.GetResourceVersion(), Annotations: maps.Clone(meta.GetAnnotations()),
	}
	delete(h.Annotations, corev1.LastAppliedConfigAnnotation)
	switch o := object.(type) {
	case *apiregistrationv1.APIService:
		h.Kind, h.Entries = checks.APIService, []Entry{apiEntry(o)}
	case *apiextensionsv1.CustomResourceDefinition:
		h.Kind, h.Entries = checks.CRD, conversionEntries(o.Spec)
	case *admissionv1.ValidatingWebhookConfiguration:
		h.Kind = checks.ValidatingWebhooks
		for i, webhook := range o.Webhooks {
			h.Entries = append(h.Entries, webhookEntry(i, webhook))
		}
	case *admissionv1.MutatingWebhookConfiguration:
		h.Kind = checks.MutatingWebhooks
		for i, w := range o.Webhooks {
			h.Entries = append(h.Entries, webhookEntry(i, admissionv1.ValidatingWebhook{
				Name: w.Name, ClientConfig: w.ClientConfig, Rules: w.Rules, FailurePolicy: w.FailurePolicy,
				NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector, MatchConditions: w.MatchConditions,
				SideEffects: w.SideEffects, AdmissionReviewVersions: w.AdmissionReviewVersions,
			}))
		}
	}
	for i := range h.Entries {
		h.Entries[i].Owner = bundleOwner(meta.GetManagedFields(), h.Entries[i].Part)
	}
	h.Writer = writerOf(h, meta.GetLabels())
	return h
}

func apiEntry(api *apiregistrationv1.APIService) Entry {
	e := Entry{
		Path: "/spec/caBundle", Bundle: api.Spec.CABundle,
		Outage: "requests to this API fail, and deleted namespaces will hang in Terminating",
		API:    &apiregistrationv1.APIService{Spec: api.Spec, Status: api.Status},
	}
	if to := api.Spec.Service; to != nil {
		e.Service = backend.NewService(to.Namespace, to.Name, to.Port)
	}
	switch {
	case api.Spec.Service == nil || api.Labels["kube-aggregator.kubernetes.io/automanaged"] != "":
		e.API, e.Inapplicable = nil, "the API server serves it by itself"
	case api.Spec.InsecureSkipTLSVerify:
		e.Inapplicable = "it sets insecureSkipTLSVerify, so no caBundle is used"
	}
	return e
}

func conversionEntries(crd apiextensionsv1.CustomResourceDefinitionSpec) []Entry {
	conversion := crd.Conversion
	if conversion == nil || conversion.Webhook == nil || conversion.Webhook.ClientConfig == nil {
		return nil
	}
	client := conversion.Webhook.ClientConfig
	e := Entry{
		Path:   "/spec/conversion/webhook/clientConfig/caBundle",
		Bundle: client.CABundle, Inapplicable: byURL, URL: ptr.Deref(client.URL, ""),
		Group:  crd.Group,
		Outage: "its objects cannot be converted between versions, and deleted namespaces can hang in Terminating",
	}
	for _, version := range crd.Versions {
		if version.Storage {
			e.StoredVersion = version.Name
		}
	}
	if to := client.Service; to != nil {
		e.call(backend.NewService(to.Namespace, to.Name, to.Port), to.Path, conversion.Webhook.ConversionReviewVersions)
	}
	return []Entry{e}
}

func webhookEntry(index int, webhook admissionv1.ValidatingWebhook) Entry {
	e := Entry{
		Part: webhook.Name, Path: fmt.Sprintf("/webhooks/%d/clientConfig/caBundle", index),
		Bundle: webhook.ClientConfig.CABundle, Inapplicable: byURL,
		URL: ptr.Deref(webhook.ClientConfig.URL, ""), Webhook: &webhook,
		namespaces: parsedOnce(webhook.NamespaceSelector), objects: parsedOnce(webhook.ObjectSelector),
		Outage: "it fails closed, so every request that it matches is refused",
	}
	if !e.FailsClosed() {
		e.Outage = "it fails open, so its policy is not being enforced"
	}
	if to := webhook.ClientConfig.Service; to != nil {
		e.call(backend.NewService(to.Namespace, to.Name, to.Port), to.Path, webhook.AdmissionReviewVersions)
	}
	return e
}

// call points a webhook at a Service.
func (e *Entry) call(s backend.Service, path *string, reviewVersions []string) {
	e.Service, e.ServicePath, e.ReviewVersions, e.Inapplicable = s, cmp.Or(ptr.Deref(path, ""), "/"), reviewVersions, ""
	if s == backend.NewService(metav1.NamespaceDefault, "kubernetes", nil) {
		e.Inapplicable = "it is called through the API server's own Service, over a connection that needs no caBundle"
	}
}

// SameConnection reports whether the API server calls other at the same address
// and with the same bundle, so that a call to one vouches for both.
func (e Entry) SameConnection(other Entry) bool {
	return e.Service == other.Service && hostOf(e.URL) == hostOf(other.URL) && bytes.Equal(e.Bundle, other.Bundle)
}

// hostOf takes a URL that the API server has validated, and so begins with https://.
func hostOf(url string) string {
	host, _, _ := strings.Cut(strings.TrimPrefix(url, "https://"), "/")
	return host
}

// FailsClosed reports whether a request is refused when the backend cannot be called.
func (e Entry) FailsClosed() bool {
	return e.Webhook == nil || ptr.Deref(e.Webhook.FailurePolicy, admissionv1.Fail) == admissionv1.Fail
}

// FailureMode says what becomes of requests while the backend cannot be called.
func (e Entry) FailureMode() checks.FailureMode {
	if e.FailsClosed() {
		return checks.FailsClosed
	}
	return checks.FailsOpen
}

// Down returns a finding about a backend that cannot be called, with what that does to the cluster.
func (e Entry) Down(finding checks.Finding) checks.Finding {
	finding.Message, finding.CallsFail = prose.Clauses(finding.Message, e.Outage), e.FailureMode()
	return finding
}

// bundleOwner finds who last wrote the caBundle, of the named webhook if any.
func bundleOwner(entries []metav1.ManagedFieldsEntry, webhook string) checks.Owner {
	manager := owners.Newest(entries, func(_ string, fields []byte) bool {
		if webhook != "" {
			var owned struct {
				Webhooks map[string]json.RawMessage `json:"f:webhooks"`
			}
			if json.Unmarshal(fields, &owned) != nil {
				return false
			}
			fields = owned.Webhooks[fmt.Sprintf(`k:{"name":%q}`, webhook)]
		}
		return bytes.Contains(fields, []byte(`"f:caBundle"`))
	})
	return checks.Owner{Manager: manager.Name, Applies: manager.Applies, Cure: owners.BundleCure(manager.Name)}
}
