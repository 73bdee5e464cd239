package main

import (
	_ "embed"
	"encoding/json"
	"errors"
	"os"

	"sigs.k8s.io/yaml"
)

const configSchemaFile = "docs/config.schema.json"

//go:embed values.schema.yaml
var valuesSchemaSource []byte

// jsonObject leaves what it does not look at as it is.
type jsonObject map[string]json.RawMessage

// readSchema returns a JSON Schema's keywords, and its properties.
func readSchema(source []byte) (schema, properties jsonObject, err error) {
	if err := yaml.Unmarshal(source, &schema); err != nil {
		return nil, nil, err
	}
	err = json.Unmarshal(schema["properties"], &properties)
	return schema, properties, err
}

func valuesSchema() ([]byte, error) {
	configSource, err := os.ReadFile(configSchemaFile)
	if err != nil {
		return nil, err
	}
	schema, properties, valuesErr := readSchema(valuesSchemaSource)
	config, _, configErr := readSchema(configSource)
	if err := errors.Join(valuesErr, configErr); err != nil {
		return nil, err
	}
	delete(config, "$schema")
	delete(config, "$id")
	// The other keywords say nothing about a text, such as --set-file gives.
	config["type"] = json.RawMessage(`["object", "string", "null"]`)

	properties["config"], err = json.Marshal(config)
	if err != nil {
		return nil, err
	}
	schema["properties"], err = json.Marshal(properties)
	if err != nil {
		return nil, err
	}
	content, err := json.MarshalIndent(schema, "", "  ")
	return append(content, '\n'), err
}
