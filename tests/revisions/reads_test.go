package revisions

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// selectorsOf returns the label selector of each list of a resource.
func selectorsOf(t *testing.T, result scenario.Result, resource string) (selectors []string) {
	t.Helper()
	isList := func(e audit.Event) bool { return e.Verb == "list" && e.Resource == resource }
	for _, list := range result.Requests.Where(isList) {
		uri, err := url.ParseRequestURI(list.URI)
		require.NoError(t, err)
		selectors = append(selectors, uri.Query().Get("labelSelector"))
	}
	return selectors
}

func TestHealthyPassListsNoHistoryAndOnlyItsOwnPods(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	workloads := []objects.Object{
		objects.Deployment("shop", onDB()...), objects.StatefulSet("store", onDB()...),
		objects.Deployment("other", objects.Hollow()),
	}
	s.Create(workloads...)
	s.WaitRolledOut(workloads...)
	baseline(s)

	fix := s.Run(quick(s), "fix").Exits(0).WritesNothing()

	assert.Equal(t, map[string]int{"ok/Healthy": 2}, reasons(fix))
	assert.Equal(t, []string{objects.AppLabel + " in (shop,store)"}, selectorsOf(t, fix, "pods"))
	assert.Empty(t, selectorsOf(t, fix, "replicasets"))
	assert.Empty(t, selectorsOf(t, fix, "controllerrevisions"))
}

func TestRollListsOnlyTheStaleWorkloadsReplicaSets(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	s.Secret("steady", objects.Data{"PASSWORD": "first"})
	s.Deploy("steady", objects.Hollow(), optIn, objects.EnvFromSecret("steady"))
	shop := newShop(s)
	setPassword(s, "second")

	fix := s.Run(quick(s), "fix").Exits(0)

	fix.Expect(revision, shop, "fixed/SourceChanged")
	assert.Equal(t, sets.New(objects.AppLabel+"=shop"), sets.New(selectorsOf(t, fix, "replicasets")...))
}
