package tools

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestReleasesAreBuiltWithTheToolsThatAreTested(t *testing.T) {
	for _, path := range []string{".github/workflows/release.yml", "docs/contributing/releasing.md"} {
		text, err := os.ReadFile("../../../" + path)
		require.NoError(t, err)
		for _, spec := range slices.Concat(releasing.conda, helm4.conda) {
			assert.Contains(t, string(text), spec, path)
		}
	}
}
