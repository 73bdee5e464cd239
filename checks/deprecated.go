package checks

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks/internal/podinfo"
)

// OwnLabels returns the labels that start with LabelPrefix.
//
// Deprecated: Use [Replica.Labels], or compare keys with [LabelPrefix].
func OwnLabels(labels map[string]string) map[string]string { return ownLabels(labels) }

// ContainerStatuses returns the statuses of a pod's init and ordinary containers.
//
// Deprecated: Use [Replica.Containers], or read the pod's status.
func ContainerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return podinfo.ContainerStatuses(pod)
}

// CrashLooping reports whether a container has died at least twice and is down.
//
// Deprecated: Use [Container.CrashLooping], which [NewReplica] fills in.
func CrashLooping(status corev1.ContainerStatus) bool { return podinfo.CrashLooping(status) }
