package checks

import (
	"path"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Scope says which objects an observation is about.
type Scope struct {
	// Namespaces are searched for objects that the config does not name.
	// Empty means all namespaces.
	Namespaces []string
	// Exclude names namespaces that are not searched. In a name, * stands for any text.
	Exclude []string
	// Selector, unless empty, is a label selector that a namespace must match to be searched.
	Selector string
	// Selected holds the namespaces that Selector matches. The engine fills it in for each
	// observation. While it is nil, as when permissions are worked out, any namespace may match.
	Selected sets.Set[string]
	// Pods, unless empty, is a label selector. Whatever controls such pods is a workload, of whichever kind.
	Pods string
	// Only limits everything to these namespaces, also the objects that the
	// config names. Empty means no limit.
	Only []string
	// Focus, unless nil, holds the objects that the engine asks about. One with no name stands for
	// all of its kind in its namespace. A check may leave out all others.
	Focus map[Object]bool
}

// Searched returns the namespaces to list. One empty name stands for all, and
// what such a list finds must still pass Searches.
func (s Scope) Searched() []string {
	if s.IsClusterWide() {
		return []string{metav1.NamespaceAll}
	}
	named := slices.Sorted(slices.Values(slices.Concat(s.Namespaces, s.Only)))
	return slices.DeleteFunc(slices.Compact(named), func(name string) bool { return !s.Searches(name) })
}

// IsClusterWide reports whether objects are listed across the cluster, and not by namespace.
func (s Scope) IsClusterWide() bool { return len(s.Namespaces)+len(s.Only) == 0 }

// Searches reports whether unnamed objects in namespace are in scope.
func (s Scope) Searches(namespace string) bool {
	if namespace == metav1.NamespaceAll {
		return s.IsClusterWide()
	}
	return s.Allows(namespace) && (len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, namespace)) &&
		!s.Excludes(namespace) && (s.Selected == nil || s.Selected.Has(namespace))
}

// Sees reports whether a run with this scope would find a workload.
func (s Scope) Sees(workload Object) bool {
	return s.Searches(workload.Namespace) && (s.Pods != "" || !workload.Kind.IsOwner())
}

// Excludes reports whether a name in Exclude matches namespace.
func (s Scope) Excludes(namespace string) bool {
	return slices.ContainsFunc(s.Exclude, func(pattern string) bool {
		matches, err := path.Match(pattern, namespace)
		// A pattern that cannot be read must not widen the scope.
		return matches || err != nil
	})
}

// Allows reports whether objects in namespace that the config names are in scope.
func (s Scope) Allows(namespace string) bool {
	return len(s.Only) == 0 || slices.Contains(s.Only, namespace)
}

// Wants reports whether the engine needs findings about object this time.
func (s Scope) Wants(object Object) bool {
	return s.Focus == nil || s.Focus[object] ||
		s.Focus[object.Sibling(object.Kind, "")] || s.Focus[Object{Kind: object.Kind}] ||
		object.Kind.IsOwner() && s.Focus[object.Sibling(AnyOwner, "")]
}

// Needs returns the permissions that the engine uses to apply Selector.
func (s Scope) Needs() (needs Needs) {
	if s.Selector == "" {
		return needs
	}
	for _, namespace := range s.Searched() {
		needs.Read(NamespaceObject(namespace))
	}
	if s.IsClusterWide() {
		needs.List(metav1.NamespaceAll, Namespace)
	}
	return needs
}
