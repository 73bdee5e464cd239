package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientexec "k8s.io/client-go/util/exec"

	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
)

// Deploy creates a Deployment and waits for its pods.
func (s *Scenario) Deploy(name string, tweaks ...objects.Tweak) *appsv1.Deployment {
	s.t.Helper()
	deployment := objects.Deployment(name, tweaks...)
	s.Create(deployment)
	s.WaitRolledOut(deployment)
	return deployment
}

// WaitRolledOut waits until the pods of each workload are current and available,
// and the old ones are gone. It leaves each workload up to date.
func (s *Scenario) WaitRolledOut(workloads ...objects.Object) {
	s.t.Helper()
	for _, workload := range workloads {
		s.EventuallySucceeds(workload.GetName()+" is rolled out", func() error {
			return s.client.RolledOut(s.t.Context(), workload)
		})
	}
}

// Pods returns the pods of a workload that are not terminating, by name.
func (s *Scenario) Pods(workload objects.Object) []*corev1.Pod {
	s.t.Helper()
	pods, err := s.client.Pods(s.t.Context(), workload)
	require.NoError(s.t, err)
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
}

// Pod returns the one pod of a workload.
func (s *Scenario) Pod(workload objects.Object) *corev1.Pod {
	s.t.Helper()
	pods := s.Pods(workload)
	require.Equal(s.t, 1, len(pods), "pods of %s", workload.GetName())
	return pods[0]
}

// ReplicaSets counts those of a Deployment, once its controller has seen its
// latest change. That is one more than the number of rollouts.
func (s *Scenario) ReplicaSets(deployment *appsv1.Deployment) int {
	s.t.Helper()
	s.Eventually(deployment.Name+" is observed", func() bool {
		s.Get(deployment)
		return deployment.Status.ObservedGeneration >= deployment.Generation
	})
	list, err := s.Cluster.Kube.AppsV1().ReplicaSets(deployment.Namespace).
		List(s.t.Context(), metav1.ListOptions{LabelSelector: objects.Selector(deployment)})
	require.NoError(s.t, err)
	return len(list.Items)
}

// Exec runs a command in a container and returns its standard output.
func (s *Scenario) Exec(pod *corev1.Pod, container string, command ...string) string {
	s.t.Helper()
	output, err := s.Cluster.Exec(s.t.Context(), pod, container, command...)
	require.NoError(s.t, err)
	return output
}

// Logs returns the log of a container's current instance.
func (s *Scenario) Logs(pod *corev1.Pod, container string) string {
	s.t.Helper()
	logs, err := s.Cluster.Logs(s.t.Context(), pod, container)
	require.NoError(s.t, err)
	return logs
}

// WaitForLog waits until a container's current instance has logged text.
func (s *Scenario) WaitForLog(pod *corev1.Pod, container, text string) {
	s.t.Helper()
	s.EventuallySucceeds(fmt.Sprintf("%s/%s logs %q", pod.Name, container, text), func() error {
		logs, err := s.Cluster.Logs(s.t.Context(), pod, container)
		if err == nil && !strings.Contains(logs, text) {
			return fmt.Errorf("its log is:\n%s", logs)
		}
		return err
	})
}

// WaitForFile waits until a file in a container holds text, as a mounted Secret
// or ConfigMap does a few seconds after it changed.
func (s *Scenario) WaitForFile(pod *corev1.Pod, container, path, text string) {
	s.t.Helper()
	s.EventuallySucceeds(fmt.Sprintf("%s in %s/%s holds %q", path, pod.Name, container, text), func() error {
		content, err := s.Cluster.Exec(s.t.Context(), pod, container, "cat", path)
		if err == nil && !strings.Contains(content, text) {
			return fmt.Errorf("it holds:\n%s", content)
		}
		return err
	})
}

// RestartContainer restarts one container of a real or hollow pod, and waits
// until it is ready. A real one needs busybox, and from its second restart on
// the kubelet backs off for ten seconds or more.
func (s *Scenario) RestartContainer(pod *corev1.Pod, container string) {
	s.t.Helper()
	before := s.ContainerStatus(pod, container).RestartCount
	if pod.Spec.NodeName == hollow.NodeName {
		require.NoError(s.t, s.Cluster.Hollow.RestartContainer(s.t.Context(), pod.Namespace, pod.Name, container))
	} else {
		s.StopContainer(pod, container)
	}
	s.Eventually(container+" has restarted", func() bool {
		status := s.ContainerStatus(pod, container)
		return status.RestartCount > before && status.Ready
	})
}

// StopContainer tells a real container to exit, and does not wait.
func (s *Scenario) StopContainer(pod *corev1.Pod, container string) {
	s.t.Helper()
	// An exit code only says that kill died with its container.
	if _, err := s.Cluster.Exec(s.t.Context(), pod, container, "kill", "1"); !errors.As(err, new(clientexec.ExitError)) {
		require.NoError(s.t, err)
	}
}

// ContainerStatus reads pod again and returns the status of one container.
func (s *Scenario) ContainerStatus(pod *corev1.Pod, container string) corev1.ContainerStatus {
	s.t.Helper()
	s.Get(pod)
	statuses := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	i := slices.IndexFunc(statuses, func(status corev1.ContainerStatus) bool { return status.Name == container })
	require.NotEqual(s.t, -1, i, "pod %s has no status for %s", pod.Name, container)
	return statuses[i]
}

// SetHollowBehavior decides the state of the test's hollow pods. With nil they
// are all ready again.
func (s *Scenario) SetHollowBehavior(behavior hollow.Behavior) {
	s.Cluster.Hollow.SetBehavior(s.Namespace, behavior)
	s.t.Cleanup(func() { s.Cluster.Hollow.SetBehavior(s.Namespace, nil) })
}

// logPods shows what a failed test's pods were doing.
func (s *Scenario) logPods(ctx context.Context, namespace string) {
	const limit = 20
	pods, podsErr := s.Cluster.Kube.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{Limit: limit})
	warnings, eventsErr := s.Cluster.Kube.CoreV1().Events(namespace).
		List(ctx, metav1.ListOptions{Limit: limit, FieldSelector: "type=Warning"})
	if !assert.NoError(s.t, errors.Join(podsErr, eventsErr)) {
		return
	}
	for _, pod := range pods.Items {
		s.t.Logf("pod %s is %s on node %q", pod.Name, pod.Status.Phase, pod.Spec.NodeName)
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if !status.Ready {
				s.t.Logf("  %s is not ready after %d restarts: %s", status.Name, status.RestartCount, &status.State)
			}
		}
	}
	for _, event := range warnings.Items {
		s.t.Logf("warning about %s %s: %s", event.InvolvedObject.Kind, event.InvolvedObject.Name, event.Message)
	}
}
