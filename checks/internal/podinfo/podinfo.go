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

// Finished reports whether a pod has succeeded or failed, and so will never run again.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Stuck returns Kubernetes' reason why a pod cannot be scheduled, lacks an image or
// an object, or meets a fault of a volume or the runtime. It is empty for a pod that is only on its way.
func Stuck(pod *corev1.Pod) (reason, message string) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return condition.Reason, condition.Message
		}
	}
	for _, status := range ContainerStatuses(pod) {
		if reason, message := startFailure(status); reason != "" && !Refused(status) {
			return reason, quotable.FindString(message)
		}
		if status.State.Waiting == nil {
			continue
		}
		switch waiting := status.State.Waiting; waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull",
			"InvalidImageName", "ImageInspectError", "RegistryUnavailable":
			return waiting.Reason, waiting.Message
		}
	}
	return "", ""
}

// NodeLost reports whether the node controller has marked a pod unready. It changes
// only that one condition, and gives no reason, where the kubelet always gives one.
func NodeLost(pod *corev1.Pod) bool {
	statuses := pod.Status.ContainerStatuses
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status != corev1.ConditionTrue && c.Reason == ""
	}) && len(statuses) > 0 && !slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return !s.Ready })
}
