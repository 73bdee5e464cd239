package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/urfave/cli/v2"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/sidecar"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
	"github.com/driftmend/driftmend/runner/internal/notify"
	"github.com/driftmend/driftmend/runner/internal/rbac"
)

// withInstallation is for a command that needs a cluster only to read the installation that --installed names.
func withInstallation(ctx context.Context, o options, console *console) (options, error) {
	if o.installed.Namespace == "" {
		return o, nil
	}
	c, err := openCluster(ctx, o, console)
	if err != nil {
		return o, err
	}
	return c.options, nil
}

func validateCommand() *cli.Command {
	return &cli.Command{
		Name:   "validate",
		Usage:  "check a config, without a cluster",
		Flags:  withCommon(nil, scopeFlags),
		Action: runValidate,
	}
}

func runValidate(command *cli.Context) error {
	p := &parser{Context: command}
	o := parseOptions(p)
	parseConfig(p, &o)
	if p.err != nil {
		return p.err
	}
	if !o.configured && o.installed.Namespace == "" {
		return errors.New("there is nothing to validate: give --config, --installed, --preset or " + inlineConfigVariable)
	}
	console := newConsole(command.App, o)

	o, err := withInstallation(command.Context, o, console)
	if err != nil {
		return err
	}
	valid := o.config
	for _, warning := range sidecar.Entries(valid.Sidecars).Warnings() {
		console.log.Warn().Msg(warning)
	}
	_, err = fmt.Fprintf(console.stdout,
		"the config is valid: caBundles %d, apis %d, sidecars %d, revisions %t, audit %t, webhooks %d\n",
		len(valid.CABundles), len(valid.APIs), len(valid.Sidecars), valid.Revisions.Enabled, valid.Audit, len(valid.Webhooks))
	return exitUnknown(err)
}

func schemaCommand() *cli.Command {
	return &cli.Command{
		Name:  "schema",
		Usage: "print the config's JSON Schema, for editors",
		Flags: withCommon(nil),
		Action: func(command *cli.Context) error {
			_, err := fmt.Fprint(command.App.Writer, config.Schema)
			return exitUnknown(err)
		},
	}
}

func rbacCommand() *cli.Command {
	own := []cli.Flag{
		boolFlag("read-only", "grant only what check and wait need"),
		boolFlag("watch", "also grant the lists and watches of fix --watch"),
		derivedFlag("service-account",
			"bind the roles to the ServiceAccount `NAMESPACE/NAME`, whose namespace is then the default state namespace",
			"driftmend in the state namespace"),
		boolFlag("no-events", "leave out the permission to record Events"),
		boolFlag("no-notify", "leave out the permissions that notify needs"),
	}
	return &cli.Command{
		Name:   "rbac",
		Usage:  "print the least RBAC that a config needs, without a cluster",
		Flags:  withCommon(own, scopeFlags, []string{"state-namespace"}),
		Action: runRBAC,
	}
}

func runRBAC(command *cli.Context) error {
	p := &parser{Context: command}
	o := parseOptions(p)
	readOnly, watches := p.Bool("read-only"), p.Bool("watch")
	recordsEvents, notifies := !p.Bool("no-events"), !p.Bool("no-notify")
	if readOnly && watches {
		p.refuse("watch", "only fix watches, and --read-only grants nothing for it: choose one")
	}
	// A ServiceAccount is named as a Secret is.
	var account conf.SecretRef
	if p.String("service-account") != "" {
		p.check("service-account", account.UnmarshalText([]byte(p.String("service-account"))))
	}
	parseConfig(p, &o)
	if p.err != nil {
		return p.err
	}
	console := newConsole(command.App, o)

	o, err := withInstallation(command.Context, o, console)
	if err != nil {
		return err
	}
	stateNamespace := cmp.Or(o.stateNamespace, account.Namespace, runner.DefaultStateNamespace)
	subject := rbacv1.Subject{
		Kind:      rbacv1.ServiceAccountKind,
		Namespace: cmp.Or(account.Namespace, stateNamespace),
		Name:      cmp.Or(account.Name, "driftmend"),
	}
	run := o.runnerOptions(config.Invocation{StateNamespace: stateNamespace, OwnNamespace: subject.Namespace})
	run.Events = recordsEvents
	access := run.Needs().Access
	if watches {
		access = run.WatchNeeds().Access
	}
	if notifies && len(o.config.Notify) > 0 {
		access = append(access, notify.Needs(stateNamespace).Access...)
	}
	return exitUnknown(rbac.Write(console.stdout, rbac.Rules(access, readOnly), subject))
}
