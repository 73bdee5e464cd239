package inmemory

import (
	"context"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/driftmend/driftmend/checks"
)

// watch is one that is open.
type watch struct {
	covers checks.Object
	events chan apiwatch.Event
}

// Version returns the resourceVersion that a watch begins from.
func (c *Cluster) Version(ctx context.Context, target checks.Query) (version string, err error) {
	err = c.handle(ctx, Request{Verb: "version", Object: checks.Object{Kind: target.Kind}}, func() error {
		version = strconv.Itoa(len(c.changes))
		return nil
	})
	return version, err
}

// Watch yields the metadata of what is written after a version, until its timeout or the end of ctx.
func (c *Cluster) Watch(
	ctx context.Context, target checks.Query, options metav1.ListOptions,
) (apiwatch.Interface, error) {
	const backlog = 1000
	w := &watch{
		checks.Object{Kind: target.Kind, Namespace: target.Namespace, Name: target.Name}, make(chan apiwatch.Event, backlog),
	}
	return apiwatch.NewProxyWatcher(w.events), c.handle(ctx, Request{Verb: "watch", Object: w.covers}, func() error {
		from, err := strconv.Atoi(options.ResourceVersion)
		if err != nil {
			return err
		}
		for _, missed := range c.changes[from:] {
			w.send(missed)
		}
		c.watches = append(c.watches, w)
		lifetime, cancel := context.WithTimeout(ctx, time.Duration(*options.TimeoutSeconds)*time.Second)
		context.AfterFunc(lifetime, func() {
			cancel()
			c.mu.Lock()
			defer c.mu.Unlock()
			c.watches = slices.DeleteFunc(c.watches, func(other *watch) bool { return other == w })
			close(w.events)
		})
		return nil
	})
}

// change is the write that gave the cluster a version.
type change struct {
	object checks.Object
	meta   *metav1.PartialObjectMetadata
}

func (w *watch) send(c change) {
	if w.covers.Covers(c.object) {
		w.events <- apiwatch.Event{Type: apiwatch.Modified, Object: c.meta.DeepCopy()}
	}
}

func (c *Cluster) notify(object runtime.Object) {
	latest := change{NameOf(object), meta.AsPartialObjectMetadata(object.(metav1.Object)).DeepCopy()}
	latest.meta.ResourceVersion = strconv.Itoa(len(c.changes) + 1)
	c.changes = append(c.changes, latest)
	for _, w := range c.watches {
		w.send(latest)
	}
}
