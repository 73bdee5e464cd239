package apiready

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/backend"
)

// Needs has a twin in the chart, in templates/needs/_api-ready.tpl.
func (c check) Needs(scope checks.Scope) checks.Needs {
	var needs checks.Needs
	for _, api := range c.inScope(scope) {
		needs.Read(api.object())
		needs.Searches = append(needs.Searches, api.object())
		if api.Workload != nil {
			backend.NeedWorkload(&needs, checks.Object(*api.Workload))
		}
	}
	for _, webhook := range c.webhooksInScope(scope) {
		needWebhook(&needs, webhook, scope)
	}
	return needs
}

func needWebhook(needs *checks.Needs, webhook Webhook, scope checks.Scope) {
	target := checks.Object(webhook.Target)
	needs.Read(target)
	needs.Searches = append(needs.Searches, target)

	// Only the target knows its Service, which is beside the workload if one is named.
	namespaces := scope.Searched()
	if webhook.Workload != nil {
		backend.NeedWorkload(needs, checks.Object(*webhook.Workload))
		namespaces = []string{webhook.Workload.Namespace}
	}
	for _, namespace := range namespaces {
		backend.NeedEndpoints(needs, namespace)
		services := checks.Object{Kind: checks.Service, Namespace: namespace}
		needs.Access = append(needs.Access, checks.Access{Verb: "get", Object: services, Subresource: "proxy"})
	}

	if webhook.Probe != nil {
		needProbe(needs, *webhook.Probe)
	}
}

func needProbe(needs *checks.Needs, probe Probe) {
	object := probe.Object.header
	// RBAC knows no dry run, so this is the right to create such objects for real.
	needs.Access = append(needs.Access, checks.Access{
		Verb:   "create",
		Object: checks.Object{Namespace: object.Namespace},
		Custom: schema.GroupResource{Group: object.GroupVersionKind().Group, Resource: probe.Resource},
	})
	if object.Namespace != "" {
		needs.Read(checks.NamespaceObject(object.Namespace))
	}
}
