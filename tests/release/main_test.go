// Package release tests how driftmend is built, published and installed. The
// tests run inside the cluster's network, so no tool can reach another host.
package release

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/scenario"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

const (
	root = "../.."
	pack = "./jobs/internal/pack"
	// version is the one in the manual's commands.
	version = "1.2.3"

	hostPlatform = "linux/" + runtime.GOARCH
	hostFiles    = "driftmend_" + version + "_linux_" + runtime.GOARCH
)

var onPath = []tools.Tool{
	tools.Task, tools.GoReleaser, tools.Syft, tools.Cosign, tools.Helm4, tools.Actionlint, tools.ShellCheck,
}

func TestMain(m *testing.M) {
	scenario.Main(m, cluster.Options{Level: cluster.API, Programs: []string{pack}, Tools: append(onPath, tools.Helm3)})
}

// user has an empty home and the tools on PATH, and shares the Go caches of the tests.
type user struct {
	*scenario.Scenario
	t *testing.T
	// dir is where commands run, and bin is first on PATH.
	home, dir, bin string
	env            []string
}

func newUser(t *testing.T) *user {
	t.Helper()
	home := t.TempDir()
	u := &user{Scenario: scenario.New(t), t: t, home: home, dir: home, bin: filepath.Join(home, ".local", "bin")}
	toolDir := t.TempDir()
	for _, tool := range append(slices.Clone(onPath), tools.Kubectl) {
		require.NoError(t, os.Symlink(u.Tool(tool), filepath.Join(toolDir, filepath.Base(u.Tool(tool)))))
	}
	caches, err := exec.CommandContext(t.Context(), "go", "env", "GOCACHE", "GOMODCACHE").Output()
	require.NoError(t, err)
	buildCache, moduleCache, _ := strings.Cut(strings.TrimSpace(string(caches)), "\n")
	u.env = []string{
		"HOME=" + home, "KUBECONFIG=" + u.Cluster.Kubeconfig,
		"PATH=" + strings.Join([]string{u.bin, filepath.Join(home, "go", "bin"), toolDir, os.Getenv("PATH")}, ":"),
		"GOCACHE=" + buildCache, "GOMODCACHE=" + moduleCache, "GOPROXY=off", "CGO_ENABLED=0",
	}
	// Go's telemetry writes into the home directory from a process that can outlive the test.
	u.run("go telemetry off")
	return u
}

func (u *user) command(script string) *exec.Cmd {
	cmd := exec.CommandContext(u.t.Context(), "bash", "-ec", script)
	cmd.Dir, cmd.Env = u.dir, u.env
	return cmd
}

// try runs a script, and returns what it printed. Its error holds that too.
func (u *user) try(script string) (string, error) {
	output, err := u.command(script).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", script, err, output)
	}
	return string(output), err
}

func (u *user) run(script string) string {
	u.t.Helper()
	output, err := u.try(script)
	require.NoError(u.t, err)
	return output
}

func (u *user) setenv(variables ...string) { u.env = append(u.env, variables...) }

// install puts a script on PATH, in front of the tools.
func (u *user) install(name, script string) {
	u.t.Helper()
	require.NoError(u.t, os.CopyFS(u.bin, fstest.MapFS{name: {Data: []byte("#!/bin/sh\n" + script + "\n"), Mode: 0o755}}))
}

// skipSBOMs replaces syft, which takes seconds to start, in a test that reads no SBOM.
func (u *user) skipSBOMs() {
	u.t.Helper()
	u.install("syft", `for arg; do case $arg in --output=*) echo {} >"${arg##*=}";; esac; done`)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}

// manual returns the first commands of the pages on installing and releasing that contain text.
func manual(t *testing.T, text string) string {
	t.Helper()
	shellBlock := regexp.MustCompile("(?s)```sh\n(.*?)```")
	pages := read(t, root, "docs/start.md") + read(t, root, "docs/install.md") +
		read(t, root, "docs/contributing/releasing.md")
	for _, block := range shellBlock.FindAllStringSubmatch(pages, -1) {
		if strings.Contains(block[1], text) {
			return block[1]
		}
	}
	require.FailNow(t, "the manual has no command with "+text)
	return ""
}

// repository commits copies of some of this repository's files to a new one, which has no tag and no remote.
func (u *user) repository(extra fstest.MapFS, paths ...string) string {
	u.t.Helper()
	dir := u.t.TempDir()
	require.NoError(u.t, os.CopyFS(dir, extra))
	for _, path := range paths {
		info, err := os.Stat(filepath.Join(root, path))
		require.NoError(u.t, err)
		if info.IsDir() {
			require.NoError(u.t, os.CopyFS(filepath.Join(dir, path), os.DirFS(filepath.Join(root, path))))
		} else {
			require.NoError(u.t, os.WriteFile(filepath.Join(dir, path), []byte(read(u.t, root, path)), 0o644))
		}
	}
	u.run(fmt.Sprintf("cd %q; git init -q; git add .; "+
		"git -c user.name=user -c user.email=user@example.com commit -qm Start", dir))
	return dir
}

// enterSmallCheckout moves to a checkout with the real tasks and chart, and a
// program that only prints its version. The real one takes minutes to compile for a release.
func (u *user) enterSmallCheckout() {
	u.t.Helper()
	const (
		cliSource  = "package cli\nvar version string\nfunc Main() { println(version) }\n"
		mainSource = `package main
import "github.com/driftmend/driftmend/runner/internal/cli"
func main() { cli.Main() }
`
	)
	u.dir = u.repository(fstest.MapFS{
		"README.md":                      {Data: []byte("GoReleaser would pack this by default.\n")},
		"runner/internal/cli/version.go": {Data: []byte(cliSource)},
		"runner/cmd/driftmend/main.go":   {Data: []byte(mainSource)},
	}, "go.mod", "go.sum", ".gitignore", ".goreleaser.yaml", "Taskfile.yml", "charts", pack)
	u.setenv("PLATFORMS=" + hostPlatform)
}
