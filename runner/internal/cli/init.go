package cli

import (
	"context"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/starter"
)

func initCommand() *cli.Command {
	return &cli.Command{
		Name:   "init",
		Usage:  "print a first config for what is in the cluster",
		Flags:  withCommon(nil, []string{"preset", "namespace"}, clusterFlags),
		Action: runInit,
	}
}

func runInit(command *cli.Context) error {
	p := &parser{Context: command}
	o := parseOptions(p)
	presets := parsePresets(p)
	if len(presets) > 1 {
		p.refuse("preset", "init prints one preset at a time")
	}
	if p.err != nil {
		return p.err
	}
	console := newConsole(command.App, o)

	if len(presets) == 1 {
		return exitUnknown(starter.WritePreset(console.stdout, presets[0]))
	}

	c, err := connectToCluster(o, console)
	if err != nil {
		return err
	}
	// One stalled request must leave time for the others.
	client, err := c.client(o.timeout / 6)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(command.Context, o.timeout)
	defer cancel()
	survey := starter.Look(ctx, client, checks.Scope{Only: o.namespaces})
	err = survey.Write(console.stdout)
	return exitUnknown(errors.Join(append(survey.Unseen, err)...))
}
