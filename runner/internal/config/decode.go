package config

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/revision"
	"github.com/driftmend/driftmend/checks/sidecar"
)

// decoder fills Go values from YAML nodes. The library's own decoding gives no
// line for a value that a type rejects, and knows no nearest key.
//
// Fields are named by their json tag, and required unless it says omitempty.
type decoder struct {
	faults []Fault
	// aliased is set if the document has an alias. Without one, maxItems bounds the work.
	aliased bool
	// values and patternSize count toward maxValues and maxPatternSize.
	values, patternSize int
}

// exploded reports whether aliases have expanded too far.
func (d *decoder) exploded() bool { return d.aliased && d.values > maxValues }

// exhausted reports whether a limit has ended the decoding.
func (d *decoder) exhausted() bool {
	return d.exploded() || len(d.faults) > maxFaults
}

func (d *decoder) fault(node *yaml.Node, path, message string) {
	// Past a limit, keys go unread, and would be reported as missing.
	if !d.exhausted() {
		d.faults = append(d.faults, Fault{Line: node.Line, Path: path, Message: message})
	}
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return resolve(node).ShortTag() == "!!null" }

func (d *decoder) decode(node *yaml.Node, path string, into reflect.Value) {
	// A long text counts for more, since it may be compiled at every use.
	d.values += 1 + len(resolve(node).Value)/16
	if d.exhausted() {
		return
	}
	node = resolve(node)
	if into.Kind() == reflect.Pointer {
		into.Set(reflect.New(into.Type().Elem()))
		into = into.Elem()
	}
	switch {
	case IsManifest(into.Type()) && node.Kind == yaml.MappingNode:
		d.manifest(node, path, into.Addr().Interface().(json.Unmarshaler))
	case IsSection(into.Type()) && (node.Kind == yaml.MappingNode || isNull(node)):
		d.section(node, path, into)
	case into.Kind() == reflect.Slice && node.Kind == yaml.SequenceNode:
		// The list grows item by item, so that one full of errors takes no room.
		into.Set(reflect.MakeSlice(into.Type(), 0, 0))
		for i := 0; i < len(node.Content) && !d.exhausted(); i++ {
			into.Grow(1)
			into.SetLen(i + 1)
			d.decode(node.Content[i], fmt.Sprintf("%s[%d]", path, i), into.Index(i))
		}
	case IsSection(into.Type()) || IsManifest(into.Type()) || into.Kind() == reflect.Slice ||
		node.Kind != yaml.ScalarNode || isNull(node):
		d.fault(node, path, fmt.Sprintf("expected %s, found %s", expected(into.Type()), found(node)))
	default:
		if err := d.scalar(node, path, into); err != nil {
			d.fault(node, path, err.Error())
		}
	}
}

// KeyOf returns the key that sets a field of a section.
func KeyOf(field reflect.StructField) (key string, required bool) {
	key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
	return key, options == ""
}

// IsSection reports whether a type is written as keys with values.
func IsSection(t reflect.Type) bool {
	isText := reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
	return t.Kind() == reflect.Struct && !IsManifest(t) && !isText
}

func (d *decoder) scalar(node *yaml.Node, path string, into reflect.Value) error {
	text, err := respell(path, node.Value)
	if err == nil && into.Type() == reflect.TypeFor[sidecar.Pattern]() {
		if d.patternSize > maxPatternSize {
			// The pattern that passed the limit has the error. Later ones are not compiled.
			return nil
		}
		err = d.countPattern(text)
	}
	if err != nil {
		return err
	}
	wrongType := fmt.Errorf("expected %s, found %s", expected(into.Type()), found(node))
	switch target := into.Addr().Interface().(type) {
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case *string:
		*target = text
	case *bool:
		if node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 || node.Decode(target) != nil {
			return wrongType
		}
	case *time.Duration:
		duration, err := conf.ParseDuration(node.Value)
		if err != nil || duration < 0 {
			return wrongType
		}
		*target = duration
	default:
		// Programs that hold every number as a float write 20 as 20.0.
		number, err := strconv.ParseInt(strings.TrimSuffix(node.Value, ".0"), 10, into.Type().Bits())
		if err != nil || number < 0 || node.ShortTag() == "!!str" {
			return wrongType
		}
		if number > 0 && node.Value[0] == '0' {
			return fmt.Errorf("%s is octal to some YAML readers: drop the leading zero", node.Value)
		}
		into.SetInt(number)
	}
	return nil
}

func expected(t reflect.Type) string {
	switch {
	case IsSection(t), IsManifest(t):
		return "keys with values"
	case t == reflect.TypeFor[time.Duration]():
		return "a duration such as 30s, 10m, 2h or 365d"
	case t == reflect.TypeFor[revision.Selector](), t == reflect.TypeFor[sidecar.Selector]():
		return "a selector such as tier=web,env!=test"
	case t.Kind() == reflect.Slice:
		return "a list"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.Int || t.Kind() == reflect.Int32:
		return "a whole number from 0 up"
	}
	return "text"
}

func found(node *yaml.Node) string {
	const longest = 60
	switch {
	case isNull(node):
		return "nothing"
	case node.Kind == yaml.MappingNode:
		return "keys with values"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		return fmt.Sprintf("the quoted text %.*q", longest, node.Value)
	}
	return fmt.Sprintf("%.*q", longest, node.Value)
}

// pair is a key of a mapping, with its value.
type pair struct{ key, value *yaml.Node }

// pairs returns a mapping's own keys, then those that it merges and does not override.
func (d *decoder) pairs(node *yaml.Node, path string, depth int) (all []pair) {
	d.values += len(node.Content)
	if depth > maxMergeDepth {
		d.values += maxValues
	}
	lines := map[string]int{}
	var merged []*yaml.Node
	for i := 0; i+1 < len(node.Content) && !d.exhausted(); i += 2 {
		key, value := resolve(node.Content[i]), node.Content[i+1]
		switch {
		case key.ShortTag() == "!!merge" && resolve(value).Kind == yaml.SequenceNode:
			merged = append(merged, resolve(value).Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case lines[key.Value] != 0:
			d.fault(key, path, fmt.Sprintf("the key %q is already set in line %d", key.Value, lines[key.Value]))
		default:
			lines[key.Value], all = key.Line, append(all, pair{key, value})
		}
	}
	for _, other := range merged {
		d.values++
		if resolve(other).Kind != yaml.MappingNode {
			d.fault(other, path, "<< merges keys with values, found "+found(resolve(other)))
			continue
		}
		for _, p := range d.pairs(resolve(other), path, depth+1) {
			if lines[p.key.Value] == 0 {
				lines[p.key.Value], all = p.key.Line, append(all, p)
			}
		}
	}
	return all
}

// section fills a struct. A key with no value keeps its default, except that it
// switches on a section such as evict, whose presence is its meaning.
func (d *decoder) section(node *yaml.Node, path string, into reflect.Value) {
	var names, required []string
	for field := range into.Type().Fields() {
		name, isRequired := KeyOf(field)
		names = append(names, name)
		if isRequired {
			required = append(required, name)
		}
	}
	child := func(name string) string { return strings.Trim(path+"."+name, ".") }

	given := map[string]*yaml.Node{}
	// faulty holds the keys that have been complained about; "" is the section.
	faulty := map[string]bool{}
	for _, p := range d.pairs(node, path, 0) {
		name, before := p.key.Value, len(d.faults)
		i := slices.Index(names, name)
		if i < 0 {
			quoted := found(&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: name})
			d.fault(p.key, path, "unknown key "+quoted+Suggest(name, names))
			faulty[""] = true
			continue
		}
		field := into.Field(i)
		if isNull(p.value) && (field.Kind() != reflect.Pointer || !IsSection(field.Type().Elem())) {
			continue
		}
		given[name] = p.key
		d.decode(p.value, child(name), field)
		faulty[name] = len(d.faults) > before
		faulty[""] = faulty[""] || faulty[name] && field.IsZero()
	}
	for _, name := range required {
		if given[name] == nil {
			d.fault(node, path, fmt.Sprintf("the key %q is required", name))
			faulty[name] = true
		}
	}

	validator, validates := into.Interface().(conf.Validator)
	if !validates || d.exhausted() {
		return
	}
	for _, problem := range validator.Validate() {
		at := node
		if key := given[problem.Key]; key != nil {
			at = key
		}
		if !faulty[problem.Key] {
			d.fault(at, child(problem.Key), problem.Message)
		}
	}
}
