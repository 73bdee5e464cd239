// Package clusters holds the scenarios in which one command works on several clusters,
// or with the config that is installed in one. go test -update rewrites the golden files.
package clusters

import (
	"encoding/json"
	"net"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/goldenfile"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

const noWaits = "audit: false\nrestarts: {settle: 0s, soak: 0s}"

func TestMain(m *testing.M) {
	scenario.Main(m, cluster.Options{
		Level:    cluster.ControlPlane,
		Others:   1,
		Programs: []string{scenario.Driftmend},
		Tools:    []tools.Tool{tools.Helm4},
	})
}

// twoClusters returns one scenario in each cluster, with namespaces of the same names.
func twoClusters(t *testing.T) (east, west *scenario.Scenario) {
	t.Helper()
	east = scenario.New(t)
	return east, east.On(east.Cluster.Others[0])
}

// contexts is a kubeconfig, by the names of its contexts.
type contexts map[string]*rest.Config

// operator is the test's own superuser, whose requests a Result holds for the first cluster.
func operator(s *scenario.Scenario) cluster.User { return cluster.Superuser(s.Namespace + "-operator") }

func access(s *scenario.Scenario) *rest.Config { return s.Cluster.ConfigFor(operator(s)) }

// options writes the kubeconfig, which has no current context.
func (c contexts) options(t *testing.T, s *scenario.Scenario) scenario.RunOptions {
	t.Helper()
	kubeconfig := clientcmdapi.NewConfig()
	for name, config := range c {
		kubeconfig.Clusters[name] = &clientcmdapi.Cluster{Server: config.Host, CertificateAuthorityData: config.CAData}
		kubeconfig.AuthInfos[name] = &clientcmdapi.AuthInfo{
			ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Exec: config.ExecProvider,
		}
		kubeconfig.Contexts[name] = &clientcmdapi.Context{Cluster: name, AuthInfo: name}
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*kubeconfig, path))
	return scenario.RunOptions{User: operator(s), Kubeconfig: path}
}

// hanging returns the way to a server that lets a client connect, and never answers.
func hanging(t *testing.T, s *scenario.Scenario) *rest.Config {
	t.Helper()
	listener, err := net.Listen("tcp", s.Cluster.NewAddress().String()+":6443")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, listener.Close()) })
	return &rest.Config{Host: "http://" + listener.Addr().String()}
}

// switchedOff returns the way to an address that refuses connections.
func switchedOff(s *scenario.Scenario) *rest.Config {
	return &rest.Config{Host: "https://" + s.Cluster.NewAddress().String() + ":6443"}
}

// deployReader runs a hollow Deployment that has opted in, and reads the Secret db.
func deployReader(s *scenario.Scenario) *appsv1.Deployment {
	s.Secret("db", objects.Data{"PASSWORD": "first"})
	optIn := objects.Annotated("driftmend.io/revisions", "true")
	return s.Deploy("web", objects.Hollow(), optIn, objects.EnvFromSecret("db"))
}

func rotate(s *scenario.Scenario) {
	s.NextSecond()
	s.UpdateSecret("db", objects.Data{"PASSWORD": "second"})
}

// crashWhenRolled has the pods crash that driftmend rolls for the Secret db.
func crashWhenRolled(s *scenario.Scenario) {
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if pod.Labels["revision.driftmend.io/secret-db"] != "" {
			return hollow.CrashLooping
		}
		return hollow.Ready
	})
}

// webhook makes one with the right bundle or an empty one, and returns the config that lists it.
func webhook(s *scenario.Scenario, healthy bool) (holder objects.Object, config string) {
	ca, service := pki.NewCA("policy-ca"), s.Service("policy")
	leaf := ca.Issue(service.DNSNames())
	s.Secret("tls", objects.TLSData(leaf))
	s.LocalBackend("policy", leaf)
	holder = objects.ValidatingWebhook(service, nil)
	if healthy {
		holder = objects.ValidatingWebhook(service, ca.PEM())
	}
	s.Create(holder)
	return holder, s.Config("audit: false\nrevisions: {enabled: false}\n"+
		"caBundles: [{target: validatingwebhookconfiguration/%s, secret: $NS/tls}]", holder.GetName())
}

// report is the JSON of many clusters. It is declared here, so that a change to the format breaks the tests.
type report struct {
	Version               string
	StartedAt, FinishedAt time.Time
	Clusters              []clusterReport
	Findings              []finding
}

type clusterReport struct {
	Name, SameAs          string
	ExitCode              int
	StartedAt, FinishedAt time.Time
	Ledger                struct {
		Namespace string
		New       bool
	}
}

type finding struct {
	Cluster string
	scenario.Finding
}

func parse(t *testing.T, result scenario.Result) (parsed report) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &parsed), result.Stdout)
	return parsed
}

// verdicts returns those of each cluster, as in "fixed/EmptyBundle".
func (r report) verdicts() map[string][]string {
	all := map[string][]string{}
	for _, f := range r.Findings {
		all[f.Cluster] = append(all[f.Cluster], f.Verdict())
	}
	return all
}

func (r report) cluster(name string) clusterReport {
	return r.Clusters[slices.IndexFunc(r.Clusters, func(c clusterReport) bool { return c.Name == name })]
}

// variable is what differs from one run to the next, and what stands for it.
var variable = []goldenfile.Mask{
	goldenfile.Replace(`\d{4}-\d\d-\d\d(T[\d:.]+Z)?`, "<time>"),
	goldenfile.Replace(`TOOK +`, "TOOK  "),
	goldenfile.Replace(`\b\d+\.\ds +`, "0.0s  "),
	goldenfile.Replace(`-[b-z2-9]{4,10}-[b-df-hj-np-tv-xz2-9]{5}\b`, "-<pod>"),
	goldenfile.Replace(`\b10\.9\d\.\d+\.\d+`, "<address>"),
	goldenfile.Replace(`\b[0-9a-f]{12,64}\b`, "<fingerprint>"),
	// Kubernetes 1.33 and 1.34 have different words for a backend that is no pod.
	goldenfile.Replace(`services \\?"policy\\?" not found|no endpoints available for service \\?"[^"]*"`, "<no pod>"),
}

func golden(t *testing.T, name, printed string) {
	t.Helper()
	goldenfile.Assert(t, name, printed, variable...)
}
