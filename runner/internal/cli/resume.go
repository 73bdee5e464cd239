package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/kubectl"
	"github.com/driftmend/driftmend/checks/prose"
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
		Name:      "resume",
		Usage:     "lift halts, and let reverted workloads be rolled once more",
		ArgsUsage: "[KIND/NAME]",
		Flags:     withCommon(own, ledgerFlags, clusterFlags),
		Action:    runResume,
	}
}

func runResume(command *cli.Context) error {
	p := &parser{Context: command}
	o := parseOptions(p)
	refuseJUnit(p, o)
	var selector haltSelector
	// Even an empty variable is an error here, or it would lift every halt.
	if p.IsSet("source") {
		source, err := conf.ParseSource(p.String("source"))
		p.check("source", err)
		selector.named = append(selector.named, checks.Object(source))
	}
	if p.IsSet("workload") {
		workload, err := conf.ParseWorkload(p.String("workload"))
		p.check("workload", err)
		selector.named = append(selector.named, workload)
	}
	about := parseArgument(p, o, true)
	parseConfig(p, &o)
	if p.err != nil {
		return p.err
	}
	// Of an installation that it finds by itself it takes only the ledger, so that no halt there is out of its reach.
	o.findsInstallation, o.usesConfig = true, o.installed.Namespace != ""
	ctx, console := command.Context, newConsole(command.App, o)

	c, err := openCluster(ctx, o, console)
	if err != nil {
		return err
	}
	if about.Name != "" {
		about.Namespace = cmp.Or(about.Namespace, c.defaultNamespace)
		selector.named = append(selector.named, about)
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

	var halted []string
	lifted, err := r.Resume(ctx, func(halt runner.Restart) bool {
		for _, object := range append(slices.Clone(halt.Sources), halt.Workload) {
			if halt.State == "halting" && object.Namespace == about.Namespace {
				halted = append(halted, object.KindName())
			}
		}
		return selector.matches(halt)
	})
	if isDenied(err) && about.Kind.IsWorkload() && !about.Kind.IsOwner() {
		annotate := kubectl.Command("annotate", about, "--overwrite", apps.ResumeAnnotation+"="+prose.Time(time.Now()))
		return exitUnknown(errors.New(
			"the ledger is not open to you. To lift the halt that this workload has caused, run " + annotate))
	}
	if err != nil {
		return ledgerError(err)
	}
	if len(lifted) == 0 && about.Name != "" {
		err := fmt.Errorf("no halt is due to %s", about)
		if len(halted) > 0 {
			err = fmt.Errorf("%w; did you mean %s?", err, prose.Nearest(about.KindName(), halted))
		}
		return exitError{code: runner.ExitDrift, err: err}
	}
	return printResult(console, lifted, output.Style.Resumed)
}

// haltSelector chooses the halts that resume lifts. An empty list matches all.
type haltSelector struct {
	// named holds a workload, a source, or both.
	named []checks.Object
	only  []string
	scope checks.Scope
	// namedNamespaces are those of the workloads that the config names. They count as part of the scope.
	namedNamespaces []string
}

func (s haltSelector) matches(halt runner.Restart) bool {
	isChosenCheck := func(check string) bool { return slices.Contains(s.only, check) }
	switch {
	case slices.ContainsFunc(s.named, func(object checks.Object) bool { return !concerns(halt, object) }):
		return false
	case len(s.only) > 0 && !slices.ContainsFunc(halt.Checks, isChosenCheck):
		return false
	}
	return s.scope.Searches(halt.Workload.Namespace) || slices.Contains(s.namedNamespaces, halt.Workload.Namespace)
}
