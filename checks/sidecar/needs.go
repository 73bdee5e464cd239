package sidecar

import "github.com/driftmend/driftmend/checks"

func (c check) Needs(scope checks.Scope) checks.Needs {
	var needs checks.Needs
	for _, s := range c.inScope(scope) {
		workload := checks.Object(s.Workload)
		needs.Follow(workload)
		// The pod itself shows an injected sidecar's mounts; the template does not.
		needs.Read(workload.Sibling(checks.Pod, ""))
		for _, ref := range s.sources() {
			needs.Read(ref)
		}
		for _, probe := range s.Expect {
			switch {
			case probe.Log != nil:
				needs.OnPods("get", "log", workload.Namespace, false)
			case probe.HTTP != nil:
				needsStream(&needs, "portforward", workload.Namespace, false)
			default:
				needsStream(&needs, "exec", workload.Namespace, false)
			}
		}
		for _, step := range s.Repair {
			step.addNeeds(&needs, workload)
		}
	}
	return needs
}

func (s Step) addNeeds(needs *checks.Needs, workload checks.Object) {
	switch {
	case s.Touch != nil:
		touched := s.Touch.In(workload.Namespace)
		needs.Read(touched)
		needs.Write("patch", touched)
		if touched.Kind == checks.ConfigMap {
			// RBAC cannot narrow a create to a name.
			needs.Write("create", touched.Sibling(checks.ConfigMap, ""))
		}
	case s.HTTP != nil:
		needsStream(needs, "portforward", workload.Namespace, true)
	case s.Exec != nil:
		needsStream(needs, "exec", workload.Namespace, true)
	case s.Evict != nil:
		needs.OnPods("create", "eviction", workload.Namespace, true)
		needs.Restarts = true
	case s.Restart != nil:
		needs.Roll(workload)
	}
}

// needsStream adds both verbs: a WebSocket is opened with GET, and SPDY with POST.
func needsStream(needs *checks.Needs, subresource, namespace string, forRepair bool) {
	needs.OnPods("get", subresource, namespace, forRepair)
	needs.OnPods("create", subresource, namespace, forRepair)
}
