package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/repair"
)

// touchAnnotation is the one annotation that a touch sets.
const touchAnnotation = "driftmend.io/touched-at"

// carryOut makes the one write that some harmless repairs have in common. It needs neither the ledger
// nor the Lease, which a broken webhook may block.
func carryOut(ctx context.Context, api kube.API, repairs []checks.Repair, dryRun bool) error {
	switch action := repairs[0].Action.(type) {
	case checks.Patch:
		fields := make([]kube.Field[string], len(repairs))
		for i, r := range repairs {
			patch := r.Action.(checks.Patch)
			fields[i] = kube.Field[string]{Path: patch.Path, Value: patch.Value}
		}
		at := kube.Version{Object: action.Object, ResourceVersion: action.ResourceVersion}
		return kube.Set(kube.Urgent(ctx), api.Writer(dryRun), at, nil, fields...)
	case checks.Issue:
		return issue(kube.Urgent(ctx), api, action, dryRun)
	case checks.Promote:
		return promote(kube.Urgent(ctx), api.Writer(dryRun), action)
	case checks.Touch:
		return touch(ctx, api.Writer(dryRun), action, time.Now())
	case checks.Put:
		at := kube.Version{Object: action.Object, ResourceVersion: action.ResourceVersion}
		return pauseAfter(ctx, kube.Put(ctx, api.Writer(dryRun), at, action.Content()), action.Pause, dryRun)
	case checks.Delete:
		err := api.Writer(dryRun).Delete(ctx, action.Object, action.ResourceVersion)
		return pauseAfter(ctx, err, action.Pause, dryRun)
	case checks.Call:
		if dryRun {
			return nil
		}
		reply, err := api.Call(ctx, action)
		if err == nil && reply.Code/100 != 2 {
			answer := repair.Unsuccessful(fmt.Sprintf("it returned status %d", reply.Code))
			if reply.Code >= http.StatusInternalServerError {
				return repair.Refusal{Unsuccessful: answer}
			}
			return answer
		}
		return finalIfSlow(err)
	case checks.Exec:
		if dryRun {
			return nil
		}
		reply, err := api.Exec(ctx, action)
		if err == nil && reply.Code != 0 {
			return repair.Refusal{Unsuccessful: repair.Unsuccessful(fmt.Sprintf("it exited %d", reply.Code))}
		}
		return finalIfSlow(err)
	default:
		return fmt.Errorf("%T is not a harmless repair", action)
	}
}

// pauseAfter gives a write that may have landed time to reach every API server, and returns its error.
func pauseAfter(ctx context.Context, err error, pause time.Duration, dryRun bool) error {
	if !dryRun && !kube.Refused(err) {
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return err
}

func touch(ctx context.Context, writer kube.Writer, action checks.Touch, now time.Time) error {
	annotations := map[string]string{touchAnnotation: now.UTC().Format(time.RFC3339Nano)}
	switch {
	case action.ResourceVersion != "":
		at := kube.Version{Object: action.Object, ResourceVersion: action.ResourceVersion}
		return kube.Annotate(ctx, writer, at, annotations)
	case action.Object.Kind != checks.ConfigMap:
		// Even an empty Secret can hide a ConfigMap of the same name.
		return repair.Unsuccessful(action.Object.String() + " does not exist, and driftmend creates no Secret")
	}
	return writer.Create(ctx, checks.ConfigMap, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: action.Object.Namespace, Name: action.Object.Name, Annotations: annotations},
	})
}

// finalIfSlow keeps a command that hangs or floods from being started again.
func finalIfSlow(err error) error {
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, checks.ErrTooLarge) {
		return repair.Unsuccessful(err.Error())
	}
	return err
}

// diffOf shows a harmless repair to a reader.
func diffOf(r checks.Repair) []string {
	switch action := r.Action.(type) {
	case checks.Patch:
		return append([]string{"patch " + action.Path}, action.Diff...)
	case checks.Issue:
		return diffOfIssue(action)
	case checks.Promote:
		return diffOfPromote(action)
	case checks.Put:
		if action.ResourceVersion == "" {
			return []string{"create " + action.Object.String()}
		}
		return []string{"patch " + action.Object.String()}
	case checks.Delete:
		return []string{"delete " + action.Object.String()}
	case checks.Touch:
		verb := "patch "
		if action.ResourceVersion == "" && action.Object.Kind == checks.ConfigMap {
			verb = "create empty "
		}
		return []string{verb + action.Object.String(), "+ annotation " + touchAnnotation}
	}
	return []string{r.Name + " (not sent, since a pod has no dry run)"}
}
