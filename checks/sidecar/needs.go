package sidecar

import (
	"encoding/json"

	"github.com/driftmend/driftmend/checks"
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

var workloadKey = []permit.Key{"workload"}

var permissions = permit.Table[configKeys]{
	// The pod itself shows an injected sidecar's mounts; the template does not.
	{Each: "sidecars", On: workloadKey, Grant: []permit.Grant{permit.Follow, permit.Any("get", checks.Pod)}},
	{Each: "sidecars", On: []permit.Key{"source"}, In: "workload", Grant: []permit.Grant{permit.Get}},
	{Each: "sidecars", On: []permit.Key{"fallbackSource"}, In: "workload", Grant: []permit.Grant{permit.Get}},

	{Each: "sidecars", If: "expect.file", In: "workload", Grant: []permit.Grant{allowExec}},
	{Each: "sidecars", If: "expect.exec", In: "workload", Grant: []permit.Grant{allowExec}},
	{Each: "sidecars", If: "expect.http", In: "workload", Grant: []permit.Grant{allowPortForward}},
	{Each: "sidecars", If: "expect.log", In: "workload", Grant: []permit.Grant{permit.Subresource(checks.Pod, "log", "get")}},

	{Each: "sidecars", On: []permit.Key{"repair.touch"}, In: "workload", Grant: []permit.Grant{
		permit.Get, permit.Patch,
		// An absent ConfigMap is created, and RBAC cannot narrow a create to a name.
		permit.IfKind(checks.ConfigMap, permit.ForRepair(permit.Any("create", checks.ConfigMap))),
	}},
	{Each: "sidecars", If: "repair.http", In: "workload", Grant: []permit.Grant{permit.ForRepair(allowPortForward)}},
	{Each: "sidecars", If: "repair.exec", In: "workload", Grant: []permit.Grant{permit.ForRepair(allowExec)}},
	{Each: "sidecars", If: "repair.evict", In: "workload", Grant: []permit.Grant{permit.Evict}},
	{Each: "sidecars", If: "repair.restart", On: workloadKey, Grant: []permit.Grant{permit.Roll}},
}

func (c check) Needs(scope checks.Scope) checks.Needs {
	var config configKeys
	for _, s := range c.inScope(scope) {
		config.Sidecars = append(config.Sidecars, s.Sidecar)
	}
	return permissions.Needs(config, permit.Places{Scope: scope})
}

// ChartRules gives go generate the permissions, to copy into the chart.
func (check) ChartRules(spell permit.Spell) (json.RawMessage, error) {
	return permissions.ChartRules(spell)
}
