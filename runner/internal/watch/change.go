package watch

import (
	"hash/maphash"
	"slices"
	"strings"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

// Change says that an object may have changed.
type Change struct {
	// Object has no Name if events about its kind were missed, and is zero if any may have been.
	Object checks.Object
	// StatusOnly is set if a workload's pods or status have changed, and nothing that could opt it in.
	StatusOnly bool
	// PodLabels is set if one of its pods is new or has other labels, so that a selector may now match it.
	PodLabels bool
	// Owner is set for a pod whose controller is of a kind that driftmend does not read.
	Owner checks.Object
	// Flood is set for a Namespace that had too many events to pass on, so that anything in it may have changed.
	Flood bool
	// At is when the first of the events that it stands for arrived.
	At time.Time
	// Version is the resourceVersion in the last of them.
	Version string
	// Silence is set, and nothing else, when the API server has stopped answering.
	Silence bool
}

// translator turns the events of one watch into changes of the objects that findings name.
type translator struct {
	kind checks.Kind
	// declared holds a hash of what each workload's owner last declared. Most events
	// about a workload are status updates, and its metadata alone does not say so.
	// Of a pod, it holds a hash of the labels.
	declared map[types.UID]uint64
	seed     maphash.Seed
}

func newTranslator(kind checks.Kind) *translator {
	t := &translator{kind: kind, seed: maphash.MakeSeed()}
	if kind == checks.Pod || slices.Contains(checks.WorkloadKinds(), kind) {
		t.declared = map[types.UID]uint64{}
	}
	return t
}

// translate reports false for an event that can bear on no finding.
func (t *translator) translate(meta metav1.Object, deleted bool) (change Change, matters bool) {
	object := checks.Object{Kind: t.kind, Namespace: meta.GetNamespace(), Name: meta.GetName()}
	switch {
	case t.kind == checks.Pod:
		change = Change{Object: object, StatusOnly: true, PodLabels: t.differs(meta, deleted) && !deleted}
		if workload, found := apps.OwnerOf(meta); found && workload.Kind.IsOwner() {
			change.Owner = workload
		} else if found {
			change.Object = workload
		}
		return change, true
	case t.kind == checks.MountStatus:
		// The driver names it POD-NAMESPACE-CLASS, and has the pod own it. A first mount is no change of the class.
		for _, pod := range meta.GetOwnerReferences() {
			class, named := strings.CutPrefix(object.Name, pod.Name+"-"+object.Namespace+"-")
			if named && meta.GetGeneration() > 1 && !deleted {
				return Change{Object: object.Sibling(checks.ProviderClass, class)}, true
			}
		}
		return Change{}, false
	case t.kind == checks.EndpointSlice:
		service := meta.GetLabels()[discoveryv1.LabelServiceName]
		return Change{Object: object.Sibling(checks.Service, service)}, service != ""
	case t.declared == nil:
		return Change{Object: object}, true
	}
	return Change{Object: object, StatusOnly: !t.differs(meta, deleted)}, true
}

// differs compares an object with the last event about it. The first event differs, and so does a deletion.
func (t *translator) differs(meta metav1.Object, deleted bool) bool {
	if deleted {
		delete(t.declared, meta.GetUID())
		return true
	}
	before, known := t.declared[meta.GetUID()]
	t.declared[meta.GetUID()] = t.hash(meta)
	return !known || before != t.declared[meta.GetUID()]
}

// hash covers labels and annotations, since a change of those need not move the generation.
func (t *translator) hash(meta metav1.Object) (sum uint64) {
	for key, value := range meta.GetLabels() {
		sum += maphash.Comparable(t.seed, [...]string{"label", key, value})
	}
	if t.kind == checks.Pod {
		return sum
	}
	sum += maphash.Comparable(t.seed, meta.GetGeneration())
	for key, value := range meta.GetAnnotations() {
		sum += maphash.Comparable(t.seed, [...]string{"annotation", key, value})
	}
	return sum
}
