package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/installation"
	"github.com/driftmend/driftmend/runner/internal/output"
	"github.com/driftmend/driftmend/runner/internal/reasons"
)

func explainCommand() *cli.Command {
	own := []cli.Flag{stringFlag("workload", "", "explain the workload `NAMESPACE/KIND/NAME`")}
	return &cli.Command{
		Name:      "explain",
		Usage:     "say whether a workload is tracked and what it waits for, or what a reason means",
		ArgsUsage: "KIND/NAME | REASON",
		Flags:     withCommon(own, []string{"config", "preset"}, ledgerFlags, clusterFlags),
		Action:    runExplain,
	}
}

func runExplain(command *cli.Context) error {
	p := &parser{Context: command}
	o := parseOptions(p)
	refuseJUnit(p, o)
	if word := p.Args().First(); p.NArg() == 1 && !strings.Contains(word, "/") && p.err == nil {
		return explainReason(newConsole(command.App, o), word)
	}
	workload := cmp.Or(parseArgument(p, o, false), parseWorkload(p, o))
	if !p.given("workload") && !p.Args().Present() {
		return errors.Join(p.err, errors.New("name a workload or a reason, as in explain -n shop deployment/web"))
	}
	parseConfig(p, &o)
	if p.err != nil {
		return p.err
	}
	o.findsInstallation = true
	ctx, console := command.Context, newConsole(command.App, o)
	c, err := connectToCluster(o, console)
	if err != nil {
		return err
	}
	workload.Namespace = cmp.Or(workload.Namespace, c.defaultNamespace)
	qualify, err := c.readSettingsFor(ctx, workload.Namespace)
	if err != nil {
		return err
	}
	// The audit says nothing about a workload, and takes rights in the whole cluster.
	c.config.Audit = false
	r, err := c.newRunner(runnerSetup{})
	if err != nil {
		return err
	}
	explanation, err := r.Explain(ctx, workload)
	if apierrors.IsNotFound(err) {
		return notFound(workload, r.Neighbours(ctx, workload.Namespace))
	}
	if err != nil {
		return exitUnknown(err)
	}
	qualify(&explanation)
	return printResult(console, explanation, output.Style.Explanation)
}

func explainReason(console *console, code string) error {
	var codes []string
	for _, reason := range reasons.All() {
		if codes = append(codes, string(reason.Code)); strings.EqualFold(code, string(reason.Code)) {
			return printResult(console, reason, output.Style.Reason)
		}
	}
	return fmt.Errorf("%q is no reason, and no KIND/NAME; did you mean %q?", code, prose.Nearest(code, codes))
}

// readSettingsFor takes the settings that hold in a namespace: the installation's or, for a team that may not read
// that, those which it publishes. qualify has an explanation say what was not known.
func (c *cluster) readSettingsFor(
	ctx context.Context, namespace string,
) (qualify func(*runner.Explanation), err error) {
	c.about = namespace
	err = c.readInstallation(ctx)
	switch {
	case isDenied(err):
		c.stateNamespace = cmp.Or(c.stateNamespace, c.installed.Namespace)
	case err != nil:
		return nil, installationError(err)
	case c.hasInstallation:
		return (*runner.Explanation).HasInstallation, nil
	case c.configured:
		return func(*runner.Explanation) {}, nil
	}
	client, err := c.client(min(firstAnswerTimeout, c.timeout))
	if err != nil {
		return nil, err
	}
	published, unpublished := installation.FindPublished(ctx, client, namespace)
	if unpublished != nil {
		//nolint:nilerr // The explanation tells of it.
		return func(x *runner.Explanation) { x.LacksConfig(unpublished.Error()) }, nil
	}
	c.config, c.stateNamespace = published.Config, cmp.Or(c.stateNamespace, published.StateNamespace)
	return func(x *runner.Explanation) { x.HasPublishedConfig(published.Narrowed) }, nil
}

// notFound says that a workload does not exist, and names the one that was most likely meant.
func notFound(workload checks.Object, names []string) error {
	err := fmt.Errorf("%s does not exist", workload)
	if workload.Kind.IsOwner() {
		err = fmt.Errorf("%s has no pod that revisions.podSelector selects", workload)
	}
	if len(names) > 0 {
		err = fmt.Errorf("%w; did you mean %s?", err, prose.Nearest(workload.KindName(), names))
	}
	return exitError{code: runner.ExitDrift, err: err}
}

// isDenied reports whether the API server refused a request for lack of a permission.
func isDenied(err error) bool {
	var request *checks.RequestError
	return errors.As(err, &request) && request.Denied()
}
