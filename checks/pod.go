package checks

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks/internal/podinfo"
	"github.com/driftmend/driftmend/checks/internal/workloadkind"
)

// Replica is what verdicts use of a pod. It is small, since thousands may be held at once.
type Replica struct {
	Object
	UID types.UID
	// Labels holds only those that start with LabelPrefix.
	Labels map[string]string
	// Node is empty until it is scheduled.
	Node                 string
	Created              time.Time
	Running, Terminating bool
	// Deleted is when the deletion of a terminating pod was requested, and GraceEnds when it should be gone.
	Deleted, GraceEnds time.Time
	// Ready is never set for a terminating pod. Since is when that last changed
	// or, for a ready pod, when a container last started.
	Ready bool
	Since time.Time
	// Containers holds the init containers too.
	Containers []Container
	// Stuck is set while it cannot be scheduled, or lacks an image or an object.
	Stuck *Stuck
	// NodeLost is set if the control plane has marked it unready because its kubelet fell silent.
	NodeLost bool
	// OwnSpec is its spec, if that refers to other sources than its workload's
	// template does. Pods that are alike share one.
	OwnSpec *Template

	// revision marks the template of any pod but a Deployment's, and templateGeneration that of a DaemonSet's.
	revision, templateGeneration string
	// owner is the UID of its controller.
	owner types.UID
	// deployment is the Deployment or Argo Rollout that its ReplicaSet is named after.
	deployment string
}

// Container is the state of one container of a Replica.
type Container struct {
	Name string
	// Started is its last start, even if it is down now. It is zero before the first.
	Started      time.Time
	CrashLooping bool
	// Refused is set if it cannot be created with the values that it was given.
	Refused bool
	// Restarted is set if Started is not its first start.
	Restarted bool
	// Crashed is when it last exited with an error.
	Crashed time.Time
}

// Stuck is Kubernetes' own account of why a pod does not start.
type Stuck struct {
	// Reason is a code such as Unschedulable or ImagePullBackOff.
	Reason  string
	Message string
}

// NewReplica summarises a pod.
func NewReplica(pod *corev1.Pod) *Replica {
	r := &Replica{
		Object: PodObject(pod), UID: pod.UID, Labels: ownLabels(pod.Labels), Created: pod.CreationTimestamp.Time,
		Running: pod.Status.Phase == corev1.PodRunning, Terminating: pod.DeletionTimestamp != nil,
		Node: pod.Spec.NodeName, NodeLost: podinfo.NodeLost(pod),
		revision: cmp.Or(pod.Labels[appsv1.ControllerRevisionHashLabelKey], pod.Labels[workloadkind.ArgoHashLabel]), templateGeneration: pod.Labels["pod-template-generation"],
	}
	if reason, message := podinfo.Stuck(pod); reason != "" {
		r.Stuck = &Stuck{Reason: reason, Message: message}
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		r.owner = owner.UID
		if name, named := strings.CutSuffix(owner.Name, "-"+cmp.Or(pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey], r.revision)); named {
			r.deployment = name
		}
	}
	if r.Terminating {
		r.GraceEnds = pod.DeletionTimestamp.Time
		r.Deleted = r.GraceEnds.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			r.Ready, r.Since = condition.Status == corev1.ConditionTrue && !r.Terminating, condition.LastTransitionTime.Time
		}
	}
	for _, status := range podinfo.ContainerStatuses(pod) {
		r.Containers = append(r.Containers, Container{
			Name: status.Name, Started: podinfo.LastStart(status), CrashLooping: podinfo.CrashLooping(status),
			Refused: podinfo.Refused(status), Restarted: status.RestartCount > 0, Crashed: podinfo.LastCrash(status),
		})
		// A quick restart can pass without the condition ever turning false.
		if running := status.State.Running; r.Ready && running != nil && running.StartedAt.After(r.Since) {
			r.Since = running.StartedAt.Time
		}
	}
	return r
}

// Unwell reports whether the pod is unready, or a container of it has crashed lately. With no
// readiness probe, a pod is ready between two crashes.
func (r *Replica) Unwell(now time.Time) bool {
	// After this long, the kubelet forgets a crash too.
	const lately = 10 * time.Minute
	return !r.Ready || slices.ContainsFunc(r.Containers, func(c Container) bool { return now.Sub(c.Crashed) < lately })
}

func (r *Replica) crashLooping() bool {
	return slices.ContainsFunc(r.Containers, func(c Container) bool { return c.CrashLooping })
}

func ownLabels(labels map[string]string) map[string]string {
	return podinfo.LabelsWithPrefix(labels, LabelPrefix)
}

// PodObject names a pod.
func PodObject(pod *corev1.Pod) Object {
	return Object{Kind: Pod, Namespace: pod.Namespace, Name: pod.Name}
}

// KubeletRefresh bounds how long a mounted source may lag behind the API.
const KubeletRefresh = 2 * time.Minute

// LikelyWorkload names a pod's workload by the name of its controller, which will do for a hint and needs no permission.
func LikelyWorkload(pod *corev1.Pod) (Object, bool) {
	owner := ptr.Deref(metav1.GetControllerOfNoCopy(pod), metav1.OwnerReference{})
	workload := Object{Kind: Kind(owner.Kind), Namespace: pod.Namespace, Name: owner.Name}
	if name, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]); hashed && workload.Kind == ReplicaSet {
		workload.Kind, workload.Name = Deployment, name
	} else if name, hashed := strings.CutSuffix(owner.Name, "-"+pod.Labels[workloadkind.ArgoHashLabel]); hashed && workload.Kind == ReplicaSet {
		workload.Kind, workload.Name = ArgoRollout, name
	}
	return workload, slices.Contains(WorkloadKinds(), workload.Kind) && len(validation.IsDNS1123Subdomain(workload.Name)) == 0
}
