package restart

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/kube"
	"github.com/driftmend/driftmend/runner/internal/method"
)

// maxConflicts is how often one write is built again for a workload that keeps changing.
const maxConflicts = 8

// write begins the restarts and the evictions of a plan that has been stored.
func (c *Coordinator) write(ctx context.Context, plan gate.Plan) {
	for workload, pod := range plan.Evict {
		c.beside(func() { c.evict(ctx, workload, pod) })
	}
	if len(plan.Begin) == 0 {
		return
	}
	orders := make(map[checks.Object]*findings.Order, len(plan.Begin))
	for _, start := range plan.Begin {
		orders[start.Workload] = c.Store.BeginRestart(start.Request)
	}
	// To observe each of very many workloads again would double the time of a run that waits for none of them.
	abandon := c.Store.NoWait && len(plan.Begin) > parallel.Limit
	c.beside(func() {
		parallel.Each(plan.Begin, func(start gate.Start) {
			err := c.writeRestart(ctx, c.API.Writer(false), method.Of(start.Workload, *start.Attempt), start.AsRead)
			if err == nil {
				c.inbox.put(func(n *news) { n.landed = append(n.landed, start.Workload) })
			}
			if err == nil && abandon {
				orders[start.Workload].Abandon()
			} else {
				orders[start.Workload].End(err)
			}
		})
	})
}

// beside runs writes beside the steps, and keeps the Lease until they have ended.
func (c *Coordinator) beside(writes func()) {
	c.inbox.writes.Add(1)
	c.Go(func() {
		defer c.Store.Enqueue(findings.Restarts, 0)
		defer c.inbox.writes.Add(-1)
		writes()
	})
}

// writeRestart makes a restart's write. An autoscaler or the workload's own controller may write at any time, so
// after a conflict it reads the workload again, and repeats the write if nothing that the decision rested on
// has changed.
func (c *Coordinator) writeRestart(
	ctx context.Context, writer kube.Writer, how method.Method, decidedOn *apps.Workload,
) error {
	err := how.Write(ctx, writer, decidedOn)
	for tries := 1; apierrors.IsConflict(err) && tries < maxConflicts && how.Extent() != method.OnePod; tries++ {
		current, readErr := apps.NewSnapshot(c.API, c.Scope).Get(ctx, decidedOn.Object)
		if readErr != nil || !current.SameIntent(decidedOn) {
			break
		}
		err = how.Write(ctx, writer, current)
	}
	return err
}

// evict removes a pod for an attempt that is under way.
func (c *Coordinator) evict(ctx context.Context, workload checks.Object, pod *apps.Pod) {
	err := c.API.Writer(false).Evict(ctx, pod.Object, pod.UID)
	if kube.Outdated(err) {
		// It has gone by itself.
		err = nil
	}
	c.Store.Log.Info().Err(err).Stringer("object", workload).Msg("evict " + pod.String())
	c.inbox.put(func(n *news) { n.evicted[workload] = err })
	c.Store.PodsReplaced(workload)
}

// DryRun has the server validate the first write of each restart that the gate does not object to.
func (c *Coordinator) DryRun(ctx context.Context) {
	var requests []gate.Request
	for workload, w := range c.Store.View(nil, nil).Workloads {
		if w.Request != nil && c.poller.decisions[workload].Status == "" {
			requests = append(requests, *w.Request)
		}
	}
	parallel.Each(requests, func(request gate.Request) {
		restart, then := request.Restart, ""
		if request.AsRead.RestartBy == apps.ByEviction && restart.Evict == nil && restart.YoungestStale != nil {
			// Such a restart begins with no write, so one of its evictions stands for it.
			restart.Evict, then = restart.YoungestStale, ", and then each other stale pod in turn"
		}
		how := method.Of(request.Workload, method.Choose(restart, request.AsRead, nil, time.Now()))
		diff := how.Diff(request.AsRead)
		diff[0] += then
		err := c.writeRestart(ctx, c.API.Writer(true), how, request.AsRead)
		c.Store.RestartOrder(request).DryRun(func(checks.Repair) []string { return diff }, err)
	})
}
