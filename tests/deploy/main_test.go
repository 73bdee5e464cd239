// Package deploy tests driftmend as it ships: the image, the chart and the ready
// manifests.
package deploy

// Here and not in jobs, because go generate takes packages in order of name, and
// the config's schema, which runner generates, must come first.
//go:generate go run ../../jobs/internal/generate -root ../..

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/scenario"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

const (
	root     = "../.."
	chart    = root + "/charts/driftmend"
	pack     = "./jobs/internal/pack"
	generate = "./jobs/internal/generate"
	// docsRepository stands for the user's own registry in the manual.
	docsRepository = "registry.example.com/driftmend"
)

var helms = []tools.Tool{tools.Helm3, tools.Helm4}

func TestMain(m *testing.M) {
	scenario.Main(m, cluster.Options{
		Level: cluster.Node, AdmissionPolicies: true,
		Programs: []string{scenario.Driftmend, pack, generate},
		Tools:    append(helms, tools.Promtool),
	})
}

// site is a scenario in which driftmend gets installed. Its state namespace is
// the namespace of the release.
type site struct {
	*scenario.Scenario
	t *testing.T
}

func newSite(t *testing.T) site {
	t.Helper()
	return site{scenario.New(t), t}
}

var imageLoaded struct {
	sync.Once
	err error
}

// newSiteWithImage has the node hold the image, and holds the release's pods to
// restricted Pod Security.
func newSiteWithImage(t *testing.T) site {
	t.Helper()
	s := site{scenario.NewWithPods(t), t}
	imageLoaded.Do(func() { imageLoaded.err = s.loadImage() })
	require.NoError(t, imageLoaded.err)
	s.kubectl("label", "namespace", s.StateNamespace, "pod-security.kubernetes.io/enforce=restricted")
	return s
}

// packImage builds for this machine alone, and from the cache that the tests share.
func (s site) packImage() (dir string, err error) {
	dir = s.t.TempDir()
	cmd := exec.CommandContext(s.t.Context(), s.Cluster.Program(pack),
		"image", "-dir", dir, "-trimpath=false", "-platforms=linux/"+runtime.GOARCH)
	cmd.Dir = root
	_, err = output(cmd)
	return dir, err
}

// loadImage loads the archive as it is, and again under the manual's name.
func (s site) loadImage() error {
	dir, err := s.packImage()
	if err != nil {
		return err
	}
	paths, err := filepath.Glob(filepath.Join(dir, "driftmend_*_image.tar"))
	if err != nil || len(paths) != 1 {
		return errors.Join(err, fmt.Errorf("expected one archive, found %v", paths))
	}
	archive, err := os.ReadFile(paths[0])
	if err != nil {
		return err
	}
	if len(archive) > 15e6 {
		return fmt.Errorf("the compressed image has %d bytes, and the promise is under 15 MB", len(archive))
	}
	image, imageErr := tarball.ImageFromPath(paths[0], nil)
	tag, tagErr := name.NewTag(docsRepository + ":" + strings.Split(filepath.Base(paths[0]), "_")[1])
	if err := errors.Join(imageErr, tagErr); err != nil {
		return err
	}
	var renamed bytes.Buffer
	if err := tarball.Write(tag, image, &renamed); err != nil {
		return err
	}
	return errors.Join(
		s.Cluster.ImportImage(s.t.Context(), bytes.NewReader(archive)),
		s.Cluster.ImportImage(s.t.Context(), &renamed),
	)
}

// output runs cmd. Its error holds all that cmd printed.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s%s", cmd, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func (s site) must(cmd *exec.Cmd) string {
	s.t.Helper()
	stdout, err := output(cmd)
	require.NoError(s.t, err)
	return stdout
}

func (s site) kubectl(args ...string) string {
	s.t.Helper()
	return s.must(s.Command(s.Tool(tools.Kubectl), args...))
}

// file writes a file that lasts as long as the test.
func (s site) file(name, content string) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), name)
	require.NoError(s.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}
