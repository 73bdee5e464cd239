package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/multicluster"
	"github.com/driftmend/driftmend/runner/internal/output"
)

func statusCommand() *cli.Command {
	return &cli.Command{
		Name:   "status",
		Usage:  "show halts and recent restarts",
		Flags:  withCommon(nil, ledgerFlags, clusterFlags, manyClustersFlags),
		Action: runStatus,
	}
}

// runStatus reads no config, since a broken one must not hide a halt. A halt is no failure of the command.
func runStatus(command *cli.Context) error {
	p := &parser{Context: command}
	o := parseOptions(p)
	refuseJUnit(p, o)
	if p.err != nil {
		return p.err
	}
	ctx, console := command.Context, newConsole(command.App, o)

	if o.manyClusters {
		return statusOfEachCluster(ctx, o, console)
	}

	c, err := openCluster(ctx, o, console)
	if err != nil {
		return err
	}
	r, err := c.newRunner(runnerSetup{})
	if err != nil {
		return err
	}
	history, err := r.History(ctx)
	if err != nil {
		return ledgerError(err)
	}
	return printResult(console, history, output.Style.History)
}

func statusOfEachCluster(ctx context.Context, o options, console *console) error {
	results, err := runOnEachCluster(ctx, o, console, clusterTask{
		run: func(c *cluster) (multicluster.Result, error) {
			r, err := c.newRunner(runnerSetup{})
			if err != nil {
				return multicluster.Result{}, err
			}
			history, err := r.History(ctx)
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

// withoutLedger goes beside the cure for a ledger that cannot be read, which only an operator can apply.
const withoutLedger = "an application team needs no ledger: " +
	"driftmend explain --workload NAMESPACE/KIND/NAME says why a restart waits, and how to lift a halt"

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
