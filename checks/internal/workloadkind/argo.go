package workloadkind

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// ArgoHashLabel is to a Rollout's pods what pod-template-hash is to a Deployment's.
const ArgoHashLabel = "rollouts-pod-template-hash"

// Rollout holds the fields of an Argo Rollout that driftmend reads. Argo's own
// types would bring in most of Kubernetes.
type Rollout struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas        *int32                `json:"replicas"`
		MinReadySeconds int32                 `json:"minReadySeconds"`
		Selector        *metav1.LabelSelector `json:"selector"`
		// Template stays encoded, since the CRD lets through some that do not decode,
		// and one of those must not fail the list of all Rollouts.
		Template    json.RawMessage `json:"template"`
		WorkloadRef *workloadRef    `json:"workloadRef"`
		RestartAt   metav1.Time     `json:"restartAt"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration string      `json:"observedGeneration"`
		Replicas           int32       `json:"replicas"`
		Phase              string      `json:"phase"`
		Message            string      `json:"message"`
		CurrentPodHash     string      `json:"currentPodHash"`
		StableRS           string      `json:"stableRS"`
		RestartedAt        metav1.Time `json:"restartedAt"`
		AbortedAt          metav1.Time `json:"abortedAt"`
	} `json:"status"`
}

type workloadRef struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// RolloutList is a page of Rollouts.
type RolloutList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []Rollout `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (r *Rollout) DeepCopyObject() runtime.Object {
	c := *r
	c.ObjectMeta = *r.DeepCopy()
	c.Spec.Selector = r.Spec.Selector.DeepCopy()
	c.Spec.Template = slices.Clone(r.Spec.Template)
	if r.Spec.Replicas != nil {
		c.Spec.Replicas = new(*r.Spec.Replicas)
	}
	if r.Spec.WorkloadRef != nil {
		c.Spec.WorkloadRef = new(*r.Spec.WorkloadRef)
	}
	return &c
}

// DeepCopyObject implements runtime.Object.
func (l *RolloutList) DeepCopyObject() runtime.Object {
	c := &RolloutList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		c.Items = append(c.Items, *l.Items[i].DeepCopyObject().(*Rollout))
	}
	return c
}

// AddToScheme registers the kinds of workload that client-go does not know.
func AddToScheme(scheme *runtime.Scheme) {
	row, _ := Find("Rollout")
	scheme.AddKnownTypes(schema.GroupVersion{Group: row.Group, Version: row.Version}, &Rollout{}, &RolloutList{})
}

func argoRollout(o *Rollout) Fields {
	f := Fields{
		Meta: &o.ObjectMeta, Selector: o.Spec.Selector, Template: &corev1.PodTemplateSpec{},
		Desired: ptr.Deref(o.Spec.Replicas, 1), Reported: o.Status.Replicas, MinReadySeconds: o.Spec.MinReadySeconds,
		// Its controller evicts a pod, and the ReplicaSet makes another while that one is terminating.
		Surges:   true,
		Restarts: &Restarts{Asked: o.Spec.RestartAt.Time, Ended: o.Status.RestartedAt.Time},
		Update: Update{
			Stable: o.Status.StableRS, Next: o.Status.CurrentPodHash,
			Moving: o.Status.Phase == "Progressing", AbortedAt: o.Status.AbortedAt.Time,
		},
	}
	// It is empty until the controller has acted.
	if generation, err := strconv.ParseInt(o.Status.ObservedGeneration, 10, 64); err == nil {
		f.ObservedGeneration = generation
	}
	if o.Status.Phase == "Degraded" {
		f.Failure = o.Status.Message
	}

	switch ref := o.Spec.WorkloadRef; {
	case ref != nil && ref.Kind != "Deployment":
		f.Err = fmt.Errorf("its workloadRef is to a %.40s, and driftmend follows only one to a Deployment", ref.Kind)
	case ref != nil:
		f.TemplateFrom = ref.Name
	case json.Unmarshal(o.Spec.Template, f.Template) != nil:
		f.Err = errors.New("its spec.template is not a pod template")
	}
	return f
}
