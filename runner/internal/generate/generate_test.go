package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/driftmend/driftmend/runner/internal/config"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := generate()
	require.NoError(t, err)
	for path, want := range files {
		got, err := os.ReadFile(filepath.Join(root, path))
		require.NoError(t, err)
		assert.Equal(t, want, string(got), "%s is out of date: run go generate ./...", path)
	}
}

// The chart would grant nothing to a check that it does not know.
func TestChartKnowsEveryCheck(t *testing.T) {
	dir := filepath.Join(root, "charts/driftmend/templates/needs")
	all, err := os.ReadFile(filepath.Join(dir, "_all.tpl"))
	require.NoError(t, err)
	assert.Contains(t, string(all), strings.Join(config.CheckNames(), " "), "list every check in _all.tpl")
	for _, check := range config.CheckNames() {
		assert.FileExists(t, filepath.Join(dir, "_"+check+".tpl"))
	}
}

func TestSchemaAgreesWithTheReader(t *testing.T) {
	var schema jsonschema.Schema
	require.NoError(t, json.Unmarshal([]byte(config.Schema), &schema))
	resolved, err := schema.Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true})
	require.NoError(t, err)
	assert.NotContains(t, config.Schema, "$ref", "a chart's schema embeds it")

	full, err := os.ReadFile("../config/testdata/full.yaml")
	require.NoError(t, err)
	valid := map[string]bool{
		string(full): true,
		`{caBundles: , restarts: {soak: 0, settle: 1h30m}, revisions: {track: }}`: true,
		`{namespaces: [namespace/shop]}`:                                          true,
		`{caBundles: [{target: CRDs/a.b, secret: shop/secret/tls}]}`:              true,
		`{cabundles: []}`:                                  false,
		`{kind: ConfigMap}`:                                false,
		`{audit: "true"}`:                                  false,
		`{restarts: {soak: 10}}`:                           false,
		`{restarts: {soak: 1d}}`:                           true,
		`{restarts: {soak: 1.5d12h}}`:                      true,
		`{restarts: {soak: 1h1d}}`:                         false,
		`{restarts: {soak: 1w}}`:                           false,
		`{restarts: {maxPerRun: -1}}`:                      false,
		`{revisions: {track: generation}}`:                 false,
		`{presets: [{name: istio}]}`:                       false,
		`{caBundles: [{secret: shop/tls}]}`:                false,
		`{caBundles: [{target: crd/a.b, secret: tls}]}`:    false,
		`{sidecars: [{workload: shop/web, container: a}]}`: false,
	}
	for _, name := range config.PresetNames() {
		text, err := config.Preset{Name: config.PresetName(name)}.Text()
		require.NoError(t, err)
		valid[text] = true
	}
	for text, want := range valid {
		var document map[string]any
		require.NoError(t, yaml.Unmarshal([]byte(text), &document))
		_, readErr := config.Parse("config", []byte(text))
		schemaErr := resolved.Validate(document)
		assert.Equal(t, want, readErr == nil, "the reader on %s: %v", text, readErr)
		assert.Equal(t, want, schemaErr == nil, "the schema on %s: %v", text, schemaErr)
	}
}
