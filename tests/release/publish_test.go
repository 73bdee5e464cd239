package release

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/driftmend/driftmend/tests/internal/tools"
)

const registryUser, registryPassword = "publisher", "token-of-the-run"

// localRegistry asks for a password, and counts the requests that write.
type localRegistry struct {
	host   string
	writes atomic.Int64
}

// startRegistry also starts a proxy, which fails the test if a tool asks for any other host.
func (u *user) startRegistry() *localRegistry {
	local := &localRegistry{}
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, password, _ := r.BasicAuth(); name != registryUser || password != registryPassword {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			local.writes.Add(1)
		}
		store.ServeHTTP(w, r)
	}))
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		u.t.Errorf("a tool asked for %s", r.Host)
		w.WriteHeader(http.StatusForbidden)
	}))
	u.t.Cleanup(server.Close)
	u.t.Cleanup(proxy.Close)
	u.setenv("HTTPS_PROXY="+proxy.URL, "HTTP_PROXY="+proxy.URL, "COSIGN_PASSWORD=secret")
	local.host = server.Listener.Addr().String()
	return local
}

func (u *user) logIn(r *localRegistry) {
	u.t.Helper()
	u.run("cosign login " + r.host + " --username " + registryUser + " --password " + registryPassword)
}

// step returns the script of a step that publishes a tag.
func step(t *testing.T, name string) string {
	t.Helper()
	var workflow struct {
		Jobs map[string]struct {
			Steps []struct{ Name, Run string }
		}
	}
	require.NoError(t, yaml.Unmarshal([]byte(read(t, root, ".github/workflows/release.yml")), &workflow))
	for _, step := range workflow.Jobs["publish"].Steps {
		if step.Name == name {
			return step.Run
		}
	}
	require.FailNow(t, "the release workflow has no step called "+name)
	return ""
}

func TestWorkflowsPassActionlint(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	// actionlint checks the scripts too, because shellcheck is on PATH.
	u.dir = u.repository(nil, ".github", ".ci")
	u.run("actionlint; shellcheck .ci/run")
}

func TestWorkflowPublishesATag(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.enterSmallCheckout()
	r, dist := u.startRegistry(), filepath.Join(u.dir, "dist")
	repository := r.host + "/platform/driftmend"
	u.install("gh", `echo "$@"`)
	u.run("cosign generate-key-pair")
	u.setenv("REGISTRY="+r.host, "SIGN_WITH=cosign.key", "GITHUB_ACTOR="+registryUser, "GH_TOKEN="+registryPassword,
		"GITHUB_SERVER_URL=https://git.example.com", "GITHUB_REPOSITORY=Platform/Driftmend", "GITHUB_REF_NAME=v"+version)

	u.run(step(t, "Log in to the registry"))
	u.run(step(t, "Build, push and sign"))
	created := strings.Fields(u.run(step(t, "Create the release")))

	assert.ElementsMatch(t, []string{
		"release", "create", "v" + version, "--repo", "Platform/Driftmend",
		"--verify-tag", "--generate-notes", "--prerelease=false",
		"dist/" + hostFiles + ".tar.gz", "dist/" + hostFiles + ".sbom.json", "dist/" + chartFile,
		"dist/checksums.txt", "dist/checksums.txt.sigstore.json", "dist/" + krewFile, "dist/" + krewFile + ".sigstore.json",
	}, created)
	assert.Contains(t, u.run("GITHUB_REF_NAME=v1.2.3-rc.1; "+step(t, "Create the release")), "--prerelease=true")
	const downloads = "https://git.example.com/Platform/Driftmend/releases/download/v" + version
	assert.Equal(t, downloads+"/"+hostFiles+".tar.gz", readKrew(t, dist)[0].URI)

	u.run(strings.ReplaceAll(manual(t, "verify-blob"), "registry.example.com/driftmend", repository))
	u.run("cosign verify-blob --key cosign.pub --insecure-ignore-tlog " +
		"--bundle dist/" + krewFile + ".sigstore.json dist/" + krewFile)
	tag, err := name.NewTag(repository + ":" + version)
	require.NoError(t, err)
	index, err := remote.Index(tag, remote.WithAuth(&authn.Basic{Username: registryUser, Password: registryPassword}))
	require.NoError(t, err)
	platforms, err := index.IndexManifest()
	require.NoError(t, err)
	require.Len(t, platforms.Manifests, 1)
	platformImage := repository + "@" + platforms.Manifests[0].Digest.String()
	u.run("cosign verify --key cosign.pub --insecure-ignore-tlog " + platformImage)

	u.run("helm pull --plain-http --version " + version + " oci://" + repository + "/charts/driftmend")
	u.run("cmp " + chartFile + " dist/" + chartFile)
	assert.Contains(t, u.run("helm template "+chartFile), `image: "`+repository+":"+version+`"`)

	u.run("cosign generate-key-pair --output-key-prefix other")
	_, err = u.try("cosign verify --key other.pub --insecure-ignore-tlog " + repository + ":" + version)
	assert.Error(t, err, "another key must not verify the image")
}

func TestWrongKeyPublishesNothingAndTheRightOneThenDoes(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.skipSBOMs()
	u.enterSmallCheckout()
	r := u.startRegistry()
	u.logIn(r)
	local := strings.NewReplacer("registry.example.com", r.host)

	_, err := u.try(local.Replace("task publish PUSH=registry.example.com/driftmend SIGN_WITH=missing.key"))
	assert.ErrorContains(t, err, "missing.key: no such file")
	assert.NoDirExists(t, filepath.Join(u.dir, "dist"))
	assert.Zero(t, r.writes.Load())

	u.run(local.Replace(manual(t, "task publish")))
	assert.Positive(t, r.writes.Load())
	assert.NotContains(t, u.run("git status --porcelain"), "cosign.key", "git must ignore the private key")
}

// Keyless signing needs Sigstore's servers, so a stand-in for cosign records the calls.
func TestKeylessSigningUsesThePublicLog(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.skipSBOMs()
	u.enterSmallCheckout()
	r := u.startRegistry()
	u.logIn(r)
	u.install("cosign", `echo "$@" >>~/calls; if [ "$3" = --bundle ]; then touch "$4"; fi`)

	u.run("task publish SIGN_WITH=keyless PUSH=" + r.host + "/driftmend")

	const calls = `\A(sign-blob --yes --bundle \S+ \S+\n){2}` +
		`sign --yes --recursive \S+/driftmend@sha256:\w+\n` +
		`sign --yes \S+/charts/driftmend@sha256:\w+\n\z`
	assert.Regexp(t, calls, read(t, u.home, "calls"))
	help := u.run(u.Tool(tools.Cosign) + " verify --help")
	for _, flag := range regexp.MustCompile(`--[a-z-]+`).FindAllString(manual(t, "--certificate-identity"), -1) {
		assert.Contains(t, help, flag+"=")
	}
}

func TestImageIsPushedAsTheManualSays(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.enterSmallCheckout()
	r := u.startRegistry()
	push := strings.ReplaceAll(manual(t, "task image"), "registry.example.com", r.host)

	_, err := u.try(push)
	assert.ErrorContains(t, err, "401 Unauthorized")

	u.logIn(r)
	assert.Regexp(t, r.host+`/driftmend:\S+@sha256:`, u.run(push))
}
