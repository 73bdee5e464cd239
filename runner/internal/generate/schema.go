package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/config"
)

const (
	durationPattern  = `^(0|[0-9]+(\.[0-9]+)?d|([0-9]+(\.[0-9]+)?d)?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+)$`
	twoPartPattern   = `^[^/]+/[^/]+$`
	threePartPattern = `^[^/]+/[^/]+/[^/]+$`
	// orOfTheRelease lets a chart's values name the release's namespace, which the chart fills in.
	orOfTheRelease = `|\{\{-?\s*\$?\.Release\.Namespace\s*-?\}\}`
)

// patterns catch the wrong shape in an editor. The reader checks the rest.
var patterns = map[reflect.Type]string{
	reflect.TypeFor[conf.HolderRef]():          twoPartPattern,
	reflect.TypeFor[conf.SecretRef]():          `^[^/]+/([^/]+/)?[^/]+$`,
	reflect.TypeFor[conf.CARef]():              threePartPattern,
	reflect.TypeFor[conf.SourceRef]():          twoPartPattern,
	reflect.TypeFor[conf.WorkloadRef]():        threePartPattern,
	reflect.TypeFor[config.NamespacePattern](): `^([^/]+/)?[-a-z0-9*]{1,63}$` + orOfTheRelease,
	reflect.TypeFor[config.Namespace]():        `^([^/]+/)?[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$` + orOfTheRelease,
}

// configSchema keeps to draft-07 and has no $ref, so that a chart's schema can embed it.
func configSchema() (*jsonschema.Schema, error) {
	s, err := readSource()
	if err != nil {
		return nil, err
	}
	s.constants[sourceKey(reflect.TypeFor[config.PresetName]())] = config.PresetNames()
	schema, err := s.describe(reflect.ValueOf(config.Default()))
	schema.Schema, schema.Title = "http://json-schema.org/draft-07/schema#", "driftmend config"
	schema.Properties["apiVersion"].Enum = []any{runner.APIVersion, nil}
	schema.Properties["kind"].Enum = []any{config.Kind, nil}
	return schema, err
}

// describe takes the value that holds when a file says nothing.
func (s source) describe(value reflect.Value) (schema *jsonschema.Schema, err error) {
	t := value.Type()
	standard := value.Interface()
	switch {
	case t.Kind() == reflect.Pointer:
		return s.describe(reflect.Zero(t.Elem()))
	case config.IsManifest(t):
		return &jsonschema.Schema{Types: []string{"object"}, Required: []string{"apiVersion", "kind", "metadata"}}, nil
	case config.IsSection(t):
		return s.describeSection(value)
	case t.Kind() == reflect.Slice:
		items, err := s.describe(reflect.Zero(t.Elem()))
		return &jsonschema.Schema{Types: []string{"array"}, Items: items}, err
	case t == reflect.TypeFor[time.Duration]():
		// A bare 0 needs no unit.
		schema = &jsonschema.Schema{
			Types: []string{"string", "integer"}, Pattern: durationPattern, Minimum: new(0.0), Maximum: new(0.0),
		}
		standard = strings.Replace(fmt.Sprint(standard), "m0s", "m", 1)
	case t.Kind() == reflect.Bool:
		schema = &jsonschema.Schema{Types: []string{"boolean"}}
	case value.CanInt():
		schema = &jsonschema.Schema{Types: []string{"integer"}, Minimum: new(0.0)}
	default:
		schema = &jsonschema.Schema{Types: []string{"string"}, Pattern: patterns[t]}
		for _, constant := range s.constants[sourceKey(t)] {
			schema.Enum = append(schema.Enum, constant)
		}
	}
	if !value.IsZero() {
		schema.Default, err = json.Marshal(standard)
	}
	return schema, err
}

func (s source) describeSection(value reflect.Value) (schema *jsonschema.Schema, err error) {
	schema = &jsonschema.Schema{
		Types: []string{"object"}, Properties: map[string]*jsonschema.Schema{},
		AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}},
	}
	for field, standard := range value.Fields() {
		key, required := config.KeyOf(field)
		property, fieldErr := s.describe(standard)
		rest, documented := strings.CutPrefix(s.comments[sourceKey(value.Type())+"."+field.Name], field.Name)
		err = errors.Join(err, fieldErr)
		if !documented {
			const advice = "needs a comment that starts with its name: the manual quotes it"
			err = errors.Join(err, fmt.Errorf("%s.%s %s", value.Type(), field.Name, advice))
		}
		property.Description = key + rest
		if required {
			schema.Required = append(schema.Required, key)
		} else {
			// A key with no value keeps its default.
			property.Types = append(property.Types, "null")
			if property.Enum != nil {
				property.Enum = append(property.Enum, nil)
			}
		}
		schema.Properties[key], schema.PropertyOrder = property, append(schema.PropertyOrder, key)
	}
	return schema, err
}

func encode(schema *jsonschema.Schema) (string, error) {
	text, err := json.MarshalIndent(schema, "", "  ")
	return string(text) + "\n", err
}
