package apps

import (
	"cmp"
	"context"
	"maps"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/memo"
	"github.com/driftmend/driftmend/checks/parallel"
)

// Namespace is what driftmend uses of a Namespace.
type Namespace struct {
	checks.Object
	Labels map[string]string
	// Annotations holds only driftmend's.
	Annotations map[string]string
}

func newNamespace(namespace *corev1.Namespace) Namespace {
	annotations := maps.Clone(namespace.Annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool { return !strings.HasPrefix(key, checks.AnnotationPrefix) })
	return Namespace{Object: checks.NamespaceObject(namespace.Name), Labels: namespace.Labels, Annotations: annotations}
}

// Namespaces reads each Namespace once, so that the checks of an observation and
// the gate go by the same annotations. It is safe for concurrent use.
type Namespaces struct {
	cluster   checks.Cluster
	byName    memo.Cache[string, Namespace]
	lists     memo.Cache[string, []Namespace]
	forbidden atomic.Pointer[error]
}

// Get reads a Namespace for the sake of its annotations. The roles of an earlier release
// do not allow that, so one that may not be read has none, and Forbidden then says why.
func (ns *Namespaces) Get(ctx context.Context, name string) (Namespace, error) {
	meta, err := ns.get(ctx, name)
	if apierrors.IsForbidden(err) {
		return meta, nil
	}
	return meta, err
}

func (ns *Namespaces) get(ctx context.Context, name string) (Namespace, error) {
	return ns.byName.Get(name, func() (Namespace, error) {
		namespace, err := checks.Get[corev1.Namespace](ctx, ns.cluster, checks.NamespaceObject(name))
		switch {
		case apierrors.IsNotFound(err):
			return Namespace{Object: checks.NamespaceObject(name)}, nil
		case err != nil:
			ns.noteIfForbidden(err)
			return Namespace{Object: checks.NamespaceObject(name)}, err
		}
		return newNamespace(namespace), nil
	})
}

func (ns *Namespaces) getAll(ctx context.Context, names []string) (all []Namespace, err error) {
	type result struct {
		meta Namespace
		err  error
	}
	for _, r := range parallel.Map(names, func(name string) (r result) {
		r.meta, r.err = ns.get(ctx, name)
		return r
	}) {
		all, err = append(all, r.meta), cmp.Or(err, r.err)
	}
	return all, err
}

// List reads the Namespaces that a label selector matches. Get then needs no request for those.
func (ns *Namespaces) List(ctx context.Context, selector string) ([]Namespace, error) {
	return ns.lists.Get(selector, func() (all []Namespace, err error) {
		query := checks.Query{Kind: checks.Namespace, Labels: selector}
		err = checks.List(ctx, ns.cluster, query, func(namespace *corev1.Namespace) {
			meta := newNamespace(namespace)
			ns.byName.Offer(meta.Name, meta)
			all = append(all, meta)
		})
		ns.noteIfForbidden(err)
		return all, err
	})
}

// Forbidden returns the first read that was refused, or nil.
func (ns *Namespaces) Forbidden() error {
	if err := ns.forbidden.Load(); err != nil {
		return *err
	}
	return nil
}

func (ns *Namespaces) noteIfForbidden(err error) {
	if apierrors.IsForbidden(err) {
		ns.forbidden.CompareAndSwap(nil, &err)
	}
}

// Resolve returns a scope with Selected filled in, if it has a Selector. After an error no namespace is selected.
func (ns *Namespaces) Resolve(ctx context.Context, scope checks.Scope) (checks.Scope, error) {
	if scope.Selector == "" {
		return scope, nil
	}
	scope.Selected = nil
	searched := scope.Searched()
	scope.Selected = sets.New[string]()
	selector, err := labels.Parse(scope.Selector)
	if err != nil {
		return scope, err
	}
	var candidates []Namespace
	if scope.IsClusterWide() {
		candidates, err = ns.List(ctx, scope.Selector)
	} else {
		candidates, err = ns.getAll(ctx, searched)
	}
	for _, namespace := range candidates {
		if err == nil && selector.Matches(labels.Set(namespace.Labels)) {
			scope.Selected.Insert(namespace.Name)
		}
	}
	return scope, err
}
