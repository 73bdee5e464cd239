package apps

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
)

// An owner is a workload of a kind that driftmend does not read, such as an operator's own. All that is known of it
// comes from those of its pods that Scope.Pods selects, and it is restarted by evicting them.

// Selected is what Scope.Pods selects.
type Selected struct {
	// Count counts all pods that have not finished.
	Count int
	// Owners leaves out the kinds that driftmend reads, and those that are Refused.
	Owners []*Workload
	// Refused holds why owners are beyond a limit.
	Refused map[checks.Object]error
	// Unowned holds, by namespace, the names of the pods that nothing would make again.
	Unowned map[string][]string
}

// OwnerOf returns a pod's workload, of whichever kind. Jobs, and the nodes that own static pods, are none.
func OwnerOf(pod metav1.Object) (workload checks.Object, found bool) {
	if workload, found = LikelyWorkload(pod); found {
		return workload, true
	}
	owner := ptr.Deref(metav1.GetControllerOfNoCopy(pod), metav1.OwnerReference{})
	kind := checks.OwnerKind(schema.GroupKind{Group: groupOf(owner), Kind: owner.Kind})
	workload = checks.Object{Kind: kind, Namespace: pod.GetNamespace(), Name: owner.Name}
	return workload, conf.IsOwner(workload) && kind != "Job.batch" && kind != "Node."
}

// Selects reports whether Scope.Pods selects pods with these labels.
func (s *Snapshot) Selects(podLabels map[string]string) bool {
	return s.pods.Matches(labels.Set(podLabels))
}

// WithSelection notes in a new workload whether its pods are selected. If an operator
// controls it, they are then evicted, since the operator would undo a change of the template.
func (s *Snapshot) WithSelection(w *Workload) *Workload {
	if w.Selected = s.Selects(w.Template.Labels); w.Selected && w.Operator != "" {
		w.RestartBy = ByEviction
	}
	return w
}

// Selected reads the selected pods of a namespace, or of all, in one list.
func (s *Snapshot) Selected(ctx context.Context, namespace string) (Selected, error) {
	return s.selected.Get(namespace, func() (Selected, error) {
		selected := Selected{Refused: map[checks.Object]error{}, Unowned: map[string][]string{}}
		if _, selectsAny := s.pods.Requirements(); !selectsAny {
			return selected, nil
		}
		owners := map[checks.Object]*ownerPods{}
		query := checks.Query{Kind: checks.Pod, Namespace: namespace, Labels: s.pods.String()}
		err := checks.List(ctx, s.cluster, query, func(pod *corev1.Pod) {
			if podinfo.Finished(pod) {
				return
			}
			selected.Count++
			// A pod that runs to its end is a job, whichever kind has made it.
			owner, isOwned := OwnerOf(pod)
			if !isOwned || cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyAlways) != corev1.RestartPolicyAlways {
				selected.Unowned[pod.Namespace] = append(selected.Unowned[pod.Namespace], pod.Name)
			} else if owner.Kind.IsOwner() && selected.Refused[owner] == nil {
				owners[owner] = cmp.Or(owners[owner], &ownerPods{specs: map[string]*Template{}, annotations: map[string]string{}})
				if err := s.addOwned(owners[owner], owner, pod); err != nil {
					selected.Refused[owner] = err
					delete(owners, owner)
				}
			}
		})
		if err != nil {
			return Selected{}, err
		}
		for _, owner := range slices.SortedFunc(maps.Keys(owners), checks.Object.Compare) {
			workload := owners[owner].workload(owner)
			selected.Owners = append(selected.Owners, workload)
			s.workloads.Offer(owner, workload)
		}
		return selected, nil
	})
}

func (s *Snapshot) addOwned(to *ownerPods, owner checks.Object, pod *corev1.Pod) error {
	// An owner's UID is only what its pods say, so its name has to stand for that.
	const perOwner = 2 << 10
	id := reading{owner.Kind, types.UID(owner.Name)}
	if to.add(pod); to.size > MaxWorkloadBytes {
		s.read.take(owner.Namespace, id, 0)
		return ErrTooLarge
	}
	if !s.read.take(owner.Namespace, id, perOwner+to.size+to.tally.bytes) {
		return errShareTaken
	}
	return nil
}

// getOwner takes the kind in any letter case, as kubectl does. An owner with no selected pod is not found.
func (s *Snapshot) getOwner(ctx context.Context, object checks.Object) (*Workload, error) {
	selected, err := s.Selected(ctx, object.Namespace)
	for _, owner := range selected.Owners {
		if owner.Name == object.Name && object.Kind.Means(owner.Kind) {
			return owner, nil
		}
	}
	return nil, cmp.Or[error](err, selected.Refused[object],
		apierrors.NewNotFound(schema.GroupResource{Resource: object.Kind.Lower()}, object.Name))
}

// ownerPods collects the pods of one owner.
type ownerPods struct {
	pods  []*Pod
	tally podTally
	// specs holds, by hash, the different ways in which they use sources. An operator often gives each pod a
	// ConfigMap of its own.
	specs map[string]*Template
	// annotations holds driftmend's from all the pods. Where those differ, the last in the alphabet wins.
	annotations map[string]string
	// size is that of specs and annotations, which make up its template.
	size int
}

func (o *ownerPods) add(pod *corev1.Pod) {
	podinfo.UndoRedirects(pod)
	for key, value := range pod.Annotations {
		if strings.HasPrefix(key, checks.AnnotationPrefix) && key != podinfo.OnCopyAnnotation && value > o.annotations[key] {
			o.annotations[key], o.size = value, o.size+len(key)+len(value)
		}
	}
	summary, spec := NewPod(pod), NewTemplate(corev1.PodTemplateSpec{Spec: referencesOnly(&pod.Spec)})
	hash := spec.Hash()
	if o.specs[hash] == nil {
		o.specs[hash], o.size = &spec, o.size+len(spec.encoded)
	}
	summary.OwnSpec, o.pods = o.specs[hash], append(o.pods, summary)
	o.tally.add(summary)
}

// referencesOnly returns as much of a spec as says which container reads which source, and which must turn ready.
func referencesOnly(spec *corev1.PodSpec) (kept corev1.PodSpec) {
	volumes := sets.New[string]()
	for _, reference := range podinfo.Declared(spec) {
		if !podinfo.IsClusterCA(reference.Source) {
			volumes.Insert(reference.Volume)
		}
	}
	isOther := func(v corev1.Volume) bool { return !volumes.Has(v.Name) }
	kept.Volumes = slices.DeleteFunc(slices.Clone(spec.Volumes), isOther)
	reduce := func(containers []corev1.Container) (reduced []corev1.Container) {
		for _, c := range containers {
			r := corev1.Container{Name: c.Name, RestartPolicy: c.RestartPolicy, EnvFrom: c.EnvFrom}
			r.Env = slices.DeleteFunc(slices.Clone(c.Env), func(v corev1.EnvVar) bool { return v.ValueFrom == nil })
			r.VolumeMounts = slices.DeleteFunc(slices.Clone(c.VolumeMounts), func(m corev1.VolumeMount) bool {
				return !volumes.Has(m.Name)
			})
			if c.ReadinessProbe != nil || c.StartupProbe != nil {
				r.ReadinessProbe = &corev1.Probe{}
			}
			reduced = append(reduced, r)
		}
		return reduced
	}
	kept.InitContainers, kept.Containers = reduce(spec.InitContainers), reduce(spec.Containers)
	return kept
}

// workload gives the owner a template that reads all that any of its pods reads.
func (o *ownerPods) workload(object checks.Object) *Workload {
	var all corev1.PodSpec
	for _, hash := range slices.Sorted(maps.Keys(o.specs)) {
		spec := o.specs[hash].Spec()
		// Two pods may have different volumes of one name.
		for i := range spec.Volumes {
			spec.Volumes[i].Name += hash
		}
		for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
			for i := range container.VolumeMounts {
				container.VolumeMounts[i].Name += hash
			}
		}
		all.Volumes = append(all.Volumes, spec.Volumes...)
		all.InitContainers = append(all.InitContainers, spec.InitContainers...)
		all.Containers = append(all.Containers, spec.Containers...)
	}
	youngest := slices.MaxFunc(o.pods, func(a, b *Pod) int { return a.Created.Compare(b.Created) })
	w := OwnerWithoutPods(object, youngest.owner)
	w.Annotations, w.Template, w.pods = o.annotations, NewTemplate(corev1.PodTemplateSpec{Spec: all}), o.pods
	w.probed, w.runToEnd = guardedContainers(&all)
	w.size = o.size
	for _, pod := range o.pods {
		// One that a drain or the operator is replacing counts until its successor does.
		if !pod.Terminating || youngest.Created.Before(pod.Deleted) || youngest == pod {
			w.Desired++
		}
	}
	return w
}

// OwnerWithoutPods stands for an owner whose last pod has just been evicted.
func OwnerWithoutPods(object checks.Object, uid types.UID) *Workload {
	return &Workload{Object: object, UID: uid, Selected: true, Observed: true, RestartBy: ByEviction}
}

// OwnedPods returns the live pods of an owner, and none for any other workload.
func (w *Workload) OwnedPods() []*Pod { return ownerRollout(w).Live() }

func ownerRollout(owner *Workload) Rollout {
	rollout := Rollout{Workload: owner}
	for _, pod := range owner.pods {
		rollout.add(pod, true)
	}
	return rollout
}
