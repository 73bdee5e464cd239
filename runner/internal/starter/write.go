package starter

import (
	_ "embed" // For the template.
	"fmt"
	"io"
	"text/template"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
)

// layout starts prose with ## and suggested config with #, so that taking one #
// off every line leaves a valid file.
//
//go:embed starter.yaml.tmpl
var layout string

// Write prints the survey as a config.
func (s Survey) Write(w io.Writer) error {
	parsed, err := template.New("starter").Funcs(template.FuncMap{"plain": prose.Escape, "some": some}).Parse(layout)
	if err != nil {
		return err
	}
	return parsed.Execute(w, s)
}

// some names the first few of what may be thousands.
func some(objects []checks.Object) (lines []string) {
	const shown = 10
	for _, object := range objects[:min(shown, len(objects))] {
		lines = append(lines, object.String())
	}
	if len(objects) > shown {
		lines = append(lines, fmt.Sprintf("and %d more", len(objects)-shown))
	}
	return lines
}

// WritePreset prints a preset as the whole config that it stands for.
func WritePreset(w io.Writer, preset config.Preset) error {
	text, err := preset.Text()
	if err == nil {
		_, err = fmt.Fprintf(w, "# The preset %s in full. Use this file in place of the preset, not beside it.\n"+
			"apiVersion: %s\nkind: %s\n%s", preset.Name, runner.APIVersion, config.Kind, text)
	}
	return err
}
