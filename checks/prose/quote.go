package prose

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Withheld stands in the place of what may be a Secret's value.
const Withheld = "[withheld]"

// credential matches what is known by its form to be one. The groups are the text around it, which stays.
var credential = regexp.MustCompile(strings.Join([]string{
	`(://[^\s:/@]*:)[^\s/@]+(@)`,
	`((?i:password|passwd|token|api_?key)=)[^\s&"',;]+`,
	`-----BEGIN [A-Z ]*PRIVATE KEY-----.*`,
	`\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`,
}, "|"))

// Quote makes text that someone else wrote fit for any output. It puts it on one line, strikes out
// credentials, cuts it if it is long, and escapes it.
func Quote(text string) string {
	const longest = 500
	text = credential.ReplaceAllString(strings.Join(strings.Fields(text), " "), "${1}${3}"+Withheld+"${2}")
	if len(text) > longest {
		text = strings.ToValidUTF8(text[:longest], "") + "..."
	}
	return Escape(text)
}

// Escape returns text with every character that a terminal could act on, or that reorders what is shown,
// written as an escape. Anyone who can name an object can choose what a message says.
func Escape(text string) string {
	isUnsafe := func(r rune) bool { return r == utf8.RuneError || !unicode.IsGraphic(r) }
	if !strings.ContainsFunc(text, isUnsafe) {
		return text
	}
	var escaped strings.Builder
	for _, r := range text {
		if isUnsafe(r) {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}
