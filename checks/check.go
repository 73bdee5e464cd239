package checks

import (
	"context"
	"reflect"
	"sync"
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
	Cluster Cluster
	Memory  Memory
	Scope   Scope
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
	// Remember holds the records that differ from those in Memory. One that is nil is forgotten.
	Remember Records
}
