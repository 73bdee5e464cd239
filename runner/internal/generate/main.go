// Command generate writes the files that are derived from the config's types, the
// command line's definition, the reasons and the chart's values.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/driftmend/driftmend/runner/internal/cli"
	"github.com/driftmend/driftmend/runner/internal/reasons"
)

//go:generate go run .

// root is the repository, seen from this package, where go generate and go test run.
const root = "../../.."

func main() {
	files, err := generate()
	if err != nil {
		log.Fatal(err)
	}
	for path, content := range files {
		if err := os.WriteFile(filepath.Join(root, path), []byte(content), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// generate returns the content of each file, by its path in the repository.
func generate() (map[string]string, error) {
	schema, err := configSchema()
	if err != nil {
		return nil, err
	}
	text, err := encode(schema)
	if err != nil {
		return nil, err
	}
	values, err := os.ReadFile(filepath.Join(root, "charts/driftmend/values.yaml"))
	if err != nil {
		return nil, err
	}
	configPage, configErr := page("config.md.tmpl", sectionsOf(schema))
	commandsPage, commandsErr := page("commands.md.tmpl", splitFlags(cli.Describe()))
	reasonsPage, reasonsErr := page("reasons.md.tmpl", reasons.Groups())
	chartPage, valuesErr := page("chart.md.tmpl", string(values))
	chart, chartErr := chartFile()
	return map[string]string{
		"runner/internal/config/schema.json": text,
		"docs/config.schema.json":            text,
		"docs/reference/config.md":           configPage,
		"docs/reference/commands.md":         commandsPage,
		"docs/reference/reasons.md":          reasonsPage,
		"docs/reference/chart.md":            chartPage,
		"charts/driftmend/generated.yaml":    chart,
	}, errors.Join(configErr, commandsErr, reasonsErr, valuesErr, chartErr)
}
