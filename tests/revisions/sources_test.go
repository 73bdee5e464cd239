package revisions

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestOnlyTheKeysInUseCount(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	data := objects.Data{"used": "value-1", "unused": "value-1"}
	s.Secret("db", data)
	blob := objects.ConfigMap("blob", nil)
	blob.BinaryData = map[string][]byte{"used": {0xff, 1}, "unused": {0xff, 1}}
	s.Create(blob)
	items := []corev1.KeyToPath{{Key: "used", Path: "file"}}
	asInit := func(w *objects.Workload) {
		spec := &w.Template.Spec
		spec.InitContainers, spec.Containers = spec.Containers[1:], spec.Containers[:1]
	}
	var narrow []*appsv1.Deployment
	for name, tweaks := range map[string][]objects.Tweak{
		"env":    {objects.EnvFromSecretKey("db", "used")},
		"init":   {objects.Sidecar("init", "idle"), objects.EnvFromSecretKey("db", "used"), asInit},
		"native": {objects.Sidecar("proxy", "idle"), objects.EnvFromSecretKey("db", "used"), objects.Native()},
		"items": {
			objects.Mount(corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "db", Items: items}}, "/db"),
		},
		"binary": {objects.Mount(
			corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
				{ConfigMap: &corev1.ConfigMapProjection{
					LocalObjectReference: corev1.LocalObjectReference{Name: "blob"}, Items: items,
				}},
			}}}, "/blob")},
	} {
		narrow = append(narrow, s.Deploy(name, append(tweaks, objects.Hollow(), optIn)...))
	}
	whole := []*appsv1.Deployment{
		s.Deploy("env-from", onDB()...),
		s.Deploy("volume", objects.Hollow(), optIn, objects.MountSecret("db", "/db")),
		s.Deploy("extra", objects.Hollow(), optIn, objects.Annotated("driftmend.io/extra-sources", "configmap/blob")),
	}
	puller := s.Deploy("puller", objects.Hollow(), optIn, func(w *objects.Workload) {
		w.Template.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "db"}}
	})
	baseline(s)
	change := func(key string) scenario.Result {
		data[key] = "value-2"
		s.UpdateSecret("db", data)
		s.Update(blob, func() { blob.BinaryData[key] = []byte{0xff, 2} })
		return s.Run(quick(s), "fix").Exits(0)
	}

	unused := change("unused")
	assert.Zero(t, rollouts(s, narrow...))
	assert.Equal(t, len(whole), rollouts(s, whole...))
	assert.Contains(t, unused.Finding(revision, whole[0]).Message, "key unused of Secret "+s.Namespace+"/db changed")

	used := change("used")
	for _, deployment := range narrow {
		assert.Contains(t, used.Expect(revision, deployment, "fixed/SourceChanged").Message, "key used of")
		assert.Equal(t, 1, rollouts(s, deployment), deployment.Name)
	}
	assert.Zero(t, rollouts(s, puller))
	assert.NotContains(t, used.Stdout+used.Stderr, "value-")

	healthy := s.Run(quick(s), "fix").Exits(0).WritesNothing()
	assert.Len(t, healthy.Requests.To("secrets", "db"), 1, "a source is read once, however many use it")
}

func TestEveryKindOfWorkloadGetsTheNewValue(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	setPassword(s, "first")
	uses := objects.EnvFromSecret("db")
	workloads := []objects.Object{
		objects.Deployment("web", optIn, uses), objects.StatefulSet("store", optIn, uses, objects.Replicas(2)),
		objects.DaemonSet("agent", optIn, uses),
	}
	s.Create(workloads...)
	s.WaitRolledOut(workloads...)
	baseline(s)
	version := setPassword(s, "second").ResourceVersion
	config := limits(s, "canary: false")

	fix := s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(0)

	assert.Len(t, fix.Landed(), len(workloads))
	all, err := s.Cluster.Kube.CoreV1().Pods(s.Namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	for _, pod := range all.Items {
		if pod.Status.Phase == corev1.PodRunning {
			assert.Equal(t, version, pod.Labels[dbLabel], "fixed means that the stale pod %s is gone", pod.Name)
		}
	}
	for _, workload := range workloads {
		fix.Expect(revision, workload, "fixed/SourceChanged")
		for _, pod := range s.Pods(workload) {
			assert.Equal(t, "second\n", s.Exec(pod, objects.App, "sh", "-c", "echo $PASSWORD"))
		}
	}
}

func TestLongestNamesMakeValidDistinctLabels(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	stem := strings.Repeat("a.", 126)
	s.Secret(stem+"x", objects.Data{"k": "1"})
	s.Secret(stem+"y", objects.Data{"k": "1"})
	shop := s.Deploy("shop", objects.Hollow(), optIn, objects.EnvFromSecret(stem+"x"), objects.EnvFromSecret(stem+"y"))
	selector := maps.Clone(shop.Spec.Selector.MatchLabels)
	baseline(s)
	s.UpdateSecret(stem+"x", objects.Data{"k": "2"})

	s.Run(quick(s), "fix").Exits(0).Expect(revision, shop, "fixed/SourceChanged")

	s.Get(shop)
	assert.Len(t, shop.Spec.Template.Labels, len(selector)+2)
	assert.Equal(t, selector, shop.Spec.Selector.MatchLabels)
}

func TestOptionalSourceIsAbsentThenAppears(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	shop := s.Deploy("shop", optIn, objects.EnvFromSecret("db"), func(w *objects.Workload) {
		w.Template.Spec.Containers[0].EnvFrom[0].SecretRef.Optional = new(true)
	})
	s.Run(quick(s), "fix").Exits(0).RepairsNothing().Expect(revision, shop, "ok/Healthy")

	setPassword(s, "at-last")
	s.Run(quick(s), "fix").Exits(0).Expect(revision, shop, "fixed/SourceChanged")

	assert.Equal(t, "at-last\n", s.Exec(s.Pod(shop), objects.App, "sh", "-c", "echo $PASSWORD"))
	s.Run(quick(s), "fix").Exits(0).WritesNothing()
	assert.Equal(t, 1, rollouts(s, shop))
}

func TestRequiredSourceIsMissing(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	s.ConfigMap("settings", objects.Data{"mode": "a"})
	shop := newShop(s, objects.EnvFromConfigMap("settings"))
	s.Delete(objects.Secret("db", nil))
	s.UpdateConfigMap("settings", objects.Data{"mode": "b"})

	held := s.Run(quick(s), "fix").Exits(0).RepairsNothing().Expect(revision, shop, "pending/SourceMissing")
	assert.Contains(t, held.Message, "Secret "+s.Namespace+"/db does not exist")
	s.Run(limits(s, "deadline: 1ms"), "fix").Exits(1).RepairsNothing().Expect(revision, shop, "drifted/SourceMissing")

	setPassword(s, "first")
	finding := s.Run(quick(s), "fix").Exits(0).Expect(revision, shop, "fixed/SourceChanged")
	assert.NotContains(t, finding.Message, "Secret", "a Secret that returns unchanged has not changed")
}

func TestForbiddenSourceIsNeverTakenForAbsent(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := newShop(s, func(w *objects.Workload) {
		w.Template.Spec.Containers[0].EnvFrom[0].SecretRef.Optional = new(true)
	})
	runner := s.LeastPrivileged(quick(s))
	roles, err := s.Cluster.Kube.RbacV1().Roles(s.Namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	role := &roles.Items[0]
	s.Update(role, func() {
		for i, rule := range role.Rules {
			role.Rules[i].Resources = slices.DeleteFunc(rule.Resources, func(r string) bool { return r == "secrets" })
			role.Rules[i].Resources = append(role.Rules[i].Resources, "nothing")
		}
	})
	s.WaitAllowed(runner.User, s.Namespace,
		rbacv1.PolicyRule{APIGroups: []string{"apps"}, Resources: []string{"nothing"}, Verbs: []string{"list"}})

	fix := s.RunWith(runner, quick(s), "fix").Exits(3).WritesNothing()

	assert.Contains(t, fix.Expect(revision, shop, "unknown/Forbidden").Hint, "resources: [secrets], verbs: [get]")
}

func TestTrackResourceVersion(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	secret := setPassword(s, "first")
	shop := s.Deploy("shop", onDB()...)
	config := quick(s) + "revisions: {track: resourceVersion}"

	for i := range 2 {
		s.Run(config, "fix").Exits(0).Expect(revision, shop, "fixed/SourceChanged")
		assert.Equal(t, secret.ResourceVersion, s.Pod(shop).Labels[dbLabel])
		s.Run(config, "fix").Exits(0).WritesNothing()
		if i == 0 {
			s.Update(secret, func() { secret.Labels = map[string]string{"only": "metadata"} })
		}
	}

	s.As("kapp").Update(shop, func() { delete(shop.Spec.Template.Labels, dbLabel) })
	s.WaitRolledOut(shop)
	s.Run(config, "fix").Exits(1).RepairsNothing().Expect(revision, shop, "failed/Reverted")
}
