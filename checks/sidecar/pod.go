package sidecar

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
	"github.com/driftmend/driftmend/checks/internal/prose"
	"github.com/driftmend/driftmend/checks/internal/source"
)

const (
	// startUp is how long after its start a container may take to listen, or to push config to another.
	startUp = time.Minute
	// longestStart is how long a container may wait on an error, such as a failed
	// image pull, before that counts as drift.
	longestStart = 10 * time.Minute
	// shortLife is the longest run of a container that still counts as a crash at start.
	shortLife = 15 * time.Second
)

// instance is one run of the sidecar container.
type instance struct {
	pod     *corev1.Pod
	started time.Time
	// mounts are where the kubelet keeps the source up to date in the container.
	mounts []string
}

func (o *observer) observePod(ctx context.Context, finding checks.Finding, s subject, listed *checks.Replica) checks.Finding {
	object := listed.Object
	pod, err := checks.Get[corev1.Pod](ctx, o.env.Cluster, object)
	switch {
	case apierrors.IsNotFound(err) || err == nil && (pod.DeletionTimestamp != nil || pod.UID != listed.UID):
		return finding.With(checks.Skipped, checks.ReasonNotFound, "the pod is gone")
	case err != nil:
		return finding.Unobserved(err)
	case checks.Ignored(pod.Annotations):
		return finding.Ignoring(object)
	}
	now := time.Now()
	running, verdict, isRunning := s.locate(finding, pod, now)
	if verdict.Reason == ReasonMissing {
		// Only a new pod can get the missing container, so the other steps are dropped.
		// The source did not cause this, so the restart is not attributed to it.
		s.content = source.Source{}
		verdict.Inputs = []checks.Input{s.input()}
		s.Repair = slices.DeleteFunc(slices.Clone(s.Repair), func(step Step) bool { return !step.disruptive() })
		return o.withRepairs(ctx, verdict, s, pod, time.Time{})
	}
	if !isRunning {
		return verdict
	}

	outcomes := checks.InParallel(s.probes(), func(probe Probe) outcome { return o.probe(ctx, probe, s, running) })
	d := s.decide(finding, running, outcomes, now)
	if d.allowed == noRepairs {
		return d.Finding
	}
	if d.allowed == harmlessRepairs {
		s.Repair = slices.DeleteFunc(slices.Clone(s.Repair), Step.disruptive)
	}
	return o.withRepairs(ctx, d.Finding, s, pod, d.repeatUntil)
}

// locate finds the running sidecar, or else says why there is none.
func (s subject) locate(finding checks.Finding, pod *corev1.Pod, now time.Time) (running instance, verdict checks.Finding, found bool) {
	native := slices.DeleteFunc(slices.Clone(pod.Spec.InitContainers), func(c corev1.Container) bool {
		return ptr.Deref(c.RestartPolicy, "") != corev1.ContainerRestartPolicyAlways
	})
	containers := slices.Concat(pod.Spec.Containers, native)
	i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == s.Container })
	if i < 0 {
		var present []string
		for _, container := range containers {
			present = append(present, container.Name)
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
		verdict = finding.With(checks.Drifted, ReasonCrashLooping, "the sidecar "+s.Container+" keeps crashing, which no push or eviction cures").
			WithHint(fmt.Sprintf("see kubectl logs --previous -n %s %s -c %s", pod.Namespace, pod.Name, s.Container))
		if status.State.Running != nil {
			// It is running now and may stay up this time, so keep looking for a while.
			verdict.Await = shortLife
		}
		return running, verdict, false
	}
	if waiting := status.State.Waiting; waiting != nil && now.Sub(pod.CreationTimestamp.Time) > longestStart &&
		!slices.Contains([]string{"ContainerCreating", "PodInitializing"}, waiting.Reason) {
		return running, finding.With(checks.Drifted, ReasonStarting, "the sidecar "+s.Container+" cannot start: "+waiting.Reason).
			WithHint(fmt.Sprintf("see kubectl describe pod -n %s %s", pod.Namespace, pod.Name)), false
	}
	if status.State.Running == nil {
		verdict = finding.With(checks.Pending, ReasonStarting, "the sidecar "+s.Container+" is not running yet")
		verdict.Await = shortLife
		if now.Sub(pod.CreationTimestamp.Time) < startUp {
			verdict.Await = startUp
		}
		return running, verdict, false
	}
	return instance{pod: pod, started: status.State.Running.StartedAt.Time, mounts: mountsOf(s.content.Object, pod, containers[i])}, finding, true
}

// crashing reports a crash loop, also in the moment that the container is up between crashes.
func crashing(status corev1.ContainerStatus, now time.Time) bool {
	last, running := status.LastTerminationState.Terminated, status.State.Running
	if running == nil || last == nil {
		return podinfo.CrashLooping(status)
	}
	return status.RestartCount >= 2 && last.ExitCode != 0 &&
		last.FinishedAt.Sub(last.StartedAt.Time) < shortLife && now.Sub(running.StartedAt.Time) < shortLife
}

// mountsOf returns the directories where a container mounts a source. It leaves
// out subPath mounts, which the kubelet never refreshes.
func mountsOf(object checks.Object, pod *corev1.Pod, container corev1.Container) (paths []string) {
	for _, mount := range container.VolumeMounts {
		i := slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })
		if i >= 0 && mount.SubPath+mount.SubPathExpr == "" && holds(pod.Spec.Volumes[i], object) {
			paths = append(paths, strings.TrimSuffix(mount.MountPath, "/")+"/")
		}
	}
	return paths
}

func holds(volume corev1.Volume, object checks.Object) bool {
	is := func(kind checks.Kind, name string) bool { return kind == object.Kind && name == object.Name }
	if volume.Projected != nil {
		return slices.ContainsFunc(volume.Projected.Sources, func(p corev1.VolumeProjection) bool {
			return p.Secret != nil && is(checks.Secret, p.Secret.Name) || p.ConfigMap != nil && is(checks.ConfigMap, p.ConfigMap.Name)
		})
	}
	return volume.Secret != nil && is(checks.Secret, volume.Secret.SecretName) || volume.ConfigMap != nil && is(checks.ConfigMap, volume.ConfigMap.Name)
}

// withRepairs turns the configured steps into repairs for one pod.
func (o *observer) withRepairs(ctx context.Context, finding checks.Finding, s subject, pod *corev1.Pod, repeatUntil time.Time) checks.Finding {
	var names []string
	for _, step := range s.Repair {
		repair := checks.Repair{RepeatUntil: repeatUntil}
		switch {
		case step.Touch != nil:
			touched, err := o.read(ctx, step.Touch.In(pod.Namespace))
			if err != nil {
				return finding.Unobserved(err)
			}
			if checks.Ignored(touched.Annotations) {
				continue
			}
			repair.Name = "touch " + step.Touch.String()
			// A touch makes another container push the config to the sidecar. While either
			// of them is starting, the push is lost and not retried, so repeat the touch.
			if up := lastStart(pod).Add(startUp); up.After(repeatUntil) {
				repair.RepeatUntil = up
			}
			repair.Action = checks.Touch{Object: touched.Object, ResourceVersion: touched.ResourceVersion}
		case step.HTTP != nil:
			call := step.HTTP.call(checks.PodObject(pod), http.MethodPost)
			repair.Name, repair.Action = describeCall(call), call
		case step.Exec != nil:
			repair.Name = describeCommand(step.Exec)
			repair.Action = checks.Exec{Pod: checks.PodObject(pod), Container: s.Container, Command: step.Exec}
		case step.Evict != nil:
			repair.Name, repair.Action = "evict", checks.Restart{Workload: s.workload, Evict: checks.NewReplica(pod), Causes: finding.Inputs}
		default:
			repair.Name, repair.Action = "restart", checks.Restart{Workload: s.workload, Causes: finding.Inputs}
		}
		finding.Repairs, names = append(finding.Repairs, repair), append(names, repair.Name)
	}
	if len(names) == 0 {
		return finding.WithHint("no configured repair step applies to this")
	}
	return finding.WithHint("driftmend fix tries: " + strings.Join(names, ", then "))
}

func lastStart(pod *corev1.Pod) (latest time.Time) {
	for _, status := range podinfo.ContainerStatuses(pod) {
		if running := status.State.Running; running != nil && running.StartedAt.After(latest) {
			latest = running.StartedAt.Time
		}
	}
	return latest
}

func describeCall(call checks.Call) string {
	return fmt.Sprintf("http %s :%d%s", call.Method, call.Port, call.Path)
}

func describeCommand(command []string) string { return "exec " + strings.Join(command, " ") }
