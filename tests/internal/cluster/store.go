package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/driftmend/driftmend/tests/internal/objects"
)

// batches keeps each transaction within etcd's limits of 128 operations and 1.5 MB.
func batches(stored []objects.Object) (all [][]objects.Object) {
	const maxObjects, maxBytes = 100, 1 << 20
	bytes := 0
	for _, object := range stored {
		size := object.(interface{ Size() int }).Size()
		if len(all) == 0 || len(all[len(all)-1]) == maxObjects || bytes+size > maxBytes {
			all, bytes = append(all, nil), 0
		}
		all[len(all)-1], bytes = append(all[len(all)-1], object), bytes+size
	}
	return all
}

// Store puts objects straight into the cluster's etcd, which is many times
// faster than creating them, and returns when the API server's caches hold them.
// Nothing is defaulted or validated, so pass copies of what the API server
// returned. Only namespaced kinds of the groups core and apps will do, and no Service.
func (c *Cluster) Store(ctx context.Context, stored ...objects.Object) error {
	type write struct {
		object   objects.Object
		revision string
	}
	latest := map[schema.GroupVersionResource]write{}
	for _, batch := range batches(stored) {
		revision, err := c.putInEtcd(ctx, batch)
		if err != nil {
			return err
		}
		for _, object := range batch {
			latest[resourceOf(object)] = write{object, revision}
		}
	}
	for resource, last := range latest {
		// A read at version 0 comes from the cache, which takes in writes in their order.
		caughtUp := func(ctx context.Context) (bool, error) {
			cached, err := c.Dynamic.Resource(resource).Namespace(last.object.GetNamespace()).
				Get(ctx, last.object.GetName(), metav1.GetOptions{ResourceVersion: "0"})
			if apierrors.IsNotFound(err) {
				return false, nil
			}
			return err == nil && cached.GetResourceVersion() == last.revision, err
		}
		if err := wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 5*time.Minute, true, caughtUp); err != nil {
			return fmt.Errorf("read stored %s back: %w", resource.Resource, err)
		}
	}
	return nil
}

func resourceOf(object objects.Object) schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(object.GetObjectKind().GroupVersionKind())
	return resource
}

// putInEtcd writes the objects as the API server would, in one transaction
// through etcd's JSON gateway.
func (c *Cluster) putInEtcd(ctx context.Context, batch []objects.Object) (revision string, err error) {
	type put struct {
		Key   []byte `json:"key"`
		Value []byte `json:"value"`
	}
	type operation struct {
		Put put `json:"requestPut"`
	}
	var transaction struct {
		Success []operation `json:"success"`
	}
	for _, object := range batch {
		value, err := runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), object)
		if err != nil {
			return "", err
		}
		key := path.Join("/registry", resourceOf(object).Resource, object.GetNamespace(), object.GetName())
		transaction.Success = append(transaction.Success, operation{put{[]byte(key), value}})
	}
	body, err := json.Marshal(transaction)
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.etcdURL()+"/v3/kv/txn", bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	answer, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil {
		return "", err
	}
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("etcd answered %s: %.200s", response.Status, answer)
	}
	var result struct{ Header struct{ Revision string } }
	err = json.Unmarshal(answer, &result)
	return result.Header.Revision, err
}
