// Package output renders reports for people and for programs.
package output

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Plain returns text with every character that a terminal could act on, or that
// reorders what is shown, written as an escape. Messages quote the cluster, and
// anyone who can name an object can choose what they say.
func Plain(text string) string {
	var plain strings.Builder
	for _, r := range text {
		if r != utf8.RuneError && unicode.IsGraphic(r) {
			plain.WriteRune(r)
			continue
		}
		plain.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
	}
	return plain.String()
}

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
