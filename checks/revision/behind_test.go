package revision

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
)

// The alert on stale workloads and driftmend.io/after both go by Behind.
func TestAStaleWorkloadNamesItsSourceHoweverItIsTracked(t *testing.T) {
	for _, options := range []Options{{}, {Track: TrackResourceVersion}} {
		c := &testCluster{}
		web := c.optIn("shop", "web")
		c.baseline(t.Context())
		changeSecret(web)

		findings := New(options).Observe(t.Context(), c.env(checks.Scope{})).Findings

		require.Len(t, findings, 1)
		assert.Contains(t, findings[0].Behind, checks.Object{Kind: checks.Secret, Namespace: "shop", Name: web.Secret.Name},
			"%+v", options)
	}
}
