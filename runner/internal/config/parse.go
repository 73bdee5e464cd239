package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Error is everything that is wrong with one config.
type Error struct {
	// Source names the file.
	Source string
	Faults []Fault
	// More is set if reading stopped with further faults to come.
	More bool
}

// Fault is one thing that is wrong.
type Fault struct {
	Line int
	// Path leads to the value, as in caBundles[0].secret.
	Path    string
	Message string
}

func (e *Error) Error() string {
	lines := make([]string, len(e.Faults))
	for i, fault := range e.Faults {
		text := strings.TrimPrefix(fault.Path+": "+fault.Message, ": ")
		lines[i] = fmt.Sprintf("%s: line %d: %s", e.Source, fault.Line, text)
	}
	if e.More {
		lines = append(lines, fmt.Sprintf("%s: there are more errors than these %d", e.Source, len(e.Faults)))
	}
	return strings.Join(lines, "\n")
}

// Read parses the config in r. The name is for errors.
func Read(name string, r io.Reader) (Config, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", name, err)
	}
	return Parse(name, data)
}

// Parse parses a config in YAML or JSON. Its presets are not expanded yet.
func Parse(name string, data []byte) (Config, error) {
	document, err := parseDocument(data)
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", name, err)
	}
	if document == nil {
		// As after an export that failed. The defaults reach further than most configs, and have no windows.
		return Config{}, fmt.Errorf("%s: it is empty; to run with the defaults, give no config, or write {}", name)
	}
	config := Default()
	d := &decoder{aliased: hasAlias(document)}
	d.decode(document, "", reflect.ValueOf(&config).Elem())
	switch {
	case d.exploded():
		return Config{}, fmt.Errorf("%s: it expands to more than %d values: does an alias repeat itself?", name, maxValues)
	case len(d.faults) > 0:
		slices.SortStableFunc(d.faults, func(a, b Fault) int { return cmp.Compare(a.Line, b.Line) })
		shown := d.faults[:min(len(d.faults), maxFaults)]
		return Config{}, &Error{Source: name, Faults: shown, More: len(d.faults) > maxFaults}
	}
	return config, nil
}

// parseDocument returns the one document that is not empty, if there is one.
func parseDocument(data []byte) (document *yaml.Node, err error) {
	if len(data) > MaxSize {
		return nil, errors.New("it is larger than 4 MiB")
	}
	data, err = toUTF8(data)
	if err != nil {
		return nil, err
	}
	if err := checkItemCount(data); err != nil {
		return nil, err
	}
	stream := yaml.NewDecoder(bytes.NewReader(withYAMLEscapes(data)))
	for {
		var next yaml.Node
		switch err := stream.Decode(&next); {
		case errors.Is(err, io.EOF):
			return document, nil
		case err != nil:
			return nil, syntaxError(err, data)
		case len(next.Content) == 0 || isNull(next.Content[0]):
		case document != nil:
			return nil, fmt.Errorf("line %d: a second document begins; a config is one document", next.Content[0].Line)
		default:
			document = next.Content[0]
		}
	}
}

var jsonString = regexp.MustCompile(`"(\\.|[^"\\])*"`)

// withYAMLEscapes rewrites the strings of a JSON file, line for line. The YAML
// parser lacks two of JSON's escapes: \/ and surrogate pairs.
func withYAMLEscapes(data []byte) []byte {
	if !json.Valid(data) {
		return data
	}
	return jsonString.ReplaceAllFunc(data, func(literal []byte) []byte {
		var text string
		if json.Unmarshal(literal, &text) != nil {
			return literal
		}
		return strconv.AppendQuote(nil, text)
	})
}

// pitfalls are causes of syntax errors that the parser's own words do not name.
var pitfalls = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{regexp.MustCompile(`\x00`), "has a zero byte, as UTF-16 with no byte-order mark does; save the file as UTF-8"},
	{regexp.MustCompile("(?m)^ *```"), "has a Markdown fence"},
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab, which YAML does not allow"},
	{regexp.MustCompile(`\x{a0}`), "has a no-break space, which is not a space to YAML"},
	{regexp.MustCompile(`(?m)^[ \t]*(//|/\*)`), "has a comment that neither YAML nor JSON knows: use #"},
}

func syntaxError(err error, data []byte) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	for _, pitfall := range pitfalls {
		if at := pitfall.pattern.FindIndex(data); at != nil {
			message += fmt.Sprintf("; line %d %s", 1+bytes.Count(data[:at[1]], []byte("\n")), pitfall.cause)
		}
	}
	return errors.New(message)
}

// toUTF8 decodes data as its byte-order mark says, and as UTF-8 if it has none.
func toUTF8(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("it is neither UTF-8 nor UTF-16: %w", err)
	}
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("line %d: it is neither UTF-8 nor UTF-16; save the file as UTF-8", number)
		}
	}
	return data, nil
}

// Suggest returns the end of a sentence about an unknown word: the nearest known
// one if it looks like a typo, and else all of them.
func Suggest(word string, known []string) string {
	const longest = 64
	if len(known) == 0 {
		return "; none is expected here"
	}
	word = strings.ToLower(word[:min(len(word), longest)])
	distance := func(candidate string) int { return levenshtein.ComputeDistance(word, strings.ToLower(candidate)) }
	nearest := slices.MinFunc(known, func(a, b string) int { return cmp.Compare(distance(a), distance(b)) })
	if distance(nearest) <= max(2, len(nearest)/3) {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return "; expected one of " + strings.Join(known, ", ")
}
