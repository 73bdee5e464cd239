package deploy

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

const toSlack = "notify: [{format: slack, urlEnv: SLACK_URL}]"

func TestTheImageNotifiesOverHTTPSWithTheURLFromASecret(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	ca, address, messages := pki.NewCA("corporate"), s.Cluster.NewAddress().String(), make(chan string, 10)
	listener, err := net.Listen("tcp", net.JoinHostPort(address, "443"))
	require.NoError(t, err)
	chat := &httptest.Server{
		Listener: listener, TLS: &tls.Config{Certificates: []tls.Certificate{ca.Issue([]string{address}).TLS()}},
		Config: &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			assert.NoError(t, err)
			messages <- r.URL.Path + " " + string(body)
		})},
	}
	chat.StartTLS()
	t.Cleanup(chat.Close)

	r := s.release(tools.Helm4)
	values := fmt.Sprintf("clusterName: east\nnotify: {secretName: chat}\ncronJob: {suspend: true}\n"+
		"config: {%s, audit: false, revisions: {enabled: false}, %s}\n",
		toSlack, "apis: [{apiService: v1.absent.example.com}]")
	run := func(job string) (log string) {
		assert.EqualValues(t, 1, r.runNow(job).containers[0].ExitCode)
		log = s.kubectl("logs", "--namespace", s.StateNamespace, "job/"+job)
		assert.NotContains(t, log, "T0-never-printed")
		assert.NotContains(t, log, address)
		return log
	}
	r.run("install", values)
	assert.Contains(t, run("no-secret"), "SLACK_URL is not set")

	s.kubectl("create", "secret", "generic", "chat", "--namespace", s.StateNamespace,
		"--from-file="+s.file("SLACK_URL", "https://"+address+"/T0-never-printed\n"))
	assert.Contains(t, run("no-ca"), "mount its CA under /etc/ssl/certs")
	require.Empty(t, messages)

	s.kubectl("create", "configmap", "corporate-ca", "--namespace", s.StateNamespace,
		"--from-file="+s.file("corporate.crt", string(ca.PEM())))
	r.run("upgrade", values+`
extraVolumes: [{name: ca, configMap: {name: corporate-ca}}]
extraVolumeMounts: [{name: ca, mountPath: /etc/ssl/certs, readOnly: true}]`)
	run("first")
	run("second")
	require.Len(t, messages, 1)
	assert.Contains(t, <-messages, `/T0-never-printed {"text":"driftmend in east: 1 failed"`)
	assert.Empty(t, s.requestsOf("driftmend").Forbidden().Strings())
}

func TestOnlyScheduledRunsGetTheURL(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	all := s.release(tools.Helm3).render(`
mode: watch
hooks: {deployer: argocd}
notify: {secretName: chat}
extraEnv: [{name: OWN_URL, value: "http://relay.example.com"}]
config: {notify: [{format: slack, urlEnv: SLACK_URL}, {format: json, urlEnv: OWN_URL}]}`)

	assert.Equal(t, []corev1.EnvVar{
		{Name: "SLACK_URL", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
			LocalObjectReference: corev1.LocalObjectReference{Name: "chat"}, Key: "SLACK_URL", Optional: new(true),
		}}},
		{Name: "OWN_URL", Value: "http://relay.example.com"},
	}, ofKind[appsv1.Deployment](s, all, "Deployment")[0].Spec.Template.Spec.Containers[0].Env[1:3])
	hooks := ofKind[batchv1.Job](s, all, "Job")
	require.Len(t, hooks, 2)
	for _, hook := range hooks {
		assert.NotContains(t, hook.String(), "SecretKeySelector", hook.Name)
		for _, container := range append(hook.Spec.Template.Spec.InitContainers, hook.Spec.Template.Spec.Containers...) {
			assert.Contains(t, container.Env, corev1.EnvVar{Name: "DRIFTMEND_NO_NOTIFY", Value: "true"}, hook.Name)
		}
	}
}

func TestRolesFollowNotify(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r, config := s.release(tools.Helm4), narrow+toSlack
	file := "--set-file=config=" + s.file("config.yaml", config)
	lease := func(verb, name string) permission {
		return permission{s.StateNamespace, verb, "coordination.k8s.io", "leases", name}
	}
	want := []permission{lease("create", ""), lease("get", "driftmend-notify"), lease("patch", "driftmend-notify")}

	assert.ElementsMatch(t, want, s.granted(r.render("", file), "driftmend"))
	assert.ElementsMatch(t, want, s.granted(s.parse(s.printedRoles(config)), "driftmend"))
	assert.Empty(t, s.granted(r.render("readOnly: true", file), "driftmend"))
	assert.Empty(t, s.printedRoles(config, "--read-only"))
	assert.Empty(t, s.printedRoles(config, "--no-notify"))
}

func TestChartRefusesNotificationsThatCouldNotWork(t *testing.T) {
	t.Parallel()
	r := newSite(t).release(tools.Helm4)
	for values, want := range map[string]string{
		"notify: {secretName: chat}": "list the destinations under config.notify",
		"{readOnly: true, notify: {secretName: chat}, config: {" + toSlack + "}}": "only fix notifies",
		"config: {notify: [{format: slack, urlEnv: 'https://example.com/T0'}]}":   "the URL itself belongs in the Secret",
	} {
		_, err := r.try("template", values)
		assert.ErrorContains(t, err, want)
	}
}
