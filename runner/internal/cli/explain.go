package cli

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/output"
)

func explainCommand() *cli.Command {
	own := []cli.Flag{stringFlag("workload", "", "explain the workload `NAMESPACE/KIND/NAME`")}
	return &cli.Command{
		Name:   "explain",
		Usage:  "say whether one workload is tracked, which pods are stale, and what it waits for",
		Flags:  withCommon(own, []string{"config", "installed", "preset", "output", "state-namespace"}, clusterFlags),
		Action: runExplain,
	}
}

func runExplain(command *cli.Context) error {
	p := &parser{Context: command}
	o := parseOptions(p)
	refuseJUnit(p, o)
	workload := parseWorkload(p, o)
	if !p.given("workload") {
		p.refuse("workload", "name the workload to explain, as in --workload shop/deployment/web")
	}
	parseConfig(p, &o)
	if p.err != nil {
		return p.err
	}
	ctx, console := command.Context, newConsole(command.App, o)

	c, err := connectToCluster(o, console)
	if err != nil {
		return err
	}
	// lacksConfig says why the explanation has to do without the config, if it does.
	var lacksConfig string
	err = c.readInstallation(ctx)
	switch {
	case isDenied(err):
		// A team is handed the operator's command, and can still learn much about its own workload.
		c.stateNamespace = cmp.Or(o.stateNamespace, o.installed.Namespace)
		lacksConfig = "the installation in namespace " + o.installed.Namespace + " is not open to you"
	case err != nil:
		return installationError(err)
	case o.installed.Namespace == "" && !o.configured:
		lacksConfig = "neither --installed nor --config was given"
	}

	// The audit says nothing about a workload, and takes rights in the whole cluster.
	c.config.Audit = false
	r, err := c.newRunner(runnerSetup{})
	if err != nil {
		return err
	}
	explanation, err := r.Explain(ctx, workload)
	if apierrors.IsNotFound(err) {
		return exitError{code: runner.ExitDrift, err: fmt.Errorf("%s does not exist", workload)}
	}
	if err != nil {
		return exitUnknown(err)
	}
	if lacksConfig != "" {
		explanation.LacksConfig(lacksConfig)
	}
	return printResult(console, explanation, output.Style.Explanation)
}

// isDenied reports whether the API server refused a request for lack of a permission.
func isDenied(err error) bool {
	var request *checks.RequestError
	return errors.As(err, &request) && request.Denied()
}
