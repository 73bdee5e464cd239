package apiready

import (
	"encoding/json"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/permit"
)

// configKeys is the part of the config that the permissions depend on.
type configKeys struct {
	APIs     []API         `json:"apis"`
	Webhooks []webhookKeys `json:"webhooks"`
}

// webhookKeys adds two keys inside the probe's manifest, which has no fields for them.
type webhookKeys struct {
	Webhook
	ProbeAPIVersion string `json:"probe.object.apiVersion,omitempty"`
	ProbeNamespace  string `json:"probe.object.metadata.namespace,omitempty"`
}

var permissions = permit.Table[configKeys]{
	{Each: "apis", On: []permit.Key{"apiService"}, Grant: []permit.Grant{permit.GetNamed(checks.APIService)}},
	{Each: "apis", On: []permit.Key{"workload"}, Grant: []permit.Grant{permit.Follow}},

	{Each: "webhooks", On: []permit.Key{"target"}, Grant: []permit.Grant{permit.Get}},
	{Each: "webhooks", On: []permit.Key{"workload"}, Grant: []permit.Grant{permit.Follow}},
	// Only the target knows its Service, which is beside the workload if one is named.
	{Each: "webhooks", On: []permit.Key{"workload", permit.Searched}, Grant: []permit.Grant{backend.FindEndpoints, permit.Subresource(checks.Service, "proxy", "get")}},
	// RBAC knows no dry run, so this is the right to create such objects for real.
	{
		Each: "webhooks", If: "probe.resource", Grant: []permit.Grant{permit.CreateCustom},
		Resource: "probe.resource", APIVersion: "probe.object.apiVersion", In: "probe.object.metadata.namespace",
	},
	{Each: "webhooks", On: []permit.Key{"probe.object.metadata.namespace"}, Grant: []permit.Grant{permit.GetNamed(checks.Namespace)}},
}

func (c check) Needs(scope checks.Scope) checks.Needs {
	config := configKeys{APIs: c.inScope(scope)}
	for _, webhook := range c.webhooksInScope(scope) {
		keys := webhookKeys{Webhook: webhook}
		if probe := webhook.Probe; probe != nil {
			keys.ProbeAPIVersion, keys.ProbeNamespace = probe.Object.header.APIVersion, probe.Object.header.Namespace
		}
		config.Webhooks = append(config.Webhooks, keys)
	}
	return permissions.Needs(config, permit.Places{Scope: scope})
}

// ChartRules gives go generate the permissions, to copy into the chart.
func (check) ChartRules(spell permit.Spell) (json.RawMessage, error) {
	return permissions.ChartRules(spell)
}
