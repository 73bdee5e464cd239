// Package argo stands in for the controller of Argo Rollouts. It does what the real one
// was seen to do in the scenarios of tests/workloads, which run against either.
package argo

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
)

const hashLabel = "rollouts-pod-template-hash"

// StandIn reconciles every Rollout of a cluster.
type StandIn struct {
	Kube    kubernetes.Interface
	Dynamic dynamic.Interface
}

// Run returns when ctx ends.
func (c StandIn) Run(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := c.reconcileAll(ctx); err != nil && ctx.Err() == nil {
			log.Printf("stand-in for Argo Rollouts: %v; retrying", err)
		}
	}, 300*time.Millisecond)
}

func (c StandIn) reconcileAll(ctx context.Context) error {
	list, err := c.Dynamic.Resource(Resource).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, item := range list.Items {
		var rollout Rollout
		// As for the real controller, one that it cannot read or resolve is no reason to leave the others.
		if runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &rollout) != nil {
			continue
		}
		if one := c.reconcile(ctx, rollout); !apierrors.IsNotFound(one) && !apierrors.IsConflict(one) {
			err = cmp.Or(err, one)
		}
	}
	return err
}

func (c StandIn) reconcile(ctx context.Context, r Rollout) error {
	if ref := r.Spec.WorkloadRef; ref != nil {
		deployment, err := c.Kube.AppsV1().Deployments(r.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		r.Spec.Template, r.Spec.Selector = &deployment.Spec.Template, cmp.Or(r.Spec.Selector, deployment.Spec.Selector)
	}
	encoded, err := json.Marshal(r.Spec.Template)
	if err != nil {
		return err
	}
	status, hash := r.Status, fmt.Sprintf("%.4x", sha256.Sum256(encoded))
	if status.CurrentPodHash != "" && status.CurrentPodHash != hash {
		// A new template cancels an abort, and a restart that is under way.
		status.Abort, status.RestartedAt = false, r.Spec.RestartAt
	}
	status.ObservedGeneration = strconv.FormatInt(r.Generation, 10)
	status.CurrentPodHash = hash
	status.StableRS = cmp.Or(status.StableRS, hash)

	if status.AbortedAt = cmp.Or(status.AbortedAt, new(metav1.Now())); !status.Abort {
		status.AbortedAt = nil
	}
	if status.PromoteFull {
		if err := c.promote(ctx, r, &status); err != nil {
			return err
		}
	}
	newPods, stablePods := sizes(r, &status)
	current, err := c.scale(ctx, r, hash, newPods)
	if err != nil {
		return err
	}
	if status.StableRS != hash {
		if _, err := c.scale(ctx, r, status.StableRS, stablePods); err != nil {
			return err
		}
	} else if current.Status.AvailableReplicas < newPods {
		status.Phase = "Progressing"
	}
	if err := c.restart(ctx, r, &status); err != nil {
		return err
	}

	patch, err := json.Marshal(struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   Status            `json:"status"`
	}{metav1.ObjectMeta{ResourceVersion: r.ResourceVersion}, status})
	if err == nil && !status.equals(r.Status) {
		_, err = c.Dynamic.Resource(Resource).Namespace(r.Namespace).
			Patch(ctx, r.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	return err
}

func (c StandIn) promote(ctx context.Context, r Rollout, status *Status) (err error) {
	if r.Spec.Strategy.BlueGreen == nil {
		_, err = c.scale(ctx, r, status.StableRS, 0)
	}
	status.StableRS, status.PromoteFull = status.CurrentPodHash, false
	return err
}

// sizes sets the phase. Every update pauses: a canary at half of the pods, and blue-green with both sets whole.
func sizes(r Rollout, status *Status) (newPods, stablePods int32) {
	all := r.Spec.Replicas
	status.Phase, status.Message, status.Replicas = "Paused", "", all
	switch {
	case status.StableRS == status.CurrentPodHash:
		status.Phase = "Healthy"
		return all, all
	case status.Abort:
		status.Phase, status.Message = "Degraded", "RolloutAborted: Rollout aborted update to revision 2"
		return 0, all
	case r.Spec.Strategy.BlueGreen != nil:
		return all, all
	}
	return all / 2, all - all/2
}

func (c StandIn) scale(ctx context.Context, r Rollout, hash string, replicas int32) (*appsv1.ReplicaSet, error) {
	sets := c.Kube.AppsV1().ReplicaSets(r.Namespace)
	set, err := sets.Get(ctx, r.Name+"-"+hash, metav1.GetOptions{})
	if err == nil && *set.Spec.Replicas != replicas {
		set.Spec.Replicas = &replicas
		return sets.Update(ctx, set, metav1.UpdateOptions{})
	}
	if !apierrors.IsNotFound(err) {
		return set, err
	}
	podLabels := labels.Merge(r.Spec.Template.Labels, labels.Set{hashLabel: hash})
	return sets.Create(ctx, &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Name:            r.Name + "-" + hash,
			Labels:          podLabels,
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(&r, r.GroupVersionKind())},
		},
		Spec: appsv1.ReplicaSetSpec{
			Replicas: &replicas, Selector: &metav1.LabelSelector{MatchLabels: podLabels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: podLabels, Annotations: r.Spec.Template.Annotations},
				Spec:       r.Spec.Template.Spec,
			},
		},
	}, metav1.CreateOptions{})
}
