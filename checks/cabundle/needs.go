package cabundle

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/backend"
)

// Needs has a twin in the chart, in templates/needs/_ca-bundle.tpl.
func (c check) Needs(scope checks.Scope) checks.Needs {
	var needs checks.Needs
	for _, bundle := range c.Bundles {
		if bundle.mayBeIn(scope) {
			needBundle(&needs, bundle, scope)
		}
	}
	if c.Audit {
		needAudit(&needs, c.OwnNamespace, scope)
	}
	if c.CertManager {
		needCertManager(&needs, scope)
	}
	return needs
}

func needBundle(needs *checks.Needs, bundle Bundle, scope checks.Scope) {
	target, source := checks.Object(bundle.Target), bundle.source()
	pods := source.Sibling(checks.Pod, "")
	needs.Read(target)
	needs.Write("patch", target)
	needs.Read(source)
	needs.Searches = append(needs.Searches, target)
	needs.Urgent = true

	// Only the holder knows its Service. That is most often beside the source, and else in a listed namespace.
	backend.NeedEndpoints(needs, source.Namespace)
	for _, namespace := range scope.Namespaces {
		if !scope.Excludes(namespace) {
			backend.NeedEndpoints(needs, namespace)
		}
	}
	if bundle.CA != nil {
		needs.Read(checks.Object(*bundle.CA))
		// A CA often lies in a namespace of its own, which says nothing of where the Service is.
		backend.NeedEndpoints(needs, scope.Searched()...)
	}
	if bundle.ServedBy != nil {
		backend.NeedWorkload(needs, source)
		needs.Read(pods)
	}
	if bundle.RestartStale {
		// A stale endpoint leads to its pod, and the pod's owners lead to a workload that the config does not name.
		needs.Read(pods)
		needs.Read(source.Sibling(checks.ReplicaSet, ""))
		for _, kind := range checks.WorkloadKinds() {
			needs.Roll(source.Sibling(kind, ""))
			needs.Searches = append(needs.Searches, source.Sibling(kind, ""))
		}
	}
	if bundle.Issue != nil {
		needs.Write("patch", source)
		// RBAC cannot narrow a create to one name.
		needs.Write("create", source.Sibling(checks.Secret, ""))
		// A renewal first checks that no holder would break, and which Secret the pods serve.
		for _, kind := range checks.HolderKinds() {
			needs.Write("list", checks.Object{Kind: kind})
			needs.Searches = append(needs.Searches, checks.Object{Kind: kind})
		}
		needs.Read(pods)
	}
}

func needAudit(needs *checks.Needs, ownNamespace string, scope checks.Scope) {
	needAllHolders(needs)
	for _, namespace := range scope.Searched() {
		backend.NeedEndpoints(needs, namespace)
		needs.Read(checks.Object{Kind: checks.Pod, Namespace: namespace})
	}
	// The labels of our own namespace show which webhooks could keep our pod from starting.
	needs.Read(checks.NamespaceObject(ownNamespace))
	if scope.IsClusterWide() {
		// Those of other namespaces show which webhooks could deadlock.
		needs.Read(checks.Object{Kind: checks.Namespace})
	}
}

func needCertManager(needs *checks.Needs, scope checks.Scope) {
	needAllHolders(needs)
	for _, kind := range checks.HolderKinds() {
		needs.Write("patch", checks.Object{Kind: kind})
	}
	needs.Urgent = true
	for _, namespace := range scope.Searched() {
		backend.NeedEndpoints(needs, namespace)
		needs.Read(checks.Object{Kind: checks.Certificate, Namespace: namespace})
		needs.Read(checks.Object{Kind: checks.Secret, Namespace: namespace})
	}
}

func needAllHolders(needs *checks.Needs) {
	for _, kind := range checks.HolderKinds() {
		needs.List(metav1.NamespaceAll, kind)
		needs.Searches = append(needs.Searches, checks.Object{Kind: kind})
	}
}
