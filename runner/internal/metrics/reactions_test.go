package metrics

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReactionsAreACumulativeHistogram(t *testing.T) {
	reactions := NewReactions([]string{"revision", "sidecar"})
	for _, took := range []time.Duration{250 * time.Millisecond, time.Hour} {
		reactions.Observe("revision", took)
	}
	shown := Of(Run{}).With(reactions)

	var text strings.Builder
	require.NoError(t, shown.Write(&text))
	for _, line := range []string{
		" histogram",
		`_bucket{check="revision",le="0.1"} 0`, `_bucket{check="revision",le="0.25"} 1`,
		`_bucket{check="revision",le="1800"} 1`,
		`_bucket{check="revision",le="+Inf"} 2`, `_sum{check="revision"} 3600.25`, `_count{check="sidecar"} 0`,
	} {
		assert.Contains(t, text.String(), reaction+line+"\n")
	}
}
