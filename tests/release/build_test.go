package release

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

const (
	chartFile = "driftmend-" + version + ".tgz"
	imageFile = "driftmend_" + version + "_image.tar"
	krewFile  = "driftmend_" + version + "_krew.yaml"
)

// readSBOM returns the version of each package in the SBOM of one platform.
func readSBOM(t *testing.T, dist, platformFiles string) map[string]string {
	t.Helper()
	var sbom struct {
		Packages []struct{ Name, VersionInfo string }
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, dist, platformFiles+".sbom.json")), &sbom))
	versions := map[string]string{}
	for _, p := range sbom.Packages {
		versions[p.Name] = p.VersionInfo
	}
	return versions
}

type krewPlatform struct{ URI, SHA256, Bin string }

func readKrew(t *testing.T, dist string) []krewPlatform {
	t.Helper()
	var manifest struct {
		Spec struct {
			Version   string
			Platforms []krewPlatform
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, dist, krewFile)), &manifest))
	assert.Equal(t, "v"+version, manifest.Spec.Version)
	return manifest.Spec.Platforms
}

func sum(t *testing.T, path ...string) string {
	t.Helper()
	return fmt.Sprintf("%x", sha256.Sum256([]byte(read(t, path...))))
}

func TestReleaseWritesItsFilesBesideTheImage(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.enterSmallCheckout()
	dist := filepath.Join(u.dir, "dist")
	const windowsFiles = "driftmend_" + version + "_windows_amd64"

	u.run("task image VERSION=" + version)
	u.setenv("PLATFORMS=windows/amd64,"+hostPlatform, "GITHUB_TOKEN=unused", "GITLAB_TOKEN=unused")
	u.run(manual(t, "task release"))

	checksummed := []string{
		chartFile, hostFiles + ".tar.gz", hostFiles + ".sbom.json", windowsFiles + ".zip", windowsFiles + ".sbom.json",
	}
	assert.ElementsMatch(t, append(checksummed, "checksums.txt", krewFile, imageFile), strings.Fields(u.run("ls -A dist")))
	checked := u.run("cd dist; sha256sum --check checksums.txt")
	assert.ElementsMatch(t, checksummed, strings.Fields(strings.ReplaceAll(checked, ": OK", "")))
	assert.Empty(t, u.run("git status --porcelain"))
	assert.ElementsMatch(t, []krewPlatform{
		{hostFiles + ".tar.gz", sum(t, dist, hostFiles+".tar.gz"), "driftmend"},
		{windowsFiles + ".zip", sum(t, dist, windowsFiles+".zip"), "driftmend.exe"},
	}, readKrew(t, dist))

	windows, err := zip.OpenReader(filepath.Join(dist, windowsFiles+".zip"))
	require.NoError(t, err)
	require.Len(t, windows.File, 1)
	assert.Equal(t, "driftmend.exe", windows.File[0].Name)
	require.NoError(t, windows.Close())
	assert.Equal(t, runtime.Version(), readSBOM(t, dist, windowsFiles)["stdlib"])

	assert.Equal(t, "driftmend\n"+version+"\n", u.run("tar -xvzf dist/"+hostFiles+".tar.gz; ./driftmend"))
	assert.Contains(t, read(t, dist, hostFiles+".sbom.json"), sum(t, u.dir, "driftmend"))
	image, err := tarball.ImageFromPath(filepath.Join(dist, imageFile), nil)
	require.NoError(t, err)
	compare := u.command("tar -xO driftmend | cmp - driftmend")
	compare.Stdin = mutate.Extract(image)
	assert.NoError(t, compare.Run(), "the SBOM describes the image only if that holds the archive's binary")
}

func TestTwoCheckoutsGiveTheSameRelease(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.skipSBOMs()
	u.enterSmallCheckout()
	release := fmt.Sprintf("%q release -version %s -platforms %s", u.Cluster.Program(pack), version, hostPlatform)
	release = "echo terms >LICENSE; " + release
	u.run(release)
	first := u.dir
	assert.Equal(t, "terms\n", u.run("tar -xOzf dist/"+hostFiles+".tar.gz LICENSE"))

	u.enterSmallCheckout()
	u.NextSecond()
	u.run("find charts -type f -exec touch -d 2001-02-03 {} +; touch charts/driftmend/.values.yaml.swp")
	u.run("umask 077; export TZ=Asia/Tokyo GOAMD64=v2 GOFLAGS=-tags=someone-elses; " + release)

	for _, name := range []string{hostFiles + ".tar.gz", chartFile, krewFile} {
		assert.Equal(t, sum(t, first, "dist", name), sum(t, u.dir, "dist", name), name)
	}
}

func TestFailedReleaseWritesNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.enterSmallCheckout()
	u.run("echo 'func Main() {}' >>runner/internal/cli/version.go")

	for variable, want := range map[string]string{
		"VERSION=v1.2.3":      `the version "v1.2.3" is not of the form 1.2.3`,
		"PLATFORMS=linux/z80": "cannot compile for linux/z80",
		"VERSION=" + version:  "Main redeclared",
	} {
		_, err := u.try("task release " + variable)
		assert.ErrorContains(t, err, want)
		assert.NoDirExists(t, filepath.Join(u.dir, "dist"))
	}
}
