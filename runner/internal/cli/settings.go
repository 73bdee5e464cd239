package cli

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/robfig/cron/v3"
	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
	"github.com/driftmend/driftmend/runner/internal/metrics"
	"github.com/driftmend/driftmend/runner/internal/output"
)

// settings is the config and the common flags, checked.
type settings struct {
	*cli.Context
	notifications notifications

	config config.Config
	// usesConfig is set if the command reads one, and configured if there is a config or a preset.
	usesConfig, configured bool
	failOn                 []checks.Status
	// schedule and gateway are nil unless their flags are given.
	schedule cron.Schedule
	gateway  *metrics.Pushgateway
	log      zerolog.Logger
	// live is nil unless a person is watching.
	live *output.Live

	// contexts are the kubeconfig contexts that were named. With none, it is the current one, or all.
	contexts []string
	// cluster is the context that the command works on, once it has connected. It is empty in a pod.
	cluster string
	// member is set in the copy of the settings that one of many clusters gets.
	member *member
	// installed is nil unless --installed is given, and has been read.
	installed *installed
	// began is when the work on the cluster started.
	began time.Time
	// spent is the part of --timeout that went on requests before the run.
	spent time.Duration
}

// withSettings makes an action that runs only if the flags and the config are sound, and the command's own steps pass.
func withSettings(action func(*settings) error, own ...func(*settings) error) cli.ActionFunc {
	common := []func(*settings) error{(*settings).checkFlags, (*settings).checkWatch, (*settings).readSchedule, (*settings).readGateway, (*settings).readConfig}
	return checked(action, slices.Concat(common, own)...)
}

// checked runs every step, so that all faults are told at once. A command with no
// use for a config leaves that step out: a broken one must not hide a halt.
func checked(action func(*settings) error, steps ...func(*settings) error) cli.ActionFunc {
	return func(c *cli.Context) (err error) {
		s := &settings{Context: c, config: config.Default(), began: time.Now()}
		for _, step := range steps {
			err = errors.Join(err, step(s))
		}
		if err != nil {
			return err
		}
		s.startLogging()
		defer s.clearProgress()
		// Each of many clusters has an installation of its own.
		if !s.many() || !shows(s.Command, "all-contexts") {
			if err := s.adoptInstallation(); err != nil {
				return s.installationFailure(err)
			}
		}
		return action(s)
	}
}

func (s *settings) checkFlags() error {
	var faults []error
	oneOf := func(flag string, values ...string) {
		known := choices()[flag]
		for _, value := range values {
			if !slices.Contains(known.values, value) {
				faults = append(faults, s.fault(flag, fmt.Errorf("unknown %s %q%s", known.noun, value, config.Suggest(value, known.values))))
			}
		}
	}
	for _, flag := range []string{"only", "fail-on"} {
		oneOf(flag, s.StringSlice(flag)...)
	}
	for _, flag := range []string{"output", "dial", "log-level", "log-format"} {
		oneOf(flag, s.String(flag))
	}
	for _, status := range s.StringSlice("fail-on") {
		s.failOn = append(s.failOn, checks.Status(status))
	}

	for _, namespace := range s.StringSlice("namespace") {
		faults = append(faults, s.fault("namespace", checks.ValidateNamespace(namespace)))
	}
	if namespace := s.String("state-namespace"); namespace != "" {
		faults = append(faults, s.fault("state-namespace", checks.ValidateNamespace(namespace)))
	}
	// An unset shell variable must not mean the current cluster, or our own rights.
	for _, flag := range []string{"config", "installed", "kubeconfig", "as", "state-namespace"} {
		if s.typed(flag) && s.String(flag) == "" {
			faults = append(faults, s.fault(flag, errors.New("the value is empty")))
		}
	}
	if s.Duration("timeout") <= 0 {
		faults = append(faults, s.fault("timeout", errors.New("must be longer than 0s")))
	}
	if qps := s.Float64("qps"); qps < 0 || math.IsNaN(qps) {
		faults = append(faults, s.fault("qps", errors.New("must be 0, for no limit, or more")))
	}
	return errors.Join(append(faults, s.checkContexts(), s.checkInstalled())...)
}

// fault names a flag's variable too if that is set, since it is easily forgotten.
func (s *settings) fault(flag string, err error) error {
	if err == nil {
		return nil
	}
	if _, set := os.LookupEnv(variable(flag)[0]); set {
		return fmt.Errorf("--%s or %s: %w", flag, variable(flag)[0], err)
	}
	return fmt.Errorf("--%s: %w", flag, err)
}

func (s *settings) readConfig() (err error) {
	s.usesConfig = true
	path, inline := s.String("config"), os.Getenv(inlineConfigVariable)
	switch {
	case path != "" && inline != "":
		err = fmt.Errorf("both --config and %s are set: choose one", inlineConfigVariable)
	case s.String("installed") != "" && path+inline != "":
		err = fmt.Errorf("both --installed and a config, by --config or %s, are set: choose one", inlineConfigVariable)
	case path == "-":
		s.config, err = config.Read("standard input", s.App.Reader)
	case path != "":
		s.config, err = s.readFile(path)
	case inline != "":
		s.config, err = config.Parse(inlineConfigVariable, []byte(inline))
	}

	presets, presetErr := s.presets()
	if err = errors.Join(err, presetErr); err != nil {
		return err
	}
	s.configured = path != "" || inline != "" || len(presets) > 0
	s.config, err = s.config.Expand(presets...)
	return err
}

// typed reports whether a flag is set, and not by a variable that may be meant
// for another command, or be empty because a template left it so.
func (s *settings) typed(flag string) bool {
	_, hasVariable := os.LookupEnv(variable(flag)[0])
	return s.IsSet(flag) && !hasVariable
}

func (s *settings) presets() (presets []config.Preset, err error) {
	for _, text := range s.StringSlice("preset") {
		preset, presetErr := config.ParsePreset(text)
		presets, err = append(presets, preset), errors.Join(err, s.fault("preset", presetErr))
	}
	return presets, err
}

func (s *settings) readFile(path string) (parsed config.Config, err error) {
	file, err := os.Open(path)
	if err != nil {
		return parsed, s.fault("config", err)
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	return config.Read(path, file)
}

// spend counts the time since a moment against --timeout, in whole seconds, since messages quote what is left.
func (s *settings) spend(since time.Time) { s.spent += time.Since(since).Truncate(time.Second) }

// timeout is what is left for the run. It is never 0, which the engine would take for its default.
func (s *settings) timeout() time.Duration {
	return max(s.Duration("timeout")-s.spent, time.Nanosecond)
}

// options returns what the engine needs, less the way to the cluster.
func (s *settings) options(in config.Invocation) runner.Options {
	only := s.only()
	return runner.Options{
		Checks: slices.DeleteFunc(s.config.Checks(in), func(check checks.Check) bool {
			return len(only) > 0 && !slices.Contains(only, check.Name())
		}),
		Scope: s.config.Scope(s.namespaces()), Restarts: s.config.Restarts,
		StateNamespace: in.StateNamespace, Timeout: s.timeout(), Events: !s.Bool("no-events"), Log: s.log,
	}
}
