// Package inmemory is an API server in memory, for tests that need no real one. It stores objects, serves
// reads, writes and watches, and runs no controller. Requests take no time, so it works under testing/synctest.
package inmemory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
)

// Cluster is empty in its zero value, and safe for concurrent use.
type Cluster struct {
	// Cluster is nil, so a request that reaches into a pod panics.
	checks.Cluster
	// Intercept, if set, decides the fate of each request. Calling serve carries it out.
	Intercept func(r Request, serve func() error) error

	mu sync.Mutex
	// objects holds each object by its collection, which is a kind in a namespace, and then by name.
	objects map[checks.Object]map[string]runtime.Object
	// changes holds every write, so its length is the latest resourceVersion.
	changes []change
	// sent holds every request, and served those that Intercept let through.
	sent, served []Request
	watches      []*watch
}

// Request is one that a client has sent.
type Request struct {
	Verb   string
	Object checks.Object
	// Labels is the selector of a list.
	Labels string
	At     time.Time
}

// String gives a line such as "list pods in shop app=web".
func (r Request) String() string {
	return strings.TrimSpace(fmt.Sprint(r.Verb, " ", r.Object, " ", r.Labels))
}

// NameOf names an object by its Go type and its metadata.
func NameOf(object runtime.Object) checks.Object {
	meta, kind := object.(metav1.Object), reflect.TypeOf(object).Elem().Name()
	return checks.Object{Kind: checks.Kind(kind), Namespace: meta.GetNamespace(), Name: meta.GetName()}
}

// Add stores these very objects, so that a test can go on changing them between requests. No watch is told.
func (c *Cluster) Add(objects ...runtime.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, object := range objects {
		c.add(object)
	}
}

func (c *Cluster) add(object runtime.Object) {
	name := NameOf(object)
	collection := name.Sibling(name.Kind, "")
	if c.objects == nil {
		c.objects = map[checks.Object]map[string]runtime.Object{}
	}
	if c.objects[collection] == nil {
		c.objects[collection] = map[string]runtime.Object{}
	}
	c.objects[collection][name.Name] = object
}

// Put writes an object as another client would, and gives it a resourceVersion and a UID.
func (c *Cluster) Put(object runtime.Object) checks.Object {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.put(object)
	return NameOf(object)
}

func (c *Cluster) put(object runtime.Object) {

	meta := object.(metav1.Object)
	meta.SetResourceVersion(strconv.Itoa(len(c.changes) + 1))
	meta.SetUID(cmp.Or(meta.GetUID(), types.UID(NameOf(object).String())))
	c.add(object.DeepCopyObject())
	c.notify(object)
}

// Delete removes objects as another client would.
func (c *Cluster) Delete(objects ...runtime.Object) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, object := range objects {
		c.remove(object)
	}
}

func (c *Cluster) remove(object runtime.Object) {
	name := NameOf(object)
	delete(c.objects[name.Sibling(name.Kind, "")], name.Name)
	c.notify(object)
}

// Peek returns a copy of an object of type T, or nil. It counts as no request.
func Peek[T runtime.Object](c *Cluster, name checks.Object) (object T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stored, err := c.find(name); err == nil {
		object = stored.DeepCopyObject().(T)
	}
	return object
}

func (c *Cluster) find(name checks.Object) (runtime.Object, error) {
	if object, found := c.objects[name.Sibling(name.Kind, "")][name.Name]; found {
		return object, nil
	}
	return nil, apierrors.NewNotFound(name.Kind.Resource().GroupResource(), name.Name)
}

// Served returns the requests that were carried out. An empty verb or kind stands for any.
func (c *Cluster) Served(verb string, kind checks.Kind) []Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.served), func(r Request) bool {
		return verb != "" && r.Verb != verb || kind != "" && r.Object.Kind != kind
	})
}

// Requests describes those that were sent since the last call, and forgets them.
func (c *Cluster) Requests() (lines []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.sent {
		lines = append(lines, r.String())
	}
	c.sent, c.served = nil, nil
	return lines
}

// Before has each request's description passed to a function that may block or fail it.
func (c *Cluster) Before(admit func(request string) error) {
	c.Intercept = func(r Request, serve func() error) error {
		if err := admit(r.String()); err != nil {
			return err
		}
		return serve()
	}
}

func (c *Cluster) handle(ctx context.Context, r Request, do func() error) error {
	r.At = time.Now()
	c.mu.Lock()
	c.sent = append(c.sent, r)
	c.mu.Unlock()
	serve := func() error {
		if err := ctx.Err(); err != nil {
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.served = append(c.served, r)
		return do()
	}
	if c.Intercept != nil {
		return c.Intercept(r, serve)
	}
	return serve()
}

// Get implements checks.Cluster.
func (c *Cluster) Get(ctx context.Context, name checks.Object, into runtime.Object) error {
	return c.handle(ctx, Request{Verb: "get", Object: name}, func() error {
		object, err := c.find(name)
		if err == nil {
			copyInto(into, object)
		}
		return err
	})
}

func copyInto(into, object runtime.Object) {
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(object.DeepCopyObject()).Elem())
}

// List implements checks.Cluster. It ignores field selectors.
func (c *Cluster) List(ctx context.Context, query checks.Query, each func(runtime.Object)) error {
	selector, err := labels.Parse(query.Labels)
	if err != nil {
		return err
	}
	var items []runtime.Object
	wanted := checks.Object{Kind: query.Kind, Namespace: query.Namespace}
	err = c.handle(ctx, Request{Verb: "list", Object: wanted, Labels: query.Labels}, func() error {
		collections := []checks.Object{wanted}
		if query.Namespace == "" {
			collections = slices.Collect(maps.Keys(c.objects))
		}
		for _, collection := range collections {
			for name, item := range c.objects[collection] {
				named := query.Name == "" || query.Name == name
				if collection.Kind == query.Kind && named && selector.Matches(labels.Set(item.(metav1.Object).GetLabels())) {
					items = append(items, item.DeepCopyObject())
				}
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	slices.SortFunc(items, func(a, b runtime.Object) int { return NameOf(a).Compare(NameOf(b)) })
	for _, item := range items {
		each(item)
	}
	return nil
}

// Proxy implements checks.Cluster. There is no backend to reach.
func (c *Cluster) Proxy(context.Context, checks.Object, int32) (checks.Reply, error) {
	return checks.Reply{}, errors.ErrUnsupported
}

// Review implements checks.Cluster. Every webhook answers at every path.
func (c *Cluster) Review(context.Context, checks.Review) (int, error) { return http.StatusOK, nil }
