package trust

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/faulty"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestAGatewayThatPassesOnlyOneKindOfStream(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.Secret("tls", objects.TLSData(pki.NewCA("ca").Issue(s.Service("api").DNSNames())))
	deployment := s.PodBackend("api", objects.Serving("tls"))
	webhook := objects.ValidatingWebhook(s.Service("api"), pki.NewCA("wrong").PEM())
	s.Create(webhook)
	config := s.Config("sidecars: [{workload: $NS/deployment/api, container: app, " +
		"expect: [{exec: [echo, alive], matches: alive}]}]")

	for _, refused := range []string{"spdy", "websocket"} {
		gateway := s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if strings.HasPrefix(strings.ToLower(r.Header.Get("Upgrade")), refused) {
				http.Error(w, "upgrade not allowed", http.StatusForbidden)
				return
			}
			faulty.Pass(w, r, server)
		})

		check := s.RunWith(gateway, config, "check", "--dial", "port-forward")

		check.Expect(caBundle, webhook, "drifted/UnknownAuthority")
		check.Expect("sidecar", deployment, "ok/Healthy")
	}
}

func TestACredentialPluginThatFailsIsRunOnce(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	dir := t.TempDir()
	starts, path := filepath.Join(dir, "starts"), filepath.Join(dir, "kubeconfig")
	server := s.Cluster.ConfigFor(cluster.Superuser("plugin"))
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"c": {Server: server.Host, CertificateAuthorityData: server.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"u": {Exec: &clientcmdapi.ExecConfig{
			APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
			Command: "/bin/sh", Args: []string{"-c", `echo started >>"$0"; echo "the session has expired" >&2; exit 7`, starts},
		}}},
		Contexts: map[string]*clientcmdapi.Context{"c": {Cluster: "c", AuthInfo: "u"}}, CurrentContext: "c",
	}, path))

	check := s.RunWith(scenario.RunOptions{Kubeconfig: path}, "", "check").Exits(3)

	started, err := os.ReadFile(starts)
	require.NoError(t, err)
	assert.Equal(t, "started\n", string(started))
	assert.Contains(t, check.Stderr, "the session has expired")
	require.NotEmpty(t, check.Report.Findings)
	for _, finding := range check.Report.Findings {
		assert.Contains(t, finding.Message, "credential plugin failed")
		assert.Contains(t, finding.Message, "exit code 7")
		assert.Contains(t, finding.Hint, "log in again")
	}
}
