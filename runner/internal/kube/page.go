package kube

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

// page is one answer to a list request.
type page struct {
	// next is the token for the page that follows, or empty for the last.
	next string
	// itemBytes is the mean size of an item, or 0 if that is not known.
	itemBytes int
	// each decodes the items.
	each func(func(runtime.Object)) error
}

// protobufMagic starts every protobuf answer of the API server.
var protobufMagic = []byte("k8s\x00")

// The numbers of protobuf fields, which Kubernetes never changes.
const (
	envelopeContent       protowire.Number = 2  // runtime.Unknown.Raw
	listMetadata          protowire.Number = 1  // of every list
	listItems             protowire.Number = 2  // of every list
	podMetadata           protowire.Number = 1  // Pod.ObjectMeta
	podSpec               protowire.Number = 2  // Pod.Spec
	specNodeName          protowire.Number = 10 // PodSpec.NodeName
	metadataManagedFields protowire.Number = 17 // ObjectMeta.ManagedFields
)

// newPage leaves a protobuf answer encoded, and decodes one item at a time. A
// whole page takes several times the memory once it is decoded.
func (c *Client) newPage(query checks.Query, body []byte) (page, error) {
	envelope, isProtobuf := bytes.CutPrefix(body, protobufMagic)
	if !isProtobuf {
		return c.newJSONPage(query.Kind, body)
	}
	metadata, items, err := splitList(envelope)
	if err != nil {
		return page{}, fmt.Errorf("decode the answer: %w", err)
	}
	kind := query.Kind.Resource().GroupVersion().WithKind(string(query.Kind))
	itemBytes := len(body) / max(len(items), 1)
	return page{next: metadata.Continue, itemBytes: itemBytes, each: func(each func(runtime.Object)) error {
		sampled := sets.New[apps.Variant]()
		for _, encoded := range items {
			item, err := c.scheme.New(kind)
			if err == nil {
				err = decodeItem(query, encoded, item, sampled)
			}
			if err != nil {
				return fmt.Errorf("decode the answer: %w", err)
			}
			each(item)
		}
		return nil
	}}, nil
}

func (c *Client) newJSONPage(kind checks.Kind, body []byte) (page, error) {
	list, err := c.scheme.New(kind.Resource().GroupVersion().WithKind(string(kind) + "List"))
	if err != nil {
		return page{}, err
	}
	if err := utiljson.Unmarshal(body, list); err != nil {
		return page{}, fmt.Errorf("%w: %w", errNotKubernetes, err)
	}
	if !strings.HasSuffix(list.GetObjectKind().GroupVersionKind().Kind, "List") {
		return page{}, errNotKubernetes
	}
	next, itemBytes := list.(metav1.ListInterface).GetContinue(), len(body)/max(meta.LenList(list), 1)
	return page{next: next, itemBytes: itemBytes, each: func(each func(runtime.Object)) error {
		return meta.EachListItem(list, func(item runtime.Object) error {
			each(item)
			return nil
		})
	}}, nil
}

// splitList returns the metadata of a list, and its items still encoded.
func splitList(envelope []byte) (metadata metav1.ListMeta, items [][]byte, err error) {
	var list []byte
	if err := eachField(envelope, func(f field) error {
		if f.number == envelopeContent {
			list = f.value
		}
		return nil
	}); err != nil {
		return metadata, nil, err
	}
	if list == nil {
		// Taken for an empty list, this would make every workload seem deleted.
		return metadata, nil, errors.New("it holds no list")
	}
	err = eachField(list, func(f field) error {
		switch f.number {
		case listMetadata:
			return metadata.Unmarshal(f.value)
		case listItems:
			items = append(items, f.value)
		}
		return nil
	})
	return metadata, items, err
}

// decodeItem skips a pod's managedFields, and its spec but for the node, if the query
// allows it. They are most of a pod. Unmarshal adds to what it has decoded before, so the other
// fields can be passed to it one by one.
func decodeItem(query checks.Query, encoded []byte, into runtime.Object, sampled sets.Set[apps.Variant]) error {
	pod, isPod := into.(*corev1.Pod)
	if !isPod || !query.StatusOnly {
		return into.(interface{ Unmarshal([]byte) error }).Unmarshal(encoded)
	}
	var spec []byte
	err := eachField(encoded, func(f field) error {
		switch f.number {
		case podSpec:
			spec = f.value
			return eachField(f.value, func(f field) error {
				if f.number == specNodeName {
					pod.Spec.NodeName = string(f.value)
				}
				return nil
			})
		case podMetadata:
			return eachField(f.value, func(f field) error {
				if f.number == metadataManagedFields {
					return nil
				}
				return pod.ObjectMeta.Unmarshal(f.encoded)
			})
		}
		return pod.Unmarshal(f.encoded)
	})
	if variant := apps.VariantOf(pod); err == nil && query.SampleSpecs && !sampled.Has(variant) {
		sampled.Insert(variant)
		return pod.Spec.Unmarshal(spec)
	}
	return err
}

// field is one field of a protobuf message.
type field struct {
	number protowire.Number
	// encoded is the whole field. value is its content, if that is a message or a string.
	encoded, value []byte
}

func eachField(message []byte, each func(field) error) error {
	for len(message) > 0 {
		number, wireType, length := protowire.ConsumeField(message)
		if length < 0 {
			return protowire.ParseError(length)
		}
		f := field{number: number, encoded: message[:length]}
		if wireType == protowire.BytesType {
			_, _, tag := protowire.ConsumeTag(message)
			f.value, _ = protowire.ConsumeBytes(message[tag:])
		}
		if err := each(f); err != nil {
			return err
		}
		message = message[length:]
	}
	return nil
}
