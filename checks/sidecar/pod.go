package sidecar

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
	"github.com/driftmend/driftmend/checks/internal/source"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/checks/prose"
)

const (
	// startUp is how long after its start a container may take to listen, or to push config to another.
	startUp = time.Minute
	// longestStart is how long a container may wait on an error, such as a failed
	// image pull, before that counts as drift.
	longestStart = 10 * time.Minute
	shortLife    = podinfo.ShortLife
)

// instance is one run of the sidecar container.
type instance struct {
	pod     *corev1.Pod
	started time.Time
	// mounts are where the kubelet keeps the source up to date in the container.
	mounts []string
}

// observePod judges one pod, unless the entry's selector leaves it out.
func (o *observer) observePod(
	ctx context.Context, finding checks.Finding, s subject, listed *apps.Pod,
) (verdict checks.Finding, selected bool) {
	pod, err := checks.Get[corev1.Pod](ctx, o.env.Cluster, listed.Object)
	switch {
	case apierrors.IsNotFound(err) || err == nil && (pod.DeletionTimestamp != nil || pod.UID != listed.UID):
		return finding.With(checks.Skipped, checks.ReasonNotFound, "the pod is gone"), true
	case err != nil:
		return finding.Unobserved(err), true
	case s.Selector != "" && !s.Selector.matches(pod.Labels):
		return finding, false
	case checks.Ignored(pod.Annotations):
		return finding.Ignoring(listed.Object, pod.Annotations), true
	}
	return o.judge(ctx, finding, s, pod), true
}

func (o *observer) judge(ctx context.Context, finding checks.Finding, s subject, pod *corev1.Pod) checks.Finding {
	now := time.Now()
	running, verdict, isRunning := s.locate(finding, pod, now)
	if verdict.Reason == ReasonMissing {
		return o.withReplacement(ctx, s.blamingItself(verdict), s, pod)
	}
	// The image comes before the container's state, since an old one may be why it does not run.
	if wrong, found := s.wrongImage(finding, pod); found {
		if s.templateHasImageOf(pod) {
			return wrong.WithHint("correct the image in its template: a new pod would get the same")
		}
		return o.withReplacement(ctx, wrong, s, pod)
	}
	if !isRunning {
		return verdict
	}

	outcomes := parallel.Map(s.probes(), func(probe Probe) outcome { return o.probe(ctx, probe, s, running) })
	d := s.decide(finding, running, outcomes, now)
	if d.allowed == noRepairs {
		return d.Finding
	}
	if d.allowed == harmlessRepairs {
		s.Repair = slices.DeleteFunc(slices.Clone(s.Repair), Step.disruptive)
	}
	return o.withRepairs(ctx, d.Finding, s, pod, d.repeatUntil)
}

// blamingItself makes the subject's own object the finding's input. It is for a fault that the source
// did not cause, so that a failed restart does not halt the source.
func (s subject) blamingItself(finding checks.Finding) checks.Finding {
	s.content = source.Source{}
	finding.Inputs = []checks.Input{s.input()}
	return finding
}

// wrongImage returns the verdict of the first image probe that fails. The pod must have the sidecar.
func (s subject) wrongImage(finding checks.Finding, pod *corev1.Pod) (verdict checks.Finding, found bool) {
	container, _ := sidecarIn(&pod.Spec, s.Container)
	for _, probe := range s.probes() {
		if probe.Image == nil || probe.matcher(s.content.Data)([]byte(container.Image)) {
			continue
		}
		finding.Evidence = fmt.Sprintf("image %s %s", prose.Quote(container.Image), probe.describeMismatch())
		if probe.key() == "" {
			finding = s.blamingItself(finding)
		}
		message := "the sidecar " + s.Container + " does not have its expected image"
		return finding.With(checks.Drifted, ReasonImageMismatch, message), true
	}
	return finding, false
}

// templateHasImageOf reports whether the workload's template names the image that a pod's sidecar has.
func (s subject) templateHasImageOf(pod *corev1.Pod) bool {
	if s.workload == nil {
		return false
	}
	running, _ := sidecarIn(&pod.Spec, s.Container)
	declared, _ := sidecarIn(s.workload.Template.Spec(), s.Container)
	return declared.Image == running.Image
}

// longRunning returns the ordinary containers and the native sidecars.
func longRunning(spec *corev1.PodSpec) []corev1.Container {
	native := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(c corev1.Container) bool {
		return ptr.Deref(c.RestartPolicy, "") != corev1.ContainerRestartPolicyAlways
	})
	return slices.Concat(spec.Containers, native)
}

func sidecarIn(spec *corev1.PodSpec, name string) (corev1.Container, bool) {
	for _, container := range longRunning(spec) {
		if container.Name == name {
			return container, true
		}
	}
	return corev1.Container{}, false
}

// locate finds the running sidecar, or else says why there is none.
func (s subject) locate(
	finding checks.Finding, pod *corev1.Pod, now time.Time,
) (running instance, verdict checks.Finding, found bool) {
	container, isPresent := sidecarIn(&pod.Spec, s.Container)
	if !isPresent {
		var present []string
		for _, other := range longRunning(&pod.Spec) {
			present = append(present, other.Name)
		}
		finding.Evidence = "its containers are " + prose.List(present)
		return running, finding.With(checks.Drifted, ReasonMissing, "the pod has no sidecar "+s.Container), false
	}

	var status corev1.ContainerStatus
	for _, candidate := range podinfo.ContainerStatuses(pod) {
		if candidate.Name == s.Container {
			status = candidate
		}
	}
	if crashing(status, now) {
		finding.Evidence = "it has restarted " + prose.Count(int(status.RestartCount), "time")
		message := "the sidecar " + s.Container + " keeps crashing, which no push or eviction cures"
		verdict = finding.With(checks.Drifted, ReasonCrashLooping, message).
			WithHint(fmt.Sprintf("see kubectl logs --previous -n %s %s -c %s", pod.Namespace, pod.Name, s.Container))
		switch {
		case status.RestartCount < 2 || status.RestartCount == 2 && status.State.Running != nil:
			// It may only have been stopped twice: kapp-controller's sidecar exits nonzero on SIGTERM.
			verdict.Await = secondBackoff + 2*shortLife
		case status.State.Running != nil:
			// It is running now and may stay up this time, so keep looking for a while.
			verdict.Await = shortLife
		}
		return running, verdict, false
	}
	if waiting := status.State.Waiting; waiting != nil && now.Sub(pod.CreationTimestamp.Time) > longestStart &&
		!slices.Contains([]string{"ContainerCreating", "PodInitializing", "CrashLoopBackOff"}, waiting.Reason) {
		message := "the sidecar " + s.Container + " cannot start: " + waiting.Reason
		return running, finding.With(checks.Drifted, ReasonStarting, message).
			WithHint(fmt.Sprintf("see kubectl describe pod -n %s %s", pod.Namespace, pod.Name)), false
	}
	if status.State.Running == nil {
		verdict = finding.With(checks.Pending, ReasonStarting, "the sidecar "+s.Container+" is not running yet")
		verdict.Await = shortLife
		// After a clean exit, as a repair may ask for, the kubelet backs off too.
		last := status.LastTerminationState.Terminated
		if now.Sub(pod.CreationTimestamp.Time) < startUp || last != nil && last.ExitCode == 0 {
			verdict.Await = startUp
		}
		return running, verdict, false
	}
	return instance{
		pod: pod, started: status.State.Running.StartedAt.Time, mounts: mountsOf(s.content.Object, &pod.Spec, container.Name),
	}, finding, true
}

// secondBackoff is how long the kubelet keeps a container down after its second exit.
const secondBackoff = 10 * time.Second

// crashing reports a crash loop, also in the moment that the container is up between crashes.
func crashing(status corev1.ContainerStatus, now time.Time) bool {
	last, running := status.LastTerminationState.Terminated, status.State.Running
	if running == nil || last == nil {
		return podinfo.CrashLooping(status)
	}
	return status.RestartCount >= 2 && last.ExitCode != 0 &&
		last.FinishedAt.Sub(last.StartedAt.Time) < shortLife && now.Sub(running.StartedAt.Time) < shortLife
}
