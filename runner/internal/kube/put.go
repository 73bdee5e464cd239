package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/driftmend/driftmend/checks"
)

// Put creates a Secret or ConfigMap or, if at has a version, replaces its data, labels and annotations. Someone
// else's could have a replicator carry the values off. Its error quotes none of the values, however short they are.
func Put(ctx context.Context, w Writer, at Version, content runtime.Object) (err error) {
	var values [][]byte
	if secret, isSecret := content.(*corev1.Secret); isSecret {
		values = slices.Collect(maps.Values(secret.Data))
	}
	if at.ResourceVersion == "" {
		err = w.Create(ctx, at.Kind, content)
	} else {
		err = replaceContent(ctx, w, at, content)
	}
	if request, isRequest := errors.AsType[*checks.RequestError](err); isRequest && !request.Denied() {
		request.Err = withheldError{request.Err, values}
	}
	return err
}

func replaceContent(ctx context.Context, w Writer, at Version, content runtime.Object) error {
	var parts struct {
		Metadata         struct{ Labels, Annotations json.RawMessage }
		Data, BinaryData json.RawMessage
	}
	encoded, err := json.Marshal(content)
	if err := cmp.Or(err, json.Unmarshal(encoded, &parts)); err != nil {
		return err
	}
	fields := []Field[json.RawMessage]{
		{"/data", parts.Data}, {"/metadata/labels", parts.Metadata.Labels},
		{"/metadata/annotations", parts.Metadata.Annotations},
	}
	if at.Kind == checks.ConfigMap {
		fields = append(fields, Field[json.RawMessage]{"/binaryData", parts.BinaryData})
	}
	return Set(ctx, w, at, nil, fields...)
}
