package sidecar

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
	"github.com/driftmend/driftmend/checks/prose"
)

// withReplacement is withRepairs for a fault that only a new pod can be free of.
func (o *observer) withReplacement(
	ctx context.Context, finding checks.Finding, s subject, pod *corev1.Pod,
) checks.Finding {
	s.Repair = slices.DeleteFunc(slices.Clone(s.Repair), func(step Step) bool { return !step.disruptive() })
	return o.withRepairs(ctx, finding, s, pod, time.Time{})
}

// withRepairs turns the configured steps into repairs for one pod.
func (o *observer) withRepairs(
	ctx context.Context, finding checks.Finding, s subject, pod *corev1.Pod, repeatUntil time.Time,
) checks.Finding {
	withoutSteps := "no configured repair step applies to this"
	if s.workload == nil && slices.ContainsFunc(s.Repair, Step.disruptive) {
		s.Repair = slices.DeleteFunc(slices.Clone(s.Repair), Step.disruptive)
		finding.Message = prose.Clauses(finding.Message, "driftmend cannot replace the pod, since "+describeOwner(pod))
		withoutSteps = "replace the pod yourself, or leave it out of the selector"
	}
	if slices.ContainsFunc(s.Repair, Step.disruptive) {
		next := o.injectionOf(ctx, s)
		finding.DependsOn = slices.Concat(finding.DependsOn, next.dependsOn)
		switch {
		case next.obstacle != "":
			s.Repair, withoutSteps = slices.DeleteFunc(slices.Clone(s.Repair), Step.disruptive), next.cure
			finding.Message = prose.Clauses(finding.Message, "no pod is replaced, since "+next.obstacle)
			finding.Unstartable = ReasonMissing
		case apierrors.IsForbidden(next.err):
			finding.Evidence = prose.Clauses(finding.Evidence,
				"whether a new pod would get the sidecar could not be seen: "+next.err.Error())
		case next.err != nil:
			return finding.Unobserved(next.err)
		}
	}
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
			call := step.HTTP.call(apps.ObjectOf(pod), http.MethodPost)
			repair.Name, repair.Action = describeCall(call), call
		case step.Exec != nil:
			repair.Name = describeCommand(step.Exec)
			repair.Action = checks.Exec{Pod: apps.ObjectOf(pod), Container: s.Container, Command: step.Exec}
		case step.Evict != nil:
			repair.Name = "evict"
			repair.Action = checks.Restart{Workload: s.workload.Object, Evict: apps.NewPod(pod).Ref(), Inputs: finding.Inputs}
		default:
			repair.Name, repair.Action = "restart", checks.Restart{Workload: s.workload.Object, Inputs: finding.Inputs}
		}
		if step.disruptive() {
			repair.AfterRefusal = cmp.Or(step.Evict, step.Restart).AfterRefusal
		}
		finding.Repairs, names = append(finding.Repairs, repair), append(names, repair.Name)
	}
	if len(names) == 0 {
		return finding.WithHint(withoutSteps)
	}
	return finding.WithHint("driftmend fix tries: " + strings.Join(names, ", then "))
}

// withNextPod keeps other checks from restarting a workload whose pod needs no
// repair yet, if new pods could be worse than that one.
func (o *observer) withNextPod(ctx context.Context, finding checks.Finding, s subject) checks.Finding {
	reloads := slices.ContainsFunc(s.Repair, func(step Step) bool { return step.HTTP != nil || step.Exec != nil })
	switch {
	case s.workload == nil:
	case finding.Reason == ReasonVolumeLagging && reloads:
		// A new pod would start with a config that no reload has tried.
		finding.Unstartable = ReasonVolumeLagging
	case finding.Status.Healthy() && slices.ContainsFunc(s.Repair, Step.disruptive):
		if next := o.injectionByWebhooks(ctx, s); next.injectorDown {
			finding.DependsOn, finding.Unstartable = slices.Concat(finding.DependsOn, next.dependsOn), ReasonMissing
			finding.Message = prose.Clauses(finding.Message, "no pod is replaced, since "+next.obstacle)
		}
	}
	return finding
}

// describeOwner is for a pod that no workload owns.
func describeOwner(pod *corev1.Pod) string {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return fmt.Sprintf("its owner, %s %s, is not a workload that driftmend can restart", owner.Kind, owner.Name)
	}
	return "no workload owns it"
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
