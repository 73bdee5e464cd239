package cli

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
	"github.com/driftmend/driftmend/runner/internal/installation"
)

// options holds the flags that every command accepts, and the config.
type options struct {
	command string

	// What to work on. An installation supplies those of these that are not given.
	config         config.Config
	only           []string
	namespaces     []string
	stateNamespace string
	// usesConfig is set if the command reads a config, and configured if it has one, or a preset.
	usesConfig, configured bool
	// presets are already part of config. They are kept to be added to an installation's.
	presets []config.Preset
	// installed is zero without --installed.
	installed installation.Ref
	// findsInstallation is set for a command that looks for it by itself then.
	findsInstallation bool

	// How to reach the cluster.
	kubeconfig string
	// contexts are those that were named. With none it is the current one or, if manyClusters is set, all.
	contexts []string
	// manyClusters is set for --all-contexts even if there is one, so that the form of the
	// output does not depend on the kubeconfig.
	manyClusters bool
	impersonate  string
	qps          float64
	dial         string
	timeout      time.Duration

	// What to print.
	format    string
	failOn    []checks.Status
	logLevel  zerolog.Level
	logFormat string
	// longRunning is set for fix --schedule and fix --watch.
	longRunning bool
}

// runnerOptions returns what the flags and the config say about a run.
func (o options) runnerOptions(invocation config.Invocation) runner.Options {
	enabled := slices.DeleteFunc(o.config.Checks(invocation), func(check checks.Check) bool {
		return len(o.only) > 0 && !slices.Contains(o.only, check.Name())
	})
	return runner.Options{
		Checks:         enabled,
		Scope:          o.config.Scope(o.namespaces),
		Restarts:       o.config.Restarts,
		StateNamespace: invocation.StateNamespace,
		Timeout:        o.timeout,
	}
}

// checkNames returns the checks that the config enables and --only leaves in.
func (o options) checkNames() (names []string) {
	for _, check := range o.runnerOptions(config.Invocation{}).Checks {
		names = append(names, check.Name())
	}
	return names
}

// parser reads flags and their variables. It collects every error, so that all are reported at once.
type parser struct {
	*cli.Context
	err error
}

// check keeps an error about a flag, if there is one.
func (p *parser) check(flag string, err error) {
	if err != nil {
		p.err = errors.Join(p.err, flagError(flag, err))
	}
}

func (p *parser) refuse(flag, why string) { p.check(flag, errors.New(why)) }

// flagError names a flag's variable too if that is set, since it is easily forgotten.
func flagError(flag string, err error) error {
	if hasVariable(flag) {
		return fmt.Errorf("--%s or %s: %w", flag, variable(flag), err)
	}
	return fmt.Errorf("--%s: %w", flag, err)
}

// typed reports whether a flag is set, and not by its variable. A variable
// may be meant for another command, or be empty because a template left it so.
func (p *parser) typed(flag string) bool { return p.IsSet(flag) && !hasVariable(flag) }

// given reports whether a flag has a value, or was typed without one. That is an error
// to report: an unset shell variable must not mean every workload, or the current cluster.
func (p *parser) given(flag string) bool { return p.String(flag) != "" || p.typed(flag) }

func (p *parser) nonEmpty(flag string) string {
	if p.typed(flag) && p.String(flag) == "" {
		p.refuse(flag, "the value is empty")
	}
	return p.String(flag)
}

// choice returns the value of a flag that has fixed choices.
func (p *parser) choice(flag string) string {
	p.check(flag, choices()[flag].validate(p.String(flag)))
	return p.String(flag)
}

func (p *parser) choiceList(flag string) []string {
	for _, value := range p.StringSlice(flag) {
		p.check(flag, choices()[flag].validate(value))
	}
	return p.StringSlice(flag)
}

// parseOptions reads the common flags, but for the config: see parseConfig.
func parseOptions(p *parser) options {
	o := options{command: p.Command.Name, config: config.Default()}
	o.only = p.choiceList("only")
	for _, status := range p.choiceList("fail-on") {
		o.failOn = append(o.failOn, checks.Status(status))
	}
	o.format = p.choice("output")
	o.dial = p.choice("dial")
	o.logLevel = logLevels[p.choice("log-level")]
	o.logFormat = p.choice("log-format")

	o.namespaces = p.StringSlice("namespace")
	for _, namespace := range o.namespaces {
		p.check("namespace", conf.ValidateNamespace(namespace))
	}
	o.stateNamespace = p.nonEmpty("state-namespace")
	if o.stateNamespace != "" {
		p.check("state-namespace", conf.ValidateNamespace(o.stateNamespace))
	}
	if p.nonEmpty("installed") != "" {
		var err error
		o.installed, err = installation.ParseRef(p.String("installed"))
		p.check("installed", err)
	}

	o.kubeconfig = p.nonEmpty("kubeconfig")
	o.contexts, o.manyClusters = parseContexts(p)
	o.impersonate = p.nonEmpty("as")
	o.timeout = p.Duration("timeout")
	if o.timeout <= 0 {
		p.refuse("timeout", "must be longer than 0s")
	}
	o.qps = p.Float64("qps")
	if o.qps < 0 || math.IsNaN(o.qps) {
		p.refuse("qps", "must be 0, for no limit, or more")
	}
	return o
}

// parseContexts lets either of --context and --all-contexts win over the other's variable.
func parseContexts(p *parser) (names []string, many bool) {
	names = *p.Generic("context").(*contextNames)
	all := p.Bool("all-contexts")
	allTyped := all && p.typed("all-contexts")
	switch {
	case len(names) > 0:
		all = allTyped
	case !allTyped && os.Getenv(variable("context")) != "":
		names = []string{os.Getenv(variable("context"))}
	}
	if all && len(names) > 0 {
		p.refuse("all-contexts", "a context is named too: choose one")
	}

	for i, name := range names {
		switch {
		case name == "":
			p.err = errors.Join(p.err, errors.New("--context: the value is empty"))
		case slices.Contains(names[:i], name):
			p.err = errors.Join(p.err, fmt.Errorf("--context: %q is given twice", name))
		}
	}
	return names, all || len(names) > 1
}

// parseConfig adds the config and the presets to o.
func parseConfig(p *parser, o *options) {
	path, inline := p.nonEmpty("config"), os.Getenv(inlineConfigVariable)
	hasConfig := path != "" || inline != ""
	var err error
	switch {
	case path != "" && inline != "":
		err = fmt.Errorf("both --config and %s are set: choose one", inlineConfigVariable)
	case hasConfig && p.String("installed") != "":
		err = fmt.Errorf("both --installed and a config, by --config or %s, are set: choose one", inlineConfigVariable)
	case path == "-":
		o.config, err = config.Read("standard input", p.App.Reader)
	case path != "":
		o.config, err = readConfigFile(path)
	case inline != "":
		o.config, err = config.Parse(inlineConfigVariable, []byte(inline))
	}
	p.err = errors.Join(p.err, err)

	o.presets = parsePresets(p)
	if err == nil {
		o.config, err = o.config.Expand(o.presets...)
		p.err = errors.Join(p.err, err)
	}
	o.usesConfig = true
	o.configured = hasConfig || len(o.presets) > 0
}

func readConfigFile(path string) (config.Config, error) {
	file, err := os.Open(path)
	if err != nil {
		return config.Config{}, flagError("config", err)
	}
	parsed, err := config.Read(path, file)
	return parsed, errors.Join(err, file.Close())
}

func parsePresets(p *parser) (presets []config.Preset) {
	for _, text := range p.StringSlice("preset") {
		preset, err := config.ParsePreset(text)
		p.check("preset", err)
		if err == nil {
			presets = append(presets, preset)
		}
	}
	return presets
}

// parseWorkload returns the zero Object without --workload.
func parseWorkload(p *parser, o options) checks.Object {
	if !p.given("workload") {
		return checks.Object{}
	}
	workload, err := conf.ParseWorkload(p.String("workload"))
	if err == nil && len(o.namespaces) > 0 && !slices.Contains(o.namespaces, workload.Namespace) {
		err = fmt.Errorf("--namespace leaves out its namespace, %s", workload.Namespace)
	}
	p.check("workload", err)
	return workload
}

// parseArgument reads KIND/NAME or KIND NAME, as kubectl does. The object is zero if there is no argument, and
// lacks its namespace unless --namespace gives it.
func parseArgument(p *parser, o options, takesSources bool) (object checks.Object) {
	if !p.Args().Present() {
		return object
	}
	text := strings.Join(p.Args().Slice(), "/")
	object, err := conf.ParseWorkload(metav1.NamespaceDefault + "/" + text)
	if source, sourceErr := conf.ParseSource(text); takesSources && sourceErr == nil {
		object, err = checks.Object(source), nil
	} else if err != nil && sourceErr != nil {
		// It may be an owner's kind with no group.
		if owner, ownerErr := conf.ParseWorkload("default/" + strings.Replace(text, "/", "./", 1)); ownerErr == nil {
			object, err = owner, nil
		}
	}
	switch cause := errors.Unwrap(err); {
	case cause != nil:
		p.err = errors.Join(p.err, fmt.Errorf("%q: %w", text, cause))
	case err != nil:
		p.err = errors.Join(p.err, fmt.Errorf("%q is not of the form KIND/NAME, such as deployment/web", text))
	case len(o.namespaces) > 1:
		p.refuse("namespace", "name one namespace for "+text)
	case p.given("workload") || p.given("source"):
		p.err = errors.Join(p.err, fmt.Errorf("both %s and --workload or --source are given: choose one", text))
	}
	object.Namespace = strings.Join(o.namespaces, "")
	return object
}

// refuseJUnit is for the commands that make no report.
func refuseJUnit(p *parser, o options) {
	if o.format == formatJUnit {
		p.refuse("output", fmt.Sprintf("%s prints only %s or %s", o.command, formatTable, formatJSON))
	}
}

// refuseWithManyClusters is for a flag that has a meaning only for one cluster.
func refuseWithManyClusters(p *parser, o options, flag, why string) {
	value := p.String(flag)
	if o.manyClusters && value != "" && value != "false" {
		p.refuse(flag, "cannot be used with many clusters: "+why)
	}
}
