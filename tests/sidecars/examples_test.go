package sidecars_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/fixture/backend"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// example returns the config under a heading of docs/sidecars.md.
func example(t *testing.T, heading string) string {
	t.Helper()
	return codeBlock(t, heading, "yaml")
}

// codeBlock returns the first block in a language under a heading of docs/sidecars.md.
func codeBlock(t *testing.T, heading, language string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/sidecars.md")
	require.NoError(t, err)
	_, section, hasHeading := strings.Cut(string(page), "\n## "+heading+"\n")
	_, block, hasBlock := strings.Cut(section, "```"+language+"\n")
	require.True(t, hasHeading && hasBlock, "the manual has no %s under %q", language, heading)
	config, _, _ := strings.Cut(block, "```")
	return config
}

func TestExampleServerThatReloadsByHTTP(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web := staleProxy(s, proxy())
	pod := s.Pod(web)
	config := strings.ReplaceAll(example(t, "Example: a server that reloads by HTTP call"), "shop", s.Namespace)

	fix := s.Run(config, "fix")

	assert.Zero(t, fix.ExitCode)
	assert.Equal(t, "fixed/ConfigMismatch", fix.PartFinding(check, web, pod.Name).Verdict())
	assert.Equal(t, "upstream: new\n", loadedConfig(s, pod))
	fix.RepairsNothing()
	requireAtRest(t, s, config)
}

func TestExampleInjectedMeshProxy(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	webhook := brokenInjector(s, backend.InjectNativePath).MutatingWebhookConfiguration
	web := s.Deploy("web")
	pod := s.Pod(web)
	config := strings.NewReplacer("shop", s.Namespace, "mesh-system", s.Namespace,
		"mesh-injector", webhook.Name, "mesh-proxy", backend.SidecarName).
		Replace(example(t, "Example: an injected mesh proxy"))

	fix := s.Run(config, "fix")

	assert.Zero(t, fix.ExitCode)
	assert.Equal(t, "fixed", fix.Finding("ca-bundle", webhook).Status)
	assert.Equal(t, "fixed/SidecarMissing", fix.PartFinding(check, web, pod.Name).Verdict())
	assert.Len(t, evictions(fix), 1)
	assert.True(t, hasSidecar(s.Pod(web)))
	requireAtRest(t, s, config)
}
