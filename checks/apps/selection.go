package apps

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
	"github.com/driftmend/driftmend/checks/internal/selectors"
)

// Selection is a workload with the unfinished pods that may be its own. Where
// the selectors of Deployments overlap it holds the others' pods too, since only
// their ReplicaSets say who owns them.
type Selection struct {
	Workload *Workload
	Pods     []*Pod
}

// HasOwnPod reports whether some pod that is not terminating is the workload's
// own. If it is false, only the Rollout can tell.
func (s Selection) HasOwnPod() bool {
	w := s.Workload
	return slices.ContainsFunc(s.Pods, func(pod *Pod) bool {
		// The name alone could be that of a deleted Deployment whose pods remain. Its
		// successor's status would not count those.
		return !pod.Terminating && (pod.owner == w.UID || pod.deployment == w.Name && w.reportsPods)
	})
}

// Select reads the pods of several workloads of one namespace, in few requests and without their revisions.
// It returns a Selection for each, in order.
func Select(ctx context.Context, cluster checks.Cluster, workloads []*Workload) ([]Selection, error) {
	all := make([]Selection, len(workloads))
	var (
		toRead     []*Workload
		selections []*Selection
	)
	for i, workload := range workloads {
		// An owner comes with its pods.
		if all[i] = (Selection{workload, workload.pods}); !workload.Kind.IsOwner() {
			toRead, selections = append(toRead, workload), append(selections, &all[i])
		}
	}
	return all, readPods(ctx, cluster, toRead, selections)
}

func readPods(ctx context.Context, cluster checks.Cluster, workloads []*Workload, selections []*Selection) error {
	for _, list := range mergeSelectors(workloads) {
		specs := map[sample]*Template{}
		add := func(pod *corev1.Pod, owner *metav1.OwnerReference) {
			for _, i := range likelyOwners(pod, workloads, list.Matching(pod.Labels)) {
				w := workloads[i]
				if owner.UID != w.UID && checks.Kind(owner.Kind) != w.Kind.HistoryKind() {
					continue
				}
				// Only the first of the pods that are alike comes with its spec. It speaks for
				// the others even if it has finished, as one that a node evicted has.
				alike := sample{w, VariantOf(pod)}
				if len(pod.Spec.Containers) > 0 {
					specs[alike] = w.ownSpec(pod)
				}
				if !podinfo.Finished(pod) {
					summary := NewPod(pod)
					summary.OwnSpec = specs[alike]
					selections[i].Pods = append(selections[i].Pods, summary)
				}
			}
		}
		if err := eachControlledPod(ctx, cluster, workloads[0].Namespace, list.Selector, add); err != nil {
			return err
		}
	}
	return nil
}

// likelyOwners narrows the indexes of the workloads whose selectors match a pod. Each holds a copy of the pod,
// so where many overlap, the name of its ReplicaSet must decide.
func likelyOwners(pod *corev1.Pod, workloads []*Workload, matching []int) []int {
	const maxOverlap = 16
	if len(matching) <= maxOverlap {
		return matching
	}
	likely, _ := LikelyWorkload(pod)
	return slices.DeleteFunc(matching, func(i int) bool { return workloads[i].Object != likely })
}

// sample stands for those pods of a workload that have the same spec.
type sample struct {
	workload *Workload
	variant  Variant
}

// Variant is what pods with the same spec have in common. A pod that missed an injection has fewer containers.
type Variant struct {
	owner      types.UID
	revision   string
	containers int
}

// VariantOf needs only a pod's metadata and status.
func VariantOf(pod *corev1.Pod) Variant {
	return Variant{
		owner:      ptr.Deref(metav1.GetControllerOfNoCopy(pod), metav1.OwnerReference{}).UID,
		revision:   pod.Labels[appsv1.ControllerRevisionHashLabelKey],
		containers: len(pod.Status.InitContainerStatuses) + len(pod.Status.ContainerStatuses),
	}
}

// ownSpec returns a pod's spec if that refers to other sources than the workload's template, and else nil.
func (w *Workload) ownSpec(pod *corev1.Pod) *Template {
	podinfo.UndoRedirects(pod)
	if slices.Equal(podinfo.Sources(&pod.Spec), w.sources) {
		return nil
	}
	return new(NewTemplate(corev1.PodTemplateSpec{Spec: pod.Spec}))
}

func listAllPods(ctx context.Context, cluster checks.Cluster, namespace string) (pods []*Pod, err error) {
	err = eachControlledPod(ctx, cluster, namespace, "", func(pod *corev1.Pod, _ *metav1.OwnerReference) {
		if !podinfo.Finished(pod) {
			pods = append(pods, NewPod(pod))
		}
	})
	return pods, err
}

// eachControlledPod leaves out pods that have no controller.
func eachControlledPod(
	ctx context.Context, cluster checks.Cluster, namespace, selector string,
	each func(*corev1.Pod, *metav1.OwnerReference),
) error {
	query := checks.Query{Kind: checks.Pod, Namespace: namespace, Labels: selector, StatusOnly: true, SampleSpecs: true}
	return checks.List(ctx, cluster, query, func(pod *corev1.Pod) {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
			each(pod, owner)
		}
	})
}

func mergeSelectors(workloads []*Workload) []selectors.List {
	all := make([]*metav1.LabelSelector, len(workloads))
	for i, workload := range workloads {
		all[i] = workload.selector
	}
	return selectors.Merge(all)
}

// podIndex holds pods by the UID of their controller.
type podIndex struct {
	byOwner map[types.UID][]*Pod
	// terminating holds terminating pods by the name of their Deployment too, since
	// a ReplicaSet can be deleted while its pods still run.
	terminating map[string][]*Pod
}

func indexPods(pods []*Pod) podIndex {
	index := podIndex{byOwner: map[types.UID][]*Pod{}, terminating: map[string][]*Pod{}}
	for _, pod := range pods {
		index.byOwner[pod.owner] = append(index.byOwner[pod.owner], pod)
		if pod.Terminating && pod.deployment != "" {
			index.terminating[pod.deployment] = append(index.terminating[pod.deployment], pod)
		}
	}
	return index
}
