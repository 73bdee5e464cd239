package restart

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/tests/inmemory"
)

func TestAPatchThatLandsInTheMiddleOfTheSecondReadIsNoRevert(t *testing.T) {
	cluster := &inmemory.Cluster{}
	app := cluster.AddApp("shop", "web")
	attempt := ledger.Attempt{State: ledger.Intended, Labels: map[string]string{checks.RestartLabel: "1"}}
	before, err := apps.NewSnapshot(cluster, checks.Scope{}).RolloutOf(t.Context(), app.Object)
	require.NoError(t, err)
	cluster.Intercept = func(r inmemory.Request, serve func() error) error {
		if r.Object.Kind == checks.ReplicaSet {
			maps.Copy(app.Deployment.Spec.Template.Labels, attempt.Labels)
			maps.Copy(app.ReplicaSet.Labels, attempt.Labels)
		}
		return serve()
	}

	g := newGatherer(Options{API: cluster})
	_, hasLanded, err := g.confirmEffect(t.Context(), before, attempt)

	require.NoError(t, err)
	assert.True(t, hasLanded)
}
