package main

import (
	"context"
	"encoding/json"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/driftmend/driftmend/tests/internal/objects"
)

// No controller and no kubelet runs beside the benchmark. This file does their
// work for the realistic fleet.

func (b *bench) addNamespace(ctx context.Context, name string) error {
	return b.create(ctx, objects.Namespace(name),
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "default"}})
}

// addRevision makes a ReplicaSet from a Deployment's template, and starts one pod of it.
func (b *bench) addRevision(
	ctx context.Context, deployment *appsv1.Deployment, hash string, ready corev1.ConditionStatus,
) (*appsv1.ReplicaSet, *corev1.Pod, error) {
	template, selector := deployment.Spec.Template.DeepCopy(), deployment.Spec.Selector.DeepCopy()
	template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	selector.MatchLabels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	child := func(owner objects.Object, suffix string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: owner.GetNamespace(), Name: owner.GetName() + "-" + suffix,
			Labels: maps.Clone(template.Labels), OwnerReferences: controlledBy(owner),
		}
	}
	controller := objects.Client{Dynamic: b.Dynamic, FieldManager: "kube-controller-manager"}
	set := &appsv1.ReplicaSet{
		ObjectMeta: child(deployment, hash),
		Spec:       appsv1.ReplicaSetSpec{Replicas: deployment.Spec.Replicas, Selector: selector, Template: *template},
	}
	if err := controller.Create(ctx, set); err != nil {
		return nil, nil, err
	}
	pod := &corev1.Pod{ObjectMeta: child(set, "pod"), Spec: template.Spec}
	pod.Spec.NodeName = "node"
	if err := controller.Create(ctx, pod); err != nil {
		return nil, nil, err
	}
	return set, pod, b.report(ctx, pod, runningStatus(pod, ready))
}

func controlledBy(owner objects.Object) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())}
}

func runningStatus(pod *corev1.Pod, ready corev1.ConditionStatus) corev1.PodStatus {
	now := metav1.Now()
	status := corev1.PodStatus{Phase: corev1.PodRunning, StartTime: &now, Conditions: []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: now},
		{Type: corev1.PodInitialized, Status: corev1.ConditionTrue, LastTransitionTime: now},
		{Type: corev1.ContainersReady, Status: ready, LastTransitionTime: now},
		{Type: corev1.PodReady, Status: ready, LastTransitionTime: now},
	}}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: ready == corev1.ConditionTrue, Started: new(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		})
	}
	return status
}

// report writes the status of an object, and reads the object again.
func (b *bench) report(ctx context.Context, object objects.Object, status any) error {
	patch, err := json.Marshal(map[string]any{"status": status})
	if err != nil {
		return err
	}
	_, err = b.resourceOf(object).
		Patch(ctx, object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "controller"}, "status")
	if err != nil {
		return err
	}
	return b.client().Get(ctx, object)
}

// remove deletes an object at once. A pod would otherwise wait for its kubelet.
func (b *bench) remove(ctx context.Context, object objects.Object) error {
	return b.resourceOf(object).Delete(ctx, object.GetName(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})
}

func (b *bench) resourceOf(object objects.Object) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(object.GetObjectKind().GroupVersionKind())
	return b.Dynamic.Resource(resource).Namespace(object.GetNamespace())
}
