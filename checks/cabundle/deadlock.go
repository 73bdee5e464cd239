package cabundle

import (
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/internal/memo"
	"github.com/driftmend/driftmend/checks/kubectl"
	"github.com/driftmend/driftmend/checks/prose"
)

var (
	pods   = corev1.Resource("pods")
	jobs   = batchv1.Resource("jobs")
	leases = coordinationv1.Resource("leases")
	// ownLabels are those of driftmend's pod that a webhook could exempt.
	ownLabels = labels.Set{"app.kubernetes.io/name": "driftmend"}
)

// lockout is a request that a cluster's recovery needs, and that a webhook refuses while it is down.
type lockout struct {
	namespace string
	// harm completes "it fails closed on".
	harm string
}

// deadlocks holds what the searches of one observation share.
type deadlocks struct {
	*reader
	namespaces memo.Cache[string, labels.Set]
	// These hold the fail-closed webhooks that a new pod must pass.
	podGuardsByNamespace memo.Cache[string, []holder.Entry]
	podGuardsByService   memo.Cache[backend.Service, []holder.Entry]
}

// deadlockSearch finds the lockouts of one webhook. What cannot be read raises no alarm, and is noted in doubts.
type deadlockSearch struct {
	*deadlocks
	doubts []string
}

// warnOfDeadlock warns of a webhook that works now and, once it is down, would keep the cluster from bringing it back.
func (d *deadlocks) warnOfDeadlock(ctx context.Context, finding checks.Finding, e holder.Entry) checks.Finding {
	if !d.Audit || !mayLockOut(e) {
		return finding
	}
	search, reason := deadlockSearch{deadlocks: d}, ReasonCouldDeadlock
	found := slices.Concat(search.ownPods(ctx, e), search.systemRequests(ctx, e))
	if len(found) == 0 {
		reason = ReasonBlocksDriftmend
	}
	found = append(found, search.driftmendsPod(ctx, e)...)
	if len(found) > 0 && len(e.Webhook.MatchConditions) > 0 {
		found, search.doubts = nil, []string{"its matchConditions were not evaluated"}
	}
	if len(search.doubts) > 0 {
		finding.Evidence = prose.Clauses(finding.Evidence, "a deadlock was not ruled out: "+search.doubts[0])
	}
	switch {
	case len(found) == 0:
		return finding
	case finding.Status == checks.Warning && finding.Reason != ReasonNotSeenLive:
		finding.Message = prose.Clauses(finding.Message, describeLockouts(found))
		finding.Hint = prose.Clauses(finding.Hint, exemption(finding.Object, e, found))
		return finding
	}
	finding = finding.With(checks.Warning, reason, describeLockouts(found)).WithHint(exemption(finding.Object, e, found))
	finding.Advisory = true
	return finding
}

// explainDeadlock tells of a webhook that has no pod at all whether it is what keeps new ones from being created.
func (d *deadlocks) explainDeadlock(
	ctx context.Context, finding checks.Finding, e holder.Entry, b backend.Backend,
) checks.Finding {
	if !d.Audit || !mayLockOut(e) || len(b.Unready) > 0 {
		return finding
	}
	search := deadlockSearch{deadlocks: d}
	switch found, selector := search.ownPods(ctx, e), e.Webhook.ObjectSelector; {
	case len(found) == 0:
	case len(e.Webhook.MatchConditions) > 0 || selector != nil && selector.Size() > 0:
		// With no pod to go by, its labels are known only as far as the Service selects them.
		finding.Hint += ". If the Events of their workload say that a webhook refuses them, that is a deadlock: " +
			exemption(finding.Object, e, found)
	default:
		finding.Message = prose.Clauses(finding.Message, describeLockouts(found))
		finding.Hint = exemption(finding.Object, e, found) + " ; then " + finding.Hint
	}
	return finding
}

func mayLockOut(e holder.Entry) bool {
	return e.Webhook != nil && e.Inapplicable == "" && e.FailsClosed()
}

// ownPods finds the shortest cycle: e's pods need a webhook, whose pods need another, and so on back to e.
func (s *deadlockSearch) ownPods(ctx context.Context, e holder.Entry) []lockout {
	if s.guardsPodsOf(ctx, e, e.Service) {
		return []lockout{{e.Service.Namespace, "its own pods, so once they are all gone, none can be created"}}
	}
	if !hasRuleForPods(e) {
		return nil
	}
	seen := map[backend.Service]bool{e.Service: true}
	for queue := [][]holder.Entry{{e}}; len(queue) > 0; queue = queue[1:] {
		path := queue[0]
		last := path[len(path)-1]
		if len(path) > 1 && s.guardsPodsOf(ctx, e, last.Service) {
			harm := "the pods of"
			for _, other := range slices.Backward(path[1:]) {
				harm += fmt.Sprintf(" the webhook %s, which fails closed on the pods of", other.Part)
			}
			return []lockout{{last.Service.Namespace, harm + " this one, so once all of those are gone, none can be created"}}
		}
		for _, guard := range s.guardsOfPods(ctx, last.Service) {
			if !seen[guard.Service] {
				seen[guard.Service], queue = true, append(queue, append(slices.Clip(path), guard))
			}
		}
	}
	return nil
}

func hasRuleForPods(e holder.Entry) bool {
	return e.HasRuleFor(admissionv1.Create, holder.Creation{Resource: pods, Namespace: e.Service.Namespace})
}

// guardsOfPods returns the webhooks in scope without which the pods of a Service cannot be created.
func (s *deadlockSearch) guardsOfPods(ctx context.Context, service backend.Service) []holder.Entry {
	inNamespace, err := s.podGuardsByNamespace.Get(service.Namespace, func() (guards []holder.Entry, err error) {
		holders, err := s.listAll(ctx, checks.MutatingWebhooks, checks.ValidatingWebhooks)
		for _, h := range holders {
			for _, e := range h.Entries {
				if mayLockOut(e) && len(e.Webhook.MatchConditions) == 0 && s.env.Scope.Searches(e.Service.Namespace) &&
					s.guardsIn(ctx, e, admissionv1.Create, pods, service.Namespace) {
					guards = append(guards, e)
				}
			}
		}
		return guards, err
	})
	s.doubt(err)
	return s.podGuardsByService.Value(service, func() []holder.Entry {
		return slices.DeleteFunc(slices.Clone(inNamespace), func(e holder.Entry) bool {
			return !s.selectsPodsOf(ctx, e, service)
		})
	})
}

func (s *deadlockSearch) guardsPodsOf(ctx context.Context, e holder.Entry, service backend.Service) bool {
	return s.guardsIn(ctx, e, admissionv1.Create, pods, service.Namespace) && s.selectsPodsOf(ctx, e, service)
}

func (s *deadlockSearch) selectsPodsOf(ctx context.Context, e holder.Entry, service backend.Service) bool {
	podLabels, err := s.backends.PodLabels(ctx, service)
	s.doubt(err)
	return len(podLabels) > 0 && e.SelectsObject(podLabels)
}

// systemRequests goes by objects with no labels, so a webhook that objects opt in to is not counted.
func (s *deadlockSearch) systemRequests(ctx context.Context, e holder.Entry) (found []lockout) {
	if !e.SelectsObject(nil) {
		return nil
	}
	if s.guardsIn(ctx, e, admissionv1.Create, pods, metav1.NamespaceSystem) {
		found = append(found, lockout{
			metav1.NamespaceSystem,
			"the pods of kube-system, so while it is down, the pods of DNS and of the network plugin cannot be created",
		})
	}
	if s.guardsIn(ctx, e, admissionv1.Update, leases, corev1.NamespaceNodeLease) {
		found = append(found, lockout{
			corev1.NamespaceNodeLease, "the nodes' Leases, so while it is down, every node turns NotReady",
		})
	}
	return found
}

func (s *deadlockSearch) driftmendsPod(ctx context.Context, e holder.Entry) []lockout {
	if s.OwnNamespace == "" || !e.SelectsObject(ownLabels) ||
		!s.guardsIn(ctx, e, admissionv1.Create, pods, s.OwnNamespace) &&
			!s.guardsIn(ctx, e, admissionv1.Create, jobs, s.OwnNamespace) {
		return nil
	}
	return []lockout{{
		s.OwnNamespace,
		"new pods in namespace " + s.OwnNamespace + ": if it breaks, driftmend's own pod cannot start to repair it",
	}}
}

// guardsIn reports whether a webhook's rules and namespaceSelector take in an operation in a namespace that exists.
func (s *deadlockSearch) guardsIn(
	ctx context.Context, e holder.Entry,
	operation admissionv1.OperationType, resource schema.GroupResource, namespace string,
) bool {
	if !e.HasRuleFor(operation, holder.Creation{Resource: resource, Namespace: namespace}) {
		return false
	}
	// Only driftmend's own namespace may be absent.
	if namespace != s.OwnNamespace && e.SelectsNamespacesByName() {
		return e.SelectsNamespace(labels.Set{corev1.LabelMetadataName: namespace})
	}
	namespaceLabels, err := s.namespaces.Get(namespace, func() (labels.Set, error) {
		return holder.NamespaceLabels(ctx, s.env.Cluster, namespace)
	})
	switch {
	case apierrors.IsNotFound(err):
		return false
	case err != nil && !e.SelectsNamespacesByName():
		s.doubt(err)
		return false
	}
	return e.SelectsNamespace(namespaceLabels)
}

func (s *deadlockSearch) doubt(err error) {
	if err != nil {
		s.doubts = append(s.doubts, err.Error())
	}
}

func describeLockouts(found []lockout) string {
	var clauses []string
	for _, l := range found {
		clauses = append(clauses, "on "+l.harm)
	}
	return "it fails closed " + prose.Clauses(clauses...)
}

// exemption returns the command that takes the lockouts' namespaces out of a webhook's namespaceSelector.
func exemption(configuration checks.Object, e holder.Entry, found []lockout) string {
	var namespaces []string
	for _, l := range found {
		namespaces = append(namespaces, l.namespace)
	}
	slices.Sort(namespaces)
	namespaces = slices.Compact(namespaces)
	selector := e.Webhook.NamespaceSelector.DeepCopy()
	if selector == nil {
		selector = &metav1.LabelSelector{}
	}
	selector.MatchExpressions = append(selector.MatchExpressions,
		metav1.LabelSelectorRequirement{
			Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: namespaces,
		})
	return fmt.Sprintf("exempt %s, here and in the chart or manifest that the webhook comes from: %s",
		prose.List(namespaces),
		kubectl.PatchWebhooks(configuration, kubectl.WebhookChange{Name: e.Part, NamespaceSelector: selector}))
}
