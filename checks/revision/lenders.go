package revision

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/workloadkind"
)

// markLenders notes which Deployments lend their template to a Rollout. Under TrackResourceVersion
// those would be labelled although they have no pods, and each label starts a whole update of the Rollout.
func (o *observer) markLenders(ctx context.Context, n *namespace) {
	isDeployment := func(w trackedWorkload) bool { return w.workload.Kind == checks.Deployment }
	// An observation of a few workloads, or a search that failed in part, may not have seen the Rollouts.
	if o.Track == TrackResourceVersion && !n.complete && slices.ContainsFunc(n.tracked, isDeployment) {
		err := o.env.Cluster.List(ctx, checks.Query{Kind: checks.ArgoRollout, Namespace: n.name}, func(item runtime.Object) {
			_, fields := workloadkind.Read(item)
			n.lenders.Insert(checks.Object{Kind: checks.Deployment, Namespace: n.name, Name: fields.TemplateFrom})
		})
		// The roles of an earlier release do not cover Rollouts, which a whole pass reports.
		if err != nil && !apierrors.IsForbidden(err) {
			deployments := slices.DeleteFunc(slices.Clone(n.tracked), func(w trackedWorkload) bool { return !isDeployment(w) })
			n.findings = append(n.findings, unobserved(deployments, err)...)
			n.tracked = slices.DeleteFunc(n.tracked, isDeployment)
		}
	}
	for i, w := range n.tracked {
		n.tracked[i].lendsTemplate = n.lenders.Has(w.workload.Object)
	}
}
