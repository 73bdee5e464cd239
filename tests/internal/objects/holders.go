package objects

import (
	"fmt"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/driftmend/driftmend/tests/fixture/backend"
)

// UniqueName is the name that the builders below give to what is cluster-scoped.
// It is as unique as the Service, and valid as an API group.
func (s ServiceRef) UniqueName() string {
	return s.Name + "." + s.Namespace + ".example.com"
}

// APIService builds an aggregated API with a group of its own.
func APIService(service ServiceRef, caBundle []byte) *apiregistrationv1.APIService {
	return NamedAPIService("v1."+service.UniqueName(), service, caBundle)
}

// NamedAPIService builds the aggregated API with the name <version>.<group>.
func NamedAPIService(name string, service ServiceRef, caBundle []byte) *apiregistrationv1.APIService {
	version, group, _ := strings.Cut(name, ".")
	return &apiregistrationv1.APIService{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: apiregistrationv1.APIServiceSpec{
			Group:                group,
			Version:              version,
			GroupPriorityMinimum: 100,
			VersionPriority:      100,
			Service:              &apiregistrationv1.ServiceReference{Namespace: service.Namespace, Name: service.Name},
			CABundle:             caBundle,
		},
	}
}

// ValidatingWebhook builds a configuration with one fail-closed entry, which is
// called when a ConfigMap is created in the Service's namespace.
func ValidatingWebhook(service ServiceRef, caBundle []byte) *admissionv1.ValidatingWebhookConfiguration {
	return &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: service.UniqueName()},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name:                    "validate." + service.UniqueName(),
			ClientConfig:            clientConfig(service, backend.ValidatePath, caBundle),
			Rules:                   onCreate("configmaps"),
			NamespaceSelector:       inNamespace(service.Namespace),
			SideEffects:             new(admissionv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}
}

// MutatingWebhook builds a configuration with one fail-closed entry, which is
// called at path when a pod is created in the Service's namespace. The backend's
// own pods are exempt, so that it can start.
func MutatingWebhook(service ServiceRef, path string, caBundle []byte) *admissionv1.MutatingWebhookConfiguration {
	return &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: service.UniqueName()},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name:              "mutate." + service.UniqueName(),
			ClientConfig:      clientConfig(service, path, caBundle),
			Rules:             onCreate("pods"),
			NamespaceSelector: inNamespace(service.Namespace),
			ObjectSelector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
				{Key: AppLabel, Operator: metav1.LabelSelectorOpNotIn, Values: []string{service.Name}},
			}},
			SideEffects:             new(admissionv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}
}

// ConvertingCRD builds a namespaced Widget that is stored as v1, and served as
// v2 through the conversion webhook.
func ConvertingCRD(service ServiceRef, caBundle []byte) *apiextensionsv1.CustomResourceDefinition {
	schema := &apiextensionsv1.CustomResourceValidation{
		OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)},
	}
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "widgets.crd." + service.UniqueName()},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "crd." + service.UniqueName(),
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "widgets", Kind: "Widget"},
			Scope: apiextensionsv1.NamespaceScoped,
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{
				{Name: "v1", Served: true, Storage: true, Schema: schema},
				{Name: "v2", Served: true, Schema: schema},
			},
			Conversion: &apiextensionsv1.CustomResourceConversion{
				Strategy: apiextensionsv1.WebhookConverter,
				Webhook: &apiextensionsv1.WebhookConversion{
					ConversionReviewVersions: []string{"v1"},
					ClientConfig: &apiextensionsv1.WebhookClientConfig{
						Service: &apiextensionsv1.ServiceReference{
							Namespace: service.Namespace, Name: service.Name, Path: new(backend.ConvertPath),
						},
						CABundle: caBundle,
					},
				},
			},
		},
	}
}

// CABundles returns the caBundle fields of a holder, one per webhook entry.
func CABundles(holder Object) []*[]byte {
	var fields []*[]byte
	switch h := holder.(type) {
	case *apiregistrationv1.APIService:
		fields = append(fields, &h.Spec.CABundle)
	case *apiextensionsv1.CustomResourceDefinition:
		fields = append(fields, &h.Spec.Conversion.Webhook.ClientConfig.CABundle)
	case *admissionv1.ValidatingWebhookConfiguration:
		for i := range h.Webhooks {
			fields = append(fields, &h.Webhooks[i].ClientConfig.CABundle)
		}
	case *admissionv1.MutatingWebhookConfiguration:
		for i := range h.Webhooks {
			fields = append(fields, &h.Webhooks[i].ClientConfig.CABundle)
		}
	default:
		panic(fmt.Sprintf("%T holds no caBundle", holder))
	}
	return fields
}

func clientConfig(service ServiceRef, path string, caBundle []byte) admissionv1.WebhookClientConfig {
	return admissionv1.WebhookClientConfig{
		Service:  &admissionv1.ServiceReference{Namespace: service.Namespace, Name: service.Name, Path: &path},
		CABundle: caBundle,
	}
}

func onCreate(resource string) []admissionv1.RuleWithOperations {
	return []admissionv1.RuleWithOperations{{
		Operations: []admissionv1.OperationType{admissionv1.Create},
		Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{resource}},
	}}
}

func inNamespace(namespace string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: namespace}}
}
