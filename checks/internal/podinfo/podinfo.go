// Package podinfo reads the labels and container statuses of pods.
package podinfo

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// LabelsWithPrefix returns the labels whose keys start with prefix, or nil if there are none.
func LabelsWithPrefix(labels map[string]string, prefix string) (found map[string]string) {
	for key, value := range labels {
		if !strings.HasPrefix(key, prefix) {
			continue
		}
		if found == nil {
			found = map[string]string{}
		}
		found[key] = value
	}
	return found
}

// ContainerStatuses returns the statuses of a pod's init and ordinary containers.
func ContainerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// CrashLooping reports whether a container has died at least twice and is down.
// The kubelet shows such a container as terminated about as often as waiting.
func CrashLooping(status corev1.ContainerStatus) bool {
	if waiting := status.State.Waiting; waiting != nil {
		return waiting.Reason == "CrashLoopBackOff" && status.RestartCount > 0
	}
	return status.State.Terminated != nil && status.State.Terminated.ExitCode != 0 && status.RestartCount > 0
}

// LastStart returns when a container last started, even if it is down now. It
// is zero if the container has never run.
func LastStart(status corev1.ContainerStatus) (started time.Time) {
	switch {
	case status.State.Running != nil:
		started = status.State.Running.StartedAt.Time
	case status.State.Terminated != nil:
		started = status.State.Terminated.StartedAt.Time
	case status.LastTerminationState.Terminated != nil:
		started = status.LastTerminationState.Terminated.StartedAt.Time
	}
	// When the runtime fails to start a container, it reports a start in 1970.
	if started.Unix() <= 0 {
		return time.Time{}
	}
	return started
}
