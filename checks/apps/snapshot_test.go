package apps_test

import (
	"fmt"
	"runtime"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/tests/inmemory"
)

func TestOneRolloutCostsThreeRequestsHoweverManyAsk(t *testing.T) {
	cluster := &inmemory.Cluster{}
	web := cluster.AddApp("shop", "web")
	cluster.AddApp("shop", "other")
	workloads := apps.NewSnapshot(cluster, checks.Scope{})

	for _, rollout := range parallel.Map(make([]int, 100), func(int) apps.Rollout {
		rollout, err := workloads.RolloutOf(t.Context(), web.Object)
		assert.NoError(t, err)
		return rollout
	}) {
		require.Len(t, rollout.Current, 1)
		assert.Equal(t, web.Pod.Name, rollout.Current[0].Name)
	}

	want := []string{"get Deployment shop/web", "list pods in shop app=web", "list replicasets in shop app=web"}
	assert.Equal(t, want, cluster.Requests())
}

func TestManyRolloutsInOneNamespaceShareItsLists(t *testing.T) {
	const count, readSingly = 200, 32
	cluster := &inmemory.Cluster{}
	var deployed []inmemory.App
	for i := range count {
		deployed = append(deployed, cluster.AddApp("shop", fmt.Sprint("app-", i)))
	}
	workloads := apps.NewSnapshot(cluster, checks.Scope{})

	for _, app := range deployed {
		rollout, err := workloads.RolloutOf(t.Context(), app.Object)
		require.NoError(t, err)
		require.Len(t, rollout.Current, 1)
		assert.Equal(t, app.Pod.Name, rollout.Current[0].Name)
	}

	assert.Len(t, cluster.Requests(), count+2*readSingly+2)
}

func TestAPartOfASnapshotHoldsOneWorkloadAndNoOther(t *testing.T) {
	cluster := &inmemory.Cluster{}
	web, api := cluster.AddApp("shop", "web").Object, cluster.AddApp("shop", "api").Object
	whole := apps.NewSnapshot(cluster, checks.Scope{})
	before, err := whole.RolloutOf(t.Context(), web)
	require.NoError(t, err)
	other, err := whole.Get(t.Context(), api)
	require.NoError(t, err)
	held := weak.Make(other)
	cluster.Requests()

	part := whole.Only(web)
	runtime.GC()

	assert.Nil(t, held.Value())
	after, err := part.RolloutOf(t.Context(), web)
	require.NoError(t, err)
	assert.Equal(t, before, after)
	assert.Empty(t, cluster.Requests())
}
