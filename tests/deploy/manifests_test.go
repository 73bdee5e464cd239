package deploy

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

// The tests of this file run alone: they use the namespace driftmend, and the
// default config, which covers the whole cluster.

// read returns a file of the repository.
func (s site) read(path string) string {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(root, path))
	require.NoError(s.t, err)
	return string(text)
}

func (s site) send(verb string, all manifests, flags ...string) {
	s.t.Helper()
	var text []byte
	for _, object := range all {
		encoded, err := object.MarshalJSON()
		require.NoError(s.t, err)
		text = append(text, encoded...)
	}
	s.kubectl(append([]string{verb, "--filename", s.file("manifests.json", string(text))}, flags...)...)
}

// argoStep is a place in a sync. Argo CD moves a Namespace ahead of what it holds.
func argoStep(t *testing.T, object *unstructured.Unstructured) int {
	if object.GetKind() == "Namespace" {
		return -1000
	}
	annotations := object.GetAnnotations()
	phase, known := map[string]int{"PreSync": -100, "": 0, "PostSync": 100}[annotations["argocd.argoproj.io/hook"]]
	require.True(t, known)
	wave, err := strconv.Atoi(cmp.Or(annotations["argocd.argoproj.io/sync-wave"], "0"))
	require.NoError(t, err)
	return phase + wave
}

func TestArgoManifestsSyncIntoAnEmptyCluster(t *testing.T) {
	s := newSiteWithImage(t)
	s.StateNamespace = "driftmend"
	all, steps := s.parse(s.read("jobs/argocd/driftmend.yaml")), map[int]manifests{}
	for _, object := range all {
		steps[argoStep(t, object)] = append(steps[argoStep(t, object)], object)
	}

	var ran []string
	for _, step := range slices.Sorted(maps.Keys(steps)) {
		s.send("apply", steps[step])
		for _, object := range steps[step] {
			if object.GetKind() == "Job" {
				require.Equal(t, "Complete", s.waitForJob(object.GetNamespace(), object.GetName()).verdict)
				ran = append(ran, object.GetName())
			}
		}
	}
	assert.Equal(t, []string{"driftmend-pre-hook", "driftmend-post-hook"}, ran)
	for _, account := range []string{"driftmend-pre-hook", "driftmend"} {
		assert.NotEmpty(t, s.requestsOf(account))
		assert.Empty(t, s.requestsOf(account).Forbidden().Strings())
	}

	isNamespace := func(object *unstructured.Unstructured) bool { return object.GetKind() == "Namespace" }
	s.send("delete", slices.DeleteFunc(all, isNamespace), "--wait=false")
}

func TestReadyManifestsAreValid(t *testing.T) {
	s := newSite(t)
	plain := s.parse(s.read("jobs/kubectl/driftmend.yaml"))
	require.Equal(t, "Namespace", plain[0].GetKind(), "kubectl applies in order")
	s.send("apply", plain[:1])
	isConfig := func(object *unstructured.Unstructured) bool { return object.GetKind() == "Config" }
	kapp := slices.DeleteFunc(s.parse(s.read("jobs/kapp/driftmend.yaml")), isConfig)
	for _, all := range []manifests{plain, kapp} {
		s.send("apply", all, "--dry-run=server", "--warnings-as-errors")
		for name, job := range s.jobs(all) {
			assert.Contains(t, job.Template.Spec.Containers[0].Args, "--state-namespace=driftmend", name)
		}
	}
}

var shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")

// runManual runs, in dir, the first shell block of a page that holds text.
func (s site) runManual(dir, page, text string) string {
	s.t.Helper()
	blocks := shellBlock.FindAllStringSubmatch(s.read("docs/"+page), -1)
	i := slices.IndexFunc(blocks, func(block []string) bool { return strings.Contains(block[1], text) })
	require.NotEqual(s.t, -1, i, "%s has no command with %q", page, text)

	bin := s.t.TempDir()
	require.NoError(s.t, os.Symlink(s.Tool(tools.Kubectl), filepath.Join(bin, "kubectl")))
	require.NoError(s.t, os.Symlink(s.Tool(tools.Helm4), filepath.Join(bin, "helm")))
	shell := s.Command("sh", "-ec", blocks[i][1])
	shell.Dir = dir
	searchPath := strings.Join([]string{bin, filepath.Join(dir, ".local", "bin"), os.Getenv("PATH")}, ":")
	shell.Env = append(shell.Env, "HOME="+dir, "PATH="+searchPath)
	return s.must(shell)
}

func TestAdHocRunsAsTheManualPrintsThem(t *testing.T) {
	s := newSiteWithImage(t)
	webhook, config := s.brokenWebhook()
	stale := s.CABundle(webhook)
	dir := filepath.Dir(s.file("driftmend.yaml", config))
	require.NoError(t, os.CopyFS(filepath.Join(dir, "charts", "driftmend"), os.DirFS(chart)))
	s.StateNamespace = "driftmend"

	s.runManual(dir, "install.md", "helm upgrade --install")
	// A scheduled run must not do the work of those below.
	s.kubectl("patch", "cronjob", "driftmend", "--namespace=driftmend", `--patch={"spec":{"suspend":true}}`)
	s.kubectl("delete", "jobs", "--all", "--namespace=driftmend", "--cascade=foreground")
	s.SetCABundle(webhook, stale)
	s.kubectl("label", "--overwrite", "namespace", "driftmend", "pod-security.kubernetes.io/enforce=restricted")

	assert.Contains(t, s.runManual(dir, "install.md", "--from=cronjob/driftmend"), "1 fixed")
	assert.Contains(t, s.runManual(dir, "install.md", "state.terminated.message"), "1 fixed")
	assert.NotEqual(t, stale, s.CABundle(webhook))

	s.SetCABundle(webhook, stale)
	assert.Contains(t, s.runManual(dir, "install.md", "kubectl run"), "1 fixed")
	assert.NotEqual(t, stale, s.CABundle(webhook))
	s.release(tools.Helm4).uninstall()
}

func TestOptingInAsTheManualPrintsIt(t *testing.T) {
	s := newSite(t)
	web, checkout := objects.Deployment("web", objects.Replicas(0)), objects.Deployment("checkout", objects.Replicas(0))
	web.Namespace, checkout.Namespace = "default", "shop"
	s.Create(objects.Namespace("shop"), web, checkout)

	s.runManual(t.TempDir(), "restarts.md", "kubectl annotate")
	s.runManual(t.TempDir(), "start.md", "kubectl annotate")

	check := s.Run("", "check", "--only", "revision")
	check.Expect("revision", web, "skipped/NoPods")
	check.Expect("revision", checkout, "skipped/NoPods")
}
