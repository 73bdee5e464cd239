package cabundle

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/internal/prose"
)

// ownLabels are those of driftmend's pod that a webhook could exempt.
var ownLabels = labels.Set{"app.kubernetes.io/name": "driftmend"}

// warnIfBlocking warns of a sound webhook that, once broken, would refuse the
// very pod that is meant to repair it.
func (o *observer) warnIfBlocking(ctx context.Context, finding checks.Finding, e holder.Entry) checks.Finding {
	guards := func(resource schema.GroupResource) bool {
		return e.Matches(holder.Creation{Resource: resource, Namespace: o.OwnNamespace, Labels: ownLabels})
	}
	if !o.Audit || finding.Status == checks.Warning || !e.FailsClosed() || !guards(corev1.Resource("pods")) && !guards(batchv1.Resource("jobs")) {
		return finding
	}
	namespaceLabels, err := o.namespaces.Get(o.OwnNamespace, func() (labels.Set, error) {
		return holder.NamespaceLabels(ctx, o.env.Cluster, o.OwnNamespace)
	})
	if !e.SelectsNamespace(namespaceLabels) {
		return finding
	}
	if err != nil && !apierrors.IsNotFound(err) {
		finding.Evidence = prose.Clauses(finding.Evidence, "the namespace was judged by its name alone: "+err.Error())
	}
	if len(e.Webhook.MatchConditions) > 0 {
		finding.Evidence = prose.Clauses(finding.Evidence, "its matchConditions were not evaluated")
	}
	finding = finding.With(checks.Warning, ReasonBlocksDriftmend,
		fmt.Sprintf("it fails closed on new pods in namespace %s: if it breaks, driftmend's own pod cannot start to repair it", o.OwnNamespace)).
		WithHint("exempt that namespace in its namespaceSelector, or keep driftmend running with fix --schedule")
	finding.Advisory = true
	return finding
}
