//go:build argocd

package deploy

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/tools"
)

const (
	argoKind = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.argoproj.io}
spec:
  group: argoproj.io
  names: {kind: %[1]s, plural: %[2]s}
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}`

	argoObjects = `
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, labels: {app.kubernetes.io/part-of: argocd}}
data:
  # Argo CD's own rule calls a new CRD degraded until it is established. On a busy
  # machine it can see that moment, and fails the sync. This one waits.
  resource.customizations.health.apiextensions.k8s.io_CustomResourceDefinition: |
    for _, condition in ipairs(obj.status and obj.status.conditions or {}) do
      if condition.type == "Established" and condition.status == "True" then
        return {status = "Healthy"}
      end
    end
    return {status = "Progressing"}
---
apiVersion: v1
kind: Secret
metadata: {name: argocd-secret, labels: {app.kubernetes.io/part-of: argocd}}
stringData: {server.secretkey: unused}
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: default}
spec:
  sourceRepos: ["*"]
  destinations: [{server: "*", namespace: "*"}]
  clusterResourceWhitelist: [{group: "*", kind: "*"}]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: %s, finalizers: [resources-finalizer.argocd.argoproj.io]}
spec:
  project: default
  source: {repoURL: "file://%s", path: .}
  destination: {server: "https://kubernetes.default.svc", namespace: %s}`
)

// argoCD is a running Argo CD with one Application, and the repository behind it.
// Its ports are fixed, so its test runs alone.
type argoCD struct {
	site
	// home names Argo CD's namespace, and the Application, which would claim what
	// an earlier one of its name left behind.
	home       string
	repository string
}

func (s site) startArgoCD() argoCD {
	s.t.Helper()
	a := argoCD{site: s, home: s.NewNamespace(), repository: s.t.TempDir()}
	a.git("init")
	for _, kind := range []string{"Application", "AppProject"} {
		crd := s.file("crd.yaml", fmt.Sprintf(argoKind, kind, strings.ToLower(kind)+"s"))
		s.kubectl("apply", "--filename", crd)
		s.EventuallySucceeds(kind+" is served", func() error {
			_, err := output(s.Command(s.Tool(tools.Kubectl), "get", kind))
			return err
		})
	}
	manifest := s.file("argocd.yaml", fmt.Sprintf(argoObjects, a.home, a.repository, s.Namespace))
	s.kubectl("create", "--namespace", a.home, "--filename", manifest)

	const redis, repoServer, metrics = "127.0.0.1:6379", "127.0.0.1:8081", "127.0.0.1:8082"
	a.serve(redis, s.Command("redis-server", "--bind", "127.0.0.1", "--save", ""))
	a.serve(repoServer, a.component("argocd-repo-server", "--redis", redis, "--address", "127.0.0.1"))
	a.serve(metrics, a.component("argocd-application-controller",
		"--redis", redis, "--repo-server", repoServer, "--namespace", a.home))
	return a
}

// component runs the argocd program as one of its servers, outside the cluster.
func (a argoCD) component(name string, args ...string) *exec.Cmd {
	cmd, dir := a.Command("argocd", append(args, "--loglevel=warn")...), a.t.TempDir()
	cmd.Env = append(cmd.Env, "ARGOCD_BINARY_NAME="+name, "ARGOCD_FAKE_IN_CLUSTER=true", "ARGOCD_GPG_ENABLED=false",
		"ARGOCD_LOG_LEVEL=warn", "TMPDIR="+dir, "ARGOCD_ASK_PASS_SOCK=ask.sock")
	cmd.Dir = dir
	return cmd
}

// serve runs cmd for the rest of the test, and waits until it listens.
func (a argoCD) serve(address string, cmd *exec.Cmd) {
	a.t.Helper()
	cmd.Stdout, cmd.Stderr = a.t.Output(), a.t.Output()
	require.NoError(a.t, cmd.Start())
	a.t.Cleanup(func() { assert.ErrorContains(a.t, cmd.Wait(), "killed", "%s ended early", cmd) })
	a.EventuallySucceeds(cmd.String()+" listens", func() error {
		connection, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

func (a argoCD) git(args ...string) string {
	a.t.Helper()
	flags := []string{"-C", a.repository, "-c", "user.name=test", "-c", "user.email=test@example.com"}
	return a.must(a.Command("git", append(flags, args...)...))
}

// commit puts one file in the repository.
func (a argoCD) commit(name, content string) {
	a.t.Helper()
	require.NoError(a.t, os.WriteFile(filepath.Join(a.repository, name), []byte(content), 0o600))
	a.git("add", name)
	a.git("commit", "--message", name)
}

// merge patches the Application.
func (a argoCD) merge(patch string) {
	a.t.Helper()
	a.kubectl("patch", "application", a.home, "--namespace", a.home, "--type=merge", "--patch", patch)
}

// addOption adds one of the Application's sync options.
func (a argoCD) addOption(option string) {
	a.t.Helper()
	options := a.await().Spec.SyncPolicy.SyncOptions
	options = append(options, option)
	a.merge(fmt.Sprintf("spec: {syncPolicy: {syncOptions: [%s]}}", strings.Join(options, ", ")))
}

type argoApplication struct {
	Metadata struct{ Annotations map[string]string }
	Spec     struct {
		SyncPolicy struct{ SyncOptions []string }
	}
	Operation json.RawMessage
	Status    struct {
		Sync           struct{ Status string }
		Resources      []struct{ Kind, Status string }
		OperationState argoOperation
	}
}

type argoOperation struct {
	Phase, Message string
	SyncResult     struct {
		Resources []struct{ Kind, Name, HookPhase, Message string }
	}
}

// jobs returns the Jobs of a sync in order, each like "driftmend-pre-hook Succeeded".
func (o argoOperation) jobs() (jobs []string) {
	for _, resource := range o.SyncResult.Resources {
		if resource.Kind == "Job" {
			jobs = append(jobs, resource.Name+" "+resource.HookPhase)
		}
	}
	return jobs
}

// await waits until Argo CD has taken up all that it was asked for.
func (a argoCD) await() (app argoApplication) {
	a.t.Helper()
	a.EventuallySucceeds("Argo CD is idle", func() error {
		app = argoApplication{}
		text := a.kubectl("get", "application", a.home, "--namespace", a.home, "--output=json")
		require.NoError(a.t, json.Unmarshal([]byte(text), &app))
		if app.Operation != nil || app.Metadata.Annotations["argocd.argoproj.io/refresh"] != "" {
			return fmt.Errorf("busy: %s", app.Status.OperationState.Message)
		}
		return nil
	})
	return app
}

// outOfSync compares again, and returns the kind of each object that differs from Git.
func (a argoCD) outOfSync() (kinds []string) {
	a.t.Helper()
	a.merge("metadata: {annotations: {argocd.argoproj.io/refresh: normal}}")
	status := a.await().Status
	for _, resource := range status.Resources {
		if resource.Status != "Synced" && resource.Status != "" { // a hook has none
			kinds = append(kinds, resource.Kind)
		}
	}
	require.Equal(a.t, len(kinds) == 0, status.Sync.Status == "Synced", "the Application is %s", status.Sync.Status)
	return kinds
}

// sync deploys the last commit. It passes the Application's options on, as Argo CD's API does.
func (a argoCD) sync() argoOperation {
	a.t.Helper()
	commit, options := strings.TrimSpace(a.git("rev-parse", "HEAD")), a.await().Spec.SyncPolicy.SyncOptions
	a.merge(fmt.Sprintf("operation: {sync: {revision: %q, syncOptions: [%s]}}", commit, strings.Join(options, ", ")))
	return a.await().Status.OperationState
}

func (a argoCD) mustSync() {
	a.t.Helper()
	operation := a.sync()
	require.Equal(a.t, "Succeeded", operation.Phase, "%s: %+v", operation.Message, operation.SyncResult.Resources)
	assert.Equal(a.t, []string{"driftmend-pre-hook Succeeded", "driftmend-post-hook Succeeded"}, operation.jobs())
}

// uninstall deletes the Application with all that it deployed.
func (a argoCD) uninstall() {
	a.t.Helper()
	a.kubectl("delete", "application", a.home, "--namespace", a.home, "--timeout=90s")
}
