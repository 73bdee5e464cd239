package cabundle

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/backend"
)

// restartStale asks for the workload of the first stale pod to be rolled. Any
// other follows at a later observation.
func (o *observer) restartStale(
	ctx context.Context, finding checks.Finding, secret checks.Object, seen, stale backend.Handshakes,
) checks.Finding {
	workload, err := o.staleWorkload(ctx, secret, seen, stale)
	switch {
	case err != nil:
		finding.Await = propagation
		return finding.WithHint("restart these pods; driftmend cannot find their workload: " + err.Error())
	case workload.Name == "":
		return finding.WithHint("restart these pods by hand: no workload that driftmend may roll owns them")
	}
	finding.Repairs = []checks.Repair{
		{Name: "roll " + workload.String(), Action: checks.Restart{Workload: workload.Object, Inputs: finding.Inputs}},
	}
	finding.Advisory = false
	return finding.WithHint("driftmend fix rolls " + workload.String())
}

// staleWorkload returns one with no name if there is none. Where some pods mount
// the Secret, the others only carry the Service's labels, and are not ours to roll.
func (o *observer) staleWorkload(
	ctx context.Context, secret checks.Object, seen, stale backend.Handshakes,
) (*apps.Workload, error) {
	var all, mounting []*corev1.Pod
	for _, s := range seen.Where(func(h backend.Handshake) bool { return h.Pod.Name != "" }) {
		pod, err := o.backends.Pod(ctx, s.Pod)
		if err != nil {
			return nil, err
		}
		if all = append(all, pod); slices.Contains(mounted(pod, checks.Secret), secret) {
			mounting = append(mounting, pod)
		}
	}
	if len(mounting) > 0 {
		all = mounting
	}
	for _, pod := range all {
		if !slices.ContainsFunc(stale, func(h backend.Handshake) bool { return h.Pod.Name == pod.Name }) {
			continue
		}
		workload, found, err := apps.In(o.env).Owner(ctx, pod)
		if err != nil {
			return nil, err
		}
		if !found || checks.Ignored(workload.Annotations) {
			continue
		}
		namespace, err := apps.In(o.env).Namespaces.Get(ctx, pod.Namespace)
		if err != nil || !checks.Ignored(namespace.Annotations) {
			return workload, err
		}
	}
	return &apps.Workload{}, nil
}

// withRecheck has findings observed again when their pods should have loaded a certificate that has just
// changed. No event shows that a pod has not.
func withRecheck(findings []checks.Finding) []checks.Finding {
	const reloadTime = apps.KubeletRefresh + 5*time.Second
	for i, finding := range findings {
		for _, input := range finding.Inputs {
			if at := input.Changed.Add(reloadTime); at.After(findings[i].RecheckAt) {
				findings[i].RecheckAt = at
			}
		}
	}
	return findings
}
