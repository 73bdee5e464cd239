package argo

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Resource is where the API serves Rollouts.
var Resource = schema.GroupVersionResource{Group: "argoproj.io", Version: "v1alpha1", Resource: "rollouts"}

// CRD defines them, with no schema.
const CRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rollouts.argoproj.io}
spec:
  group: argoproj.io
  names: {kind: Rollout, plural: rollouts}
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}`

// Rollout has the fields that the scenarios use.
type Rollout struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec   `json:"spec"`
	Status            Status `json:"status,omitzero"`
}

// Spec is that of a Rollout.
type Spec struct {
	Replicas    int32                   `json:"replicas"`
	Selector    *metav1.LabelSelector   `json:"selector,omitempty"`
	Template    *corev1.PodTemplateSpec `json:"template,omitempty"`
	WorkloadRef *WorkloadRef            `json:"workloadRef,omitempty"`
	Strategy    Strategy                `json:"strategy"`
	RestartAt   *metav1.Time            `json:"restartAt,omitempty"`
}

// WorkloadRef names the object that holds the template.
type WorkloadRef struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
}

// Strategy has one of its fields set.
type Strategy struct {
	Canary    *Canary    `json:"canary,omitempty"`
	BlueGreen *BlueGreen `json:"blueGreen,omitempty"`
}

// Canary updates in steps.
type Canary struct {
	Steps []Step `json:"steps"`
}

// Step has one of its fields set.
type Step struct {
	SetWeight int       `json:"setWeight,omitempty"`
	Pause     *struct{} `json:"pause,omitempty"`
}

// BlueGreen updates by switching a Service.
type BlueGreen struct {
	ActiveService        string `json:"activeService"`
	AutoPromotionEnabled bool   `json:"autoPromotionEnabled"`
	// ScaleDownDelaySeconds is how long the old pods are kept after a promotion. The stand-in keeps them for good.
	ScaleDownDelaySeconds int `json:"scaleDownDelaySeconds"`
}

// Status is that of a Rollout.
type Status struct {
	ObservedGeneration string       `json:"observedGeneration"`
	Replicas           int32        `json:"replicas"`
	Phase              string       `json:"phase"`
	Message            string       `json:"message"`
	CurrentPodHash     string       `json:"currentPodHash"`
	StableRS           string       `json:"stableRS"`
	Abort              bool         `json:"abort"`
	AbortedAt          *metav1.Time `json:"abortedAt"`
	PromoteFull        bool         `json:"promoteFull"`
	RestartedAt        *metav1.Time `json:"restartedAt,omitempty"`
}

func (s Status) equals(other Status) bool {
	sameTime := s.RestartedAt.Equal(other.RestartedAt) && s.AbortedAt.Equal(other.AbortedAt)
	s.RestartedAt, other.RestartedAt, s.AbortedAt, other.AbortedAt = nil, nil, nil, nil
	return sameTime && s == other
}
