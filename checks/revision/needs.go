package revision

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
)

// Needs has a twin in the chart, in templates/needs/_revision.tpl.
func (c check) Needs(scope checks.Scope) checks.Needs {
	var needs checks.Needs
	for _, namespace := range scope.Searched() {
		// Any workload may opt in, and may use any Secret or ConfigMap beside it.
		needs.Read(checks.Object{Kind: checks.Secret, Namespace: namespace})
		needs.Read(checks.Object{Kind: checks.ConfigMap, Namespace: namespace})
		for _, kind := range checks.WorkloadKinds() {
			workloads := checks.Object{Kind: kind, Namespace: namespace}
			needs.List(namespace, kind)
			needs.Roll(workloads)
			needs.Searches = append(needs.Searches, workloads)
		}
		needs.Read(checks.Object{Kind: checks.ProviderClass, Namespace: namespace})
		needs.List(namespace, checks.MountStatus)
		c.Fallback.AddNeeds(&needs, namespace)
		if scope.Pods != "" {
			needs.Searches = append(needs.Searches, checks.Object{Kind: checks.AnyOwner, Namespace: namespace})
		}
		if c.Reloader {
			// Reloader starts Jobs anew. They are listed to say that driftmend does not.
			needs.List(namespace, checks.CronJob, checks.Job)
		}
	}
	// A config that lists namespaces does without these two, which are not worth a ClusterRole.
	if scope.IsClusterWide() {
		// Only a Node says that it is down, which explains a rollout that stands still.
		needs.Read(checks.Object{Kind: checks.Node})
		// One list spares a request for each namespace.
		needs.List(metav1.NamespaceAll, checks.Namespace)
	}
	return needs
}
