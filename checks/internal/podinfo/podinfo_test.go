package podinfo

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
)

func waiting(reason, message string) corev1.ContainerStatus {
	return corev1.ContainerStatus{
		State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}},
	}
}

// backingOff is a container that has ended so often, the last time after such a life.
func backingOff(restarts int32, life time.Duration, exit corev1.ContainerStateTerminated) corev1.ContainerStatus {
	status := waiting("CrashLoopBackOff", "")
	exit.StartedAt = metav1.Date(2030, time.June, 1, 0, 0, 0, 0, time.UTC)
	exit.FinishedAt = metav1.NewTime(exit.StartedAt.Add(life))
	status.RestartCount, status.LastTerminationState.Terminated = restarts, &exit
	return status
}

func TestOnlyWhatAValueCanCauseIsEvidence(t *testing.T) {
	const config, create = "CreateContainerConfigError", "CreateContainerError"
	type exit = corev1.ContainerStateTerminated
	for name, test := range map[string]struct {
		status                  corev1.ContainerStatus
		crashes, refused, stuck bool
		// quoted is set if Kubernetes' message may be passed on.
		quoted bool
	}{
		"a Secret is missing": {status: waiting(config, `secret "db" not found`), stuck: true, quoted: true},
		"a key is missing":    {status: waiting(config, "couldn't find key k in Secret shop/db"), stuck: true, quoted: true},
		"a volume is broken": {
			status: waiting(config, `failed to prepare subPath for volumeMount "d" of container "app"`),
			stuck:  true,
			quoted: true,
		},
		"the runtime is ill": {status: waiting(create, "context deadline exceeded"), stuck: true},
		"a value is no path": {
			status: waiting(config, "error SubPath `/VALUE` must not be an absolute path"), refused: true,
		},
		"a value is not UTF-8": {status: waiting(create, "string field contains invalid UTF-8"), refused: true},
		"a value is too long": {
			status:  backingOff(1, 0, exit{ExitCode: 128, Reason: "StartError", Message: "exec /app: argument list too long"}),
			crashes: true,
			refused: true,
		},
		"a mount fails": {
			status: backingOff(3, 0, exit{ExitCode: 128, Reason: "StartError", Message: "error mounting VALUE"}), stuck: true,
		},
		"the node rebooted":    {status: backingOff(1, time.Hour, exit{ExitCode: 255, Reason: "Unknown"})},
		"it crashed once":      {status: backingOff(0, time.Second, exit{ExitCode: 1})},
		"it crashed twice":     {status: backingOff(1, time.Second, exit{ExitCode: 1}), crashes: true},
		"it was stopped twice": {status: backingOff(1, 8*time.Second, exit{})},
		"it is stopped daily":  {status: backingOff(30, 24*time.Hour, exit{})},
		"it gives up, with 0":  {status: backingOff(3, time.Second, exit{}), crashes: true},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{test.status}}}
			reason, message := Stuck(pod)

			assert.Equal(t, test.crashes, CrashLooping(test.status), "crashes")
			assert.Equal(t, test.refused, Refused(test.status), "refused")
			assert.Equal(t, test.stuck, reason != "", "stuck")
			assert.Equal(t, test.quoted, message != "", "quoted")
		})
	}
}

func TestTheCAsThatEveryPodMountsAreNoSources(t *testing.T) {
	projection := func(name string) corev1.VolumeProjection {
		return corev1.VolumeProjection{
			ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
		}
	}
	projected := &corev1.ProjectedVolumeSource{
		Sources: []corev1.VolumeProjection{
			projection("kube-root-ca.crt"), projection("openshift-service-ca.crt"), projection("own"),
		},
	}

	sources := Sources(&corev1.PodSpec{
		Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{Projected: projected}}},
	})

	assert.Equal(t, []checks.Object{{Kind: checks.ConfigMap, Name: "own"}}, sources)
}
