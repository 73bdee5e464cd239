package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
)

// inlineConfigVariable holds a whole config, for a pod with no volume.
const inlineConfigVariable = "DRIFTMEND_CONFIG_YAML"

const dialAuto = "auto"

// Groups of the flags that every command accepts.
var (
	scopeFlags        = []string{"config", "installed", "preset", "only", "namespace"}
	reportFlags       = []string{"output", "fail-on"}
	clusterFlags      = []string{"timeout", "kubeconfig", "context", "as"}
	manyClustersFlags = []string{"all-contexts"}
	runnerFlags       = []string{"state-namespace", "qps", "dial", "log-level", "log-format"}
	ledgerFlags       = []string{"installed", "namespace", "output", "state-namespace"}
	// commonFlags is all of them.
	commonFlags = slices.Concat(scopeFlags, reportFlags, clusterFlags, manyClustersFlags, runnerFlags)
)

// choice is the values of a flag, and what one of them is called.
type choice struct {
	noun   string
	values []string
}

func (c choice) validate(value string) error {
	if slices.Contains(c.values, value) {
		return nil
	}
	return fmt.Errorf("unknown %s %q%s", c.noun, value, config.Suggest(value, c.values))
}

// choices holds those of each flag whose values can be listed.
var choices = sync.OnceValue(func() map[string]choice {
	var statuses []string
	for _, status := range checks.Statuses() {
		statuses = append(statuses, string(status))
	}
	return map[string]choice{
		"preset":     {"preset", config.PresetNames()},
		"only":       {"check", config.CheckNames()},
		"output":     {"format", []string{formatTable, formatJSON, formatJUnit}},
		"fail-on":    {"status", statuses},
		"dial":       {"route", []string{dialAuto, string(runner.ByAddress), string(runner.ByPortForward)}},
		"log-level":  {"level", []string{"trace", "debug", "info", "warn", "error"}},
		"log-format": {"format", []string{"text", "console", formatJSON}},
	}
})

var logLevels = map[string]zerolog.Level{
	"trace": zerolog.TraceLevel, "debug": zerolog.DebugLevel, "info": zerolog.InfoLevel,
	"warn": zerolog.WarnLevel, "error": zerolog.ErrorLevel,
}

// contextNames is the value of --context. The library's own lists would split a name at its commas.
type contextNames []string

func (n *contextNames) Set(name string) error {
	*n = append(*n, name)
	return nil
}

func (n *contextNames) String() string { return strings.Join(*n, ", ") }

// variable returns the environment variable that stands for a flag.
func variable(flag string) string {
	return "DRIFTMEND_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func hasVariable(flag string) bool {
	_, isSet := os.LookupEnv(variable(flag))
	return isSet
}

func stringFlag(name, value, usage string, aliases ...string) *cli.StringFlag {
	return &cli.StringFlag{Name: name, Aliases: aliases, Value: value, Usage: usage, EnvVars: []string{variable(name)}}
}

// derivedFlag has a default that is worked out later, and so is described in words.
func derivedFlag(name, usage, byDefault string) *cli.StringFlag {
	return &cli.StringFlag{Name: name, Usage: usage, DefaultText: byDefault, EnvVars: []string{variable(name)}}
}

func listFlag(name, usage string, aliases ...string) *cli.StringSliceFlag {
	return &cli.StringSliceFlag{Name: name, Aliases: aliases, Usage: usage, EnvVars: []string{variable(name)}}
}

func boolFlag(name, usage string) *cli.BoolFlag {
	return &cli.BoolFlag{Name: name, Usage: usage, EnvVars: []string{variable(name)}}
}

// repeatable reports whether a flag may be given more than once.
func repeatable(flag cli.Flag) bool {
	_, isList := flag.(*cli.StringSliceFlag)
	return isList || flag.Names()[0] == "context"
}

// withCommon adds the flags that every command accepts, so that a script can
// pass the same ones to all. Help shows those that are named.
func withCommon(own []cli.Flag, shown ...[]string) []cli.Flag {
	common := []cli.Flag{
		stringFlag("config", "",
			"read the config from `FILE`, or with - from standard input; "+inlineConfigVariable+" may hold it instead"),
		stringFlag("installed", "",
			"take the config and the state namespace from the chart's CronJob or Deployment in `NAMESPACE[/NAME]`"),
		listFlag("preset", "use the preset `NAME[:NAMESPACE]`"),
		listFlag("only", "run only this `CHECK`"),
		listFlag("namespace", "work only in this `NAMESPACE`", "n"),
		stringFlag("output", formatTable, "print as `FORMAT`", "o"),
		listFlag("fail-on", "also exit 1 on this `STATUS`"),
		&cli.DurationFlag{
			Name: "timeout", EnvVars: []string{variable("timeout")},
			Usage: "end the run after `DURATION`", Value: runner.DefaultTimeout,
		},
		derivedFlag("state-namespace", "the `NAMESPACE` of the ledger and the Lease",
			"the pod's own, else "+runner.DefaultStateNamespace),
		derivedFlag("kubeconfig", "use this kubeconfig `FILE`", "as kubectl, else the pod's ServiceAccount"),
		&cli.GenericFlag{Name: "context", Value: new(contextNames), Usage: "use this kubeconfig `CONTEXT`"},
		boolFlag("all-contexts", "work on the cluster of every context in the kubeconfig"),
		stringFlag("as", "", "impersonate `USER`"),
		&cli.Float64Flag{
			Name: "qps", EnvVars: []string{variable("qps")},
			Usage: "send at most `N` requests a second", DefaultText: "no limit",
		},
		stringFlag("dial", dialAuto, "reach pods for a handshake by `ROUTE`"),
		stringFlag("log-level", "info", "log at `LEVEL`"),
		stringFlag("log-format", "text", "log as `FORMAT`"),
	}
	for _, flag := range common {
		hidden := !slices.Contains(slices.Concat(shown...), flag.Names()[0])
		switch f := flag.(type) {
		case *cli.StringFlag:
			f.Hidden = hidden
		case *cli.StringSliceFlag:
			f.Hidden = hidden
		case *cli.DurationFlag:
			f.Hidden = hidden
		case *cli.Float64Flag:
			f.Hidden = hidden
		case *cli.BoolFlag:
			f.Hidden = hidden
		case *cli.GenericFlag:
			f.Hidden = hidden
		}
	}
	return append(own, common...)
}
