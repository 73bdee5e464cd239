package apps

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
	"github.com/driftmend/driftmend/checks/internal/workloadkind"
)

// Pod is what verdicts use of a pod. It is small, since thousands may be held at once.
type Pod struct {
	checks.Object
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

	// OnCopyOf names the sources in whose place it has got the last good copy.
	OnCopyOf []checks.Object
	// revision marks the template of any pod but a Deployment's, and templateGeneration that of a DaemonSet's.
	revision, templateGeneration string
	// owner is the UID of its controller.
	owner types.UID
	// deployment is the Deployment or Argo Rollout that its ReplicaSet is named after.
	deployment string
}

// Container is the state of one container of a Pod.
type Container struct {
	Name string
	// Started is its last start, even if it is down now. It is zero before the first.
	Started      time.Time
	CrashLooping bool
	// Refused is set if it cannot be created with the values that it was given.
	Refused bool
	// Restarted is set if Started is not its first start.
	Restarted bool
	// ExitCode is that of its last run, and Crashed when it last exited with an error.
	ExitCode int32
	Crashed  time.Time
}

// Stuck is Kubernetes' own account of why a pod does not start.
type Stuck struct {
	// Reason is a code such as Unschedulable or ImagePullBackOff.
	Reason  string
	Message string
}

// NewPod summarises a pod.
func NewPod(pod *corev1.Pod) *Pod {
	p := &Pod{
		Object: ObjectOf(pod), UID: pod.UID, Labels: ownLabels(pod.Labels), Created: pod.CreationTimestamp.Time,
		Running: pod.Status.Phase == corev1.PodRunning, Terminating: pod.DeletionTimestamp != nil,
		Node: pod.Spec.NodeName, NodeLost: podinfo.NodeLost(pod), OnCopyOf: podinfo.OnCopyOf(pod),
		revision:           cmp.Or(pod.Labels[appsv1.ControllerRevisionHashLabelKey], pod.Labels[workloadkind.ArgoHashLabel]),
		templateGeneration: pod.Labels["pod-template-generation"],
	}
	if reason, message := podinfo.Stuck(pod); reason != "" {
		p.Stuck = &Stuck{Reason: reason, Message: message}
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		p.owner = owner.UID
	}
	if workload, found := LikelyWorkload(pod); found && workload.Kind.HistoryKind() == checks.ReplicaSet {
		p.deployment = workload.Name
	}
	if p.Terminating {
		p.GraceEnds = pod.DeletionTimestamp.Time
		p.Deleted = p.GraceEnds.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second)
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			p.Ready, p.Since = condition.Status == corev1.ConditionTrue && !p.Terminating, condition.LastTransitionTime.Time
		}
	}
	for _, status := range podinfo.ContainerStatuses(pod) {
		p.Containers = append(p.Containers, Container{
			Name: status.Name, Started: podinfo.LastStart(status), CrashLooping: podinfo.CrashLooping(status),
			Refused: podinfo.Refused(status), Restarted: status.RestartCount > 0, Crashed: podinfo.LastCrash(status),
			ExitCode: podinfo.ExitCode(status),
		})
		// A quick restart can pass without the condition ever turning false.
		if running := status.State.Running; p.Ready && running != nil && running.StartedAt.After(p.Since) {
			p.Since = running.StartedAt.Time
		}
	}
	return p
}

// Unwell reports whether the pod is unready, or a container of it has crashed lately. With no
// readiness probe, a pod is ready between two crashes.
func (p *Pod) Unwell(now time.Time) bool {
	// After this long, the kubelet forgets a crash too.
	const lately = 10 * time.Minute
	return !p.Ready || slices.ContainsFunc(p.Containers, func(c Container) bool { return now.Sub(c.Crashed) < lately })
}

// IsOnCopyOf reports whether it has got the last good copy in the place of a source.
func (p *Pod) IsOnCopyOf(source checks.Object) bool { return slices.Contains(p.OnCopyOf, source) }

// CrashLooping reports whether any of its containers is.
func (p *Pod) CrashLooping() bool {
	return slices.ContainsFunc(p.Containers, func(c Container) bool { return c.CrashLooping })
}

func ownLabels(labels map[string]string) map[string]string {
	return podinfo.LabelsWithPrefix(labels, checks.LabelPrefix)
}

// ObjectOf names a pod.
func ObjectOf(pod *corev1.Pod) checks.Object {
	return checks.Object{Kind: checks.Pod, Namespace: pod.Namespace, Name: pod.Name}
}

// KubeletRefresh bounds how long a mounted source may lag behind the API.
const KubeletRefresh = 2 * time.Minute

// LikelyWorkload names a pod's workload by the name of its controller, which takes no request and no permission.
// It is wrong about a ReplicaSet that was adopted under another name. [Snapshot.Owner] is not.
func LikelyWorkload(pod metav1.Object) (workload checks.Object, found bool) {
	owner := ptr.Deref(metav1.GetControllerOfNoCopy(pod), metav1.OwnerReference{})
	workload = checks.Object{Kind: checks.Kind(owner.Kind), Namespace: pod.GetNamespace(), Name: owner.Name}
	for _, row := range workloadkind.Table {
		hash := pod.GetLabels()[row.HashLabel]
		if name, named := strings.CutSuffix(owner.Name, "-"+hash); named && checks.Kind(owner.Kind) == checks.ReplicaSet {
			workload.Kind, workload.Name = checks.Kind(row.Kind), name
		}
	}
	row, found := workloadkind.Find(workload.Kind)
	// OpenKruise has a StatefulSet and a DaemonSet of its own.
	group := groupOf(owner)
	isBuiltIn := owner.APIVersion == "" || group == appsv1.GroupName || group == row.Group
	return workload, found && isBuiltIn && workload.Name != ""
}

func groupOf(owner metav1.OwnerReference) string {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).Group
}

// Ref names the pod for a Restart.
func (p *Pod) Ref() *checks.PodRef {
	return &checks.PodRef{Object: p.Object, UID: p.UID, Created: p.Created}
}

// ShortLife is the longest run of a container that still counts as a crash at start.
const ShortLife = podinfo.ShortLife

// podTally adds up about what some pods take in memory.
type podTally struct {
	bytes int
	specs map[*Template]bool
}

func (t *podTally) add(pod *Pod) {
	const perPod, perContainer, perSource = 400, 128, 128
	t.bytes += perPod + len(pod.Name) + len(pod.owner) + len(pod.deployment) +
		textBytes(pod.Labels) + perContainer*len(pod.Containers) +
		perSource*len(pod.OnCopyOf) + len(ptr.Deref(pod.Stuck, Stuck{}).Message)
	t.addSpec(pod.OwnSpec)
}

// addSpec counts each once.
func (t *podTally) addSpec(spec *Template) {
	if spec != nil && !t.specs[spec] {
		if t.specs == nil {
			t.specs = map[*Template]bool{}
		}
		t.bytes, t.specs[spec] = t.bytes+len(spec.encoded), true
	}
}
