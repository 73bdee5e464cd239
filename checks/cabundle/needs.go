package cabundle

import (
	"encoding/json"
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/permit"
)

// configKeys is the part of the config that the permissions depend on.
type configKeys struct {
	Bundles     []Bundle `json:"caBundles"`
	Audit       bool     `json:"audit"`
	CertManager bool     `json:"compat.certManager"`
}

// sourceKeys name a bundle's source, in the order in which Bundle.source prefers them.
var sourceKeys = []permit.Key{"secret", "servedBy", "ca"}

var permissions = permit.Table[configKeys]{
	{Each: "caBundles", On: []permit.Key{"target"}, Grant: []permit.Grant{permit.Get, permit.Patch}},
	{Each: "caBundles", On: []permit.Key{"ca"}, Grant: []permit.Grant{permit.Get}},
	// Only the holder knows its Service. That is most often beside the source, and else in a listed namespace.
	{Each: "caBundles", On: sourceKeys, Grant: []permit.Grant{permit.Get, backend.FindEndpoints}},
	{Each: "caBundles", On: []permit.Key{permit.Listed}, Grant: []permit.Grant{backend.FindEndpoints}},
	// A CA often lies in a namespace of its own, which says nothing of where the Service is.
	{Each: "caBundles", If: "ca", On: []permit.Key{permit.Searched}, Grant: []permit.Grant{backend.FindEndpoints}},
	{Each: "caBundles", On: []permit.Key{"servedBy"}, Grant: []permit.Grant{permit.Follow, permit.Any("get", checks.Pod)}},
	// A stale endpoint leads to its pod, and through the pod's owners to a workload that the config does not name.
	{Each: "caBundles", If: "restartStale", On: sourceKeys, Grant: []permit.Grant{permit.Any("get", checks.Pod, checks.ReplicaSet), permit.RollAny}},
	// RBAC cannot narrow a creation to one name.
	{Each: "caBundles", If: "issue", On: []permit.Key{"secret"}, Grant: []permit.Grant{permit.Patch, permit.ForRepair(permit.Any("create", checks.Secret))}},
	// Before a renewal, every holder is looked at for whether it would break, and the pods for which Secret they serve.
	{Each: "caBundles", If: "issue", Grant: []permit.Grant{permit.ForRepair(permit.Any("list", checks.HolderKinds()...))}},
	{Each: "caBundles", If: "issue", On: []permit.Key{"secret"}, Grant: []permit.Grant{permit.Any("get", checks.Pod)}},

	{If: "audit", Grant: []permit.Grant{permit.Any("list", checks.HolderKinds()...)}},
	{If: "audit", On: []permit.Key{permit.Searched}, Grant: []permit.Grant{backend.FindEndpoints, permit.Any("get", checks.Pod)}},
	// The labels of our own namespace show which webhooks could keep our pod from starting.
	{If: "audit", On: []permit.Key{permit.Own}, Grant: []permit.Grant{permit.GetNamed(checks.Namespace)}},
	// Those of other namespaces show which webhooks could deadlock.
	{If: "audit", On: []permit.Key{permit.Unconfined}, Grant: []permit.Grant{permit.Any("get", checks.Namespace)}},

	{If: "compat.certManager", Grant: []permit.Grant{permit.Any("list", checks.HolderKinds()...), permit.ForRepair(permit.Any("patch", checks.HolderKinds()...))}},
	{If: "compat.certManager", On: []permit.Key{permit.Searched}, Grant: []permit.Grant{backend.FindEndpoints, permit.Any("get", checks.Certificate, checks.Secret)}},
}

func (c check) Needs(scope checks.Scope) checks.Needs {
	bundles := slices.DeleteFunc(slices.Clone(c.Bundles), func(b Bundle) bool { return !b.mayBeIn(scope) })
	return permissions.Needs(configKeys{Bundles: bundles, Audit: c.Audit, CertManager: c.CertManager}, permit.Places{Scope: scope, Own: c.OwnNamespace})
}

// ChartRules gives go generate the permissions, to copy into the chart.
func (check) ChartRules(spell permit.Spell) (json.RawMessage, error) {
	return permissions.ChartRules(spell)
}
