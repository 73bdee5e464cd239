package restart

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/kube"
)

// maxConflicts is how often one write is built again for a workload that keeps changing.
const maxConflicts = 8

// Write evicts a pod or rolls a workload. An autoscaler or the workload's own
// controller may write at any time, so after a conflict it reads the workload
// again, and builds a new patch if nothing that the decision rested on has changed.
// With readFirst it reads before the first try too, which spares a busy workload the conflict.
func Write(ctx context.Context, cluster checks.Cluster, writer kube.Writer, start gate.Start, readFirst bool) (err error) {
	if start.Evict != nil {
		return writer.Evict(ctx, start.Evict.Object, start.Evict.UID)
	}
	write := func(at kube.Version) error {
		return kube.LabelTemplate(ctx, writer, at, start.LabelChanges(start.Attempt.Labels))
	}
	switch byAge := start.Attempt.ByAge; {
	case byAge == nil:
	case byAge.Method == checks.ByEviction:
		// The stored attempt is all that it takes: the steps that follow it name each pod to evict.
		return nil
	default:
		write = func(at kube.Version) error { return kube.SetRestartAt(ctx, writer, at, byAge.Cutoff) }
	}
	for try := range maxConflicts {
		at := kube.Version{Object: start.Workload.Object, ResourceVersion: start.Workload.ResourceVersion}
		if readFirst || try > 0 {
			current, err := checks.NewWorkloads(cluster).Get(ctx, at.Object)
			if err != nil {
				return err
			}
			if !current.SameIntent(start.Workload) {
				return apierrors.NewConflict(at.Kind.Resource().GroupResource(), at.Name, errors.New("it changed after it was observed"))
			}
			at.ResourceVersion = current.ResourceVersion
		}
		if err = write(at); !apierrors.IsConflict(err) {
			break
		}
	}
	return err
}
