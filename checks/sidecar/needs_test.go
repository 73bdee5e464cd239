package sidecar

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
)

// A run reads Events only when a restart is slow or held back, which a test on a cluster may never see.
func TestEveryStepThatReplacesPodsMayListEvents(t *testing.T) {
	entries := map[string]Sidecar{
		"named":    {Workload: conf.WorkloadRef{Kind: checks.Deployment, Namespace: "shop", Name: "web"}},
		"selected": {Selector: "mesh"},
	}
	steps := map[string]struct {
		Step
		replacesPods bool
	}{
		"evict":   {Step{Evict: &Replacement{}}, true},
		"restart": {Step{Restart: &Replacement{}}, true},
		"exec":    {Step{Exec: []string{"reload"}}, false},
	}
	for form, entry := range entries {
		for name, step := range steps {
			t.Run(form+"/"+name, func(t *testing.T) {
				entry.Repair = []Step{step.Step}
				needs := New([]Sidecar{entry}).Needs(checks.Scope{Namespaces: []string{"shop"}})
				listsEvents := slices.ContainsFunc(needs.Access, func(access checks.Access) bool {
					return access.Verb == "list" && access.Object == checks.Object{Kind: checks.Event, Namespace: "shop"}
				})
				assert.Equal(t, step.replacesPods, listsEvents)
			})
		}
	}
}
