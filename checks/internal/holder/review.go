package holder

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	reviewv1 "k8s.io/api/admission/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks/internal/backend"
)

// What a server's log shows of a review that we made up.
const (
	reviewName = "driftmend-probe"
	reviewUID  = "00000000-0000-4000-8000-000000000000"
)

// AskPath finds out whether a webhook's server knows its path. A GET would not tell: some
// servers answer it with 404 at every path, and controller-runtime logs it as an error.
func (e Entry) AskPath(ctx context.Context, backends *backend.Observer, b backend.Backend) backend.View {
	if e.Webhook == nil {
		return backends.Path(ctx, b, e.ServicePath, e.conversionReview)
	}
	// Like the API server, we send no dry run to a webhook that has not promised to honour it.
	effects := ptr.Deref(e.Webhook.SideEffects, "")
	honoursDryRun := effects == admissionv1.SideEffectClassNone || effects == admissionv1.SideEffectClassNoneOnDryRun
	if !honoursDryRun || len(e.Webhook.Rules) == 0 {
		return backend.View{}
	}
	return backends.Path(ctx, b, e.ServicePath, e.admissionReview)
}

func (e Entry) reviewVersion() string {
	if slices.Contains(e.ReviewVersions, "v1") {
		return "v1"
	}
	return "v1beta1"
}

// conversionReview asks for no object to be converted.
func (e Entry) conversionReview() ([]byte, error) {
	return json.Marshal(apiextensionsv1.ConversionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: apiextensionsv1.GroupName + "/" + e.reviewVersion(), Kind: "ConversionReview"},
		Request:  &apiextensionsv1.ConversionRequest{UID: reviewUID, DesiredAPIVersion: e.Group + "/" + e.StoredVersion},
	})
}

// samples are objects that a webhook for their kind takes without complaint.
var samples = []struct {
	group, resource, kind string
	// fields is the JSON of all but its type and metadata.
	fields string
}{
	{"", "configmaps", "ConfigMap", `"data":{}`},
	{"", "pods", "Pod", `"spec":{"containers":[{"name":"probe","image":"probe.invalid/probe:1"}]}`},
	{"", "services", "Service", `"spec":{"type":"ClusterIP","ports":[{"port":443}]}`},
	{"", "namespaces", "Namespace", `"spec":{}`},
	{"networking.k8s.io", "ingresses", "Ingress", `"spec":{}`},
}

// admissionReview is a dry run of a creation that the webhook's rules take in. For a kind that
// has no sample it holds no object, which controller-runtime refuses before any handler runs.
func (e Entry) admissionReview() ([]byte, error) {
	rule := e.Webhook.Rules[0]
	resource, _, _ := strings.Cut(first(rule.Resources), "/")
	request := reviewv1.AdmissionRequest{
		UID: reviewUID, Name: reviewName, Namespace: e.Service.Namespace, Operation: reviewv1.Create, DryRun: new(true),
		Resource: metav1.GroupVersionResource{
			Group: first(rule.APIGroups), Version: first(rule.APIVersions), Resource: resource,
		},
		UserInfo: authenticationv1.UserInfo{Username: reviewName},
	}
	for _, sample := range samples {
		creation := Creation{
			Resource: schema.GroupResource{Group: sample.group, Resource: sample.resource}, Namespace: request.Namespace,
		}
		if !e.HasRuleFor(admissionv1.Create, creation) {
			continue
		}
		request.Resource = metav1.GroupVersionResource{Group: sample.group, Version: "v1", Resource: sample.resource}
		request.Kind = metav1.GroupVersionKind{Group: sample.group, Version: "v1", Kind: sample.kind}
		request.Object.Raw = fmt.Appendf(nil, `{"apiVersion":%q,"kind":%q,"metadata":{"name":%q,"namespace":%q,"uid":%q},%s}`,
			schema.GroupVersion{Group: sample.group, Version: "v1"}, sample.kind, reviewName, request.Namespace,
			reviewUID, sample.fields)
		break
	}
	request.RequestKind, request.RequestResource = &request.Kind, &request.Resource
	return json.Marshal(reviewv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: reviewv1.GroupName + "/" + e.reviewVersion(), Kind: "AdmissionReview"},
		Request:  &request,
	})
}

func first(list []string) string {
	if len(list) == 0 {
		return ""
	}
	return list[0]
}
