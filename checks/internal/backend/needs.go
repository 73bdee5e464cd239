package backend

import "github.com/driftmend/driftmend/checks"

// NeedEndpoints adds the permissions to find the endpoints of any Service in the namespaces.
func NeedEndpoints(needs *checks.Needs, namespaces ...string) {
	for _, namespace := range namespaces {
		needs.Read(checks.Object{Kind: checks.Service, Namespace: namespace})
		needs.List(namespace, checks.EndpointSlice)
	}
}

// NeedWorkload adds the permissions to follow a workload, and asks to be told when it is created or edited.
func NeedWorkload(needs *checks.Needs, workload checks.Object) {
	needs.Follow(workload)
	needs.Searches = append(needs.Searches, workload)
	if workload.Kind == checks.ArgoRollout {
		// Its template may be in any Deployment beside it.
		needs.Searches = append(needs.Searches, workload.Sibling(checks.Deployment, ""))
	}
}
