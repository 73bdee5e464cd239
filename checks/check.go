package checks

import (
	"context"
	"reflect"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Check finds one kind of drift.
type Check interface {
	// Name identifies the check in reports and to --only.
	Name() string
	// Needs declares every permission that the check and its repairs use.
	Needs(Scope) Needs
	// Observe judges the objects in scope. It returns no error: what cannot be
	// read becomes an Unknown finding, so that one bad object stops no other.
	Observe(context.Context, Env) Result
}

// Env is what a check may look at. The engine makes a new one for each
// observation, so nothing that was cached before a write is used after it.
type Env struct {
	Cluster   Cluster
	Workloads *Workloads
	Memory    Memory
	Scope     Scope
	// Cache, unless nil, holds what Shared has made for this observation.
	Cache *sync.Map
}

// Shared returns the one T that all checks of an observation share, so that two
// of them need not read the same thing. With no Cache, each call makes its own.
func Shared[T any](env Env, create func() *T) *T {
	if env.Cache == nil {
		return create()
	}
	shared, _ := env.Cache.LoadOrStore(reflect.TypeFor[T](), create())
	return shared.(*T)
}

// Result is one observation by one check.
type Result struct {
	Findings []Finding
	// Remember holds the records that differ from those in Memory.
	Remember []SourceRecord
	// Forget names the sources that no workload refers to any more.
	Forget []Object
}

// Scope says which objects an observation is about.
type Scope struct {
	// Namespaces are searched for objects that the config does not name.
	// Empty means all namespaces.
	Namespaces []string
	// Only limits everything to these namespaces, also the objects that the
	// config names. Empty means no limit.
	Only []string
	// Focus, unless nil, holds the objects that the engine is waiting for.
	// A check may leave out all others.
	Focus map[Object]bool
}

// Searched returns the namespaces to list. One empty name stands for all.
func (s Scope) Searched() []string {
	if len(s.Namespaces)+len(s.Only) == 0 {
		return []string{metav1.NamespaceAll}
	}
	named := slices.Sorted(slices.Values(slices.Concat(s.Namespaces, s.Only)))
	return slices.DeleteFunc(slices.Compact(named), func(name string) bool { return !s.Searches(name) })
}

// Searches reports whether unnamed objects in namespace are in scope.
func (s Scope) Searches(namespace string) bool {
	return s.Allows(namespace) && (len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, namespace))
}

// Allows reports whether objects in namespace that the config names are in scope.
func (s Scope) Allows(namespace string) bool {
	return len(s.Only) == 0 || slices.Contains(s.Only, namespace)
}

// Wants reports whether the engine needs findings about object this time.
func (s Scope) Wants(object Object) bool {
	return s.Focus == nil || s.Focus[object]
}

// IgnoreAnnotation makes driftmend leave alone any object on which it is "true".
const IgnoreAnnotation = "driftmend.io/ignore"

// Ignored reports whether annotations ask driftmend to leave the object alone.
func Ignored(annotations map[string]string) bool {
	return annotations[IgnoreAnnotation] == "true"
}

// A Problem is a fault in one section of the config.
type Problem struct {
	// Key is the offending key within the section, or empty for the whole.
	Key     string
	Message string
}

// A Validator is a config section with rules that its types cannot express.
type Validator interface {
	Validate() []Problem
}
