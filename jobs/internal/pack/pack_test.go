package main

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

const hostPlatform = "-platforms=linux/" + runtime.GOARCH

// checkout makes a repository whose program compiles in a moment. The tests in
// tests/deploy pack the real one, and tests/release runs the commands that need other tools.
func checkout(t *testing.T) string {
	t.Helper()
	root := t.TempDir()
	require.NoError(t, os.CopyFS(root, fstest.MapFS{
		"go.mod":                       {Data: []byte("module example.com/small\ngo 1.26\n")},
		"runner/cmd/driftmend/main.go": {Data: []byte("package main\nfunc main() { println() }\n")},
		"charts/driftmend/Chart.yaml":  {Data: []byte("name: driftmend\nversion: 1.0.0\nappVersion: 1.2.3\n")},
	}))
	return root
}

func pack(t *testing.T, root string, args ...string) (report string) {
	t.Helper()
	var out strings.Builder
	require.NoError(t, run(t.Context(), root, args, &out))
	return out.String()
}

func TestTwoCheckoutsGiveTheSameImage(t *testing.T) {
	var builds [2][]file
	for i := range builds {
		root, dir := checkout(t), t.TempDir()
		pack(t, root, "image", hostPlatform, "-dir", dir)
		var err error
		builds[i], err = readTree(os.DirFS(dir))
		require.NoError(t, err)
		t.Setenv("GOAMD64", "v3")
		t.Setenv("GOFLAGS", "-tags=someone-elses")
	}
	require.Len(t, builds[0], 1)
	for i, first := range builds[0] {
		assert.True(t, bytes.Equal(first.content, builds[1][i].content), "%s differs", first.name)
	}
}

func TestPushedImageIsTheArchivedOne(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	root, dir, repository := checkout(t), t.TempDir(), server.Listener.Addr().String()+"/tools/driftmend"

	pushReport := pack(t, root, "image", hostPlatform, "-push", repository)
	archiveReport := pack(t, root, "image", hostPlatform, "-dir", dir)

	tag, err := name.NewTag(repository + ":1.2.3")
	require.NoError(t, err)
	pushed, err := remote.Get(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	require.NoError(t, err)
	assert.Contains(t, pushReport, tag.String()+"@"+pushed.Digest.String())
	assert.Contains(t, archiveReport, "localhost/driftmend:1.2.3@"+pushed.Digest.String())

	pulled, err := pushed.Image()
	require.NoError(t, err)
	loaded, err := tarball.ImageFromPath(filepath.Join(dir, "driftmend_1.2.3_image.tar"), nil)
	require.NoError(t, err)
	for _, image := range []v1.Image{pulled, loaded} {
		config, err := image.ConfigFile()
		require.NoError(t, err)
		assert.Equal(t, []string{"/driftmend"}, config.Config.Entrypoint)
		assert.Equal(t, "65532:65532", config.Config.User)
		assertHoldsOneStaticBinary(t, image)
	}
}

func assertHoldsOneStaticBinary(t *testing.T, image v1.Image) {
	t.Helper()
	files := tar.NewReader(mutate.Extract(image))
	header, err := files.Next()
	require.NoError(t, err)
	assert.Equal(t, "driftmend", header.Name)
	assert.EqualValues(t, 0o755, header.Mode, "any UID can run it")
	content, err := io.ReadAll(files)
	require.NoError(t, err)
	binary, err := elf.NewFile(bytes.NewReader(content))
	require.NoError(t, err)
	assert.Nil(t, binary.Section(".interp"))
	_, err = files.Next()
	assert.ErrorIs(t, err, io.EOF)
}

func TestDockerfileAgrees(t *testing.T) {
	dockerfile, err := os.ReadFile("../../Dockerfile")
	require.NoError(t, err)
	for _, shared := range []string{mainPackage, "-X " + versionVariable + "=", "USER " + user} {
		assert.Contains(t, string(dockerfile), shared)
	}
}

// The cases with -push name a platform that has no image, so that nothing is pushed even if a check is broken.
func TestBadInputWritesNothing(t *testing.T) {
	for args, want := range map[string]string{
		"release -download-url example.com/v1":                                         "not an http or https URL",
		"publish -sign-with cosign.key":                                                "set PUSH",
		"publish -sign-with cosign.key -push driftmend -platforms darwin/arm64":        "not of the form REGISTRY/NAME",
		"publish -push a.test/driftmend -platforms darwin/arm64":                       "set SIGN_WITH",
		"publish -sign-with cosign.key -push a.test/driftmend -platforms darwin/arm64": "needs a linux platform",
		"deploy":                                           "unknown command",
		"release 1.2.3":                                    "takes no arguments",
		"release -version v1.2.3":                          "not of the form 1.2.3",
		"image -version 1.2.3+build":                       "not of the form 1.2.3",
		"image -platforms darwin/arm64":                    "an image is for linux",
		"image -platforms linux":                           "not of the form OS/ARCH",
		"release " + hostPlatform + ",linux/z80":           "compile for linux/z80",
		"image -platforms darwin/arm64 -push driftmend":    "not of the form REGISTRY/NAME",
		"image -platforms darwin/arm64 -push a.test/b/c:1": "with no tag",
	} {
		t.Run(args, func(t *testing.T) {
			dir, words := filepath.Join(t.TempDir(), "dist"), strings.Fields(args)
			err := run(t.Context(), checkout(t), append([]string{words[0], "-dir", dir}, words[1:]...), io.Discard)
			assert.ErrorContains(t, err, want)
			assert.NoDirExists(t, dir)
		})
	}
}

func TestMissingToolsAreNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	err := run(t.Context(), checkout(t), []string{"release", "-dir", t.TempDir()}, io.Discard)
	assert.ErrorContains(t, err, "not on PATH: goreleaser, syft, helm")
}

func TestPlatformsChooseTheTargetsAndTheKrewManifest(t *testing.T) {
	all := []string{"linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64", "windows_amd64"}
	for list, want := range map[string]struct {
		targets []string
		krew    bool
	}{
		"":                        {all, true},
		"linux/s390x,linux/arm64": {[]string{"linux_s390x", "linux_arm64"}, true},
		"freebsd/amd64":           {[]string{"freebsd_amd64"}, false},
	} {
		b, path := build{root: "../../.."}, filepath.Join(t.TempDir(), "config.yaml")
		require.NoError(t, b.platforms.Set(list))
		require.NoError(t, b.writeGoreleaserConfig(path, "out"))
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		var config struct {
			Builds []struct{ Targets []string }
			Krews  []any
		}
		require.NoError(t, yaml.Unmarshal(content, &config))
		require.Len(t, config.Builds, 1)
		assert.Equal(t, want.targets, config.Builds[0].Targets, list)
		assert.Equal(t, want.krew, len(config.Krews) > 0, list)
	}
}
