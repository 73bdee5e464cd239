// Package usage renders one description of the command line as help and as
// completion scripts. The manual's reference is made from it too.
package usage

import (
	"embed"
	"slices"
	"strings"
	"text/template"

	"github.com/driftmend/driftmend/runner/internal/output"
)

// Command is the program, or one of its commands.
type Command struct {
	Name string
	// Summary is one line, and About a paragraph.
	Summary, About string
	Examples       []Example
	// Arguments stands for what follows its name, as KIND/NAME does.
	Arguments string
	// Words are the values of its one argument, if it takes one.
	Words    []string
	Flags    []Flag
	Commands []Command
}

// Example is a command line, and what it is for.
type Example struct{ Purpose, Line string }

// Flag is a flag of a command.
type Flag struct {
	Name, Short string
	// Value stands for what it takes, as FILE does. It is empty for a switch.
	Value          string
	Usage, Default string
	Repeatable     bool
	// Common is set if every command accepts it.
	Common bool
	// Choices are its values, where those can be listed.
	Choices []string
}

// Synopsis returns the flag as it is typed.
func (f Flag) Synopsis() string {
	synopsis := strings.TrimSpace("--" + f.Name + " " + f.Value)
	if f.Short != "" {
		return "-" + f.Short + ", " + synopsis
	}
	return synopsis
}

// Explanation returns the usage with the choices and the default.
func (f Flag) Explanation() string {
	text := f.Usage
	if len(f.Choices) > 0 {
		text += ": " + strings.Join(f.Choices, ", ")
	}
	if f.Repeatable {
		text += "; may be repeated"
	}
	if f.Default != "" {
		text += " (default: " + f.Default + ")"
	}
	return text
}

// Shells returns the shells that have a completion script.
func Shells() []string { return []string{"bash", "fish", "zsh"} }

// Help returns what --help prints.
func (c Command) Help() (string, error) { return c.render("help") }

// Completion returns the program's script for one of Shells. The scripts are
// static, so that pressing Tab can never start a run.
func (c Command) Completion(shell string) (string, error) { return c.render(shell) }

// ValueFlags returns the spellings of every flag, of any command, that takes a value.
func (c Command) ValueFlags() (spellings []string) {
	for _, command := range c.Commands {
		for _, flag := range command.Flags {
			if flag.Value != "" {
				spellings = append(spellings, flag.Spellings()...)
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(spellings)))
}

// Spellings returns the long form, and the short one if there is one.
func (f Flag) Spellings() []string {
	if f.Short == "" {
		return []string{"--" + f.Name}
	}
	return []string{"--" + f.Name, "-" + f.Short}
}

//go:embed *.tmpl
var templates embed.FS

func (c Command) render(name string) (string, error) {
	const width = 96
	parsed, err := template.New(name+".tmpl").Funcs(template.FuncMap{
		"join": strings.Join,
		"wrap": func(indent int, text string) string {
			return strings.Join(output.Wrap(text, width-indent), "\n"+strings.Repeat(" ", indent))
		},
		// A description is only a reminder, and can do without what a shell would act on.
		"inert": strings.NewReplacer("'", "", "[", "(", "]", ")", ":", "", `\`, "").Replace,
	}).ParseFS(templates, name+".tmpl")
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = parsed.Execute(&text, c)
	return text.String(), err
}
