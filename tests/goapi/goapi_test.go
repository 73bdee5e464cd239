// Package goapi holds the exported Go API to that of the last release. It needs
// no cluster.
package goapi

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/released"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

const root = "../.."

func TestCodeThatImportsTheReleaseStillCompiles(t *testing.T) {
	release, err := released.Source(t.Context(), root)
	if err != nil {
		scenario.Skip(t, err.Error())
	}
	// go test caches a result until a file that the test itself opened changes,
	// and it is a child process that reads the sources.
	for _, dir := range productDirs {
		require.NoError(t, filepath.WalkDir(filepath.Join(root, dir), func(_ string, _ fs.DirEntry, err error) error { return err }))
	}

	if changes := incompatibleChanges(t, release, root); len(changes) > 0 {
		t.Errorf("these changes since the release (%.7s) break code that imports it; keep each old name, as an alias or a forwarder:\n%s",
			released.Commit, strings.Join(changes, "\n"))
	}
}
