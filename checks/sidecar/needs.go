package sidecar

import (
	"encoding/json"
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/permit"
)

// configKeys is the part of the config that the permissions depend on.
type configKeys struct {
	Sidecars []Sidecar `json:"sidecars"`
}

// A stream into a pod takes both verbs: a WebSocket is opened with GET, and SPDY with POST.
var (
	allowExec        = permit.Subresource(checks.Pod, "exec", "get", "create")
	allowPortForward = permit.Subresource(checks.Pod, "portforward", "get", "create")
)

var findInjectors = permit.All(permit.Any("list", checks.MutatingWebhooks), backend.FindEndpoints)

var permissions = slices.Concat(
	permit.Table[configKeys]{
		// This grants nothing. It makes the chart refuse an entry that has neither key.
		{Each: "sidecars", On: []permit.Key{"workload", "selector"}},

		// The pod itself shows an injected sidecar's mounts; the template does not.
		{Each: "sidecars", On: []permit.Key{"workload"}, Grant: []permit.Grant{permit.Follow, permit.Any("get", checks.Pod)}},
		{Each: "sidecars", If: "repair.restart", On: []permit.Key{"workload"}, Grant: []permit.Grant{permit.Roll}},

		// A selected pod may belong to any workload, to which its ReplicaSet leads.
		{Each: "sidecars", Having: "selector", In: permit.Searched, Grant: []permit.Grant{permit.FollowAny, permit.Any("get", checks.Pod, checks.ReplicaSet)}},
		{Each: "sidecars", Having: "selector", If: "repair.restart", In: permit.Searched, Grant: []permit.Grant{permit.RollAny}},
		// No pod is replaced while an injector is down, and that may run in any namespace.
		{Each: "sidecars", If: "repair.restart", Grant: []permit.Grant{findInjectors}},
		{Each: "sidecars", If: "repair.evict", Grant: []permit.Grant{findInjectors}},
		{Each: "sidecars", If: "namespaceSelector", Grant: []permit.Grant{permit.Any("list", checks.Namespace)}},
	},
	probesAndSteps("workload", "workload"),
	probesAndSteps("selector", permit.Searched),
)

// probesAndSteps returns the rules that both forms of an entry share: for the entries
// that have one key, in the namespaces that another gives.
func probesAndSteps(having, in permit.Key) permit.Table[configKeys] {
	rules := permit.Table[configKeys]{
		{Grant: []permit.Grant{permit.GetNamespace}},
		{On: []permit.Key{"source"}, Grant: []permit.Grant{permit.Get}},
		{On: []permit.Key{"fallbackSource"}, Grant: []permit.Grant{permit.Get}},

		{If: "expect.file", Grant: []permit.Grant{allowExec}},
		{If: "expect.exec", Grant: []permit.Grant{allowExec}},
		{If: "expect.http", Grant: []permit.Grant{allowPortForward}},
		{If: "expect.tls", Grant: []permit.Grant{allowPortForward}},
		{If: "expect.log", Grant: []permit.Grant{permit.Subresource(checks.Pod, "log", "get")}},

		{On: []permit.Key{"repair.touch"}, Grant: []permit.Grant{
			permit.Get, permit.Patch,
			// An absent ConfigMap is created, and RBAC cannot narrow a create to a name.
			permit.IfKind(checks.ConfigMap, permit.ForRepair(permit.Any("create", checks.ConfigMap))),
		}},
		{If: "repair.http", Grant: []permit.Grant{permit.ForRepair(allowPortForward)}},
		{If: "repair.exec", Grant: []permit.Grant{permit.ForRepair(allowExec)}},
		{If: "repair.evict", Grant: []permit.Grant{permit.Evict}},
	}
	for i := range rules {
		rules[i].Each, rules[i].Having, rules[i].In = "sidecars", having, in
	}
	return rules
}

func (c check) Needs(scope checks.Scope) checks.Needs {
	entries := slices.DeleteFunc(slices.Clone(c.sidecars), func(s Sidecar) bool { return s.Selector == "" && !s.namesWorkloadIn(scope) })
	return permissions.Needs(configKeys{Sidecars: entries}, permit.Places{Scope: scope})
}

// ChartRules gives go generate the permissions, to copy into the chart.
func (check) ChartRules(spell permit.Spell) (json.RawMessage, error) {
	return permissions.ChartRules(spell)
}
