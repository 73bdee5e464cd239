package config

import (
	"fmt"
	"regexp/syntax"
	"slices"

	"go.yaml.in/yaml/v3"
)

// MaxSize is the largest config that is read.
const MaxSize = 4 << 20

// These bound the memory that a config within MaxSize can take. The config reference states them.
const (
	// maxItems bounds the YAML parser's tree, in which two bytes of text can take 400.
	maxItems = 300_000
	// maxValues and maxMergeDepth bound the work that aliases can ask for.
	maxValues     = 1 << 19
	maxMergeDepth = 16
	// maxManifestDepth also ends an alias that holds itself.
	maxManifestDepth = 100
	// maxFaults keeps a long list of wrong values from making a far longer report.
	maxFaults = 100
	// maxPatternLength bounds one regular expression, and maxPatternSize all of them once compiled.
	maxPatternLength = 16 << 10
	maxPatternSize   = 500_000
)

// checkItemCount refuses a text with too many keys, list items and comments. The
// parser builds a whole document before it returns, so they are counted beforehand,
// by the punctuation that each one needs. Punctuation inside a text counts too,
// since only a parser could tell the difference.
func checkItemCount(data []byte) error {
	items := 0
	for i, char := range data {
		switch char {
		case ',', ':', '?', '[', '{', '&':
			items++
		case '-':
			// A hyphen inside a name starts no item. Some of YAML's line breaks are outside ASCII.
			if i+1 == len(data) || data[i+1] <= ' ' || data[i+1] > '~' {
				items++
			}
		case '#':
			if i == 0 || data[i-1] != '#' {
				items++
			}
		}
	}
	if items > maxItems {
		return fmt.Errorf("it has %d keys, list items and comments, counted by their punctuation, "+
			"and the limit is %d: divide it between several configs", items, maxItems)
	}
	return nil
}

func hasAlias(node *yaml.Node) bool {
	return node.Kind == yaml.AliasNode || slices.ContainsFunc(node.Content, hasAlias)
}

// countPattern returns an error if compiling one more regular expression would take too much memory.
func (d *decoder) countPattern(text string) error {
	if len(text) > maxPatternLength {
		return fmt.Errorf("the regular expression has %d bytes, and the limit is %d", len(text), maxPatternLength)
	}
	// A syntax error is reported when the pattern is compiled.
	if parsed, err := syntax.Parse(text, syntax.Perl); err == nil {
		d.patternSize += compiledSize(parsed)
	}
	if d.patternSize > maxPatternSize {
		return fmt.Errorf("with this one, the regular expressions exceed %d characters in all, "+
			"where x{100} counts as 100", maxPatternSize)
	}
	return nil
}

// compiledSize estimates the instructions of a regular expression, without spelling out its repetitions.
func compiledSize(re *syntax.Regexp) int {
	size := len(re.Rune)
	if re.Op == syntax.OpCharClass {
		// A class is one instruction, but one such as \pL holds hundreds of ranges.
		size /= 8
	}
	for _, part := range re.Sub {
		size += compiledSize(part)
	}
	switch re.Op {
	case syntax.OpLiteral:
		return size
	case syntax.OpRepeat:
		return size * max(re.Min, re.Max, 1)
	}
	return size + 1
}
