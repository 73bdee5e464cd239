package cli

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
	"github.com/driftmend/driftmend/runner/internal/output"
)

func resumeCommand() *cli.Command {
	own := []cli.Flag{
		stringFlag("source", "", "lift only the halts of `KIND/NAME`, such as secret/db; -n narrows by namespace"),
		stringFlag("workload", "", "lift only the halt that `NAMESPACE/KIND/NAME` caused"),
	}
	return &cli.Command{
		Name:   "resume",
		Usage:  "lift halts, and let reverted workloads be rolled once more",
		Flags:  withCommon(own, ledgerFlags, clusterFlags),
		Action: runResume,
	}
}

func runResume(command *cli.Context) error {
	p := &parser{Context: command}
	o := parseOptions(p)
	refuseJUnit(p, o)
	var selector haltSelector
	// Even an empty variable is an error here, or it would lift every halt.
	if p.IsSet("source") {
		p.check("source", selector.source.UnmarshalText([]byte(p.String("source"))))
	}
	if p.IsSet("workload") {
		p.check("workload", selector.workload.UnmarshalText([]byte(p.String("workload"))))
	}
	parseConfig(p, &o)
	if p.err != nil {
		return p.err
	}
	ctx, console := command.Context, newConsole(command.App, o)

	c, err := openCluster(ctx, o, console)
	if err != nil {
		return err
	}
	r, err := c.newRunner(runnerSetup{})
	if err != nil {
		return err
	}
	selector.scope, err = r.Scope(ctx)
	if err != nil {
		return exitUnknown(err)
	}
	selector.only = c.only
	for _, access := range c.runnerOptions(config.Invocation{}).Needs().Access {
		if access.Object.Kind == checks.Pod {
			selector.namedNamespaces = append(selector.namedNamespaces, access.Object.Namespace)
		}
	}

	lifted, err := r.Resume(ctx, selector.matches)
	if err != nil {
		return ledgerError(err)
	}
	return printResult(console, lifted, output.Style.Resumed)
}

// haltSelector chooses the halts that resume lifts. An empty source, workload or list of checks matches all.
type haltSelector struct {
	source   conf.SourceRef
	workload conf.WorkloadRef
	only     []string
	scope    checks.Scope
	// namedNamespaces are those of the workloads that the config names. They count as part of the scope.
	namedNamespaces []string
}

func (s haltSelector) matches(halt runner.Restart) bool {
	isSource := func(source checks.Object) bool { return source == s.source.In(source.Namespace) }
	isChosenCheck := func(check string) bool { return slices.Contains(s.only, check) }
	switch {
	case s.source.Name != "" && !slices.ContainsFunc(halt.Sources, isSource):
		return false
	case s.workload.Name != "" && halt.Workload != checks.Object(s.workload):
		return false
	case len(s.only) > 0 && !slices.ContainsFunc(halt.Checks, isChosenCheck):
		return false
	}
	return s.scope.Searches(halt.Workload.Namespace) || slices.Contains(s.namedNamespaces, halt.Workload.Namespace)
}
