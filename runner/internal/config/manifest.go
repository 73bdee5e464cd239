package config

import (
	"encoding/json"
	"fmt"
	"reflect"

	"go.yaml.in/yaml/v3"

	"github.com/driftmend/driftmend/checks/apiready"
)

// IsManifest reports whether a type is a Kubernetes object, whose keys are not ours to know.
func IsManifest(t reflect.Type) bool { return t == reflect.TypeFor[apiready.Manifest]() }

func (d *decoder) manifest(node *yaml.Node, path string, into json.Unmarshaler) {
	before := len(d.faults)
	encoded := d.toJSON(node, path, 0)
	if len(d.faults) > before || d.exhausted() {
		return
	}
	if err := into.UnmarshalJSON(encoded); err != nil {
		d.fault(node, path, err.Error())
	}
}

// toJSON keeps a date as the text that it is, as kubectl does, and counts values as decode does.
func (d *decoder) toJSON(node *yaml.Node, path string, depth int) json.RawMessage {
	node = resolve(node)
	d.values += 1 + len(node.Value)/16
	if depth > maxManifestDepth {
		// An alias that holds itself is the likely cause, if there is any alias.
		d.values += maxValues
		d.fault(node, path, fmt.Sprintf("the object is nested more than %d levels deep", maxManifestDepth))
		return nil
	}
	if d.exhausted() {
		return nil
	}
	var (
		encoded []byte
		err     error
	)
	switch tag := node.ShortTag(); {
	case node.Kind == yaml.MappingNode:
		fields := map[string]json.RawMessage{}
		for _, p := range d.pairs(node, path, 0) {
			d.values += len(p.key.Value) / 16
			fields[p.key.Value] = d.toJSON(p.value, fmt.Sprintf("%s.%.80s", path, p.key.Value), depth+1)
		}
		encoded, err = json.Marshal(fields)
	case node.Kind == yaml.SequenceNode:
		items := make([]json.RawMessage, len(node.Content))
		for i, item := range node.Content {
			items[i] = d.toJSON(item, fmt.Sprintf("%s[%d]", path, i), depth+1)
		}
		encoded, err = json.Marshal(items)
	case tag == "!!null":
	case tag == "!!bool":
		encoded, err = scalarToJSON[bool](node)
	case tag == "!!int":
		encoded, err = scalarToJSON[int64](node)
	case tag == "!!float":
		encoded, err = scalarToJSON[float64](node)
	default:
		encoded, err = json.Marshal(node.Value)
	}
	if err != nil {
		d.fault(node, path, found(node)+" has no form in JSON: put it in quotes")
	}
	return encoded
}

func scalarToJSON[T bool | int64 | float64](node *yaml.Node) ([]byte, error) {
	var value T
	if err := node.Decode(&value); err != nil {
		return nil, err
	}
	return json.Marshal(value)
}
