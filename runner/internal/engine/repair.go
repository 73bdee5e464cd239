package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/repair"
)

const (
	// touchAnnotation is the one annotation that a touch sets.
	touchAnnotation = "driftmend.io/touched-at"
	// rightOfWay is the longest that a write is held back for a repair of trust,
	// since a broken webhook could refuse it.
	rightOfWay = 500 * time.Millisecond
)

// startRepairs makes the repairs that are due and restart nothing. They need
// neither the ledger nor the Lease, which a broken webhook may block.
func (e *engine) startRepairs(ctx context.Context, now time.Time) {
	mayFindMore := e.anyCheck(func(c *checkState) bool { return c.trust && !c.passDone })
	var orders []*repair.Order
	for _, o := range e.tracker.DueRepairs(now) {
		yields := o.Stage > repair.Webhooks && (mayFindMore || e.tracker.Writing() < o.Stage)
		if !yields || !e.deferUntil(o.Since.Add(rightOfWay), now) {
			e.tracker.Begin(o)
			orders = append(orders, o)
		}
	}
	if len(orders) == 0 {
		return
	}
	e.writes, e.lastRepair = e.writes+len(orders), now
	e.start(func() {
		checks.Each(orders, func(o *repair.Order) {
			err := e.carryOut(ctx, o)
			e.results <- func() {
				e.tracker.End(o, err, e.Clock.Now())
				e.wrote(o, err)
			}
		})
	})
}

// wrote logs a write that has ended.
func (e *engine) wrote(o *repair.Order, err error) {
	e.writes--
	e.acted()
	for i, finding := range o.Findings {
		event, message := e.Log.Info(), o.Repairs[i].Name
		switch {
		case apierrors.IsConflict(err):
			// Any status update can cause one. If they never end, the finding says so.
			message += ": the object has changed since it was read"
		case err != nil:
			event = e.Log.Warn().Err(err)
		}
		event.Str("check", finding.Check).Stringer("object", finding.Object).Str("reason", string(finding.Reason)).Msg(message)
	}
}

// carryOut runs beside the loop, so it reads only the options.
func (e *engine) carryOut(ctx context.Context, o *repair.Order) error {
	dryRun := e.Mode == DryRun
	switch action := o.Repairs[0].Action.(type) {
	case checks.Patch:
		fields := make([]kube.Field[string], len(o.Repairs))
		for i, r := range o.Repairs {
			patch := r.Action.(checks.Patch)
			fields[i] = kube.Field[string]{Path: patch.Path, Value: patch.Value}
		}
		return kube.Set(kube.Urgent(ctx), e.API.Writer(dryRun), kube.Version{Object: action.Object, ResourceVersion: action.ResourceVersion}, nil, fields...)
	case checks.Issue:
		return e.issue(kube.Urgent(ctx), action, dryRun)
	case checks.Promote:
		return promote(kube.Urgent(ctx), e.API.Writer(dryRun), action)
	case checks.Touch:
		return touch(ctx, e.API.Writer(dryRun), action, e.Clock.Now())
	case checks.Call:
		if dryRun {
			return nil
		}
		reply, err := e.API.Call(ctx, action)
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
		reply, err := e.API.Exec(ctx, action)
		if err == nil && reply.Code != 0 {
			return repair.Refusal{Unsuccessful: repair.Unsuccessful(fmt.Sprintf("it exited %d", reply.Code))}
		}
		return finalIfSlow(err)
	default:
		return fmt.Errorf("%T is not a harmless repair", action)
	}
}

func touch(ctx context.Context, writer kube.Writer, action checks.Touch, now time.Time) error {
	annotations := map[string]string{touchAnnotation: now.UTC().Format(time.RFC3339Nano)}
	switch {
	case action.ResourceVersion != "":
		return kube.Annotate(ctx, writer, kube.Version{Object: action.Object, ResourceVersion: action.ResourceVersion}, annotations)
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
