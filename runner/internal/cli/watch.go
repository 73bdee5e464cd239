package cli

import (
	"context"
	"runtime/debug"
	"time"

	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/metrics"
	"github.com/driftmend/driftmend/runner/internal/output"
	"github.com/driftmend/driftmend/runner/internal/server"
)

// watchSettle is how long a verdict of --watch must hold before it is sent. A watcher's reports come
// while repairs are under way, and show faults that a single run would have repaired before its end.
const watchSettle = 5 * time.Second

// watch is fix --watch. It reacts to events until it is told to stop, which is no failure.
func (x fixer) watch(ctx context.Context, console *console) error {
	var (
		c         = x.cluster
		endpoints server.Server
		last      runner.Report
		reactions = metrics.NewReactions(c.checkNames())
	)
	publish := func(update runner.Update) {
		began := time.Now().Add(-update.PassTook)
		result := x.resultOf(update.Report, began)
		for _, reaction := range update.Reactions {
			reactions.Observe(reaction.Check, reaction.Took)
		}
		gauges := measure(c, result, began).With(reactions)
		endpoints.Show(gauges)
		x.notifier.Offer(result.Report.Findings)

		isNews := output.IsNews(result.Report, last)
		if isNews || update.AfterPass {
			printAndGoOn(console, result.Report, last)
		}
		last = result.Report
		if isNews || update.AfterPass {
			x.metrics.export(ctx, c.log, gauges)
		}
		if update.AfterPass {
			logEnd(c, "pass", result, update.PassTook)
			// The process idles for most of its life, and should hold no more than it needs then.
			debug.FreeOSMemory()
		}
	}
	watcher := x.runner.NewWatcher(runner.WatchOptions{
		NoRestarts: x.run.NoRestarts,
		NextPass:   x.schedule.Next,
		Updated:    publish,
	})
	endpoints.Health = watcher.Health

	defer x.notifier.Start(ctx, watchSettle)()
	return x.serve(ctx, &endpoints, watcher.Run)
}
