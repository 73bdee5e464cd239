package podinfo

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// ShortLife is the longest run of a container that still counts as a crash at start.
const ShortLife = 15 * time.Second

// CrashLooping reports whether a container has died at least twice and is down. The kubelet shows
// such a container as terminated about as often as waiting. One that exits 0 may have been
// told to, as by a repair, so that counts only if it has often done so soon after its start.
func CrashLooping(status corev1.ContainerStatus) bool {
	const often = 3
	waiting, last := status.State.Waiting, lastExit(status)
	switch {
	case status.RestartCount == 0 ||
		status.State.Terminated == nil && (waiting == nil || waiting.Reason != "CrashLoopBackOff"):
		return false
	case last == nil:
		// The kubelet has removed the dead container.
		return true
	case last.ExitCode == 0:
		return waiting != nil && status.RestartCount >= often && last.FinishedAt.Sub(last.StartedAt.Time) < ShortLife
	}
	return isOwnFailure(last) || Refused(status)
}

// LastCrash returns when a container last exited with an error of its own, or zero.
func LastCrash(status corev1.ContainerStatus) time.Time {
	if last := lastExit(status); last != nil && isOwnFailure(last) {
		return last.FinishedAt.Time
	}
	return time.Time{}
}

// ExitCode returns that of a container's last run, or 0.
func ExitCode(status corev1.ContainerStatus) int32 {
	return ptr.Deref(lastExit(status), corev1.ContainerStateTerminated{}).ExitCode
}

func lastExit(status corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	return cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
}

// isOwnFailure is false for a container that the runtime could not start, or that was lost with its node.
func isOwnFailure(exit *corev1.ContainerStateTerminated) bool {
	return exit.ExitCode != 0 && !neverRan(exit) && exit.Reason != "Unknown" && exit.Reason != "ContainerStatusUnknown"
}

// neverRan knows the reasons of containerd and of Docker.
func neverRan(exit *corev1.ContainerStateTerminated) bool {
	return exit.Reason == "StartError" || exit.Reason == "ContainerCannotRun"
}

// startFailure returns why the kubelet or the runtime could not create or start a container that is down.
func startFailure(status corev1.ContainerStatus) (reason, message string) {
	waiting, last := status.State.Waiting, lastExit(status)
	switch {
	case waiting != nil && slices.Contains([]string{
		"CreateContainerConfigError", "CreateContainerError", "RunContainerError",
	}, waiting.Reason):
		return waiting.Reason, waiting.Message
	case status.State.Running == nil && last != nil && neverRan(last):
		return last.Reason, last.Message
	}
	return "", ""
}

var (
	// aboutValue matches the complaints that the value of a variable causes.
	aboutValue = regexp.MustCompile(`(?i)invalid UTF-8|environment variable|\bnul+ byte|setenv|` +
		`argument list too long|missing value for |error SubPath |larger than max`)
	// quotable matches the whole of a complaint that is known to quote no value.
	quotable = regexp.MustCompile(`^((secret|configmap) "[^"]*" not found$|` +
		`(couldn't find key |container has runAsNonRoot |container's runAsUser |` +
		`failed to sync \w+ cache|failed to (prepare|create) subPath ).*)`)
)

// Refused reports whether the kubelet or the runtime will not start a container with the values that
// it was given, such as a variable that is not UTF-8. Their message may quote the value.
func Refused(status corev1.ContainerStatus) bool {
	_, message := startFailure(status)
	return aboutValue.MatchString(message) && !quotable.MatchString(message)
}
