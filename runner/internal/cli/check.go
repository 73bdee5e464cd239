package cli

import (
	"context"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
	"github.com/driftmend/driftmend/runner/internal/multicluster"
	"github.com/driftmend/driftmend/runner/internal/notify"
)

func checkCommand() *cli.Command {
	own := append([]cli.Flag{
		boolFlag("hook", "run as a deploy's hook: a broken webhook that the config does not list is only a warning"),
	}, metricsFlags()...)
	return &cli.Command{
		Name:   "check",
		Usage:  "observe and report; write nothing",
		Flags:  withCommon(own, commonFlags),
		Action: runCheck,
	}
}

func runCheck(command *cli.Context) error {
	p := &parser{Context: command}
	o := parseOptions(p)
	isHook := p.Bool("hook")
	exporter := parseMetrics(p, o)
	parseConfig(p, &o)
	if p.err != nil {
		return p.err
	}
	ctx, console := command.Context, newConsole(command.App, o)

	if o.manyClusters {
		return reportOnEachCluster(ctx, o, console, clusterTask{
			run:    func(c *cluster) (multicluster.Result, error) { return checkCluster(ctx, c, isHook) },
			failed: func(_ *cluster, report runner.Report) int { return report.ExitCode(o.failOn...) },
		})
	}

	c, err := openCluster(ctx, o, console)
	if err != nil {
		return err
	}
	result, err := checkCluster(ctx, c, isHook)
	if err != nil {
		return err
	}
	if o.format == formatTable && !c.configured && result.Report.ExitCode() == runner.ExitHealthy {
		console.format = formatAudit
	}
	err = console.finish(result.Report, result.ExitCode)
	exporter.export(ctx, c.log, measure(c, result, c.began))
	return err
}

func checkCluster(ctx context.Context, c *cluster, isHook bool) (multicluster.Result, error) {
	// With no config, the audit is all that was asked for.
	invocation := config.Invocation{StrictAudit: !c.configured && !isHook, Thorough: !isHook}
	r, err := c.newRunner(runnerSetup{Invocation: invocation})
	if err != nil {
		return multicluster.Result{}, err
	}
	// Someone who has given check a URL would otherwise take its silence for health.
	if slices.ContainsFunc(c.config.Notify, func(d notify.Destination) bool { return os.Getenv(d.URLEnv) != "" }) {
		c.log.Warn().Msg("notify: check sends nothing, since it could not record what it has told; fix does")
	}
	report := stamp(r.Check(ctx), c.name, c.began)
	return multicluster.Result{Report: report, ExitCode: report.ExitCode(c.failOn...)}, nil
}
