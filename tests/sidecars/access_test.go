package sidecars_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestPrintedRolesSufficeForEveryProbeAndStep(t *testing.T) {
	t.Parallel()
	lastSteps := map[string]string{"evict": "{evict: {afterRefusal: true}}", "restart": "{restart: {afterRefusal: true}}"}
	for name, last := range lastSteps {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario.NewWithPods(t)
			web := staleProxy(s, proxy("-fail-reload"))
			pod := s.Pod(web)
			config := configOf(s, `container: proxy, source: configmap/proxy-config, expect: [
  {file: /config/config.yaml, equalsKey: config.yaml}, {http: {port: 9901, path: /config}, equalsKey: config.yaml},
  {log: {}, matches: config loaded}], repair: [`+reload+`, {exec: ["false"]}, `+last+"]") +
				"revisions: {enabled: false}"

			reader := s.LeastPrivileged(config, "--read-only")
			look := s.RunWith(reader, config, "check")
			look.Expect(check, web, "drifted/ConfigMismatch")
			assert.Empty(t, look.Requests.Forbidden().Strings())

			fix := s.RunWith(s.LeastPrivileged(config), config, "fix")
			assert.Equal(t, "fixed/ConfigMismatch", fix.PartFinding(check, web, pod.Name).Verdict())
			assert.Empty(t, fix.Requests.Forbidden().Strings())
		})
	}
}

func TestForbiddenProbeNamesTheMissingRule(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web := s.Deploy("web")
	const noRevisions = "revisions: {enabled: false}"
	account := s.LeastPrivileged(configOf(s, "container: app, repair: ["+evict+"]") + noRevisions)

	resources := map[string]string{
		"file: /fixture": "pods/exec", "http: {port: 80}": "pods/portforward", "log: {}": "pods/log",
	}
	for probe, resource := range resources {
		config := configOf(s, "container: app, expect: [{"+probe+", matches: x}], repair: ["+evict+"]") + noRevisions
		fix := s.RunWith(account, config, "fix")
		assert.Equal(t, 3, fix.ExitCode, probe)
		assert.Equal(t, "unknown/Forbidden", fix.Finding(check, web).Verdict(), probe)
		assert.Contains(t, fix.Finding(check, web).Hint, resource)
		assert.Empty(t, fix.Repairs.Strings(), probe)
	}
}

func TestNothingFromAPodOrASecretIsPrinted(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	const password, output = "s3cret-in-the-source", "s3cret-from-the-pod"
	s.Secret("settings", objects.Data{"password": password})
	// Port 9902 answers with the file alone, which is not HTTP.
	web := s.Deploy("web", objects.Shell(`cd /tmp; echo "$OUTPUT" | tee held
printf 'E404:/tmp/held\n' > httpd.conf; httpd -p 127.0.0.1:9901 -h /tmp -c httpd.conf
echo serving; exec nc -ll -p 9902 -e cat /tmp/held`), func(w *objects.Workload) {
		w.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "OUTPUT", Value: output}}
	})
	s.WaitForLog(s.Pod(web), objects.App, "serving")
	const failing = `[sh, -c, "cat /tmp/held; cat /tmp/held >&2; exit 1"]`
	config := configOf(s, `container: app, source: secret/settings, expect: [
  {file: /tmp/held, equalsKey: password}, {exec: `+failing+`}, {log: {}, containsKey: password},
  {http: {port: 9901, path: /held}, sha256OfKey: password}, {http: {port: 9901, path: /absent}}, {http: {port: 9902}}],
  repair: [{exec: `+failing+`}, {http: {port: 9901, path: /absent, method: GET}}, {touch: secret/settings}]`)

	var said strings.Builder
	for _, args := range [][]string{
		{"check", "--log-level=trace", "-o", "table"},
		{"check", "--log-level=debug", "-o", "junit"},
		{"fix", "--log-level=trace", "--dry-run"},
		{"fix", "--log-level=trace", "--log-format=json", "--timeout=30s"},
	} {
		run := s.Run(config, args...)
		require.Contains(t, run.Stdout, "differs from key password", args)
		said.WriteString(run.Stdout + run.Stderr)
		for _, write := range run.Writes {
			said.Write(write.Body)
		}
	}
	require.Contains(t, said.String(), "it exited 1")
	require.Contains(t, said.String(), "without a whole HTTP response")
	events, err := s.Cluster.Kube.CoreV1().Events(s.Namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	said.WriteString(events.String())

	for _, secret := range []string{password, output} {
		forms := []string{
			secret, base64.StdEncoding.EncodeToString([]byte(secret)), fmt.Sprintf("%x", sha256.Sum256([]byte(secret)))[:12],
		}
		for _, form := range forms {
			assert.NotContains(t, said.String(), form)
		}
	}
}
