package output

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"unicode"
)

// JSON writes a document, indented.
func JSON[T any](w io.Writer, document T) error { return encode(w, document, "  ") }

// JSONLine writes a document on one line.
func JSONLine[T any](w io.Writer, document T) error { return encode(w, document, "") }

func encode[T any](w io.Writer, document T, indent string) error {
	encoder := json.NewEncoder(SafeJSON{To: w})
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	return encoder.Encode(document)
}

// SafeJSON escapes the C1 controls and direction overrides that JSON encoders leave
// as they are. Each write must hold whole characters.
type SafeJSON struct{ To io.Writer }

func (s SafeJSON) Write(encoded []byte) (int, error) {
	var safe bytes.Buffer
	for _, r := range string(encoded) {
		if r > '~' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	if _, err := safe.WriteTo(s.To); err != nil {
		return 0, err
	}
	return len(encoded), nil
}
