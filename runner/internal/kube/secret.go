package kube

import (
	"context"
	"regexp"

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
	return withheldError{err}
}

type withheldError struct{ error }

func (e withheldError) Error() string {
	return encodedValue.ReplaceAllString(e.error.Error(), prose.Withheld)
}

func (e withheldError) Unwrap() error { return e.error }
