package release

import (
	"fmt"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

// heals breaks a webhook's CA bundle, and has the installed command restore it.
func (u *user) heals(command string) {
	u.t.Helper()
	service, ca := u.Service("policy"), pki.NewCA("policy")
	leaf := ca.Issue(service.DNSNames())
	u.Secret("tls", objects.TLSData(leaf))
	u.LocalBackend(service.Name, leaf)
	webhook := objects.ValidatingWebhook(service, pki.NewCA("stale").PEM())
	u.Create(webhook)
	config := fmt.Sprintf("{audit: false, revisions: {enabled: false}, "+
		"caBundles: [{target: validatingwebhookconfiguration/%s, secret: %s/tls}]}", webhook.Name, u.Namespace)

	fix := fmt.Sprintf("%s fix --config - --state-namespace %s <<<'%s'", command, u.StateNamespace, config)
	assert.Contains(u.t, u.run(fix), "1 fixed")

	assert.Contains(u.t, string(u.CABundle(webhook)), string(ca.PEM()))
	require.Len(u.t, webhook.ManagedFields, 2)
	managers := []string{webhook.ManagedFields[0].Manager, webhook.ManagedFields[1].Manager}
	assert.ElementsMatch(u.t, []string{"scenario", "driftmend"}, managers,
		"Flux would undo a manager called kubectl-driftmend")
}

func TestBinaryFromTheArchiveHealsAsAKubectlPlugin(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	dist := filepath.Join(u.home, "dist")
	// Without -trimpath, the build shares its cache with the programs of the tests.
	u.dir = root
	u.run(fmt.Sprintf("%q release -dir %q -version %s -platforms %s -trimpath=false",
		u.Cluster.Program(pack), dist, version, hostPlatform))
	u.dir = u.home

	u.run(manual(t, "sha256sum"))
	assert.Contains(t, u.run(manual(t, "kubectl-driftmend")), "driftmend "+version)
	u.heals("kubectl driftmend")

	sbom := readSBOM(t, dist, hostFiles)
	assert.Contains(t, sbom, "k8s.io/client-go")
	assert.Equal(t, runtime.Version(), sbom["stdlib"])
	for _, helm := range []tools.Tool{tools.Helm3, tools.Helm4} {
		rendered := u.run(fmt.Sprintf("%q template dist/driftmend-%s.tgz", u.Tool(helm), version))
		assert.Contains(t, rendered, `image: "localhost/driftmend:`+version+`"`)
	}
}

func TestBinaryInstalledFromAGitURLHeals(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	// A clone of this checkout would lack the changes that are not yet committed.
	u.setenv("GIT_URL=file://" + u.repository(nil, "go.mod", "go.sum", ".gitignore", "checks", "runner"))

	u.run(manual(t, "git clone"))
	u.run("rm -rf driftmend")

	u.heals("~/go/bin/driftmend")
}
