package main

import (
	"fmt"
	"slices"
	"strings"
	"text/template"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/driftmend/driftmend/runner/internal/usage"
)

func page[Data any](layout string, data Data) (string, error) {
	parsed, err := template.New(layout).Funcs(template.FuncMap{
		"cell": strings.NewReplacer("|", `\|`, "*", `\*`, "<", `\<`).Replace,
	}).ParseFiles(layout)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = parsed.Execute(&text, data)
	return text.String(), err
}

// section is one table of the config reference.
type section struct {
	// Path is empty for the top level.
	Path string
	Keys []key
}

type key struct{ Name, Type, Default, Meaning string }

func sectionsOf(schema *jsonschema.Schema) []section { return sectionsAt("", schema) }

func sectionsAt(path string, schema *jsonschema.Schema) []section {
	if schema.Items != nil {
		return sectionsAt(path+"[]", schema.Items)
	}
	if len(schema.Properties) == 0 {
		return nil
	}
	sections := []section{{Path: path}}
	for _, name := range schema.PropertyOrder {
		property := schema.Properties[name]
		meaning := "`" + name + "`" + strings.TrimPrefix(property.Description, name)
		row := key{Name: name, Type: typeOf(property), Meaning: meaning}
		switch {
		case slices.Contains(schema.Required, name):
			row.Default = "required"
		case property.Default != nil:
			row.Default = "`" + strings.Trim(string(property.Default), `"`) + "`"
		case row.Type == "boolean":
			row.Default = "`false`"
		}
		sections[0].Keys = append(sections[0].Keys, row)
		sections = append(sections, sectionsAt(strings.TrimPrefix(path+"."+name, "."), property)...)
	}
	return sections
}

func typeOf(schema *jsonschema.Schema) string {
	var values []string
	for _, value := range schema.Enum {
		if value != nil {
			values = append(values, fmt.Sprintf("`%s`", value))
		}
	}
	switch {
	case len(values) > 0:
		return strings.Join(values, ", ")
	case schema.Pattern == durationPattern:
		return "duration"
	case schema.Items != nil:
		return "list"
	case schema.Types[0] == "object" && len(schema.Properties)+len(schema.Required) == 0:
		return "`{}`"
	}
	return schema.Types[0]
}

// commandLine lists once the flags that commands share.
type commandLine struct {
	Shared   []usage.Flag
	Commands []command
}

type command struct {
	usage.Command
	Own, Shared []usage.Flag
}

func splitFlags(program usage.Command) (line commandLine) {
	for _, c := range program.Commands {
		split := command{Command: c}
		for _, flag := range c.Flags {
			if !flag.Common {
				split.Own = append(split.Own, flag)
				continue
			}
			split.Shared = append(split.Shared, flag)
			if !slices.ContainsFunc(line.Shared, func(other usage.Flag) bool { return other.Name == flag.Name }) {
				line.Shared = append(line.Shared, flag)
			}
		}
		line.Commands = append(line.Commands, split)
	}
	return line
}
