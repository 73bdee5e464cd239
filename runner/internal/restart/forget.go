package restart

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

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

// forget drops the histories that hold nobody back, if their workload no longer exists or their namespace needs the
// room.
func (c *Coordinator) forget(ctx context.Context, scope checks.Scope) {
	if c.Only != (gate.Target{}) {
		return
	}
	var spent []checks.Object
	for workload, history := range c.keeper.ledger.Histories {
		last := history.Last()
		holdsOthers := c.gatherer.isLive(last) || slices.ContainsFunc(history.Attempts, ledger.Attempt.FailedOnCopy)
		if !holdsOthers && c.gatherer.askedFor(last) && scope.Sees(workload) {
			spent = append(spent, workload)
		}
	}
	gone := map[checks.Object]ledger.History{}
	for _, workload := range slices.Concat(c.deleted(ctx, scope, spent), crowdedOut(c.keeper.ledger, spent, time.Now())) {
		gone[workload] = ledger.History{}
	}
	if len(gone) == 0 {
		return
	}
	err := c.keeper.commit(ctx, gone, c.keeper.beside(), func(object checks.Object) bool {
		_, isOurs := gone[object]
		return isOurs
	})
	if err != nil && !errors.Is(err, errPlanOutdated) {
		c.keeper.fail(err, false)
	}
}

// deleted returns those of some workloads that no longer exist. That one has no finding is no proof, since another
// run's config may be tracking it.
func (c *Coordinator) deleted(ctx context.Context, scope checks.Scope, all []checks.Object) (gone []checks.Object) {
	unseen := slices.DeleteFunc(slices.Clone(all), c.Store.Names)
	unseen = turns.Share(unseen, maxForgotten, func(workload checks.Object) string { return workload.Namespace })
	for i, isGone := range parallel.Map(unseen, func(workload checks.Object) bool {
		// After any other error the history stays, which does no harm.
		_, err := apps.NewSnapshot(c.API, scope).Get(ctx, workload)
		return apierrors.IsNotFound(err)
	}) {
		if isGone {
			gone = append(gone, unseen[i])
		}
	}
	return gone
}

// crowdedOut returns the oldest of some histories, until no namespace has more than half of its share. It spares those
// of the last hour, by which the hourly cap goes.
func crowdedOut(book *ledger.Ledger, all []checks.Object, now time.Time) (oldest []checks.Object) {
	freed := map[string]int{}
	isCrowded := func(workload checks.Object) bool {
		return book.HistoryBytes(workload.Namespace)-freed[workload.Namespace] > ledger.HistoryShare/2
	}
	dateOf := func(workload checks.Object) time.Time { return book.Histories[workload].Last().At }
	candidates := slices.DeleteFunc(slices.Clone(all), func(workload checks.Object) bool {
		return !isCrowded(workload) || now.Sub(dateOf(workload)) < time.Hour
	})
	slices.SortFunc(candidates, func(a, b checks.Object) int { return cmp.Or(dateOf(a).Compare(dateOf(b)), a.Compare(b)) })
	for _, workload := range candidates {
		if isCrowded(workload) {
			oldest, freed[workload.Namespace] = append(oldest, workload), freed[workload.Namespace]+book.SizeOf(workload)
		}
	}
	return oldest
}
