package deploy

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/pki"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

var optedIn = objects.Annotated("driftmend.io/revisions", "true")

func TestCronJobHealsThreeDriftsAndHooksGuardAnUpgrade(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	s.Secret("db", objects.Data{"PASSWORD": "one"})
	corporateCA := string(pki.NewCA("corporate").PEM())
	s.Secret(objects.KappConfig, objects.Data{"caCerts": corporateCA})
	web := s.Deploy("web", objects.EnvFromSecret("db"), optedIn)
	kapp := s.KappController(objects.KappOptions{APIService: objects.KappAPIService})
	controller := s.Pod(kapp.Deployment)

	// The UID is one that OpenShift might assign: it has no name and no home.
	values := fmt.Sprintf(`
schedule: "* * * * *"
podSecurityContext: {runAsUser: 1000730000}
config:
  namespaces: [%[1]s]
  presets: [{name: kapp-controller, namespace: %[1]s}]
  restarts: {settle: 0s, soak: 0s}`, s.Namespace)
	r := s.release(tools.Helm4)
	notes := r.run("install", values, "--set=cronJob.suspend=true")
	assert.Contains(t, notes, "get any secrets")
	assert.Contains(t, notes, "config.revisions.enabled=false")
	require.Equal(t, "Complete", r.runNow("baseline").verdict)
	assert.Equal(t, 1, s.ReplicaSets(web), "installing restarts nothing")

	s.UpdateSecret("db", objects.Data{"PASSWORD": "two"})
	s.RestartContainer(controller, objects.KappSidecar)
	trusted := s.Exec(controller, objects.KappSidecar, "sh", "-c", "cat "+objects.KappCAFile+" || true")
	require.NotContains(t, trusted, corporateCA)
	s.SetCABundle(kapp.APIService, pki.NewCA("a pod that is gone").PEM())
	s.WaitAPIFails(kapp.APIService)

	r.run("upgrade", values)
	cronJob := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Namespace: s.StateNamespace, Name: "driftmend"}}
	s.Eventually("the CronJob fires", func() bool { s.Get(cronJob); return cronJob.Status.LastScheduleTime != nil })
	scheduled := fmt.Sprintf("driftmend-%d", cronJob.Status.LastScheduleTime.Unix()/60)
	s.kubectl("patch", "cronjob", "driftmend", "--namespace", s.StateNamespace,
		"--field-manager=helm", `--patch={"spec":{"suspend":true}}`)
	healing := s.waitForJob(s.StateNamespace, scheduled)
	require.Equal(t, "Complete", healing.verdict)
	assert.Contains(t, healing.containers[0].Message, "3 fixed")
	assert.NoError(t, s.CallAPI(kapp.APIService))
	assert.Contains(t, s.Exec(controller, objects.KappSidecar, "cat", objects.KappCAFile), corporateCA)
	s.WaitRolledOut(web)
	assert.Equal(t, "two", s.Exec(s.Pod(web), objects.App, "sh", "-c", `printf %s "$PASSWORD"`))

	// The pre-hook restores trust, and leaves the restart to the post-hook.
	s.UpdateSecret("db", objects.Data{"PASSWORD": "three"})
	s.SetCABundle(kapp.APIService, []byte("\n"))
	r.run("upgrade", values, "--set=hooks.deployer=helm,cronJob.suspend=true")
	assert.NoError(t, s.CallAPI(kapp.APIService))
	assert.Equal(t, 3, s.ReplicaSets(web))
	early := s.requestsOf("driftmend-pre-hook")
	assert.Len(t, early.Landed().To("apiservices", objects.KappAPIService), 1)
	assert.Empty(t, early.Writes().To("deployments", web.Name))
	requests := slices.Concat(early, s.requestsOf("driftmend"))
	assert.Empty(t, requests.Forbidden().Strings())

	require.NotEmpty(t, r.identities())
	r.uninstall()
	assert.Empty(t, r.identities())
	assert.Empty(t, s.kubectl("get", "cronjobs", "--namespace", s.StateNamespace, "--output=name"))
}

func TestReadOnlyReleaseReportsDriftOnceAndWritesNothing(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	webhook, config := s.brokenWebhook()
	r := s.release(tools.Helm3)
	r.run("install", "{readOnly: true, cronJob: {suspend: true}, config: "+config+"}")

	end := r.runNow("check")
	assert.Equal(t, batchv1.JobReasonPodFailurePolicy, end.verdict)
	require.Len(t, end.containers, 1, "exit 1 is not retried")
	assert.EqualValues(t, 1, end.containers[0].ExitCode)
	assert.Contains(t, end.containers[0].Message, webhook.Name)
	assert.Empty(t, s.requestsOf("driftmend").Writes().Strings())
	assert.Empty(t, s.requestsOf("driftmend").Forbidden().Strings())
}

func TestBadConfigIsNotRetriedAndArrivesAsWritten(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	r := s.release(tools.Helm4)
	const text = "$(KUBERNETES_SERVICE_HOST)$$"
	config := s.file("config.yaml", "revisions: {enabled: false, track: "+text+"}")
	r.run("install", "cronJob: {suspend: true}", "--set-file=config="+config)

	end := r.runNow("typo")
	assert.Equal(t, batchv1.JobReasonPodFailurePolicy, end.verdict)
	require.Len(t, end.containers, 1)
	assert.EqualValues(t, 2, end.containers[0].ExitCode)
	assert.Contains(t, end.containers[0].Message, text)
}

func TestForbiddenRunIsRetriedAndNamesTheMissingRule(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	r := s.release(tools.Helm4)
	r.run("install", "{rbac: {create: false}, cronJob: {suspend: true}, timeoutSeconds: 15}")

	end := r.runNow("forbidden")
	assert.Equal(t, batchv1.JobReasonBackoffLimitExceeded, end.verdict)
	require.Len(t, end.containers, 2)
	assert.EqualValues(t, 3, end.containers[0].ExitCode)
	assert.Contains(t, end.containers[0].Message, "missing the rule {apiGroups:")
}

func TestHangingAPIServerEndsTheRunBeforeTheJobsDeadline(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	// The kernel completes each connection, and nothing ever reads it.
	address := s.Cluster.NewAddress().String()
	silent, err := net.Listen("tcp", net.JoinHostPort(address, "443"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, silent.Close()) })
	r := s.release(tools.Helm4)
	r.run("install", "{cronJob: {suspend: true}, timeoutSeconds: 5, backoffLimit: 0, "+
		"extraEnv: [{name: KUBERNETES_SERVICE_HOST, value: "+address+"}]}")

	end := r.runNow("hanging")
	assert.Equal(t, batchv1.JobReasonBackoffLimitExceeded, end.verdict)
	require.Len(t, end.containers, 1)
	assert.EqualValues(t, 3, end.containers[0].ExitCode)
	assert.Contains(t, end.containers[0].Message, "unknown")
}
