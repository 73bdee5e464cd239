package inmemory

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
)

// Writer is the same type as the engine's, whose package is internal to runner.
type Writer = interface {
	Patch(ctx context.Context, object checks.Object, patchType types.PatchType, body []byte, into runtime.Object) error
	Create(ctx context.Context, kind checks.Kind, object runtime.Object) error
	Delete(ctx context.Context, object checks.Object, resourceVersion string) error
	Evict(ctx context.Context, pod checks.Object, uid types.UID) error
}

// Writer returns one that knows no dry run.
func (c *Cluster) Writer(bool) Writer { return writer{c} }

// writer has a Delete that is a request, where the cluster's own is another client's.
type writer struct{ *Cluster }

func (w writer) Delete(ctx context.Context, name checks.Object, resourceVersion string) error {
	return w.handle(ctx, Request{Verb: "delete", Object: name}, func() error {
		object, err := w.find(name)
		if err != nil {
			return err
		}
		if object.(metav1.Object).GetResourceVersion() != resourceVersion {
			return conflict(name)
		}
		w.remove(object)
		return nil
	})
}

func conflict(name checks.Object) error {
	return apierrors.NewConflict(name.Kind.Resource().GroupResource(), name.Name, errors.New("it has been modified"))
}

// Create implements Writer.
func (c *Cluster) Create(ctx context.Context, kind checks.Kind, object runtime.Object) error {
	name := NameOf(object)
	return c.handle(ctx, Request{Verb: "create", Object: name}, func() error {
		if _, absent := c.find(name); absent == nil {
			return apierrors.NewAlreadyExists(kind.Resource().GroupResource(), name.Name)
		}
		c.put(object)
		return nil
	})
}

// Patch implements Writer. A patch that sets another resourceVersion than the stored one is a conflict.
func (c *Cluster) Patch(
	ctx context.Context, name checks.Object, patchType types.PatchType, body []byte, into runtime.Object,
) error {
	return c.handle(ctx, Request{Verb: "patch", Object: name}, func() error {
		before, err := c.find(name)
		if err != nil {
			return err
		}
		after, err := patched(before, patchType, body)
		if err != nil {
			return apierrors.NewBadRequest(err.Error())
		}
		if after.(metav1.Object).GetResourceVersion() != before.(metav1.Object).GetResourceVersion() {
			return conflict(name)
		}
		c.put(after)
		if into != nil {
			copyInto(into, after)
		}
		return nil
	})
}

func patched(object runtime.Object, patchType types.PatchType, body []byte) (runtime.Object, error) {
	encoded, err := json.Marshal(object)
	if err != nil {
		return nil, err
	}
	var operations jsonpatch.Patch
	if patchType != types.JSONPatchType {
		encoded, err = jsonpatch.MergePatch(encoded, body)
	} else if operations, err = jsonpatch.DecodePatch(body); err == nil {
		encoded, err = operations.Apply(encoded)
	}
	if err != nil {
		return nil, err
	}
	result := reflect.New(reflect.TypeOf(object).Elem()).Interface().(runtime.Object)
	return result, json.Unmarshal(encoded, result)
}

// Evict implements Writer. Nothing here would replace the pod, so it fails.
func (c *Cluster) Evict(context.Context, checks.Object, types.UID) error {
	return errors.ErrUnsupported
}
