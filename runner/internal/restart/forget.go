package restart

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/turns"
)

// maxForgotten bounds the workloads that are read after one pass, to see whether they still exist.
const maxForgotten = 256

// forgetDeleted drops the histories of workloads that no longer exist, but for those that still hold others back.
// That a workload has no finding is no proof, since another run's config may be tracking it.
func (c *Coordinator) forgetDeleted(ctx context.Context, scope checks.Scope) {
	if c.Only != (gate.Target{}) {
		return
	}
	var unseen []checks.Object
	for workload, history := range c.keeper.ledger.Histories {
		last := history.Last()
		holdsOthers := c.gatherer.isLive(last) || slices.ContainsFunc(history.Attempts, ledger.Attempt.FailedOnCopy)
		if !holdsOthers && c.gatherer.askedFor(last) && scope.Sees(workload) && !c.Store.Names(workload) {
			unseen = append(unseen, workload)
		}
	}
	unseen = turns.Share(unseen, maxForgotten, func(workload checks.Object) string { return workload.Namespace })

	gone := map[checks.Object]ledger.History{}
	for i, isGone := range parallel.Map(unseen, func(workload checks.Object) bool {
		// After any other error the history stays, which does no harm.
		_, err := apps.NewSnapshot(c.API, scope).Get(ctx, workload)
		return apierrors.IsNotFound(err)
	}) {
		if isGone {
			gone[unseen[i]] = ledger.History{}
		}
	}
	if len(gone) == 0 {
		return
	}
	err := c.keeper.commit(ctx, gone, func(object checks.Object) bool {
		_, isOurs := gone[object]
		return isOurs
	})
	if err != nil && !errors.Is(err, errPlanOutdated) {
		c.keeper.fail(err, false)
	}
}
