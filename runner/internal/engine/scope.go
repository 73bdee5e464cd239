package engine

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/findings"
)

// selectorKey has the scope's selector applied anew.
var selectorKey = findings.Key{Unit: checks.NamespaceObject("")}

// scope is a run's, with what its observations have learnt from reading Namespaces.
type scope struct {
	checks.Scope

	mu sync.Mutex
	// selected holds those that the selector matched when it was last applied.
	selected sets.Set[string]
	// forbidden is set if their annotations could not be heeded, for lack of a role.
	forbidden error
}

// current selects no namespace until the selector has been applied, since any may be another installation's.
func (s *scope) current() checks.Scope {
	s.mu.Lock()
	defer s.mu.Unlock()
	current := s.Scope
	if s.Selector != "" {
		current.Selected = s.selected.Clone()
	}
	return current
}

// noteSelected reports whether a namespace has entered or left the scope.
func (s *scope) noteSelected(selected sets.Set[string]) (changed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed = s.selected != nil && !s.selected.Equal(selected)
	s.selected = selected
	return changed
}

func (s *scope) setForbidden(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forbidden = err
}

func (s *scope) whyForbidden() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.forbidden
}

// resolveScope finds the namespaces to search. After an error there are none.
func (e *Engine) resolveScope(ctx context.Context, snapshot *apps.Snapshot) (checks.Scope, error) {
	resolved, err := snapshot.Namespaces.Resolve(ctx, e.Scope)
	if err == nil && e.scope.noteSelected(resolved.Selected) && e.Stays {
		// No event would lead to what was in such a namespace already.
		e.missed(checks.Object{})
	}
	return resolved, err
}
