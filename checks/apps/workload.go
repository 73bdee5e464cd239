package apps

import (
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/owners"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
	"github.com/driftmend/driftmend/checks/internal/workloadkind"
)

// Workload is what all kinds of workload have in common.
type Workload struct {
	checks.Object
	UID             types.UID
	ResourceVersion string
	Labels          map[string]string
	// Annotations holds driftmend's from the pod template too. With a workloadRef, it
	// and Labels also hold those of the Deployment that this names.
	Annotations map[string]string
	Template    Template
	// TemplateFrom is the Deployment that its workloadRef names, if it has one.
	TemplateFrom checks.Object
	// Desired is the number of pods that it should have.
	Desired  int
	MinReady time.Duration
	// Paused and OnDelete each keep a changed template from replacing pods.
	Paused, OnDelete bool
	// Partition is the lowest ordinal of a StatefulSet that a rollout replaces.
	Partition int
	// Ordered is set if no pod is replaced while any is unready, and Surges if a new
	// pod starts before the one that it replaces is gone.
	Ordered, Surges bool
	// Observed is set once its controller has acted on the current spec.
	Observed bool
	// StalledAt is when the current spec exceeded its progress deadline.
	StalledAt time.Time
	// CreateFailure is why its controller cannot create a pod, where its status says so.
	CreateFailure string
	Deleting      bool
	// RestartBy is how its pods are replaced.
	RestartBy RestartMethod
	// RestartAt and RestartedAt are the fields of those names in an Argo Rollout.
	RestartAt, RestartedAt time.Time
	// Failure is why its controller has given up on it.
	Failure string
	// Operator names the object that controls it, if any.
	Operator string
	// Selected is set if Scope.Pods selects its pods.
	Selected bool
	// TemplateOwner is the last manager other than driftmend to write its template.
	TemplateOwner checks.Owner

	selector                           *metav1.LabelSelector
	updateRevision, templateGeneration string
	// firstOrdinal is nil unless its pods are numbered.
	firstOrdinal *int32
	// update is set for an Argo Rollout.
	update workloadkind.Update
	// keepsOld and allAtOnce are as in workloadkind.Fields.
	keepsOld, allAtOnce bool
	// probed and runToEnd name the containers that must work for a new pod to turn ready.
	probed, runToEnd []string
	// sources names the Secrets and ConfigMaps that its template refers to.
	sources []checks.Object
	// reportsPods is set if its status counts at least one pod.
	reportsPods bool
	// neverObserved is set if no controller has ever acted on it.
	neverObserved bool
	// size is as from SizeOf.
	size int
	// pods is set for an owner, which is nothing but its pods.
	pods []*Pod
}

// NewWorkload summarises a workload. One with a workloadRef has an empty template: [Snapshot.Summarise] follows that.
func NewWorkload(object runtime.Object) *Workload { return newWorkload(workloadkind.Read(object)) }

func newWorkload(row workloadkind.Row, fields workloadkind.Fields) *Workload {
	meta := fields.Meta
	probed, runToEnd := guardedContainers(&fields.Template.Spec)
	w := &Workload{
		Object:             checks.Object{Kind: checks.Kind(row.Kind), Namespace: meta.Namespace, Name: meta.Name},
		UID:                meta.UID,
		ResourceVersion:    meta.ResourceVersion,
		Labels:             meta.Labels,
		Annotations:        maps.Clone(WithTemplateAnnotations(meta.Annotations, fields.Template.Annotations)),
		Template:           NewTemplate(*fields.Template),
		Desired:            int(fields.Desired),
		MinReady:           time.Duration(fields.MinReadySeconds) * time.Second,
		Paused:             fields.Paused,
		OnDelete:           fields.OnDelete,
		Partition:          int(fields.Partition),
		Ordered:            fields.Ordered,
		Surges:             fields.Surges,
		Observed:           fields.ObservedGeneration >= meta.Generation,
		Deleting:           meta.DeletionTimestamp != nil,
		selector:           fields.Selector,
		updateRevision:     fields.UpdateRevision,
		templateGeneration: fields.TemplateGeneration,
		firstOrdinal:       fields.FirstOrdinal,
		update:             fields.Update,
		keepsOld:           fields.KeepsOld,
		allAtOnce:          fields.AllAtOnce,
		probed:             probed,
		runToEnd:           runToEnd,
		sources:            podinfo.Sources(&fields.Template.Spec),
		reportsPods:        fields.Reported > 0,
		neverObserved:      fields.ObservedGeneration == 0,
		size:               SizeOf(fields),
	}
	// Until the controller has seen the current spec, its conditions are about an earlier one.
	if w.Observed {
		w.StalledAt, w.CreateFailure, w.Failure = fields.StalledAt, fields.CreateFailure, fields.Failure
	}
	if restarts := fields.Restarts; restarts != nil {
		w.RestartBy, w.RestartAt, w.RestartedAt = ByRestartAt, restarts.Asked, restarts.Ended
	}
	if RestartMethod(strings.TrimSpace(w.Annotations[RestartByAnnotation])) == ByEviction ||
		w.RestartBy == ByLabel && w.Annotations[ReloaderStrategy] == "restart" {
		w.RestartBy = ByEviction
	}
	// kubectl's copy would double the memory. The revision changes with no edit by
	// a user, which would make SameIntent false.
	delete(w.Annotations, corev1.LastAppliedConfigAnnotation)
	delete(w.Annotations, "deployment.kubernetes.io/revision")
	if owner := metav1.GetControllerOfNoCopy(meta); owner != nil {
		w.Operator = owner.Kind + " " + owner.Name
	}
	manager := owners.OfTemplate(meta.ManagedFields, checks.FieldManager, checks.LabelPrefix)
	w.TemplateOwner = checks.Owner{Manager: manager.Name, Applies: manager.Applies, Cure: owners.LabelCure(manager.Name)}
	return w
}

// historyOf says where a kind of workload keeps its pod templates.
func historyOf(workload checks.Kind) workloadkind.History {
	row, _ := workloadkind.Find(workload)
	return row.History
}

// TemplateHash changes when someone deploys the workload. Of an owner nothing shows that, since what stands for its
// template changes whenever a pod is missing.
func (w *Workload) TemplateHash() string {
	if w.Kind.IsOwner() {
		return ""
	}
	return w.Template.Hash()
}

// Size is as SizeOf.
func (w *Workload) Size() int { return w.size }

// Frozen reports whether its own settings keep driftmend from replacing its pods.
func (w *Workload) Frozen() bool { return w.Paused || w.OnDelete && w.RestartBy == ByLabel }

// SameIntent reports whether other is the same workload with the same template,
// opt-ins and strategy, so that a decision about one holds for the other.
func (w *Workload) SameIntent(other *Workload) bool {
	return w.UID == other.UID && w.Deleting == other.Deleting &&
		w.Paused == other.Paused && w.OnDelete == other.OnDelete && w.Partition == other.Partition &&
		maps.Equal(w.Labels, other.Labels) && maps.Equal(w.Annotations, other.Annotations) &&
		w.Template.digest() == other.Template.digest()
}

// HasLabels reports whether labels holds every one of wanted.
func HasLabels(labels, wanted map[string]string) bool {
	for key, value := range wanted {
		if got, ok := labels[key]; !ok || got != value {
			return false
		}
	}
	return true
}
