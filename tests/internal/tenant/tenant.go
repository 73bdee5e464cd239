// Package tenant makes the objects of a team that does its worst, for cluster.Store.
package tenant

import (
	"fmt"
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/driftmend/driftmend/tests/internal/objects"
)

// Shared names the Secret that every App reads.
const Shared = "all-apps"

// App is a settled Deployment that has opted in, with its ReplicaSet and its pod. Its restarts are paused, so a change
// of its sources has it wait for good.
type App struct {
	Deployment *appsv1.Deployment
	ReplicaSet *appsv1.ReplicaSet
	Pod        *corev1.Pod
}

func newMeta(namespace, name string, age time.Duration) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: namespace, Name: name, UID: uuid.NewUUID(), CreationTimestamp: metav1.NewTime(time.Now().Add(-age)),
	}
}

// NewApp returns one whose pod has run for an hour. edit may be nil.
func NewApp(namespace, name string, edit func(*appsv1.Deployment)) App {
	labels := map[string]string{"app": name}
	d := &appsv1.Deployment{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"}, ObjectMeta: newMeta(namespace, name, time.Hour),
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(1)), Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: objects.App, Image: "localhost/app"}}},
			},
		},
		Status: appsv1.DeploymentStatus{ObservedGeneration: 1, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1},
	}
	d.Generation, d.Annotations = 1, map[string]string{optIn: "true", Paused: "true"}
	read(&d.Spec.Template.Spec, Shared)
	if edit != nil {
		edit(d)
	}

	set := &appsv1.ReplicaSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "ReplicaSet"},
		ObjectMeta: newMeta(namespace, name+"-1", time.Hour),
		Spec:       appsv1.ReplicaSetSpec{Replicas: d.Spec.Replicas, Selector: d.Spec.Selector, Template: d.Spec.Template},
	}
	set.Labels, set.OwnerReferences = maps.Clone(labels), controlledBy(d)
	set.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "1"

	pod := &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: newMeta(namespace, set.Name+"-a", time.Hour),
		Spec: d.Spec.Template.Spec,
	}
	pod.Labels, pod.OwnerReferences = set.Labels, controlledBy(set)
	pod.Status = corev1.PodStatus{
		Phase: corev1.PodRunning,
		Conditions: []corev1.PodCondition{
			{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: pod.CreationTimestamp},
		},
		ContainerStatuses: []corev1.ContainerStatus{{Name: objects.App, Ready: true, State: corev1.ContainerState{
			Running: &corev1.ContainerStateRunning{StartedAt: pod.CreationTimestamp},
		}}},
	}
	return App{d, set, pod}
}

// The annotations of an App.
const (
	optIn  = "driftmend.io/revisions"
	Paused = "driftmend.io/paused"
)

// Objects returns all three.
func (a App) Objects() []objects.Object { return []objects.Object{a.Pod, a.ReplicaSet, a.Deployment} }

// NewSecret returns one that is older than any App, with so many keys of one value.
func NewSecret(namespace, name string, keys int, value string) *corev1.Secret {
	secret := &corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: newMeta(namespace, name, 2*time.Hour),
		Data: map[string][]byte{},
	}
	for i := range keys {
		secret.Data[fmt.Sprint("key-", i)] = []byte(value)
	}
	return secret
}

func controlledBy(owner objects.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())}
}

func read(spec *corev1.PodSpec, secret string) {
	ref := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Optional: new(true)}
	spec.Containers[0].EnvFrom = append(spec.Containers[0].EnvFrom, corev1.EnvFromSource{SecretRef: ref})
}

// copyOf returns another object like one, in its namespace.
func copyOf[T objects.Object](object T, name string) T {
	other := object.DeepCopyObject().(T)
	other.SetName(name)
	other.SetUID(uuid.NewUUID())
	return other
}
