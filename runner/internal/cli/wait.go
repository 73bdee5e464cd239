package cli

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/multicluster"
)

func waitCommand() *cli.Command {
	return &cli.Command{
		Name:   "wait",
		Usage:  "wait until everything configured is healthy three times in a row; write nothing",
		Flags:  withCommon(nil, commonFlags),
		Action: runWait,
	}
}

func runWait(command *cli.Context) error {
	p := &parser{Context: command}
	o := parseOptions(p)
	parseConfig(p, &o)
	if p.err != nil {
		return p.err
	}
	// What is still pending at the end has made the wait fail, and JUnit must show it so.
	o.failOn = append(o.failOn, checks.Pending)
	ctx, console := command.Context, newConsole(command.App, o)

	if o.manyClusters {
		return reportOnEachCluster(ctx, o, console, clusterTask{
			run:    func(c *cluster) (multicluster.Result, error) { return waitForCluster(ctx, c) },
			failed: func(*cluster, runner.Report) int { return runner.ExitDrift },
			// A cluster that does not answer may be starting.
			retryConnection: true,
		})
	}

	c, err := openCluster(ctx, o, console)
	if err != nil {
		return err
	}
	result, err := waitForCluster(ctx, c)
	if err != nil {
		return err
	}
	return console.finish(result.Report, result.ExitCode)
}

func waitForCluster(ctx context.Context, c *cluster) (multicluster.Result, error) {
	// The audit cannot hold a deploy, so it is not worth its time here.
	c.config.Audit = false
	r, err := c.newRunner(runnerSetup{})
	if err != nil {
		return multicluster.Result{}, err
	}
	report, passed := r.Wait(ctx)
	result := multicluster.Result{Report: stamp(report, c.name, c.began), ExitCode: report.ExitCode(c.failOn...)}
	if !passed {
		c.log.Error().Stringer("timeout", c.timeout).Msg("not everything became healthy")
		result.ExitCode = runner.ExitDrift
	}
	return result, nil
}
