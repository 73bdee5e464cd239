package cli

import (
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
)

func checkCommand() *cli.Command {
	return &cli.Command{
		Name:  "check",
		Usage: "observe and report; write nothing",
		Flags: withCommon(append([]cli.Flag{
			boolFlag("hook", "run as a deploy's hook: a broken webhook that the config does not list is only a warning"),
		}, metricsFlags()...), scopeFlags, reportFlags, clusterFlags, fleetFlags, engineFlags),
		Action: onEachCluster(func(s *settings) error {
			// With no config, the audit is all that was asked for.
			engine, err := s.newRunner(config.Invocation{StrictAudit: !s.configured && !s.Bool("hook"), Thorough: !s.Bool("hook")})
			if err != nil {
				return err
			}
			s.warnIfNotifying()
			began := time.Now()
			report := engine.Check(s.Context.Context)
			code := report.ExitCode(s.failOn...)
			defer s.measure(report, code, began)
			return s.finish(report, code)
		}),
	}
}

func fixCommand() *cli.Command {
	return &cli.Command{
		Name:  "fix",
		Usage: "observe, repair, and observe again",
		Flags: withCommon(slices.Concat([]cli.Flag{
			boolFlag("dry-run", "show each change, have the server validate it, and write nothing"),
			stringFlag("workload", "", "repair and report only the workload `NAMESPACE/KIND/NAME`"),
			stringFlag("source", "", "repair and report only the users of `KIND/NAME`, such as secret/db; -n narrows by namespace"),
			boolFlag("now", "skip windows, settle and the hourly cap; the canary, halts and pauses still hold"),
			boolFlag("no-restarts", "leave rollouts and evictions pending"),
			boolFlag("no-wait", "observe once after writing, and do not wait for rollouts"),
			boolFlag("roll-suspects", "also roll pods that were older than a source when it was first seen"),
			boolFlag("lenient", "exit nonzero only if the API server rejects a repair; for a hook before a deploy"),
			boolFlag("no-events", "record no Kubernetes Events"),
			boolFlag("watch", "stay, and react to each change at once; --schedule then sets the full pass, by default '"+watchSchedule+"'"),
			stringFlag("schedule", "", "stay, and repeat on the schedule `CRON`, such as '*/5 * * * *' or '@every 10s'"),
			stringFlag("listen", ":8080", "under --schedule or --watch, serve /healthz and /metrics on `ADDR`"),
		}, metricsFlags(), notifyFlags()), scopeFlags, reportFlags, clusterFlags, fleetFlags, engineFlags),
		Action: onEachCluster(func(s *settings) error {
			target, err := s.narrowTo()
			if err != nil {
				return err
			}
			engine, err := s.newRunner(config.Invocation{RollSuspects: s.Bool("roll-suspects")})
			if err != nil {
				return err
			}
			stopNotifying, err := s.startNotifying()
			if err != nil {
				return err
			}
			defer stopNotifying()
			if s.watches() {
				return s.watch(engine)
			}
			options := runner.FixOptions{DryRun: s.Bool("dry-run"), NoWait: s.Bool("no-wait"), NoRestarts: s.Bool("no-restarts")}
			options.Workload, options.Source, options.Now = target.Workload, target.Source, s.Bool("now")
			if s.schedule != nil {
				return s.reside(engine, options)
			}
			began := time.Now()
			report := engine.Fix(s.Context.Context, options)
			code := s.fixExitCode(report)
			defer s.notifications.tell(report)
			defer s.measure(report, code, began)
			return s.finish(report, code)
		}, (*settings).checkOneRun, (*settings).checkURLs),
	}
}

// fixExitCode under --lenient lets through the deploy that may cure a fault.
func (s *settings) fixExitCode(report runner.Report) int {
	if !s.Bool("lenient") || report.Has(runner.ReasonRepairRejected) || report.Has(runner.ReasonInterrupted) {
		return report.ExitCode(s.failOn...)
	}
	for _, status := range s.failOn {
		if report.Summary[status] > 0 {
			return runner.ExitDrift
		}
	}
	return runner.ExitHealthy
}

func waitCommand() *cli.Command {
	return &cli.Command{
		Name:  "wait",
		Usage: "wait until everything configured is healthy three times in a row; write nothing",
		Flags: withCommon(nil, scopeFlags, reportFlags, clusterFlags, fleetFlags, engineFlags),
		Action: onEachCluster(func(s *settings) error {
			// The audit cannot hold a deploy, so it is not worth its time here.
			s.config.Audit = false
			engine, err := s.newRunner(config.Invocation{})
			if err != nil {
				return err
			}
			report, passed := engine.Wait(s.Context.Context)
			if !passed {
				s.log.Error().Stringer("timeout", s.Duration("timeout")).Msg("the gate did not open")
				// So that JUnit shows what held the gate as a failure.
				s.failOn = append(s.failOn, checks.Pending)
				return s.finish(report, runner.ExitDrift)
			}
			return s.finish(report, report.ExitCode(s.failOn...))
		}),
	}
}
