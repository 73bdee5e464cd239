package cli

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/driftmend/driftmend/runner/internal/config"
	"github.com/driftmend/driftmend/runner/internal/usage"
)

// Describe returns the command line, for the manual.
func Describe() usage.Command { return describeApp(newApp(Streams{})) }

func describeApp(app *cli.App) usage.Command {
	program := guides[app.Name]
	program.Name = app.Name
	for _, command := range app.Commands {
		program.Commands = append(program.Commands, describeCommand(command))
	}
	return program
}

func describeCommand(command *cli.Command) usage.Command {
	described := guides[command.Name]
	described.Name, described.Summary, described.Arguments = command.Name, command.Usage, command.ArgsUsage
	for _, flag := range command.VisibleFlags() {
		described.Flags = append(described.Flags, describeFlag(flag.(cli.DocGenerationFlag)))
	}
	has := func(name string) bool {
		return slices.ContainsFunc(described.Flags, func(flag usage.Flag) bool { return flag.Name == name })
	}
	for i, flag := range described.Flags {
		if flag.Name == "context" {
			described.Flags[i].Repeatable = has("all-contexts")
		}
		if flag.Name == "output" && !has("fail-on") {
			// Only what has statuses to fail on can be JUnit.
			described.Flags[i].Choices = []string{formatTable, formatJSON}
		}
	}
	return described
}

func describeFlag(flag cli.DocGenerationFlag) usage.Flag {
	names := flag.Names()
	described := usage.Flag{
		Name:       names[0],
		Short:      strings.Join(names[1:], ""),
		Usage:      strings.ReplaceAll(flag.GetUsage(), "`", ""),
		Repeatable: repeatable(flag),
		Common:     slices.Contains(commonFlags, names[0]),
		Choices:    choices()[names[0]].values,
	}
	// The usage of a flag that takes a value names it between backquotes.
	parts := strings.Split(flag.GetUsage(), "`")
	if len(parts) > 1 {
		described.Value = parts[1]
		described.Default = strings.Trim(flag.GetDefaultText(), `"`)
	}
	return described
}

var helpWord = regexp.MustCompile(`^-{0,2}h(elp)?(=|$)`)

// addHelp has the library print our own layout, which has examples.
func addHelp(app *cli.App) {
	app.CustomAppHelpTemplate = helpTemplate(describeApp(app))
	for _, command := range app.Commands {
		command.CustomHelpTemplate = helpTemplate(describeCommand(command))
	}
}

func helpTemplate(command usage.Command) string {
	text, err := command.Help()
	if err != nil {
		text = err.Error()
	}
	return fmt.Sprintf("{{%q}}", text)
}

func completionCommand() *cli.Command {
	return &cli.Command{
		Name:      "completion",
		Usage:     "print a script that completes commands and flags in a shell",
		ArgsUsage: "SHELL",
		Flags:     withCommon(nil),
		Action:    runCompletion,
	}
}

func runCompletion(command *cli.Context) error {
	if command.NArg() != 1 {
		return errors.New("completion takes one shell: " + strings.Join(usage.Shells(), ", "))
	}
	shell := command.Args().First()
	if !slices.Contains(usage.Shells(), shell) {
		return fmt.Errorf("unknown shell %q%s", shell, config.Suggest(shell, usage.Shells()))
	}
	script, err := Describe().Completion(shell)
	if err == nil {
		_, err = fmt.Fprint(command.App.Writer, script)
	}
	return exitUnknown(err)
}
