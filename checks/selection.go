package checks

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks/internal/podinfo"
	"github.com/driftmend/driftmend/checks/internal/selectors"
)

// Selection is a workload with the unfinished pods that may be its own. Where
// the selectors of Deployments overlap it holds the others' pods too, since only
// their ReplicaSets say who owns them.
type Selection struct {
	Workload *Workload
	Pods     []*Replica
}

// HasOwnPod reports whether some pod that is not terminating is the workload's
// own. If it is false, only the Rollout can tell.
func (s Selection) HasOwnPod() bool {
	w := s.Workload
	return slices.ContainsFunc(s.Pods, func(pod *Replica) bool {
		// The name alone could be that of a deleted Deployment whose pods remain. Its
		// successor's status would not count those.
		return !pod.Terminating && (pod.owner == w.UID || pod.deployment == w.Name && w.reportsPods)
	})
}

// listPods returns the pods that may belong to each of workloads, which share a namespace.
func listPods(ctx context.Context, cluster Cluster, workloads []*Workload) ([][]*Replica, error) {
	pods := make([][]*Replica, len(workloads))
	for _, list := range mergeSelectors(workloads) {
		specs := map[alikePods]*Template{}
		err := eachControlledPod(ctx, cluster, workloads[0].Namespace, list.Selector, func(pod *corev1.Pod, owner *metav1.OwnerReference) {
			for _, i := range list.Matching(pod.Labels) {
				w := workloads[i]
				if owner.UID != w.UID && Kind(owner.Kind) != historyKind(w.Kind) {
					continue
				}
				// Only the first of the pods that are alike comes with its spec. It speaks for
				// the others even if it has finished, as one that a node evicted has.
				alike := alikePods{i, owner.UID, pod.Labels[appsv1.ControllerRevisionHashLabelKey], len(pod.Status.InitContainerStatuses) + len(pod.Status.ContainerStatuses)}
				if len(pod.Spec.Containers) > 0 {
					specs[alike] = w.ownSpec(pod)
				}
				if !podinfo.Finished(pod) {
					replica := NewReplica(pod)
					replica.OwnSpec, pods[i] = specs[alike], append(pods[i], replica)
				}
			}
		})
		if err != nil {
			return pods, err
		}
	}
	return pods, nil
}

// alikePods are those of one workload for which Query.SampleSpecs promises one spec.
type alikePods struct {
	workload   int
	owner      types.UID
	revision   string
	containers int
}

// ownSpec returns a pod's spec if that refers to other sources than the workload's template, and else nil.
func (w *Workload) ownSpec(pod *corev1.Pod) *Template {
	sources := podinfo.Sources(&pod.Spec)
	if len(sources) == len(w.sources) && !slices.ContainsFunc(sources, func(source podinfo.Source) bool { return !slices.Contains(w.sources, source) }) {
		return nil
	}
	return new(NewTemplate(corev1.PodTemplateSpec{Spec: pod.Spec}))
}

func listAllPods(ctx context.Context, cluster Cluster, namespace string) (pods []*Replica, err error) {
	err = eachControlledPod(ctx, cluster, namespace, "", func(pod *corev1.Pod, _ *metav1.OwnerReference) {
		if !podinfo.Finished(pod) {
			pods = append(pods, NewReplica(pod))
		}
	})
	return pods, err
}

// eachControlledPod leaves out pods that have no controller.
func eachControlledPod(ctx context.Context, cluster Cluster, namespace, selector string, each func(*corev1.Pod, *metav1.OwnerReference)) error {
	return List(ctx, cluster, Query{Kind: Pod, Namespace: namespace, Labels: selector, StatusOnly: true, SampleSpecs: true}, func(pod *corev1.Pod) {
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
	byOwner map[types.UID][]*Replica
	// terminating holds terminating pods by the name of their Deployment too, since
	// a ReplicaSet can be deleted while its pods still run.
	terminating map[string][]*Replica
}

func indexPods(pods []*Replica) podIndex {
	index := podIndex{byOwner: map[types.UID][]*Replica{}, terminating: map[string][]*Replica{}}
	for _, pod := range pods {
		index.byOwner[pod.owner] = append(index.byOwner[pod.owner], pod)
		if pod.Terminating && pod.deployment != "" {
			index.terminating[pod.deployment] = append(index.terminating[pod.deployment], pod)
		}
	}
	return index
}
