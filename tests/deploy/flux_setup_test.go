//go:build flux

package deploy

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/tests/internal/tools"
)

var fluxCRDs = flag.String("flux-crds", "",
	"an absolute `pattern` that matches config/crd/bases in the sources of helm-, kustomize- and source-controller")

// fluxKind is one of the two ways in which Flux deploys.
type fluxKind struct {
	resource schema.GroupVersionResource
	program  *string
	// object takes the name. Its long interval leaves it to the test when Flux reconciles.
	object string
}

var (
	kustomization = fluxKind{
		resource: schema.GroupVersionResource{
			Group: "kustomize.toolkit.fluxcd.io", Version: "v1", Resource: "kustomizations",
		},
		program: flag.String("kustomize-controller", "kustomize-controller",
			"Flux's `program`, on PATH or as an absolute path"),
		object: `
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %[1]s}
spec: {interval: 1h, prune: true, sourceRef: {kind: OCIRepository, name: %[1]s}}`,
	}
	helmRelease = fluxKind{
		resource: schema.GroupVersionResource{Group: "helm.toolkit.fluxcd.io", Version: "v2", Resource: "helmreleases"},
		program:  flag.String("helm-controller", "helm-controller", "Flux's `program`, on PATH or as an absolute path"),
		object: `
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: %[1]s}
spec: {interval: 1h, chartRef: {kind: OCIRepository, name: %[1]s}}`,
	}
)

// No source-controller runs, so nothing reads this URL. The test serves each artifact and sets the status.
const fluxSource = `
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {name: %s}
spec: {interval: 1h, url: "oci://registry.example.com/app"}`

var fluxCRDsInstalled struct {
	sync.Once
	err error
}

func (s site) installFluxCRDs() error {
	dirs, err := filepath.Glob(*fluxCRDs)
	if len(dirs) == 0 {
		return errors.Join(err, errors.New("-flux-crds matches no directory of CRDs"))
	}
	var files []string
	for _, dir := range dirs {
		files = append(files, "--filename", dir)
	}
	for _, command := range [][]string{{"create"}, {"wait", "--for=condition=Established", "--timeout=90s"}} {
		if _, err := output(s.Command(s.Tool(tools.Kubectl), append(command, files...)...)); err != nil {
			return err
		}
	}
	return nil
}

// flux is a running controller with one Kustomization or HelmRelease, in the site's state namespace.
type flux struct {
	site
	kind fluxKind
	name string
}

// startFlux deploys nothing yet, since the source has no artifact.
func (s site) startFlux(kind fluxKind, name string) flux {
	s.t.Helper()
	fluxCRDsInstalled.Do(func() { fluxCRDsInstalled.err = s.installFluxCRDs() })
	require.NoError(s.t, fluxCRDsInstalled.err)
	manifest := s.file("flux.yaml", fmt.Sprintf(fluxSource+"\n---"+kind.object, name))
	s.kubectl("create", "--namespace", s.StateNamespace, "--filename", manifest)

	// With no port and one namespace each, the controllers of parallel tests do not meet.
	cmd := s.Command(*kind.program,
		"--metrics-addr=0", "--health-addr=0", "--watch-all-namespaces=false", "--log-encoding=console")
	cmd.Env = append(cmd.Env, "RUNTIME_NAMESPACE="+s.StateNamespace, "TMPDIR="+s.t.TempDir())
	cmd.Stdout, cmd.Stderr = s.t.Output(), s.t.Output()
	require.NoError(s.t, cmd.Start())
	s.t.Cleanup(func() { assert.ErrorContains(s.t, cmd.Wait(), "killed", "%s ended early", cmd) })
	return flux{s, kind, name}
}

// merge patches the Kustomization or HelmRelease, and does not wait.
func (f flux) merge(patch string) {
	f.t.Helper()
	f.kubectl("patch", f.kind.resource.Resource, f.name, "--namespace", f.StateNamespace, "--type=merge", "--patch", patch)
}

type fluxStatus struct {
	ObservedGeneration     int64
	LastHandledReconcileAt string
	// A Kustomization has the artifact's digest in the first, and a HelmRelease in the second.
	LastAttemptedRevision, LastAttemptedRevisionDigest string
	Conditions                                         []metav1.Condition
}

// await waits until the controller has ended an attempt of which reached is true.
func (f flux) await(reached func(fluxStatus) bool) (ready metav1.Condition) {
	f.t.Helper()
	f.EventuallySucceeds("Flux is idle", func() error {
		client := f.Cluster.Dynamic.Resource(f.kind.resource).Namespace(f.StateNamespace)
		live, err := client.Get(f.t.Context(), f.name, metav1.GetOptions{})
		require.NoError(f.t, err)
		text, err := json.Marshal(live.Object["status"])
		require.NoError(f.t, err)
		var status fluxStatus
		require.NoError(f.t, json.Unmarshal(text, &status))

		verdict := meta.FindStatusCondition(status.Conditions, "Ready")
		work := meta.FindStatusCondition(status.Conditions, "Reconciling")
		// After a failure Reconciling stays, with the reason ProgressingWithRetry.
		progressing := work != nil && work.Reason == "Progressing"
		if !reached(status) || verdict == nil || verdict.ObservedGeneration != live.GetGeneration() || progressing {
			return fmt.Errorf("busy: %s", text)
		}
		ready = *verdict
		return nil
	})
	return ready
}

// tryReconcile does what the end of an interval would, and returns the Ready condition.
func (f flux) tryReconcile() metav1.Condition {
	f.t.Helper()
	request := time.Now().Format(time.RFC3339Nano)
	f.merge(fmt.Sprintf("metadata: {annotations: {reconcile.fluxcd.io/requestedAt: %q}}", request))
	return f.await(func(status fluxStatus) bool { return status.LastHandledReconcileAt == request })
}

func (f flux) reconcile() {
	f.t.Helper()
	f.requireReady(f.tryReconcile())
}

func (f flux) requireReady(ready metav1.Condition) {
	f.t.Helper()
	require.Equal(f.t, metav1.ConditionTrue, ready.Status, "%s: %s", ready.Reason, ready.Message)
}

// publish offers an archive as source-controller would, and waits until Flux has deployed it.
func (f flux) publish(archive []byte) {
	f.t.Helper()
	server := httptest.NewServer(http.FileServerFS(fstest.MapFS{"app.tgz": {Data: archive}}))
	f.t.Cleanup(server.Close)
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256(archive))
	status := fmt.Appendf(nil, `{"status": {"observedGeneration": 1,
		"conditions": [{"type": "Ready", "status": "True", "reason": "Succeeded", "message": "",
			"observedGeneration": 1, "lastTransitionTime": %[3]q}],
		"artifact": {"url": "%[1]s/app.tgz", "path": "app.tgz",
			"revision": %[2]q, "digest": %[2]q, "lastUpdateTime": %[3]q}}}`,
		server.URL, digest, time.Now().Format(time.RFC3339))
	sources := schema.GroupVersionResource{Group: "source.toolkit.fluxcd.io", Version: "v1", Resource: "ocirepositories"}
	client := f.Cluster.Dynamic.Resource(sources).Namespace(f.StateNamespace)
	_, err := client.Patch(f.t.Context(), f.name, types.MergePatchType, status, metav1.PatchOptions{}, "status")
	require.NoError(f.t, err)

	f.requireReady(f.await(func(status fluxStatus) bool {
		return status.LastAttemptedRevision == digest || status.LastAttemptedRevisionDigest == digest
	}))
}

// deployChart packages a chart's directory for a HelmRelease.
func (f flux) deployChart(dir string) {
	f.t.Helper()
	destination := f.t.TempDir()
	f.must(f.Command(f.Tool(tools.Helm4), "package", dir, "--destination", destination))
	paths, err := filepath.Glob(filepath.Join(destination, "*.tgz"))
	require.NoError(f.t, err)
	require.Len(f.t, paths, 1)
	archive, err := os.ReadFile(paths[0])
	require.NoError(f.t, err)
	f.publish(archive)
}

// deploy deploys a manifest: as it is by a Kustomization, and as a chart's only template by a HelmRelease.
func (f flux) deploy(manifest string) {
	f.t.Helper()
	files := fstest.MapFS{"app/templates/app.yaml": {Data: []byte(manifest), Mode: 0o600}}
	if f.kind == helmRelease {
		files["app/Chart.yaml"] = &fstest.MapFile{Data: []byte("{apiVersion: v2, name: app, version: 1.0.0}"), Mode: 0o600}
	}
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	packed := tar.NewWriter(zipped)
	require.NoError(f.t, errors.Join(packed.AddFS(files), packed.Close(), zipped.Close()))
	f.publish(archive.Bytes())
}

// uninstall deletes the Kustomization or HelmRelease with all that it deployed.
func (f flux) uninstall() {
	f.t.Helper()
	f.kubectl("delete", f.kind.resource.Resource, f.name, "--namespace", f.StateNamespace, "--timeout=90s")
}
