package cli

import (
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
	"github.com/driftmend/driftmend/runner/internal/output"
)

func explainCommand() *cli.Command {
	return &cli.Command{
		Name:  "explain",
		Usage: "say whether one workload is tracked, which pods are stale, and what it waits for",
		Flags: withCommon([]cli.Flag{stringFlag("workload", "", "explain the workload `NAMESPACE/KIND/NAME`")},
			[]string{"config", "installed", "preset", "output", "state-namespace"}, clusterFlags),
		Action: withLedger(explain, (*settings).readConfig, (*settings).checkExplain),
	}
}

func (s *settings) checkExplain() error {
	workload, err := s.workload()
	if err == nil && workload.Name == "" {
		return s.fault("workload", errors.New("name the workload to explain, as in --workload shop/deployment/web"))
	}
	return err
}

func explain(s *settings) error {
	target, err := s.narrowTo()
	workload := target.Workload
	if err != nil {
		return err
	}
	engine, err := s.newRunner(config.Invocation{})
	if err != nil {
		return err
	}
	explanation, err := engine.Explain(s.Context.Context, workload)
	switch {
	case apierrors.IsNotFound(err):
		return exitError{code: runner.ExitDrift, err: fmt.Errorf("%s does not exist", workload)}
	case err != nil:
		return unobserved(err)
	case s.installed != nil && s.installed.denied:
		explanation.LacksConfig("the installation in namespace " + s.installed.namespace + " is not open to you")
	case s.installed == nil && !s.configured:
		explanation.LacksConfig("neither --installed nor --config was given")
	}
	if s.String("output") == formatJSON {
		return unobserved(output.JSON(s.App.Writer, explanation))
	}
	return unobserved(styleFor(s.App.Writer).Explanation(s.App.Writer, explanation))
}
