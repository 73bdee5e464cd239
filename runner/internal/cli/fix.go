package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/robfig/cron/v3"
	"github.com/urfave/cli/v2"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
	"github.com/driftmend/driftmend/runner/internal/multicluster"
	"github.com/driftmend/driftmend/runner/internal/notify"
)

// watchSchedule is the default of --schedule under --watch.
const watchSchedule = "@every 10m"

func fixCommand() *cli.Command {
	own := slices.Concat([]cli.Flag{
		boolFlag("dry-run", "show each change, have the server validate it, and write nothing"),
		stringFlag("workload", "", "repair and report only the workload `NAMESPACE/KIND/NAME`"),
		stringFlag("source", "",
			"repair and report only the users of `KIND/NAME`, such as secret/db; -n narrows by namespace"),
		boolFlag("now", "skip windows, settle and the hourly cap; the canary, halts and pauses still hold"),
		boolFlag("no-restarts", "leave rollouts and evictions pending"),
		boolFlag("no-wait", "observe once after writing, and do not wait for rollouts"),
		boolFlag("roll-suspects", "also roll pods that were older than a source when it was first seen"),
		boolFlag("lenient", "exit nonzero only if the API server rejects a repair; for a hook before a deploy"),
		boolFlag("no-events", "record no Kubernetes Events"),
		boolFlag("watch",
			"stay, and react to each change at once; --schedule then sets the full pass, by default '"+watchSchedule+"'"),
		stringFlag("schedule", "", "stay, and repeat on the schedule `CRON`, such as '*/5 * * * *' or '@every 10s'"),
		stringFlag("listen", ":8080", "under --schedule or --watch, serve /healthz and /metrics on `ADDR`"),
	}, metricsFlags(), []cli.Flag{
		boolFlag("no-notify", "send none of the notifications that the config asks for"),
		derivedFlag("cluster-name", "call the cluster `NAME` in notifications",
			"the kubeconfig context, else the API server's address"),
	})
	return &cli.Command{
		Name:   "fix",
		Usage:  "observe, repair, and observe again",
		Flags:  withCommon(own, commonFlags),
		Action: runFix,
	}
}

// fixOptions holds the flags that only fix has.
type fixOptions struct {
	run          runner.FixOptions
	rollSuspects bool
	lenient      bool
	events       bool
	notify       bool
	clusterName  string
	metrics      metricsExporter

	watch bool
	// schedule is nil for one run.
	schedule     cron.Schedule
	scheduleText string
	listen       string
}

func parseFixOptions(p *parser, o options) fixOptions {
	f := fixOptions{
		run: runner.FixOptions{
			DryRun:     p.Bool("dry-run"),
			NoWait:     p.Bool("no-wait"),
			NoRestarts: p.Bool("no-restarts"),
			Now:        p.Bool("now"),
			Workload:   parseWorkload(p, o),
		},
		rollSuspects: p.Bool("roll-suspects"),
		lenient:      p.Bool("lenient"),
		events:       !p.Bool("no-events"),
		notify:       !p.Bool("no-notify") && !p.Bool("dry-run"),
		clusterName:  p.String("cluster-name"),
		watch:        p.Bool("watch"),
		listen:       p.String("listen"),
	}
	if p.given("source") {
		var err error
		f.run.Source, err = conf.ParseSource(p.String("source"))
		p.check("source", err)
	}
	refuseWithManyClusters(p, o, "cluster-name",
		"their messages could not be told apart; each is named after its context")

	switch {
	case p.given("schedule"):
		parseLongRunning(p, o, &f, p.String("schedule"))
	case f.watch:
		parseLongRunning(p, o, &f, watchSchedule)
	case p.typed("listen"):
		p.refuse("listen", "nothing is served without --schedule or --watch")
	}
	f.metrics = parseMetrics(p, o)
	return f
}

// parseLongRunning adds the schedule to f, and refuses the flags that do not go with --schedule or --watch.
func parseLongRunning(p *parser, o options, f *fixOptions, schedule string) {
	var err error
	f.schedule, err = parseSchedule(schedule)
	f.scheduleText = schedule
	p.check("schedule", err)

	for _, flag := range []string{"watch", "schedule"} {
		refuseWithManyClusters(p, o, flag, "a long-running process serves one cluster; install one in each")
	}
	for _, flag := range []string{"workload", "source"} {
		if p.String(flag) != "" {
			p.refuse(flag, "it is for one run: leave out --watch and --schedule")
		}
	}
	if f.run.Now {
		p.refuse("now", "it is for one run: to do without windows and settle for good, change restarts in the config")
	}
	if f.watch && f.run.DryRun {
		p.refuse("dry-run", "a dry run looks once, and --watch stays to repair: choose one")
	}
	if f.watch && f.run.NoWait {
		p.refuse("no-wait", "--watch follows each rollout beside its other work, and waits for none: choose one")
	}
	switch {
	case o.format == formatJUnit && f.watch:
		p.refuse("watch", "JUnit is one document, and cannot hold a report of each change: use -o json")
	case o.format == formatJUnit:
		p.refuse("schedule", "JUnit is one document, and cannot hold a report of each run: use -o json")
	}
}

func runFix(command *cli.Context) error {
	p := &parser{Context: command}
	o := parseOptions(p)
	f := parseFixOptions(p, o)
	parseConfig(p, &o)
	if err := errors.Join(p.err, checkURLs(o, f)); err != nil {
		return err
	}
	o.longRunning = f.schedule != nil
	ctx, console := command.Context, newConsole(command.App, o)

	if o.manyClusters {
		return fixEachCluster(ctx, o, f, console)
	}

	c, err := openCluster(ctx, o, console)
	if err != nil {
		return err
	}
	x, err := newFixer(c, f)
	if err != nil {
		return err
	}
	switch {
	case f.watch:
		return x.watch(ctx, console)
	case f.schedule != nil:
		return x.repeat(ctx, console)
	}
	result := x.resultOf(x.runner.Fix(ctx, f.run), c.began)
	err = console.finish(result.Report, result.ExitCode)
	f.metrics.export(ctx, c.log, measure(c, result, c.began))
	x.notifier.Send(ctx, withoutTypos(result.Report.Findings))
	return err
}

func fixEachCluster(ctx context.Context, o options, f fixOptions, console *console) error {
	// Two contexts of one cluster repair one after the other, or they would race for the same objects and the Lease.
	// Neither is left out: their users may differ, and a cluster that was restored from a backup keeps its ID.
	var locks multicluster.Locks
	fixAlone := func(x fixer) runner.Report {
		if !f.run.DryRun {
			queued := time.Now()
			defer locks.Lock(x.cluster.id)()
			x.cluster.began = x.cluster.began.Add(time.Since(queued))
		}
		return x.runner.Fix(ctx, f.run)
	}

	return reportOnEachCluster(ctx, o, console, clusterTask{
		run: func(c *cluster) (multicluster.Result, error) {
			x, err := newFixer(c, f)
			if err != nil {
				return multicluster.Result{}, err
			}
			report := fixAlone(x)
			result := x.resultOf(report, c.began)
			x.notifier.Send(ctx, withoutTypos(result.Report.Findings))
			return result, nil
		},
		failed: func(c *cluster, report runner.Report) int {
			notifyOfFailure(ctx, c, f, report)
			return fixExitCode(report, o.failOn, f.lenient)
		},
	})
}

// fixer is fix on one cluster, ready to run once or to stay.
type fixer struct {
	fixOptions
	cluster  *cluster
	runner   *runner.Runner
	notifier notify.Notifier
}

// newFixer sends no request.
func newFixer(c *cluster, f fixOptions) (fixer, error) {
	if f.run.Workload.Name != "" || f.run.Source.Name != "" {
		// The audit says nothing about a workload, and takes rights in the whole cluster.
		c.config.Audit = false
	}
	r, err := c.newRunner(runnerSetup{Invocation: config.Invocation{RollSuspects: f.rollSuspects}, events: f.events})
	if err != nil {
		return fixer{}, err
	}
	notifier, err := newNotifier(c, f)
	return fixer{fixOptions: f, cluster: c, runner: r, notifier: notifier}, err
}

func (x fixer) resultOf(report runner.Report, began time.Time) multicluster.Result {
	return multicluster.Result{
		Report:   stamp(report, x.cluster.name, began),
		ExitCode: fixExitCode(report, x.cluster.failOn, x.lenient),
	}
}

// fixExitCode, if lenient, lets through the deploy that may cure a fault.
func fixExitCode(report runner.Report, failOn []checks.Status, lenient bool) int {
	if !lenient || report.Has(runner.ReasonRepairRejected) || report.Has(runner.ReasonInterrupted) {
		return report.ExitCode(failOn...)
	}
	for _, status := range failOn {
		if report.Summary[status] > 0 {
			return runner.ExitDrift
		}
	}
	return runner.ExitHealthy
}
