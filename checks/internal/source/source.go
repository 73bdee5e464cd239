// Package source reads Secrets and ConfigMaps into one type.
package source

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/owners"
)

// Source is the content of a Secret or ConfigMap.
type Source struct {
	Object          checks.Object
	Exists          bool
	ResourceVersion string
	UID             types.UID
	Labels          map[string]string
	Annotations     map[string]string
	Data            map[string][]byte
	// Binary holds the keys that a ConfigMap has under binaryData.
	Binary sets.Set[string]
	// DataTime is the last write by a manager that owns data. It also moves when
	// that manager changes only a label, and stays when a key is deleted. So it
	// can date a change that is known from the content, but is no proof of one.
	DataTime time.Time
	// DataWriter is that manager.
	DataWriter string
	Immutable  bool
	Owners     []metav1.OwnerReference
	// WriteTime is the last write by any manager.
	WriteTime time.Time
	// Metadata holds, encoded, all but its data that a write can change.
	Metadata []byte
	// Appliers are the managers that write it by server-side apply.
	Appliers []string
}

// Read gets a source. If it does not exist, Exists is false and there is no error.
func Read(ctx context.Context, cluster checks.Cluster, object checks.Object) (Source, error) {
	var (
		secret    corev1.Secret
		configMap corev1.ConfigMap
		meta      *metav1.ObjectMeta
		err       error
	)
	if object.Kind == checks.Secret {
		meta, err = &secret.ObjectMeta, cluster.Get(ctx, object, &secret)
	} else {
		meta, err = &configMap.ObjectMeta, cluster.Get(ctx, object, &configMap)
	}
	if apierrors.IsNotFound(err) {
		return Source{Object: object}, nil
	}
	if err != nil {
		return Source{Object: object}, err
	}
	data := map[string][]byte{}
	maps.Copy(data, secret.Data)
	maps.Copy(data, configMap.BinaryData)
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	writable := metav1.ObjectMeta{
		UID: meta.UID, Labels: meta.Labels, Annotations: meta.Annotations,
		OwnerReferences: meta.OwnerReferences, Finalizers: meta.Finalizers,
	}
	metadata, err := writable.Marshal()
	return Source{
		UID: meta.UID, Labels: meta.Labels, Binary: sets.KeySet(configMap.BinaryData),
		Metadata: metadata, Appliers: appliersOf(meta), Owners: meta.OwnerReferences,
		Object: object, Exists: true, ResourceVersion: meta.ResourceVersion, Annotations: meta.Annotations, Data: data,
		DataTime: lastWrite(meta, ownsData), DataWriter: owners.Newest(meta.ManagedFields, ownsData).Name,
		Immutable: ptr.Deref(cmp.Or(secret.Immutable, configMap.Immutable), false),
		WriteTime: WriteTime(meta),
	}, err
}

func appliersOf(meta *metav1.ObjectMeta) (names []string) {
	for _, entry := range meta.ManagedFields {
		if entry.Operation == metav1.ManagedFieldsOperationApply {
			names = append(names, entry.Manager)
		}
	}
	return names
}

// WriteTime dates the last write to an object, by the API server's clock.
func WriteTime(meta *metav1.ObjectMeta) time.Time {
	return lastWrite(meta, func(string, []byte) bool { return true })
}

func lastWrite(meta *metav1.ObjectMeta, owns func(manager string, fields []byte) bool) time.Time {
	if at := owners.Newest(meta.ManagedFields, owns).At; !at.IsZero() {
		return at
	}
	return meta.CreationTimestamp.UTC()
}

// ownsData searches the JSON without parsing it. A label or annotation that is
// named "data" cannot match, since its entry is always the empty {}.
func ownsData(_ string, fields []byte) bool {
	for _, field := range []string{`"f:data":{"`, `"f:stringData":{"`, `"f:binaryData":{"`} {
		if bytes.Contains(fields, []byte(field)) {
			return true
		}
	}
	return false
}
