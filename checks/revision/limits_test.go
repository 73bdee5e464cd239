//go:build !race

// The race detector empties the pools that these tests' counts of allocations rest on.

package revision

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/tests/inmemory"
)

// tenantInputs are what a team can write into a Deployment. Each grows with size.
var tenantInputs = map[string]struct {
	edit func(d *appsv1.Deployment, size int)
	// usual is a size that is tracked, also ten times over. beyond is one that is refused with reason.
	usual, beyond int
	reason        checks.Reason
}{
	"variables": {func(d *appsv1.Deployment, size int) {
		container := &d.Spec.Template.Spec.Containers[0]
		for i := range size {
			ref := &corev1.SecretKeySelector{Key: fmt.Sprint("k", i), Optional: new(true)}
			ref.Name = d.Name
			container.Env = append(container.Env, corev1.EnvVar{ValueFrom: &corev1.EnvVarSource{SecretKeyRef: ref}})
		}
	}, 100, maxUses, checks.ReasonTooLarge},
	"mounts of all items": {func(d *appsv1.Deployment, size int) { mountItems(d, size, false) }, 3, 1200,
		checks.ReasonTooLarge},
	"mounts of one item": {func(d *appsv1.Deployment, size int) { mountItems(d, size, true) }, 20, 1200,
		checks.ReasonTooLarge},
	"bytes": {func(d *appsv1.Deployment, size int) {
		d.Spec.Template.Spec.Containers[0].Args = []string{strings.Repeat("x", size)}
	}, 10_000, apps.MaxWorkloadBytes, checks.ReasonTooLarge},
	"extra sources": {func(d *appsv1.Deployment, size int) {
		d.Annotations[ExtraSourcesAnnotation] = numbered("secret/s%d", size)
	}, 10, 20_000, ReasonInvalidAnnotation},
	"Wave's extra sources": {func(d *appsv1.Deployment, size int) {
		d.Annotations[waveOptIn], d.Annotations["wave.pusher.com/extra-secrets"] = "true", numbered("s%d", size)
	}, 10, 20_000, ReasonTooManySources},
	"Reloader's patterns": {func(d *appsv1.Deployment, size int) {
		d.Annotations["secret.reloader.stakater.com/reload"] = numbered("(a|bc){3}%d", size)
	}, 2, 200, ReasonInvalidAnnotation},
	"long paths": {func(d *appsv1.Deployment, size int) {
		mountItems(d, 100, true)
		d.Spec.Template.Spec.Volumes[0].Secret.Items[0].Path = strings.Repeat("a/", size)
	}, 100, 100_000, checks.ReasonTooLarge},
	"predecessors": {func(d *appsv1.Deployment, size int) {
		d.Annotations[AfterAnnotation] = numbered("deployment/d%d", size)
	}, 3, 10_000, ReasonInvalidAnnotation},
}

func numbered(format string, count int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

// mountItems mounts a volume as often as it has items.
func mountItems(d *appsv1.Deployment, size int, bySubPath bool) {
	spec, files := &d.Spec.Template.Spec, &corev1.SecretVolumeSource{SecretName: d.Name, Optional: new(true)}
	spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{Secret: files}}}
	for i := range size {
		mount, key := corev1.VolumeMount{Name: "v"}, fmt.Sprint("k", i)
		if bySubPath {
			mount.SubPath = key
		}
		files.Items = append(files.Items, corev1.KeyToPath{Key: key, Path: key})
		spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, mount)
	}
}

// observeWithCost makes a pass, and returns the bytes that it has allocated.
func (c *testCluster) observeWithCost(ctx context.Context) (result checks.Result, allocated uint64) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	result = New(Options{Reloader: true, Wave: true}).Observe(ctx, c.env(checks.Scope{}))
	runtime.ReadMemStats(&after)
	return result, after.TotalAlloc - before.TotalAlloc
}

func reasonFor(result checks.Result, workload checks.Object) checks.Reason {
	for _, finding := range result.Findings {
		if finding.Object == workload && finding.Part == "" {
			return finding.Reason
		}
	}
	return ""
}

func TestWhatATeamWritesCostsLittleOrIsRefusedAlone(t *testing.T) {
	for name, input := range tenantInputs {
		t.Run(name, func(t *testing.T) {
			observe := func(size int) (checks.Reason, uint64) {
				c := &testCluster{}
				neighbour, app := c.optIn("shop", "neighbour"), c.optIn("shop", "web")
				input.edit(app.Deployment, size)
				result, allocated := c.observeWithCost(t.Context())
				assert.Equal(t, checks.ReasonHealthy, reasonFor(result, neighbour.Object))
				return reasonFor(result, app.Object), allocated
			}

			_, usual := observe(input.usual)
			reason, tenfold := observe(10 * input.usual)
			assert.NotEqual(t, input.reason, reason)
			assert.Less(t, tenfold, 15*usual)

			reason, refused := observe(input.beyond)
			assert.Equal(t, input.reason, reason)
			assert.Less(t, refused, uint64(32<<20))
		})
	}
}

func TestTheMountsOfAWorkloadThatHasNotOptedInAreNotFollowed(t *testing.T) {
	c := &testCluster{}
	c.optIn("shop", "web")
	c.baseline(t.Context())
	mountItems(c.AddApp("shop", "other").Deployment, 1200, false)

	result, allocated := c.observeWithCost(t.Context())

	assert.Equal(t, []string{"web ok/Healthy"}, verdictsOf(result))
	assert.Less(t, allocated, uint64(4<<20))
}

func TestANamespaceThatTakesMoreThanItsShareFailsAlone(t *testing.T) {
	c := &testCluster{}
	web := c.optIn("shop", "web")
	for i := range 100 {
		tenantInputs["bytes"].edit(c.optIn("big", fmt.Sprintf("app-%02d", i)).Deployment, 400<<10)
	}

	result, _ := c.observeWithCost(t.Context())

	assert.Equal(t, checks.ReasonHealthy, reasonFor(result, web.Object))
	assert.Equal(t, ReasonTooManyWorkloads, reasonFor(result,
		checks.Object{Kind: checks.Deployment, Namespace: "big", Name: "app-80"}))
	assert.Len(t, result.Findings, 1+80+1)
}

func TestANamespaceHasOnlyItsShareOfTheLedger(t *testing.T) {
	c := &testCluster{}
	web, big := c.optIn("shop", "web"), c.optIn("big", "app")
	c.records = checks.Records{big.Sibling(checks.Secret, "old"): make([]byte, maxRecordBytes)}

	result, _ := c.observeWithCost(t.Context())

	assert.Equal(t, checks.ReasonHealthy, reasonFor(result, web.Object))
	assert.Equal(t, checks.ReasonTooLarge, reasonFor(result, big.Object))
	assert.NotContains(t, result.Remember, secretOf(big))
}

func TestALongChainOfPredecessorsIsCutOff(t *testing.T) {
	c := &testCluster{}
	var chain []inmemory.App
	for i := range maxAncestors + 1 {
		chain = append(chain, c.optIn("shop", fmt.Sprint("app-", i)))
		chain[i].Deployment.Annotations[AfterAnnotation] = fmt.Sprint("deployment/app-", i-1)
	}

	result, _ := c.observeWithCost(t.Context())

	assert.Equal(t, checks.ReasonHealthy, reasonFor(result, chain[maxAncestors-1].Object))
	assert.Equal(t, ReasonInvalidAnnotation, reasonFor(result, chain[maxAncestors].Object))
}

func TestOverlappingSelectorsDoNotMultiplyPods(t *testing.T) {
	cost := func(size int) uint64 {
		c := &testCluster{}
		for i := range size {
			app := c.optIn("shop", fmt.Sprint("app-", i))
			app.Deployment.Spec.Selector.MatchLabels["app"], app.Pod.Labels["app"] = "same", "same"
		}
		result, allocated := c.observeWithCost(t.Context())
		for _, finding := range result.Findings {
			require.Equal(t, checks.ReasonHealthy, finding.Reason, finding.Message)
		}
		return allocated
	}
	assert.Less(t, cost(300), 15*cost(30))
}

func TestPatternsThatAreSlowToParseAreRefused(t *testing.T) {
	long := "[" + strings.Repeat("a-z", 400) + "]"
	for _, pattern := range []string{"(?i)[B-\U0001e942]", `(?i)[B-\x{1e942}]`, `\pL`, long} {
		assert.True(t, isTooComplex([]string{pattern}), pattern)
	}
	assert.False(t, isTooComplex(strings.Split(numbered("db-.*-%d", 50)+","+numbered("plain.name-%d", 200), ",")))
}

func TestFindingsCountAgainstTheShareOfANamespace(t *testing.T) {
	const room = apps.TrackedShare / bytesPerWorkload
	o, n := &observer{snapshot: apps.NewSnapshot(nil, checks.Scope{})}, newNamespace("noisy")
	for i := range 2 * room {
		object := checks.Object{Kind: checks.Deployment, Namespace: n.name, Name: fmt.Sprint(i)}
		misspelt := &apps.Workload{Object: object, Annotations: map[string]string{"driftmend.io/revision": "true"}}
		o.add(n, foundWorkload{Workload: misspelt})
	}
	assert.Len(t, n.findings, room)
	assert.Equal(t, room, n.leftOut)
}

// tenantObjects are what a team can add beside a Deployment. Each grows with size.
var tenantObjects = map[string]struct {
	add   func(c *testCluster, app inmemory.App, size int)
	usual int
}{
	"workloads": {func(c *testCluster, app inmemory.App, size int) {
		for i := range size {
			c.optIn(app.Namespace, fmt.Sprint("app-", i))
		}
	}, 50},
	"keys of a source": {func(_ *testCluster, app inmemory.App, size int) {
		for i := range size {
			app.Secret.Data[fmt.Sprint("key-", i)] = []byte("value")
		}
	}, 25},
	"bytes of a source": {func(_ *testCluster, app inmemory.App, size int) {
		app.Secret.Data["blob"] = make([]byte, size)
	}, 100_000},
	"pods":        {func(c *testCluster, app inmemory.App, size int) { addCopies(c, app.Pod, size, 0) }, 100},
	"ReplicaSets": {func(c *testCluster, app inmemory.App, size int) { addCopies(c, app.ReplicaSet, size, 0) }, 20},
	"messages of a pod": {func(_ *testCluster, app inmemory.App, size int) {
		app.Pod.Status.ContainerStatuses[0].State.Waiting = &corev1.ContainerStateWaiting{
			Reason: "ErrImagePull", Message: strings.Repeat("token=a ", size),
		}
	}, 1000},
}

// addCopies gives each copy a label of ours with so many bytes.
func addCopies(c *testCluster, original kruntime.Object, count, bytes int) {
	value := strings.Repeat("x", bytes)
	for i := range count {
		object := original.DeepCopyObject()
		meta := object.(metav1.Object)
		meta.SetName(fmt.Sprint("copy-", i))
		meta.SetUID(types.UID(meta.GetName()))
		meta.SetCreationTimestamp(metav1.NewTime(meta.GetCreationTimestamp().Add(time.Second)))
		meta.GetLabels()[checks.LabelPrefix+"other"] = value
		c.Add(object)
	}
}

func TestTenTimesTheObjectsCostTenTimesAsMuch(t *testing.T) {
	for name, input := range tenantObjects {
		cost := func(size int) uint64 {
			c := &testCluster{}
			app := c.optIn("shop", "web")
			input.add(c, app, size)
			c.baseline(t.Context())
			changeSecret(app)
			result, allocated := c.observeWithCost(t.Context())
			require.Equal(t, ReasonSourceChanged, reasonFor(result, app.Object), name)
			return allocated
		}
		assert.Less(t, cost(10*input.usual), 15*cost(input.usual), name)
	}
}

func TestAWorkloadWithTooManyBytesOfPodsOrRevisionsIsRefusedAlone(t *testing.T) {
	for _, ofPods := range []bool{true, false} {
		c := &testCluster{}
		neighbour, app := c.optIn("shop", "neighbour"), c.optIn("shop", "web")
		c.baseline(t.Context())
		changeSecret(neighbour)
		changeSecret(app)
		if ofPods {
			addCopies(c, app.Pod, 30, 1<<20)
		} else {
			addCopies(c, app.ReplicaSet, 30, 1<<20)
		}

		result, _ := c.observeWithCost(t.Context())

		assert.Equal(t, []string{"neighbour drifted/SourceChanged", "web failed/TooLarge"}, verdictsOf(result))
	}
}
