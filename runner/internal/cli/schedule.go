package cli

import (
	"context"
	"fmt"
	"net"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/multicluster"
	"github.com/driftmend/driftmend/runner/internal/output"
	"github.com/driftmend/driftmend/runner/internal/server"
)

// repeat is fix --schedule. It runs until it is told to stop, which is no failure.
func (x fixer) repeat(ctx context.Context, console *console) error {
	c := x.cluster
	// A minute is ample for what follows a run's timeout: the Lease, Events and metrics.
	loop := scheduleLoop{schedule: x.schedule, stuckAfter: c.timeout + time.Minute}
	endpoints := server.Server{Health: loop.health}
	x.run.NextPass = x.schedule.Next

	var last runner.Report
	runOnce := func(ctx context.Context) {
		began := time.Now()
		result := x.resultOf(x.runner.Fix(ctx, x.run), began)
		printAndGoOn(console, result.Report, last)
		last = result.Report
		x.notifier.Offer(result.Report.Findings)
		logEnd(c, "run", result, time.Since(began))

		gauges := measure(c, result, began)
		x.metrics.export(ctx, c.log, gauges)
		endpoints.Show(gauges)
		// The process idles for most of its life, and should hold no more than it needs then.
		debug.FreeOSMemory()
	}

	defer x.notifier.Start(ctx, 0)()
	return x.serve(ctx, &endpoints, func(ctx context.Context) error {
		loop.run(ctx, runOnce)
		return nil
	})
}

// serve answers on --listen until work returns.
func (x fixer) serve(ctx context.Context, endpoints *server.Server, work func(context.Context) error) error {
	listener, err := net.Listen("tcp", x.listen)
	if err != nil {
		return flagError("listen", err)
	}
	x.cluster.log.Info().Str("schedule", x.scheduleText).Stringer("address", listener.Addr()).
		Msg("serving /healthz and /metrics")
	return exitUnknown(endpoints.ServeDuring(ctx, listener, work))
}

// printAndGoOn is for a long-running process, whose repairs must not end because nobody reads its output.
// After its first table it prints only what has changed. A report in JSON is always whole.
func printAndGoOn(console *console, report, before runner.Report) {
	var err error
	if console.format == formatTable && before.Kind != "" {
		err = console.printChanges(report, before)
	} else {
		err = console.printReport(report)
	}
	if err != nil {
		console.log.Error().Err(err).Msg("the report was not printed")
	}
}

func logEnd(c *cluster, what string, result multicluster.Result, took time.Duration) {
	c.log.Info().Int("exit", result.ExitCode).Stringer("took", took.Round(time.Millisecond)).
		Msg(what + " ended: " + output.Style{}.Summary(result.Report))
}

// scheduleLoop repeats a run, and knows whether one is stuck.
type scheduleLoop struct {
	schedule   cron.Schedule
	stuckAfter time.Duration
	// began is nil between runs.
	began atomic.Pointer[time.Time]
}

// run calls runOnce at once and then on the schedule, until ctx ends. The next time
// is taken when a run has ended, so runs neither overlap nor pile up.
func (l *scheduleLoop) run(ctx context.Context, runOnce func(context.Context)) {
	for ctx.Err() == nil {
		l.began.Store(new(time.Now()))
		runOnce(ctx)
		l.began.Store(nil)
		select {
		case <-time.After(time.Until(l.schedule.Next(time.Now()))):
		case <-ctx.Done():
		}
	}
}

func (l *scheduleLoop) health() error {
	began := l.began.Load()
	if began != nil && time.Since(*began) > l.stuckAfter {
		return fmt.Errorf("the run that began at %s has not ended", began.Format(time.RFC3339))
	}
	return nil
}

// parseSchedule reads five cron fields, a descriptor such as @hourly, or @every DURATION.
func parseSchedule(text string) (cron.Schedule, error) {
	duration, isInterval := strings.CutPrefix(strings.TrimSpace(text), "@every")
	if !isInterval {
		var schedule gate.Schedule
		return &schedule, schedule.UnmarshalText([]byte(text))
	}
	// The library would take any interval under a second, 0s and -1h too, for one second.
	parsed, err := conf.ParseDuration(strings.TrimSpace(duration))
	if err != nil || parsed <= 0 {
		return nil, fmt.Errorf("%q: @every needs a duration such as 10s or 5m", text)
	}
	return interval(parsed), nil
}

type interval time.Duration

func (i interval) Next(now time.Time) time.Time { return now.Add(time.Duration(i)) }
