package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestMain(m *testing.M) {
	scenario.Main(m, options)
}

func TestStoryOnRealPods(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	var out strings.Builder

	require.NoError(t, tell(t.Context(), s.Cluster, setting{s.Namespace, s.StateNamespace, ""}, &out), "%s", &out)

	lines := []string{
		"Available=True, and the API fails", `has "spring"`, "lacks the corporate CA", "3 fixed", `has "autumn"`,
		`is up, and has "winter"`,
	}
	for _, line := range lines {
		assert.Contains(t, out.String(), line)
	}
}

func TestStoryOnAControlPlaneSaysWhatItLeftOut(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	var out strings.Builder

	err := tell(t.Context(), s.Cluster, setting{s.Namespace, s.StateNamespace, "it needs root"}, &out)
	require.NoError(t, err, "%s", &out)

	for _, line := range []string{"it needs root", "Left out: the sidecar", "2 fixed"} {
		assert.Contains(t, out.String(), line)
	}
}
