package hollow

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// crashLoopRestarts is how often a container has crashed by the time that it
// is first reported as crash-looping.
const crashLoopRestarts = 3

// setStatus moves the pod's status to state. What already holds keeps its time.
func setStatus(pod *corev1.Pod, state State, now metav1.Time) {
	status := &pod.Status
	if status.StartTime == nil {
		status.StartTime = &now
	}
	status.Phase = corev1.PodRunning
	// Only ordinary containers misbehave.
	initState := Ready
	pending := state == Creating || state == PullBackOff
	if pending {
		status.Phase, initState = corev1.PodPending, Creating
	}

	previous := slices.Concat(status.InitContainerStatuses, status.ContainerStatuses)
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for i := range pod.Spec.InitContainers {
		container := &pod.Spec.InitContainers[i]
		current := statusOf(container, previous)
		if native := container.RestartPolicy != nil; native || pending {
			advance(&current, initState, now)
		} else {
			complete(&current, now)
		}
		status.InitContainerStatuses = append(status.InitContainerStatuses, current)
	}
	for i := range pod.Spec.Containers {
		current := statusOf(&pod.Spec.Containers[i], previous)
		advance(&current, state, now)
		status.ContainerStatuses = append(status.ContainerStatuses, current)
	}

	setCondition(status, corev1.PodScheduled, true, now)
	setCondition(status, corev1.PodInitialized, !pending || len(pod.Spec.InitContainers) == 0, now)
	setCondition(status, corev1.ContainersReady, state == Ready, now)
	setCondition(status, corev1.PodReady, state == Ready, now)
}

func statusOf(container *corev1.Container, statuses []corev1.ContainerStatus) corev1.ContainerStatus {
	if i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == container.Name }); i >= 0 {
		return statuses[i]
	}
	return corev1.ContainerStatus{Name: container.Name, Image: container.Image}
}

func advance(container *corev1.ContainerStatus, state State, now metav1.Time) {
	const backOff = "CrashLoopBackOff"
	crashed := container.State.Waiting != nil && container.State.Waiting.Reason == backOff
	switch {
	case state == Creating:
		container.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}
	case state == PullBackOff:
		container.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{
			Reason: "ImagePullBackOff", Message: "Back-off pulling image " + container.Image,
		}}
	case state == CrashLooping && !crashed:
		container.RestartCount += crashLoopRestarts
		container.LastTerminationState = terminated(1, "Error", now, now)
		container.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: backOff}}
	case state != CrashLooping && container.State.Running == nil:
		if crashed {
			container.RestartCount++
		}
		container.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}
	}
	container.Ready = state == Ready
	container.Started = new(container.State.Running != nil)
}

func complete(container *corev1.ContainerStatus, now metav1.Time) {
	if container.State.Terminated == nil {
		container.State = terminated(0, "Completed", now, now)
	}
	container.Ready, container.Started = true, new(false)
}

func restart(pod *corev1.Pod, name string, now metav1.Time) error {
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			if container := &statuses[i]; container.Name == name && container.State.Running != nil {
				container.LastTerminationState = terminated(0, "Completed", container.State.Running.StartedAt, now)
				container.State.Running.StartedAt = now
				container.RestartCount++
				return nil
			}
		}
	}
	return fmt.Errorf("pod %s: no container %s is running", pod.Name, name)
}

func terminated(code int32, reason string, started, finished metav1.Time) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
		ExitCode: code, Reason: reason, StartedAt: started, FinishedAt: finished,
	}}
}

func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, holds bool, now metav1.Time) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, LastTransitionTime: now}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	switch i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); {
	case i < 0:
		status.Conditions = append(status.Conditions, condition)
	case status.Conditions[i].Status != condition.Status:
		status.Conditions[i] = condition
	}
}
