// Package output renders reports for people and for programs.
package output

import (
	"strings"
	"unicode/utf8"
)

// Wrap breaks text at spaces into lines of at most width characters. A longer
// word stays whole, so that it can be copied. A width under 1 is no limit.
func Wrap(text string, width int) (lines []string) {
	if width < 1 {
		return []string{text}
	}
	for word := range strings.SplitSeq(text, " ") {
		last := len(lines) - 1
		if last >= 0 && utf8.RuneCountInString(lines[last]+word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
