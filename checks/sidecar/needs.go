package sidecar

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/backend"
)

// Needs has a twin in the chart, in templates/needs/_sidecar.tpl.
func (c check) Needs(scope checks.Scope) checks.Needs {
	var needs checks.Needs
	for _, entry := range c.sidecars {
		switch {
		case entry.Selector != "":
			needSelected(&needs, entry, scope)
		case entry.namesWorkloadIn(scope):
			needWorkload(&needs, entry, checks.Object(entry.Workload))
		}
	}
	return needs
}

// needSelected adds what an entry with a selector needs.
func needSelected(needs *checks.Needs, entry Sidecar, scope checks.Scope) {
	if entry.NamespaceSelector != "" {
		needs.List(metav1.NamespaceAll, checks.Namespace)
	}
	for _, namespace := range scope.Searched() {
		needs.Searches = append(needs.Searches, checks.Object{Kind: checks.Pod, Namespace: namespace})
		// A selected pod may belong to any workload, to which its ReplicaSet leads.
		needs.Read(checks.Object{Kind: checks.ReplicaSet, Namespace: namespace})
		for _, kind := range checks.WorkloadKinds() {
			needWorkload(needs, entry, checks.Object{Kind: kind, Namespace: namespace})
		}
	}
}

// needWorkload adds what an entry needs for the pods of one workload, or of all of a kind.
func needWorkload(needs *checks.Needs, entry Sidecar, workload checks.Object) {
	backend.NeedWorkload(needs, workload)
	needs.Read(checks.NamespaceObject(workload.Namespace))
	// The pod itself shows an injected sidecar's mounts; the template does not.
	needs.Read(workload.Sibling(checks.Pod, ""))
	if entry.Source != nil {
		needs.Read(entry.Source.In(workload.Namespace))
	}
	if entry.FallbackSource != nil {
		needs.Read(entry.FallbackSource.In(workload.Namespace))
	}
	for _, probe := range entry.Expect {
		needProbe(needs, probe, workload.Namespace)
	}
	for _, step := range entry.Repair {
		needStep(needs, step, workload)
	}
}

func needProbe(needs *checks.Needs, probe Probe, namespace string) {
	const forRepair = false
	switch {
	case probe.File != "" || len(probe.Exec) > 0:
		needStream(needs, "exec", namespace, forRepair)
	case probe.HTTP != nil || probe.TLS != nil:
		needStream(needs, "portforward", namespace, forRepair)
	case probe.Log != nil:
		needs.OnPods("get", "log", namespace, forRepair)
	}
}

func needStep(needs *checks.Needs, step Step, workload checks.Object) {
	const forRepair = true
	switch {
	case step.Touch != nil:
		touched := step.Touch.In(workload.Namespace)
		needs.Read(touched)
		needs.Write("patch", touched)
		if touched.Kind == checks.ConfigMap {
			// An absent ConfigMap is created, and RBAC cannot narrow a create to one name.
			needs.Write("create", touched.Sibling(checks.ConfigMap, ""))
		}
	case step.HTTP != nil:
		needStream(needs, "portforward", workload.Namespace, forRepair)
	case len(step.Exec) > 0:
		needStream(needs, "exec", workload.Namespace, forRepair)
	case step.Evict != nil:
		needs.OnPods("create", "eviction", workload.Namespace, forRepair)
		// Events say why an evicted pod's replacement does not start, and whether a waiting restart was reported.
		needs.Write("list", workload.Sibling(checks.Event, ""))
		needs.Restarts = true
		needInjectors(needs)
	case step.Restart != nil:
		needs.Roll(workload)
		needInjectors(needs)
	}
}

// needStream adds both verbs of a stream into a pod: a WebSocket is opened with GET, and SPDY with POST.
func needStream(needs *checks.Needs, subresource, namespace string, forRepair bool) {
	needs.OnPods("get", subresource, namespace, forRepair)
	needs.OnPods("create", subresource, namespace, forRepair)
}

// needInjectors spans the cluster: no pod is replaced while an injector is down, and that may run in any namespace.
func needInjectors(needs *checks.Needs) {
	needs.List(metav1.NamespaceAll, checks.MutatingWebhooks)
	needs.Searches = append(needs.Searches, checks.Object{Kind: checks.MutatingWebhooks})
	backend.NeedEndpoints(needs, metav1.NamespaceAll)
}
