// Package released takes the releases out of the repository's history, so
// that tests and the benchmark can compare today's code with them.
package released

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// The releases, by their commits. After a new one, change them here and nowhere else.
const (
	// First wrote format 1 of the ledger.
	First = "fc0763cb617e58b3fb20c7cfd7e19f0defd4e03f"
	// Last wrote format 2.
	Last = "f0f0ca911b127dade143a880aad80b38c8225f57"
)

// Source returns a directory in the user's cache that holds a release's files.
// The first call fills it from the git repository whose top is root. Several
// processes may call it at once.
func Source(ctx context.Context, root, commit string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "driftmend", "released", commit)
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	unlock, err := lockedfile.MutexAt(dir + ".lock").Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	return dir, export(ctx, root, commit, dir)
}

// export makes dir by a rename, so that one that exists is complete.
func export(ctx context.Context, root, commit, dir string) error {
	staging, archive := dir+".partial", dir+".tar"
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	if err := os.Mkdir(staging, 0o755); err != nil {
		return err
	}
	gitArchive := exec.CommandContext(ctx, "git", "-C", root, "archive", "--output", archive, commit)
	if output, err := gitArchive.CombinedOutput(); err != nil {
		return fmt.Errorf("the release is commit %s, which git cannot export; "+
			"a shallow clone needs git fetch --unshallow: %w\n%s", commit, err, output)
	}
	if output, err := exec.CommandContext(ctx, "tar", "-xf", archive, "-C", staging).CombinedOutput(); err != nil {
		return fmt.Errorf("unpack the release: %w\n%s", err, output)
	}
	if err := os.Remove(archive); err != nil {
		return err
	}
	return os.Rename(staging, dir)
}
