//go:build kapp

package deploy

import (
	"flag"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

var kappProgram = flag.String("kapp", "kapp", "the kapp `program`, on PATH or as an absolute path")

func (s site) kappDeploy(files ...string) error {
	cmd := s.Command(*kappProgram, "deploy", "--yes", "--app", "app",
		"--namespace", s.StateNamespace, "--wait-check-interval=500ms")
	for _, file := range files {
		cmd.Args = append(cmd.Args, "--file", file)
	}
	_, err := output(cmd)
	return err
}

func (s site) jobUID(namespace, name string) types.UID {
	s.t.Helper()
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	s.Get(job)
	return job.UID
}

func TestKappRerunsTheReadyHooksOnEachDeploy(t *testing.T) {
	s := newSiteWithImage(t)
	seen := map[types.UID]bool{}
	for range 2 {
		require.NoError(t, s.kappDeploy(root+"/jobs/kapp"))
		seen[s.jobUID("driftmend", "driftmend-pre-hook")], seen[s.jobUID("driftmend", "driftmend-post-hook")] = true, true
	}
	assert.Len(t, seen, 4)

	s.must(s.Command(*kappProgram, "delete", "--yes", "--app", "app", "--namespace", s.StateNamespace))
	s.StateNamespace = "driftmend"
	assert.Empty(t, s.release(tools.Helm4).identities())
}

func TestKappKeepsOurRepairsAndObeysTheGate(t *testing.T) {
	t.Parallel()
	s := newSiteWithImage(t)
	s.Secret("db", objects.Data{"PASSWORD": "one"})
	webhook, _ := s.brokenWebhook()
	web := objects.Deployment("web", objects.EnvFromSecret("db"), optedIn)
	// The webhook refuses this ConfigMap unless the pre-hook runs first.
	app := s.file("app.yaml", s.Manifest(web, objects.ConfigMap("guarded", nil)))
	hooks := func(more string) string {
		return s.file("hooks.yaml", s.release(tools.Helm4).run("template", fmt.Sprintf(`
mode: none
timeoutSeconds: 40
hooks: {deployer: kapp}
config:
  namespaces: [%[1]s]
  restarts: {settle: 0s, soak: 0s}
  caBundles: [{target: validatingwebhookconfiguration/%[2]s, secret: %[1]s/tls}]
  %[3]s`, s.Namespace, webhook.Name, more)))
	}

	require.NoError(t, s.kappDeploy(app, hooks("")))
	s.UpdateSecret("db", objects.Data{"PASSWORD": "two"})
	require.NoError(t, s.kappDeploy(app, hooks("")))
	require.Equal(t, 2, s.ReplicaSets(web), "the post-hook rolled it")
	rolled := web.Generation

	require.NoError(t, s.kappDeploy(app, hooks("")))
	s.Get(web)
	assert.Equal(t, rolled, web.Generation, "with the rebase rule, a later deploy rolls nothing")

	absentAPI := hooks("apis: [{apiService: v1.absent.example.com}]")
	assert.ErrorContains(t, s.kappDeploy(app, absentAPI), "job/driftmend-post-hook")
	assert.EqualValues(t, 1, s.waitForJob(s.StateNamespace, "driftmend-post-hook").containers[0].ExitCode)
	s.Get(web)
	assert.Equal(t, rolled, web.Generation)

	require.NoError(t, s.kappDeploy(app, root+"/jobs/settings/kapp.yaml"))
	s.Get(web)
	assert.Equal(t, rolled, web.Generation, "an app without the hooks takes the rule from a file")
	require.NoError(t, s.kappDeploy(app))
	s.Get(web)
	assert.Greater(t, web.Generation, rolled, "without the rule, kapp removes our label")
}

func TestKappLetsTheFallbackWork(t *testing.T) {
	s := newSite(t)
	var app string
	kapp := func(flags ...string) string {
		return s.must(s.Command(*kappProgram, append(flags, "--yes", "--app", "app", "--namespace", s.StateNamespace,
			"--wait=false", "--file", app, "--file", root+"/jobs/settings/kapp.yaml")...))
	}

	s.survivesABadValue(func(manifest string) {
		app = s.file("app.yaml", manifest)
		kapp("deploy")
	}, func() {
		assert.Contains(t, kapp("deploy", "--tty"), "0 create, 0 delete, 0 update")
	})

	s.UninstallChart()
}
