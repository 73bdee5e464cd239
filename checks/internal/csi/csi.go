// Package csi holds the fields that driftmend reads of the Secrets Store CSI driver's objects.
package csi

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

const (
	// Group is the API group of the driver's kinds.
	Group = "secrets-store.csi.x-k8s.io"
	// Driver is what a volume names.
	Driver = "secrets-store.csi.k8s.io"
	// ClassAttribute is the attribute of a volume that holds its SecretProviderClass.
	ClassAttribute = "secretProviderClass"
	// SyncedLabel is on the Secrets that the driver keeps equal to a mount.
	SyncedLabel = "secrets-store.csi.k8s.io/managed"
)

// SecretProviderClass says which secrets a volume shows.
type SecretProviderClass struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
}

// SecretProviderClassPodStatus says which versions of them are mounted in one pod.
type SecretProviderClassPodStatus struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Pod     string    `json:"podName"`
		Class   string    `json:"secretProviderClassName"`
		Objects []Mounted `json:"objects"`
	} `json:"status"`
}

// Mounted is one secret of the external store. Some providers make Version a digest of its value.
type Mounted struct {
	ID      string `json:"id"`
	Version string `json:"version"`
}

// SecretProviderClassPodStatusList is a page of statuses.
type SecretProviderClassPodStatusList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []SecretProviderClassPodStatus `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (c *SecretProviderClass) DeepCopyObject() runtime.Object {
	return &SecretProviderClass{TypeMeta: c.TypeMeta, ObjectMeta: *c.DeepCopy()}
}

// DeepCopyObject implements runtime.Object.
func (s *SecretProviderClassPodStatus) DeepCopyObject() runtime.Object {
	c := *s
	c.ObjectMeta, c.Status.Objects = *s.DeepCopy(), slices.Clone(s.Status.Objects)
	return &c
}

// DeepCopyObject implements runtime.Object.
func (l *SecretProviderClassPodStatusList) DeepCopyObject() runtime.Object {
	c := &SecretProviderClassPodStatusList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		c.Items = append(c.Items, *l.Items[i].DeepCopyObject().(*SecretProviderClassPodStatus))
	}
	return c
}

// AddToScheme registers the driver's kinds.
func AddToScheme(scheme *runtime.Scheme) {
	scheme.AddKnownTypes(schema.GroupVersion{Group: Group, Version: "v1"},
		&SecretProviderClass{}, &SecretProviderClassPodStatus{}, &SecretProviderClassPodStatusList{})
}
