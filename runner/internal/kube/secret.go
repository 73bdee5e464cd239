package kube

import (
	"context"
	"encoding/base64"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
)

// SetSecretData sets some keys and annotations of a Secret, and keeps the others. A nil value removes its key.
func SetSecretData(
	ctx context.Context, w Writer, at Version, annotations map[string]string, data map[string][]byte,
) error {
	body := struct {
		withMetadata
		Data map[string][]byte `json:"data"`
	}{withMetadata{metadata{ResourceVersion: at.ResourceVersion, Annotations: annotations}}, data}
	return patch(ctx, w, at.Object, types.MergePatchType, body, nil)
}

// encodedValue matches what could be part of a Secret's value: base64, hexadecimal, or a list of bytes.
var encodedValue = regexp.MustCompile(`[A-Za-z0-9+/=]{32,}|(\b(0x)?[[:xdigit:]]{1,3}[ ,:]+){16,}`)

// withoutValues strikes what looks like a value out of the answer to a write of a Secret.
// Admission sees the whole Secret, and a refusal may quote it.
func withoutValues(kind checks.Kind, err error) error {
	if kind != checks.Secret || err == nil {
		return err
	}
	return withheldError{error: err}
}

// withheldError also strikes out values that are known, which may be too short to be told by their form.
type withheldError struct {
	error
	values [][]byte
}

func (e withheldError) Error() string {
	// A shorter value would match within the error's own words.
	const shortest = 4
	text := e.error.Error()
	for _, value := range e.values {
		for _, form := range []string{base64.StdEncoding.EncodeToString(value), string(value)} {
			if len(form) >= shortest {
				text = strings.ReplaceAll(text, form, prose.Withheld)
			}
		}
	}
	return encodedValue.ReplaceAllString(text, prose.Withheld)
}

func (e withheldError) Unwrap() error { return e.error }
