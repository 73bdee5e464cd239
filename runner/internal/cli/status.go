package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/multicluster"
	"github.com/driftmend/driftmend/runner/internal/output"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:      "status",
		Usage:     "show halts and recent restarts",
		ArgsUsage: "[KIND/NAME]",
		Flags:     withCommon(nil, ledgerFlags, clusterFlags, manyClustersFlags),
		Action:    runStatus,
	}
}

// runStatus reads no config, since a broken one must not hide a halt. A halt is no failure of the command.
func runStatus(command *cli.Context) error {
	p := &parser{Context: command}
	o := parseOptions(p)
	refuseJUnit(p, o)
	about := parseArgument(p, o, true)
	if o.manyClusters && about.Name != "" && about.Namespace == "" {
		p.refuse("namespace", "with many clusters, name the namespace of "+about.Name)
	}
	o.findsInstallation = true
	if p.err != nil {
		return p.err
	}
	ctx, console := command.Context, newConsole(command.App, o)

	if o.manyClusters {
		return statusOfEachCluster(ctx, o, console, about)
	}

	c, err := openCluster(ctx, o, console)
	if err != nil {
		return err
	}
	history, err := readHistory(ctx, c, about)
	if err != nil {
		return ledgerError(err)
	}
	if about.Kind.IsWorkload() && !about.Kind.IsOwner() && len(history.Restarts) == 0 {
		about.Namespace = cmp.Or(about.Namespace, c.defaultNamespace)
		r, err := c.newRunner(runnerSetup{})
		if err != nil {
			return err
		}
		names := r.Neighbours(ctx, about.Namespace)
		if len(names) > 0 && !slices.Contains(names, about.KindName()) {
			return notFound(about, names)
		}
	}
	return printResult(console, history, output.Style.History)
}

func statusOfEachCluster(ctx context.Context, o options, console *console, about checks.Object) error {
	results, err := runOnEachCluster(ctx, o, console, clusterTask{
		run: func(c *cluster) (multicluster.Result, error) {
			history, err := readHistory(ctx, c, about)
			if err != nil {
				return multicluster.Result{}, err
			}
			return multicluster.Result{History: &history}, nil
		},
		failed: func(*cluster, runner.Report) int { return runner.ExitUnknown },
	})
	if err != nil {
		return err
	}
	histories, code := multicluster.MergeHistories(results)
	err = printResult(console, histories, output.Style.Histories)
	if err != nil || code == runner.ExitHealthy {
		return err
	}
	return exitError{code: code}
}

// readHistory keeps only what concerns one workload or source, unless about is zero.
func readHistory(ctx context.Context, c *cluster, about checks.Object) (runner.History, error) {
	about.Namespace = cmp.Or(about.Namespace, c.defaultNamespace)
	if about.Name != "" {
		c.namespaces = []string{about.Namespace}
	}
	r, err := c.newRunner(runnerSetup{})
	if err != nil {
		return runner.History{}, err
	}
	history, err := r.History(ctx)
	// What is halted in its namespace stays, since that may be what holds it back.
	history.Restarts = slices.DeleteFunc(history.Restarts, func(restart runner.Restart) bool {
		return about.Name != "" && !concerns(restart, about)
	})
	return history, err
}

// concerns reports whether a restart is of a workload, or for a source. With no namespace, any will do.
func concerns(restart runner.Restart, object checks.Object) bool {
	return slices.ContainsFunc(append(slices.Clone(restart.Sources), restart.Workload), func(other checks.Object) bool {
		return object.Kind.Means(other.Kind) && other.Name == object.Name &&
			cmp.Or(object.Namespace, other.Namespace) == other.Namespace
	})
}

// withoutLedger goes beside the cure for a ledger that cannot be read, which only an operator can apply.
const withoutLedger = "an application team needs no ledger: " +
	"driftmend explain -n NAMESPACE KIND/NAME says why a restart waits, and how to lift a halt"

// ledgerError adds the cure to an error of reading or writing the ledger.
func ledgerError(err error) error {
	var unusable *checks.LedgerError
	if errors.As(err, &unusable) {
		err = fmt.Errorf("%w; %s", err, unusable.Cure)
	}
	if isDenied(err) {
		err = fmt.Errorf("%w\n%s", err, withoutLedger)
	}
	return exitUnknown(err)
}
