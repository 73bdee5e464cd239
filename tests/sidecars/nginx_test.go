package sidecars_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/driftmend/driftmend/tests/internal/images"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/scenario"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

const nginxHost = "web.example.com"

var (
	optedIn = objects.Annotated("driftmend.io/revisions", "true")

	nginxImport    sync.Once
	errNginxImport error
)

const nginxExample = "Example: reloading nginx in place"

// nginxSite is Deployment web, set up as docs/sidecars.md says.
type nginxSite struct {
	*scenario.Scenario
	t   *testing.T
	ca  *pki.Cert
	web *appsv1.Deployment
	pod *corev1.Pod
	// recipe is driftmend's config.
	recipe string
}

func newNginxSite(t *testing.T, tweaks ...objects.Tweak) nginxSite {
	s := nginxSite{Scenario: scenario.NewWithPods(t), t: t, ca: pki.NewCA("web-ca")}
	binary := s.Tool(tools.Nginx)
	nginxImport.Do(func() { errNginxImport = s.Cluster.ImportNginx(t.Context(), binary) })
	require.NoError(t, errNginxImport)

	s.ConfigMap("nginx", s.files(`return 200 "hello";`))
	s.Secret("nginx-tls", objects.TLSData(s.ca.Issue([]string{nginxHost})))
	// The pods must be newer than their sources, or revision would suspect them.
	s.NextSecond()
	s.web = s.Deploy("web", append([]objects.Tweak{func(w *objects.Workload) {
		listening := corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(8443)}}
		w.Template.Spec.Containers = []corev1.Container{
			{Name: "nginx", Image: images.Nginx, ReadinessProbe: &corev1.Probe{ProbeHandler: listening, PeriodSeconds: 1}},
		}
	}, objects.MountConfigMap("nginx", "/etc/nginx"), objects.MountSecret("nginx-tls", "/etc/tls")}, tweaks...)...)
	s.pod = s.Pod(s.web)
	s.recipe = strings.ReplaceAll(example(t, nginxExample), "shop", s.Namespace) + "audit: false\n" + quickRestarts
	return s
}

// files returns the manual's config with another directive in its location, and the digest that the manual's
// command makes.
func (s nginxSite) files(directive string) objects.Data {
	conf := strings.Replace(codeBlock(s.t, nginxExample, "nginx"), `return 200 "hello";`, directive, 1)
	command := exec.CommandContext(s.t.Context(), "sh", "-c", codeBlock(s.t, nginxExample, "sh"))
	command.Dir = s.t.TempDir()
	require.NoError(s.t, os.WriteFile(filepath.Join(command.Dir, "nginx.conf"), []byte(conf), 0o600))
	require.NoError(s.t, command.Run())
	digest, err := os.ReadFile(filepath.Join(command.Dir, "digest.conf"))
	require.NoError(s.t, err)
	return objects.Data{"nginx.conf": conf, "digest.conf": string(digest)}
}

// configure changes the ConfigMap, and waits until the pod has the file.
func (s nginxSite) configure(directive string) {
	s.NextSecond()
	s.UpdateConfigMap("nginx", s.files(directive))
	s.WaitForFile(s.pod, "nginx", "/etc/nginx/nginx.conf", directive)
}

// visit returns the page and the certificate that a client gets.
func (s nginxSite) visit() (string, *x509.Certificate) {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.ca.PEM())
	client := http.Client{Transport: &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: nginxHost},
	}}
	response, err := client.Get("https://" + net.JoinHostPort(s.pod.Status.PodIP, "8443"))
	require.NoError(s.t, err)
	defer func() { assert.NoError(s.t, response.Body.Close()) }()
	page, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	return string(page), response.TLS.PeerCertificates[0]
}

// serves waits, since nginx's old workers still accept connections for a moment after a reload.
func (s nginxSite) serves(want string) {
	s.Eventually("nginx serves "+want, func() bool {
		page, _ := s.visit()
		return page == want
	})
}

func (s nginxSite) wasNeverRestarted() {
	assert.Equal(s.t, 1, s.ReplicaSets(s.web))
	assert.Equal(s.t, s.pod.UID, s.Pod(s.web).UID)
	assert.Zero(s.t, s.ContainerStatus(s.pod, "nginx").RestartCount)
}

func verdicts(findings []scenario.Finding) (all []string) {
	for _, finding := range findings {
		all = append(all, finding.Verdict())
	}
	return all
}

func TestNginxFileProbeProvesNothing(t *testing.T) {
	t.Parallel()
	s := newNginxSite(t)
	s.configure(`return 200 "new";`)

	look := s.Run(configOf(s.Scenario, "container: nginx, source: configmap/nginx, "+
		"expect: [{file: /etc/nginx/nginx.conf, equalsKey: nginx.conf}]"), "check").Exits(0)

	s.serves("hello")
	warning := look.Expect(check, s.web, "warning/ProbeReadsSource")
	assert.Contains(t, warning.Message, "proves nothing")
	assert.Contains(t, warning.Hint, "asks the process")
	assert.ElementsMatch(t, []string{"drifted/ConfigMismatch", "ok/Healthy"},
		verdicts(s.Run(s.recipe, "check").Exits(1).Findings(check, s.web)))
}

func TestNginxThatOptedInIsReloadedAndNotRolled(t *testing.T) {
	t.Parallel()
	s := newNginxSite(t, optedIn)
	// A ledger that knows both sources, as one from before the entries were added does.
	withoutEntries := s.Config("audit: false")
	s.Run(withoutEntries, "fix").Exits(0)

	s.configure(`return 200 "new";`)
	fix := s.Run(s.recipe, "fix").Exits(0).RepairsNothing()
	assert.ElementsMatch(t, []string{"fixed/ConfigMismatch", "ok/Healthy"}, verdicts(fix.Findings(check, s.web)))
	fix.Expect("revision", s.web, "ok/Healthy")
	s.serves("new")

	// This time fix itself waits for the kubelet.
	renewed := s.ca.Issue([]string{nginxHost})
	s.UpdateSecret("nginx-tls", objects.TLSData(renewed))
	fix = s.Run(s.recipe, "fix").Exits(0).RepairsNothing()
	assert.ElementsMatch(t, []string{"fixed/ConfigMismatch", "ok/Healthy"}, verdicts(fix.Findings(check, s.web)))
	s.Eventually("nginx serves the renewed certificate", func() bool {
		_, served := s.visit()
		return served.Equal(renewed.TLS().Leaf)
	})

	requireAtRest(t, s.Scenario, s.recipe)
	s.wasNeverRestarted()
	s.Run(withoutEntries, "check").Expect("revision", s.web, "drifted/SourceChanged")
}

func TestNginxFileThatNoProbeComparesIsReported(t *testing.T) {
	t.Parallel()
	s := newNginxSite(t, optedIn)
	s.Run(s.recipe, "fix").Exits(0)
	files := s.files(`return 200 "hello";`)
	files["mime.types"] = "types { text/html html; }"
	s.NextSecond()
	s.UpdateConfigMap("nginx", files)

	missed := s.Run(s.recipe, "fix").Exits(0).RepairsNothing().Expect("revision", s.web, "warning/NotReloaded")

	assert.Contains(t, missed.Message, "key mime.types of ConfigMap")
	s.configure(`return 200 "new";`)
	s.Run(s.recipe, "fix").Exits(0).RepairsNothing().Expect("revision", s.web, "ok/Healthy")
	s.wasNeverRestarted()
}

func TestNginxWhoseDigestWasNotWrittenAgain(t *testing.T) {
	t.Parallel()
	s := newNginxSite(t)
	files := s.files(`return 200 "new";`)
	files["digest.conf"] = s.files(`return 200 "hello";`)["digest.conf"]
	s.UpdateConfigMap("nginx", files)
	s.WaitForFile(s.pod, "nginx", "/etc/nginx/nginx.conf", `"new"`)

	fix := s.Run(s.recipe, "fix").Exits(1).RepairsNothing()

	assert.ElementsMatch(t, []string{"failed/RepairFailed", "ok/Healthy"}, verdicts(fix.Findings(check, s.web)))
	s.serves("new")
	s.wasNeverRestarted()
}

func TestNginxSurvivesAConfigThatItRejects(t *testing.T) {
	t.Parallel()
	s := newNginxSite(t, optedIn)
	s.Run(s.recipe, "fix").Exits(0)
	s.configure("no_such_directive on;")

	fix := s.Run(s.recipe, "fix").Exits(1).RepairsNothing()

	assert.ElementsMatch(t, []string{"failed/RepairFailed", "ok/Healthy"}, verdicts(fix.Findings(check, s.web)))
	assert.Contains(t, fix.Stdout, "it exited 1")
	s.serves("hello")

	s.configure(`return 200 "corrected";`)
	s.Run(s.recipe, "fix").Exits(0).RepairsNothing()
	s.serves("corrected")
	s.wasNeverRestarted()
}

func TestTLSProbeFindsEachServerOnAnOldCertificate(t *testing.T) {
	t.Parallel()
	s := newNginxSite(t)
	entry := func(port string) string {
		return s.Config("audit: false\nrevisions: {enabled: false}\n"+
			"sidecars: [{selector: app, container: nginx, source: secret/nginx-tls, "+
			"expect: [{tls: {port: %s, serverName: %s}, servesKey: tls.crt}], repair: [{restart: {}}]}]",
			port, nginxHost) + quickRestarts
	}
	config := entry("8443")
	reader := s.LeastPrivileged(config, "--read-only")
	s.RunWith(reader, config, "check").Expect(check, s.web, "ok/Healthy")
	// A port that speaks no TLS is no evidence against the pod.
	s.Run(entry("8081"), "check", "--dial=port-forward").Expect(check, s.web, "unknown/ProbeFailed")

	s.UpdateSecret("nginx-tls", objects.TLSData(s.ca.Issue([]string{nginxHost})))
	for _, route := range []string{"address", "port-forward"} {
		stale := s.RunWith(reader, config, "check", "--dial", route).Expect(check, s.web, "drifted/ConfigMismatch")
		assert.Contains(t, stale.Evidence, "tls :8443 serves a certificate that is not the one in key tls.crt")
	}
	s.Run(config, "fix").Exits(0)
	assert.Equal(t, 2, s.ReplicaSets(s.web))
	requireAtRest(t, s.Scenario, config)

	s.UpdateSecret("nginx-tls", objects.Data{"tls.crt": "not yet issued"})
	s.Run(config, "fix").Exits(1).RepairsNothing().Expect(check, s.web, "failed/SourceInvalid")
}
