// Package cli holds the scenarios about what an operator types and reads.
// go test -update writes what the commands print into testdata and docs/output.svg.
package cli

import (
	"errors"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/goldenfile"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestMain(m *testing.M) {
	scenario.Main(m, cluster.Options{Level: cluster.Node, Programs: []string{scenario.Driftmend}})
}

// variable is what differs from one cluster to the next, and what stands for it.
var variable = []goldenfile.Mask{
	goldenfile.Replace(`\d{4}-\d\d-\d\d(T[\d:.]+(Z|[-+][\d:]+))?`, "<time>"),
	goldenfile.Replace(`-[b-z2-9]{4,10}-[b-df-hj-np-tv-xz2-9]{5}\b`, "-<pod>"),
	goldenfile.Replace(`\d+ skipped \(`, "<count> skipped ("),
	goldenfile.Replace(`\b10\.9\d\.\d+\.\d+`, "<address>"),
	goldenfile.Replace(`\b[0-9a-f]{12,64}\b`, "<fingerprint>"),
	goldenfile.Replace(`(revision\.driftmend\.io/\S+ )"\d+"`, `$1"<version>"`),
}

func golden(t *testing.T, name, printed string) {
	t.Helper()
	goldenfile.Assert(t, name, printed, variable...)
}

const columns = 116

// onTerminal runs driftmend as a person does, and returns all that reached the screen.
func onTerminal(t *testing.T, s *scenario.Scenario, env []string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), s.Cluster.Program(scenario.Driftmend), args...)
	command.Env = []string{"KUBECONFIG=" + s.Cluster.Kubeconfig, "DRIFTMEND_STATE_NAMESPACE=" + s.StateNamespace}
	command.Env = append(command.Env, env...)
	terminal, err := pty.StartWithSize(command, &pty.Winsize{Cols: columns, Rows: 50})
	require.NoError(t, err)
	screen, err := io.ReadAll(terminal)
	// This is how Linux says that the other end has closed.
	require.ErrorIs(t, err, syscall.EIO)
	if err := command.Wait(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	require.NoError(t, terminal.Close())
	return strings.ReplaceAll(string(screen), "\r\n", "\n")
}

// brokenAPI makes an aggregated API with a corrupt bundle, and the config that heals it.
func brokenAPI(s *scenario.Scenario) (api objects.Object, config string) {
	service := s.Service("api")
	leaf := pki.NewCA("api-ca").Issue(service.DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	s.LocalBackend("api", leaf)
	api = objects.APIService(service, []byte("garbage"))
	s.Create(api)
	return api, s.Config("audit: false\nrevisions: {enabled: false}\n"+
		"caBundles: [{target: apiservice/%s, secret: $NS/tls}]", api.GetName())
}
