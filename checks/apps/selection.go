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
	// Err is set, in the place of Pods, if those do not fit into the namespace's share.
	Err error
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
func (s *Snapshot) Select(ctx context.Context, workloads []*Workload) ([]Selection, error) {
	all := make([]Selection, len(workloads))
	var (
		toRead     []*Workload
		selections []*Selection
	)
	for i, workload := range workloads {
		// An owner comes with its pods.
		if all[i] = (Selection{Workload: workload, Pods: workload.pods}); !workload.Kind.IsOwner() {
			toRead, selections = append(toRead, workload), append(selections, &all[i])
		}
	}
	return all, s.readPods(ctx, toRead, selections)
}

func (s *Snapshot) readPods(ctx context.Context, workloads []*Workload, selections []*Selection) error {
	samplers := make([]podSampler, len(workloads))
	for _, list := range mergeSelectors(workloads) {
		add := func(pod *corev1.Pod, owner *metav1.OwnerReference) {
			for _, i := range likelyOwners(pod, workloads, list.Matching(pod.Labels)) {
				w := workloads[i]
				if selections[i].Err != nil || owner.UID != w.UID && checks.Kind(owner.Kind) != w.Kind.HistoryKind() {
					continue
				}
				if summary := samplers[i].summarise(w, pod); summary != nil {
					selections[i].Pods = append(selections[i].Pods, summary)
				}
				if !s.read.take(w.Namespace, reading{checks.Pod, w.UID}, samplers[i].bytes) {
					selections[i].Pods, selections[i].Err, samplers[i] = nil, errShareTaken, podSampler{}
				}
			}
		}
		if err := eachControlledPod(ctx, s.cluster, workloads[0].Namespace, list.Selector, add); err != nil {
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

// podSampler summarises the pods of one workload.
type podSampler struct {
	podTally
	ownSpecs map[Variant]*Template
}

// summarise returns nil for a pod that has finished.
func (p *podSampler) summarise(w *Workload, pod *corev1.Pod) *Pod {
	// Only the first of the pods that are alike on a page comes with its spec. It speaks for
	// the others even if it has finished, as one that a node evicted has.
	variant := VariantOf(pod)
	if len(pod.Spec.Containers) > 0 {
		p.sample(variant, w.ownSpec(pod))
	}
	if podinfo.Finished(pod) {
		return nil
	}
	summary := NewPod(pod)
	summary.OwnSpec = p.ownSpecs[variant]
	p.add(summary)
	return summary
}

func (p *podSampler) sample(variant Variant, spec *Template) {
	switch known := p.ownSpecs[variant]; {
	case spec == nil:
		delete(p.ownSpecs, variant)
	case known == nil || known.digest() != spec.digest():
		if p.ownSpecs == nil {
			p.ownSpecs = map[Variant]*Template{}
		}
		p.ownSpecs[variant] = spec
		p.addSpec(spec)
	}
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
	return new(NewTemplate(corev1.PodTemplateSpec{Spec: referencesOnly(&pod.Spec)}))
}

func (s *Snapshot) listAllPods(ctx context.Context, namespace string) (pods []*Pod, err error) {
	tally, fits := podTally{}, true
	err = eachControlledPod(ctx, s.cluster, namespace, "", func(pod *corev1.Pod, _ *metav1.OwnerReference) {
		if fits && !podinfo.Finished(pod) {
			pods = append(pods, NewPod(pod))
			tally.add(pods[len(pods)-1])
			fits = s.read.take(namespace, reading{kind: checks.Pod}, tally.bytes)
		}
	})
	if !fits {
		return nil, errShareTaken
	}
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
