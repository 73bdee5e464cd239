// Package cli is driftmend's command line.
//
// Each command has a function such as runFix, which reads from top to bottom: it parses its flags and the config into
// options, opens its cluster, calls the runner, and prints to the console. Only a parser reads flags.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/rs/zerolog"
	"github.com/urfave/cli/v2"

	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
	"github.com/driftmend/driftmend/runner/internal/output"
)

// Streams are a process's standard streams.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// exitError ends a command with a code. Any other error is one of usage.
type exitError struct {
	code int
	// err is nil if the report has said all there is to say.
	err error
}

func (e exitError) Error() string { return fmt.Sprintf("exit %d: %v", e.code, e.err) }

// exitUnknown is for a command that could not get or give its answer. It returns nil for nil.
func exitUnknown(err error) error {
	if err == nil {
		return nil
	}
	return exitError{code: runner.ExitUnknown, err: err}
}

// Main runs a command, and returns its exit code. args lacks the program's name.
func Main(ctx context.Context, args []string, streams Streams) (code int) {
	asJSON := logsJSON(args)
	// Go would exit 2, which says that the config is bad, and which a Job does not retry.
	defer func() {
		if cause := recover(); cause != nil {
			code = runner.ExitUnknown
			printError(streams.Err, asJSON, fmt.Errorf("internal error: %v\n%s", cause, debug.Stack()))
		}
	}()
	app := newApp(streams)
	// Laying out the help of every command would slow each start.
	if slices.ContainsFunc(args, helpWord.MatchString) {
		addHelp(app)
	}
	if slices.Equal(args, []string{"--version"}) {
		args = []string{"version"}
	}
	args, err := commandFirst(app, args)
	if err == nil {
		err = app.RunContext(ctx, append([]string{app.Name}, args...))
	}
	if err == nil {
		return runner.ExitHealthy
	}
	ending := exitError{code: runner.ExitUsage, err: err}
	errors.As(err, &ending)
	if ending.err != nil {
		printError(streams.Err, asJSON, ending.err)
	}
	return ending.code
}

// logsJSON reads --log-format by itself, since an error may keep the flags from being parsed.
func logsJSON(args []string) bool {
	format := os.Getenv(variable("log-format"))
	for i, arg := range args {
		if name, value, inline := strings.Cut(strings.TrimLeft(arg, "-"), "="); name == "log-format" && inline {
			format = value
		} else if name == "log-format" && i+1 < len(args) {
			format = args[i+1]
		}
	}
	return format == formatJSON
}

func printError(w io.Writer, asJSON bool, err error) {
	var message strings.Builder
	for line := range strings.Lines(err.Error()) {
		message.WriteString("error: " + prose.Escape(strings.TrimSuffix(line, "\n")) + "\n")
	}
	// There is nowhere left to report a failure of these.
	_ = leaveTerminationMessage(message.String())
	if asJSON {
		log := zerolog.New(output.SafeJSON{To: w})
		log.Error().Timestamp().Msg(err.Error())
	} else {
		_, _ = io.WriteString(w, message.String())
	}
}

func newApp(streams Streams) *cli.App {
	app := &cli.App{
		Name: "driftmend", HelpName: "driftmend",
		Reader: streams.In, Writer: streams.Out, ErrWriter: streams.Err,
		HideVersion: true,
		Commands: []*cli.Command{
			checkCommand(), fixCommand(), waitCommand(), initCommand(), validateCommand(), rbacCommand(),
			explainCommand(), statusCommand(), resumeCommand(), schemaCommand(), completionCommand(), versionCommand(),
		},
		// The library would exit by itself, and with codes that mean something else here.
		ExitErrHandler: func(*cli.Context, error) {},
		OnUsageError:   usageError,
	}
	app.Action = func(c *cli.Context) error {
		var names []string
		for _, command := range app.Commands {
			names = append(names, command.Name)
		}
		if c.Args().Present() {
			return fmt.Errorf("unknown command %q%s", c.Args().First(), config.Suggest(c.Args().First(), names))
		}
		// A Job with no arguments must not be green.
		return errors.New("no command given; expected one of " + strings.Join(names, ", "))
	}
	for _, command := range app.Commands {
		command.OnUsageError, command.HideHelpCommand = usageError, true
		if command.ArgsUsage == "" {
			command.Before = refuseArguments
		}
	}
	return app
}

func usageError(c *cli.Context, err error, _ bool) error {
	name, unknown := strings.CutPrefix(err.Error(), "flag provided but not defined: -")
	if !unknown {
		return err
	}
	var known []string
	for _, flag := range c.Command.Flags {
		known = append(known, "--"+flag.Names()[0])
	}
	return fmt.Errorf("unknown flag --%s%s", name, config.Suggest("--"+name, known))
}

// refuseArguments keeps a mistyped flag, as in `fix dry-run`, from passing in silence.
func refuseArguments(c *cli.Context) error {
	if c.Args().Present() {
		return fmt.Errorf("%s takes no arguments, and got %q", c.Command.Name, c.Args().First())
	}
	return nil
}

// commandFirst lets flags come anywhere, as kubectl does: it puts the command before them, and its arguments after.
// It refuses a flag given twice, of which the library would ignore the first.
func commandFirst(app *cli.App, args []string) ([]string, error) {
	flags := map[string]cli.Flag{}
	for _, command := range app.Commands {
		for _, flag := range command.Flags {
			for _, name := range flag.Names() {
				flags[name] = flag
			}
		}
	}
	given := map[string]bool{}
	var words, options []string
	for i := 0; i < len(args); i++ {
		if !strings.HasPrefix(args[i], "-") {
			words = append(words, args[i])
			continue
		}
		options = append(options, args[i])
		name, _, inline := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		flag := flags[name]
		if flag == nil {
			continue
		}
		if !repeatable(flag) && given[flag.Names()[0]] {
			return nil, fmt.Errorf("--%s is given twice", flag.Names()[0])
		}
		given[flag.Names()[0]] = true
		if _, isSwitch := flag.(*cli.BoolFlag); isSwitch || inline {
			continue
		}
		// Otherwise --context $UNSET --dry-run would take the second flag for a value.
		switch i++; {
		case i == len(args):
			return nil, fmt.Errorf("--%s needs a value", flag.Names()[0])
		case strings.HasPrefix(args[i], "--"):
			return nil, fmt.Errorf("--%s needs a value, and got the flag %s", flag.Names()[0], args[i])
		}
		options = append(options, args[i])
	}
	switch {
	case len(words) > 0:
		return slices.Concat(words[:1], options, words[1:]), nil
	case len(given) > 0:
		// Otherwise the first of these flags would be called unknown.
		return nil, nil
	}
	return options, nil
}
