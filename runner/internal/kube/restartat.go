package kube

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// SetRestartAt asks an Argo Rollout's controller to replace the pods that were created before a time.
func SetRestartAt(ctx context.Context, w Writer, at Version, before time.Time) error {
	var body struct {
		withMetadata
		Spec struct {
			RestartAt metav1.Time `json:"restartAt"`
		} `json:"spec"`
	}
	body.Metadata.ResourceVersion = at.ResourceVersion
	body.Spec.RestartAt = metav1.NewTime(before)
	return patch(ctx, w, at.Object, types.MergePatchType, body, nil)
}
