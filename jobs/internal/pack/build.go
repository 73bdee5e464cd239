package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

const (
	mainPackage     = "./runner/cmd/driftmend"
	versionVariable = "github.com/driftmend/driftmend/runner/internal/cli.version"
)

// build is what every command is given.
type build struct {
	root, dir string
	version   string
	platforms platforms
	trimpath  bool
	// downloadURL is where the archives will be served, for the krew manifest. It may be empty.
	downloadURL string
	report      io.Writer
}

type platform struct{ os, arch string }

func (p platform) String() string { return p.os + "/" + p.arch }

func (p platform) env() []string { return []string{"GOOS=" + p.os, "GOARCH=" + p.arch} }

type platforms []platform

func (list *platforms) String() string {
	var names []string
	for _, p := range *list {
		names = append(names, p.String())
	}
	return strings.Join(names, ",")
}

// Set keeps the default when text is empty, so that a task can pass an unset variable.
func (list *platforms) Set(text string) error {
	if text == "" {
		return nil
	}
	*list = nil
	for name := range strings.SplitSeq(text, ",") {
		system, arch, _ := strings.Cut(name, "/")
		if system == "" || arch == "" {
			return fmt.Errorf("%q is not of the form OS/ARCH", name)
		}
		if p := (platform{system, arch}); !slices.Contains(*list, p) {
			*list = append(*list, p)
		}
	}
	return nil
}

// checkPlatforms finds a mistyped platform before minutes are spent on compiling the others.
func (b build) checkPlatforms(ctx context.Context) error {
	for _, p := range b.platforms {
		if _, err := b.execute(ctx, p.env(), "go", "build", "-n", "unsafe"); err != nil {
			return fmt.Errorf("cannot compile for %s (go tool dist list names the platforms): %w", p, err)
		}
	}
	return nil
}

// execute runs a program in the repository's root, and returns all that it printed.
func (b build) execute(ctx context.Context, env []string, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = b.root
	// The builder's own Go settings must not decide where the binary can run.
	portable := []string{"CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0", "GOFLAGS=-mod=readonly", "GOWORK=off"}
	cmd.Env = slices.Concat(os.Environ(), portable, env)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", program, args[0], err, bytes.TrimSpace(output))
	}
	return string(output), nil
}

// compile returns the static binary for a platform.
func (b build) compile(ctx context.Context, p platform) (binary []byte, err error) {
	dir, err := os.MkdirTemp("", "driftmend-pack")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	path := filepath.Join(dir, "driftmend")
	_, err = b.execute(ctx, p.env(), "go", "build", "-o", path, "-buildvcs=false",
		"-trimpath="+strconv.FormatBool(b.trimpath), "-ldflags=-s -w -X "+versionVariable+"="+b.version, mainPackage)
	if err != nil {
		return nil, fmt.Errorf("compile for %s: %w", p, err)
	}
	return os.ReadFile(path)
}

// save writes finished files, so that a failed build leaves none behind.
func (b build) save(files ...file) error {
	if err := os.MkdirAll(b.dir, 0o755); err != nil {
		return err
	}
	for _, f := range files {
		path := filepath.Join(b.dir, f.name)
		if err := os.WriteFile(path, f.content, 0o644); err != nil {
			return err
		}
		if err := b.say(path, int64(len(f.content))); err != nil {
			return err
		}
	}
	return nil
}

func (b build) say(what string, size int64) error {
	_, err := fmt.Fprintf(b.report, "%5.1f MB  %s\n", float64(size)/1e6, what)
	return err
}
