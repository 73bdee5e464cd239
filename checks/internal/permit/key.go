package permit

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/driftmend/driftmend/checks"
)

// fields returns the struct fields that lead from a type to the key. It panics if
// there is no such key: that is a mistake in a table, which go generate meets first.
func (k Key) fields(from reflect.Type) []reflect.StructField {
	if k == "" {
		return nil
	}
	var (
		next reflect.StructField
		rest string
	)
	for _, field := range reflect.VisibleFields(from) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == string(k) {
			return []reflect.StructField{field}
		}
		if after, found := strings.CutPrefix(string(k), name+"."); found {
			next, rest = field, after
		}
	}
	if rest == "" {
		panic(fmt.Sprintf("%s has no field for the key %q", from, k))
	}
	return append([]reflect.StructField{next}, Key(rest).fields(itemType(next.Type))...)
}

// itemType returns the type of what a list or a pointer holds, or else t itself.
func itemType(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Slice || t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// values returns those that are set at the key. The empty key gives from itself.
func (k Key) values(from reflect.Value) []reflect.Value {
	values := []reflect.Value{from}
	for _, field := range k.fields(from.Type()) {
		var inner []reflect.Value
		for _, outer := range values {
			switch value := outer.FieldByIndex(field.Index); {
			case value.IsZero():
			case value.Kind() == reflect.Slice:
				for _, item := range value.Seq2() {
					inner = append(inner, item)
				}
			default:
				inner = append(inner, reflect.Indirect(value))
			}
		}
		values = inner
	}
	return values
}

// object returns the key's first value, or the zero Object if it has none.
func (k Key) object(from reflect.Value) checks.Object {
	if values := k.values(from); len(values) > 0 {
		return asObject(values[0])
	}
	return checks.Object{}
}

// asObject converts a reference. Plain text becomes an object with only a name.
func asObject(value reflect.Value) checks.Object {
	if value.Kind() == reflect.String {
		return checks.Object{Name: value.String()}
	}
	return value.Convert(reflect.TypeFor[checks.Object]()).Interface().(checks.Object)
}
