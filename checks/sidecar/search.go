package sidecar

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/memo"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
)

// errNotSelected says that an entry's selectors leave an object out.
var errNotSelected = errors.New("not selected")

// listedPod is all that is kept of a pod that a selector matches, since there may be many thousands.
type listedPod struct {
	checks.Object
	uid        types.UID
	controller *metav1.OwnerReference
	// err is set for the first pod of a namespace beyond maxListedBytes. Later ones are left out.
	err error
}

// maxListedBytes is a namespace's share for the pods of one selector, each of which counts as at least bytesPerPod.
const maxListedBytes, bytesPerPod = 10_000 * bytesPerPod, 2 << 10

var errTooManyPods = &checks.LimitError{
	Excess: fmt.Sprintf("a sidecar's selector matches more than %d pods of its namespace, and the rest are not looked at",
		maxListedBytes/bytesPerPod),
	Cure: "move some to another namespace",
}

// searches returns the namespaces in which the selectors look for pods. One empty name stands for all.
// A workload in the focus needs no search, and a pod does.
func (o *observer) searches() []string {
	scope := o.env.Scope
	if scope.Focus == nil {
		return scope.Searched()
	}
	namespaces := sets.New[string]()
	for object, wanted := range scope.Focus {
		if wanted && object.Kind == checks.Pod && scope.Searches(object.Namespace) {
			namespaces.Insert(object.Namespace)
		}
	}
	return sets.List(namespaces)
}

// search observes what owns the selected pods of a namespace, and reports the lists that fail.
func (o *observer) search(ctx context.Context, namespace string) searchResult {
	allPods := checks.Object{Kind: checks.Pod, Namespace: namespace}
	result, selected := searchResult{matched: sets.New[int]()}, map[checks.Object]listedPod{}
	var failures []checks.Finding
	for i, s := range o.sidecars {
		if s.Selector == "" {
			continue
		}
		var (
			pods map[checks.Object]listedPod
			err  error
		)
		if o.reads.Do(namespace, func() { pods, err = o.selectedBy(ctx, s, namespace) }); err != nil {
			finding := checks.Finding{Object: allPods, Advice: checks.Advice{Entry: strconv.Itoa(i)}}
			failures = append(failures, finding.Unobserved(err))
		} else if len(pods) > 0 {
			result.matched.Insert(i)
			maps.Copy(selected, pods)
		}
	}
	o.report(failures)
	result.failed = len(failures) > 0

	byNamespaces(slices.Collect(maps.Keys(selected)), func(pod checks.Object) {
		if o.env.Scope.Wants(pod) {
			o.observeOwnerOf(ctx, selected[pod])
		}
	})
	return result
}

// searchResult is what the search of one namespace says about the entries.
type searchResult struct {
	// matched holds the index of each entry that selects a pod there.
	matched sets.Set[int]
	failed  bool
}

// unmatched returns a finding for each entry that selects no pod in any namespace,
// since a misspelt selector would otherwise pass in silence.
func (o *observer) unmatched(results []searchResult) (findings []checks.Finding) {
	if o.env.Scope.Focus != nil || slices.ContainsFunc(results, func(r searchResult) bool { return r.failed }) {
		return nil
	}
	for i, s := range o.sidecars {
		if s.Selector == "" || slices.ContainsFunc(results, func(r searchResult) bool { return r.matched.Has(i) }) {
			continue
		}
		finding := checks.Finding{Object: checks.Object{Kind: checks.Pod}, Advice: checks.Advice{Entry: strconv.Itoa(i)}}
		message := fmt.Sprintf("the selector %q for the sidecar %s matches no pod", s.Selector, s.Container)
		if s.NamespaceSelector != "" {
			message += fmt.Sprintf(" in a namespace that matches %q", s.NamespaceSelector)
		}
		// Under --namespace, the pods may well be elsewhere.
		if s.Optional || len(o.env.Scope.Only) > 0 {
			findings = append(findings, finding.With(checks.Skipped, ReasonNoPods, message))
		} else {
			findings = append(findings, finding.With(checks.Warning, ReasonNoPods, message).
				WithHint("correct the selector or the config's namespaces, or set optional: true if the pods come later"))
		}
	}
	return findings
}

// observeOwnerOf observes the workload that owns a pod, or else the pod itself.
func (o *observer) observeOwnerOf(ctx context.Context, pod listedPod) {
	var (
		owner *apps.Workload
		err   error
	)
	o.reads.Do(pod.Namespace, func() { owner, err = o.ownerOf(ctx, pod) })
	switch {
	case err != nil:
		o.report([]checks.Finding{checks.Finding{Object: pod.Object, UID: pod.uid}.Unobserved(err)})
	case owner == nil:
		o.observeObject(ctx, pod.Object)
	default:
		o.observeObject(ctx, owner.Object)
	}
}

// selectedBy returns the pods of a namespace that both of an entry's selectors match.
func (o *observer) selectedBy(ctx context.Context, s Sidecar, namespace string) (map[checks.Object]listedPod, error) {
	pods, err := o.list(ctx, s.Selector, namespace)
	if err != nil {
		return nil, err
	}
	selected := map[checks.Object]listedPod{}
	for object, pod := range pods {
		if !o.env.Scope.Searches(object.Namespace) {
			continue
		}
		if err := selectsNamespace(ctx, o.env, s.NamespaceSelector, object.Namespace); err == nil {
			selected[object] = pod
		} else if !errors.Is(err, errNotSelected) {
			return nil, err
		}
	}
	return selected, nil
}

// list returns the pods that a selector matches, less those that have finished or are
// terminating. Where the whole cluster is searched, one list serves every namespace.
func (o *observer) list(ctx context.Context, selector Selector, namespace string) (map[checks.Object]listedPod, error) {
	if scope := o.env.Scope; scope.Focus == nil && scope.IsClusterWide() {
		namespace = metav1.NamespaceAll
	}
	query := checks.Query{Kind: checks.Pod, Namespace: namespace, Labels: string(selector), StatusOnly: true}
	return o.lists.Get(query, func() (map[checks.Object]listedPod, error) {
		pods, bytes := map[checks.Object]listedPod{}, map[string]int{}
		return pods, checks.List(ctx, o.env.Cluster, query, func(pod *corev1.Pod) {
			if pod.DeletionTimestamp != nil || podinfo.Finished(pod) || bytes[pod.Namespace] > maxListedBytes {
				return
			}
			listed := listedPod{Object: apps.ObjectOf(pod), uid: pod.UID, controller: metav1.GetControllerOf(pod)}
			if bytes[pod.Namespace] += max(listed.controller.Size(), bytesPerPod); bytes[pod.Namespace] > maxListedBytes {
				listed.err = errTooManyPods
			}
			pods[listed.Object] = listed
		})
	})
}

// ownerOf returns the workload that controls a pod. That is nil for a bare pod, for
// that of a Job or an operator, and for one whose workload has been deleted.
func (o *observer) ownerOf(ctx context.Context, pod listedPod) (owner *apps.Workload, err error) {
	if pod.err != nil {
		return nil, pod.err
	}
	if pod.controller != nil {
		owner, err = o.owners.Get(pod.controller.UID, func() (*apps.Workload, error) {
			meta := metav1.ObjectMeta{
				Namespace: pod.Namespace, Name: pod.Name, OwnerReferences: []metav1.OwnerReference{*pod.controller},
			}
			workload, found, err := apps.In(o.env).Owner(ctx, &corev1.Pod{ObjectMeta: meta})
			if !found {
				workload = nil
			}
			if apierrors.IsNotFound(err) {
				err = nil
			}
			return workload, err
		})
	}
	return owner, err
}

// selectedPod returns errNotSelected unless the selector matches the pod.
func (o *observer) selectedPod(ctx context.Context, selector Selector, object checks.Object) (listedPod, error) {
	pods, err := o.list(ctx, selector, object.Namespace)
	pod, listed := pods[object]
	if err == nil && !listed {
		err = errNotSelected
	}
	return pod, err
}

// selectsWorkload returns errNotSelected unless the selector matches a workload's template
// or one of its pods. A pod may have labels that an injector or an earlier template gave it.
func (o *observer) selectsWorkload(ctx context.Context, selector Selector, rollout apps.Rollout) error {
	if selector.matches(rollout.Workload.Template.Labels) {
		return nil
	}
	for _, pod := range rollout.Live() {
		if _, err := o.selectedPod(ctx, selector, pod.Object); !errors.Is(err, errNotSelected) {
			return err
		}
	}
	return errNotSelected
}

// selectedNamespaces is shared by the checks of one observation.
type selectedNamespaces struct {
	memo.Cache[Selector, sets.Set[string]]
}

// selectsNamespace returns errNotSelected unless the selector is unset, or matches the namespace.
func selectsNamespace(ctx context.Context, env checks.Env, selector Selector, namespace string) error {
	if selector == "" {
		return nil
	}
	shared := checks.Shared(env, func() *selectedNamespaces { return &selectedNamespaces{} })
	names, err := shared.Get(selector, func() (sets.Set[string], error) {
		names := sets.New[string]()
		query := checks.Query{Kind: checks.Namespace, Labels: string(selector)}
		return names, checks.List(ctx, env.Cluster, query, func(n *corev1.Namespace) { names.Insert(n.Name) })
	})
	if err == nil && !names.Has(namespace) {
		return errNotSelected
	}
	return err
}
