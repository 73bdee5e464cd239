package holder

import (
	"context"
	"slices"
	"sync"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/driftmend/driftmend/checks"
)

// Creation is a request to create an object, as far as it decides which
// admission webhooks are called.
type Creation struct {
	Resource schema.GroupResource
	// Version is empty for any. A rule for another version matches only if the API
	// server serves that one too, which is not known here.
	Version string
	// Namespace is empty for a cluster-scoped object.
	Namespace string
	Labels    labels.Set
}

// Matches reports whether a webhook's rules and objectSelector take in the
// request. Its namespaceSelector and matchConditions may still leave it out.
func (e Entry) Matches(c Creation) bool {
	return e.HasRuleFor(admissionv1.Create, c) && e.SelectsObject(c.Labels)
}

// HasRuleFor reports whether a webhook's rules take in an operation on such an object.
func (e Entry) HasRuleFor(operation admissionv1.OperationType, c Creation) bool {
	otherScope := admissionv1.ClusterScope
	if c.Namespace == "" {
		otherScope = admissionv1.NamespacedScope
	}
	return e.Webhook != nil && slices.ContainsFunc(e.Webhook.Rules, func(rule admissionv1.RuleWithOperations) bool {
		return (rule.Scope == nil || *rule.Scope != otherScope) &&
			hasAny(rule.Operations, admissionv1.OperationAll, operation) &&
			hasAny(rule.APIGroups, "*", c.Resource.Group) &&
			(c.Version == "" || hasAny(rule.APIVersions, "*", c.Version)) &&
			hasAny(rule.Resources, "*", "*/*", c.Resource.Resource, c.Resource.Resource+"/*")
	})
}

// SelectsObject reports whether a webhook's objectSelector takes in an object with these labels.
func (e Entry) SelectsObject(object labels.Set) bool {
	return e.objects().Matches(object)
}

// SelectsNamespace reports whether a webhook's namespaceSelector takes in a
// namespace with these labels.
func (e Entry) SelectsNamespace(namespace labels.Set) bool {
	return e.namespaces().Matches(namespace)
}

// SelectsNamespacesByName reports whether a webhook's namespaceSelector asks for no label but the name.
func (e Entry) SelectsNamespacesByName() bool {
	requirements, _ := e.namespaces().Requirements()
	return !slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return r.Key() != corev1.LabelMetadataName
	})
}

// NamespaceLabels reads a namespace's labels. With an error it still returns the
// one that every namespace has.
func NamespaceLabels(ctx context.Context, cluster checks.Cluster, name string) (labels.Set, error) {
	namespace, err := checks.Get[corev1.Namespace](ctx, cluster, checks.NamespaceObject(name))
	if err != nil {
		return labels.Set{corev1.LabelMetadataName: name}, err
	}
	return namespace.Labels, nil
}

func hasAny[T comparable](list []T, wanted ...T) bool {
	return slices.ContainsFunc(list, func(item T) bool { return slices.Contains(wanted, item) })
}

// parsedOnce takes a selector that does not parse to match: the API server then
// fails the request, which blocks it just as well.
func parsedOnce(selector *metav1.LabelSelector) func() labels.Selector {
	return sync.OnceValue(func() labels.Selector {
		if parsed, err := metav1.LabelSelectorAsSelector(selector); selector != nil && err == nil {
			return parsed
		}
		return labels.Everything()
	})
}
