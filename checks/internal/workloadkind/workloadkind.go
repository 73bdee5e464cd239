// Package workloadkind is the table of the kinds of workload. All that differs
// between them is here, so a new kind is a new row.
package workloadkind

import (
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// Row describes one kind.
type Row struct {
	Kind, Group, Version string
	// Custom is set for a kind whose CRD a cluster may lack.
	Custom bool
	// ShortNames are those that kubectl accepts.
	ShortNames []string
	History    History
	// HashLabel is set for a kind that owns ReplicaSets. It is the label of their pods whose value ends their names.
	HashLabel string
	GoType
}

// History says where a kind keeps its pod templates, and how to find the current one.
type History int

const (
	// ReplicaSets own the pods. The current one has the workload's template.
	ReplicaSets History = iota
	// NamedRevision is for ControllerRevisions, of which the workload's status names the current one.
	NamedRevision
	// NewestRevision is for ControllerRevisions, of which the current one has the highest number.
	NewestRevision
	// NamedReplicaSets own the pods, and the workload's status names those that stay.
	NamedReplicaSets
)

// Table holds every kind, in the order in which messages list them.
var Table = []Row{
	{
		Kind: "Deployment", Group: "apps", Version: "v1", ShortNames: []string{"deploy"},
		History: ReplicaSets, HashLabel: appsv1.DefaultDeploymentUniqueLabelKey, GoType: goType(deployment),
	},
	{
		Kind: "StatefulSet", Group: "apps", Version: "v1", ShortNames: []string{"sts"},
		History: NamedRevision, GoType: goType(statefulSet),
	},
	{
		Kind: "DaemonSet", Group: "apps", Version: "v1", ShortNames: []string{"ds"},
		History: NewestRevision, GoType: goType(daemonSet),
	},
	{
		Kind: "Rollout", Group: "argoproj.io", Version: "v1alpha1", Custom: true, ShortNames: []string{"ro"},
		History: NamedReplicaSets, HashLabel: ArgoHashLabel, GoType: goType(argoRollout),
	},
}

// Fields is what driftmend reads of a workload. It points into the object.
type Fields struct {
	Meta     *metav1.ObjectMeta
	Selector *metav1.LabelSelector
	Template *corev1.PodTemplateSpec
	// Desired is the number of pods that it should have, and Reported the number in its status.
	Desired, Reported  int32
	MinReadySeconds    int32
	ObservedGeneration int64
	Paused, OnDelete   bool
	// Partition is the lowest ordinal that a rollout replaces.
	Partition int32
	// FirstOrdinal is nil unless its pods are numbered.
	FirstOrdinal *int32
	// Ordered is set if no pod is replaced while any is unready, and Surges if a new
	// pod starts before the one that it replaces is gone.
	Ordered, Surges bool
	// KeepsOld is set if an old pod goes only once its successor is ready,
	// and AllAtOnce if a rollout takes every pod down first.
	KeepsOld, AllAtOnce bool
	// StalledAt is when a rollout exceeded its progress deadline.
	StalledAt time.Time
	// CreateFailure is why its controller cannot create a pod, where its status says so.
	CreateFailure string
	// UpdateRevision is set for NamedRevision.
	UpdateRevision string
	// TemplateGeneration, unless empty, marks a pod as current whatever its revision.
	TemplateGeneration string
	// Update is set for NamedReplicaSets.
	Update Update
	// Restarts is nil unless its controller restarts pods on request.
	Restarts *Restarts
	// TemplateFrom names the Deployment that holds its template, if it has none of its own.
	TemplateFrom string
	// Failure is why its controller has given up on it.
	Failure string
	// Err is set if the object cannot be understood.
	Err error
}

// Update is where a controller's own canary or blue-green update stands.
type Update struct {
	// Stable is the hash of the pods that it falls back on, and Next that of the current template.
	Stable, Next string
	// Moving is set while the stable pods are being replaced. Otherwise they stay for as long as someone likes.
	Moving bool
	// AbortedAt is set once it has been given up.
	AbortedAt time.Time
}

// Restarts is the last restart that was asked of a controller, and the last that it has ended.
type Restarts struct{ Asked, Ended time.Time }

func deployment(o *appsv1.Deployment) Fields {
	f := Fields{
		Meta: &o.ObjectMeta, Selector: o.Spec.Selector, Template: &o.Spec.Template,
		Desired: ptr.Deref(o.Spec.Replicas, 1), Reported: o.Status.Replicas,
		MinReadySeconds: o.Spec.MinReadySeconds, ObservedGeneration: o.Status.ObservedGeneration,
		// Even with no maxSurge, a new pod is made while the old one is still terminating.
		Paused: o.Spec.Paused, Surges: o.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType,
	}
	f.AllAtOnce, f.KeepsOld = !f.Surges, f.Surges
	if rolling := o.Spec.Strategy.RollingUpdate; rolling != nil {
		f.AllAtOnce = scaled(rolling.MaxUnavailable, f.Desired, false) >= f.Desired
		f.KeepsOld = scaled(rolling.MaxSurge, f.Desired, true) > 0 && !f.AllAtOnce
	}
	for _, condition := range o.Status.Conditions {
		if condition.Reason == "ProgressDeadlineExceeded" {
			f.StalledAt = condition.LastUpdateTime.Time
		}
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Reason == "FailedCreate" {
			f.CreateFailure = condition.Message
		}
	}
	return f
}

func statefulSet(o *appsv1.StatefulSet) Fields {
	f := Fields{
		Meta: &o.ObjectMeta, Selector: o.Spec.Selector, Template: &o.Spec.Template,
		Desired: ptr.Deref(o.Spec.Replicas, 1), Reported: o.Status.Replicas,
		MinReadySeconds: o.Spec.MinReadySeconds, ObservedGeneration: o.Status.ObservedGeneration,
		OnDelete:       o.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType,
		UpdateRevision: o.Status.UpdateRevision,
		FirstOrdinal:   new(ptr.Deref(o.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start),
		Ordered:        o.Spec.PodManagementPolicy != appsv1.ParallelPodManagement,
	}
	if rolling := o.Spec.UpdateStrategy.RollingUpdate; rolling != nil && ptr.Deref(rolling.Partition, 0) > 0 {
		// The controller counts the partition from the first ordinal.
		f.Partition = *rolling.Partition + *f.FirstOrdinal
	}
	return f
}

func daemonSet(o *appsv1.DaemonSet) Fields {
	f := Fields{
		Meta: &o.ObjectMeta, Selector: o.Spec.Selector, Template: &o.Spec.Template,
		Desired: o.Status.DesiredNumberScheduled, Reported: o.Status.CurrentNumberScheduled,
		MinReadySeconds: o.Spec.MinReadySeconds, ObservedGeneration: o.Status.ObservedGeneration,
		OnDelete: o.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType,
		// An upgrade of Kubernetes can give an unchanged template a new revision. The
		// controller then keeps the pods, because this number has not moved.
		TemplateGeneration: o.Annotations[appsv1.DeprecatedTemplateGeneration],
	}
	if rolling := o.Spec.UpdateStrategy.RollingUpdate; rolling != nil && rolling.MaxSurge != nil {
		f.Surges = strings.TrimSuffix(rolling.MaxSurge.String(), "%") != "0"
	}
	if rolling := o.Spec.UpdateStrategy.RollingUpdate; rolling != nil {
		f.KeepsOld, f.AllAtOnce = f.Surges, scaled(rolling.MaxUnavailable, f.Desired, true) >= f.Desired
	}
	return f
}

// scaled resolves a number or a percentage of pods. The API server has validated
// the value, so this fails only if it is unset, and then the result is 0.
func scaled(value *intstr.IntOrString, pods int32, roundUp bool) int32 {
	count, err := intstr.GetScaledValueFromIntOrPercent(value, int(pods), roundUp)
	if err != nil {
		return 0
	}
	return int32(count)
}

// GoType ties a row to the type that its objects are decoded into.
type GoType struct {
	// New returns an empty object.
	New  func() runtime.Object
	read func(runtime.Object) (Fields, bool)
}

func goType[T any, P interface {
	*T
	runtime.Object
}](read func(P) Fields) GoType {
	return GoType{
		New: func() runtime.Object { return P(new(T)) },
		read: func(object runtime.Object) (Fields, bool) {
			if typed, ok := object.(P); ok {
				return read(typed), true
			}
			return Fields{}, false
		},
	}
}

// Find returns the row of a kind, if it is a kind of workload.
func Find[Kind ~string](kind Kind) (Row, bool) {
	for _, row := range Table {
		if row.Kind == string(kind) {
			return row, true
		}
	}
	return Row{}, false
}

// Read returns the row and the fields of a workload. It panics on any other object.
func Read(object runtime.Object) (Row, Fields) {
	for _, row := range Table {
		if fields, ok := row.read(object); ok {
			return row, fields
		}
	}
	panic(fmt.Sprintf("%T is not a workload", object))
}
