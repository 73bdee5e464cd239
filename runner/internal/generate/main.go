// Command generate writes the files that are derived from the config's types and the
// command line's definition.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/driftmend/driftmend/runner/internal/cli"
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
	configPage, configErr := page("config.md.tmpl", sectionsOf(schema))
	cliPage, cliErr := page("cli.md.tmpl", splitFlags(cli.Describe()))
	chart, chartErr := chartFile()
	return map[string]string{
		"runner/internal/config/schema.json": text,
		"docs/config.schema.json":            text,
		"docs/config.md":                     configPage,
		"docs/cli.md":                        cliPage,
		"charts/driftmend/generated.yaml":    chart,
	}, errors.Join(configErr, cliErr, chartErr)
}
