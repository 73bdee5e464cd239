// Package tools finds the programs that the tests run, and installs those
// that the machine lacks into the user's cache.
package tools

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// Paths holds the absolute path of each tool that was found.
type Paths map[Tool]string

// Find locates each tool: on PATH, else in the user's cache, which it fills
// from conda-forge or else from the official release. Several processes may
// call it at once.
func Find(ctx context.Context, wanted ...Tool) (Paths, error) {
	paths := Paths{}
	for _, tool := range wanted {
		program, known := catalog[tool]
		if !known {
			return nil, fmt.Errorf("%s: not a known tool", tool)
		}
		path, err := program.find(ctx)
		if err != nil {
			return nil, fmt.Errorf("%s is not on PATH and could not be installed: %w", tool, err)
		}
		paths[tool] = path
	}
	return paths, nil
}

func (p program) find(ctx context.Context) (string, error) {
	if chosen := chosenKubernetes(); chosen != nil && p.distribution == kubernetes {
		p.distribution = chosen
	} else if path, err := exec.LookPath(p.binary); err == nil && p.accepts(ctx, path) {
		return filepath.Abs(path)
	}
	if p.distribution == nil {
		return "", errors.New(p.advice)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "driftmend", "tools", p.distribution.name)
	if err := p.distribution.ensure(ctx, prefix); err != nil {
		return "", err
	}
	return exec.LookPath(filepath.Join(prefix, "bin", p.binary))
}

// accepts tells apart major versions that share the name of their binary.
func (p program) accepts(ctx context.Context, path string) bool {
	if p.versionPrefix == "" {
		return true
	}
	version, err := exec.CommandContext(ctx, path, "version", "--short").Output()
	return err == nil && strings.HasPrefix(string(version), p.versionPrefix)
}

// ensure installs the distribution at prefix unless it is there. The prefix
// appears by a rename, so one that exists is complete.
func (d *distribution) ensure(ctx context.Context, prefix string) error {
	if exists(prefix) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(prefix), 0o755); err != nil {
		return err
	}
	unlock, err := lockedfile.MutexAt(prefix + ".lock").Lock()
	if err != nil {
		return err
	}
	defer unlock()
	if exists(prefix) {
		return nil
	}

	log.Printf("installing %s in %s", d.name, prefix)
	staging := prefix + ".partial"
	var failures error
	for _, install := range []func(context.Context, string) error{d.installFromConda, d.installFromRelease} {
		if err := os.RemoveAll(staging); err != nil {
			return err
		}
		err := install(ctx, staging)
		if err == nil {
			return os.Rename(staging, prefix)
		}
		failures = errors.Join(failures, err)
	}
	return errors.Join(failures, os.RemoveAll(staging))
}

func (d *distribution) installFromConda(ctx context.Context, prefix string) error {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		client, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		args := append([]string{
			"create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "--channel", "conda-forge",
		}, d.conda...)
		if output, err := exec.CommandContext(ctx, client, args...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s create: %w\n%s", name, err, output)
		}
		return nil
	}
	return errors.New("none of micromamba, mamba and conda is on PATH")
}

func (d *distribution) installFromRelease(ctx context.Context, prefix string) error {
	platform := runtime.GOOS + "/" + runtime.GOARCH
	release, pinned := d.releases[platform]
	if !pinned {
		return fmt.Errorf("no download of %s is pinned for %s", d.name, platform)
	}
	return release.install(ctx, filepath.Join(prefix, "bin"), d.binaries)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
