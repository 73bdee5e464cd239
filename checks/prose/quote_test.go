package prose

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestQuote(t *testing.T) {
	for text, want := range map[string]string{
		"two\n\tlines":                                "two lines",
		"\x1b[2Jclear \u202eback":                     `\x1b[2Jclear \u202eback`,
		"größer, and 日本語":                             "größer, and 日本語",
		`secret "db" not found`:                       `secret "db" not found`,
		"dial postgres://app:hunter2@db:5432/x":       "dial postgres://app:[withheld]@db:5432/x",
		"Get https://10.0.0.1:8443/validate: EOF":     "Get https://10.0.0.1:8443/validate: EOF",
		"pull registry:5000/app@sha256:abcd":          "pull registry:5000/app@sha256:abcd",
		"pull docker://registry:5000/app@sha256:abcd": "pull docker://registry:5000/app@sha256:abcd",
		"bad DB_PASSWORD=hunter2, try again":          "bad DB_PASSWORD=[withheld], try again",
		"GET /x?token=hunter2&page=2":                 "GET /x?token=[withheld]&page=2",
		"got eyJhbGciOiJIUzI1.eyJzdWIiOiIx.c2ln!":     "got [withheld]!",
		"key -----BEGIN EC PRIVATE KEY-----\nMHc":     "key [withheld]",
	} {
		assert.Equal(t, want, Quote(text))
	}
}

func FuzzAQuotationIsOneShortLine(f *testing.F) {
	f.Add("a\x00\xff\r\nb://u:p@")
	f.Add(strings.Repeat("é", 400))
	f.Fuzz(func(t *testing.T, text string) {
		quoted := Quote(text)
		require.Equal(t, quoted, Escape(quoted))
		require.NotContains(t, quoted, "\n")
		require.Less(t, len(quoted), 4000)
	})
}
