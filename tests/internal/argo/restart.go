package argo

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// restart evicts one pod that is older than restartAt, while every pod is available.
// It sets restartedAt as it evicts the last, before that has a successor.
func (c StandIn) restart(ctx context.Context, r Rollout, status *Status) error {
	at := r.Spec.RestartAt
	if at == nil || at.Equal(status.RestartedAt) {
		return nil
	}
	if status.Phase == "Healthy" {
		status.Phase = "Progressing"
	}
	if !time.Now().After(at.Time) {
		return nil
	}
	list, err := c.Kube.CoreV1().Pods(r.Namespace).
		List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(r.Spec.Selector)})
	if err != nil {
		return err
	}
	newPods, stablePods := sizes(r, new(*status))
	if status.StableRS != status.CurrentPodHash {
		newPods += stablePods
	}
	old := slices.DeleteFunc(slices.Clone(list.Items), func(pod corev1.Pod) bool {
		return !pod.CreationTimestamp.Before(at)
	})
	available := slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		})
	})
	left := len(old)
	i := slices.IndexFunc(old, func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil })
	if i >= 0 && len(available) >= int(newPods) {
		eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: old[i].Name}}
		switch err := c.Kube.CoreV1().Pods(r.Namespace).EvictV1(ctx, eviction); {
		case err == nil:
			left--
		case !apierrors.IsTooManyRequests(err):
			return err
		}
	}
	if left == 0 {
		status.RestartedAt = at
	}
	return nil
}
