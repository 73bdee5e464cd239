package revisions

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestAutoscalerWritesWhileWeDo(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := newShop(s)
	version := setPassword(s, "second").ResourceVersion
	replicas := 1
	stop := s.Meanwhile(250*time.Millisecond, func(ctx context.Context, _ objects.Client) error {
		replicas = replicas%3 + 1
		_, err := s.Cluster.Kube.AppsV1().Deployments(s.Namespace).Patch(ctx, "shop", types.MergePatchType,
			fmt.Appendf(nil, `{"spec": {"replicas": %d}}`, replicas), metav1.PatchOptions{FieldManager: "autoscaler"}, "scale")
		return err
	})

	fix := s.Run(quick(s), "fix").Exits(0)
	stop()

	fix.Expect(revision, shop, "fixed/SourceChanged")
	require.Len(t, fix.Landed(), 1)
	var patch metav1.PartialObjectMetadata
	require.NoError(t, json.Unmarshal(fix.Landed()[0].Body, &patch))
	assert.JSONEq(t,
		fmt.Sprintf(`{"metadata": {"resourceVersion": %q}, "spec": {"template": {"metadata": {"labels": {%q: %q}}}}}`,
			patch.ResourceVersion, dbLabel, version), string(fix.Landed()[0].Body))
	assert.Equal(t, 1, rollouts(s, shop))
	assert.EqualValues(t, replicas, *shop.Spec.Replicas)
}

func TestDeployerRemovesOurLabelAndThePodsAreFresh(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := newShop(s)
	setPassword(s, "second")
	s.Run(quick(s), "fix").Exits(0)
	s.NextSecond()

	s.As("kapp").Update(shop, func() { delete(shop.Spec.Template.Labels, dbLabel) })
	s.WaitRolledOut(shop)

	s.Run(quick(s), "fix").Exits(0).WritesNothing().Expect(revision, shop, "ok/Healthy")
}

func TestOperatorRevertsOurLabelAndThePodsAreStale(t *testing.T) {
	t.Parallel()
	s := scenario.New(t).As("argocd-controller")
	shop := newShop(s)
	setPassword(s, "second")
	rolledPodsAre(s, hollow.Creating)
	s.Run(quick(s), "fix", "--no-wait").Exits(0).Expect(revision, shop, "pending/RollingOut")
	require.Equal(t, 1, rollouts(s, shop))

	s.Update(shop, func() { delete(shop.Spec.Template.Labels, dbLabel) })
	s.WaitRolledOut(shop)

	for range 2 {
		finding := s.Run(quick(s), "fix").Exits(1).RepairsNothing().Expect(revision, shop, "failed/Reverted")
		assert.Contains(t, finding.Message, "argocd-controller")
		assert.Contains(t, finding.Hint, "ignoreDifferences")
	}

	s.SetHollowBehavior(nil)
	s.Run("", "resume").Exits(0)
	s.Run(quick(s), "fix").Exits(0).Expect(revision, shop, "fixed/SourceChanged")
}

func TestLabelOfADroppedReferenceGoesWithTheNextRoll(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	s.ConfigMap("settings", objects.Data{"mode": "a"})
	shop := newShop(s, objects.EnvFromConfigMap("settings"))
	setPassword(s, "second")
	s.Run(quick(s), "fix").Exits(0)
	s.Update(shop, func() {
		shop.Spec.Template.Spec.Containers[0].EnvFrom = shop.Spec.Template.Spec.Containers[0].EnvFrom[:1]
	})
	s.WaitRolledOut(shop)

	s.Run(quick(s), "fix").Exits(0).RepairsNothing()
	assert.Contains(t, s.Pod(shop).Labels, "revision.driftmend.io/configmap-settings")

	setPassword(s, "third")
	s.Run(quick(s), "fix").Exits(0)
	assert.NotContains(t, s.Pod(shop).Labels, "revision.driftmend.io/configmap-settings")
}

func TestSomeoneElsesRolloutIsWaitedFor(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := newShop(s)
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if pod.Labels["release"] == "next" {
			return hollow.Creating
		}
		return hollow.Ready
	})
	setPassword(s, "second")
	s.Update(shop, func() { shop.Spec.Template.Labels["release"] = "next" })
	require.Equal(t, 1, rollouts(s, shop))

	s.Run(quick(s), "fix").Exits(0).RepairsNothing().Expect(revision, shop, "pending/RolloutInProgress")
	s.Run(limits(s, "deadline: 1ms"), "fix").Exits(1).RepairsNothing().Expect(revision, shop, "drifted/RolloutStuck")
}

func TestWorkloadsThatDoNotSimplyRoll(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	paused, empty := s.Deploy("paused", onDB()...), s.Deploy("empty", onDB(objects.Replicas(0))...)
	s.Update(paused, func() { paused.Spec.Paused = true })
	onDelete := objects.StatefulSet("on-delete", onDB()...)
	partitioned := objects.StatefulSet("partitioned", onDB(objects.Replicas(3))...)
	onDelete.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	partitioned.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(2))}
	owner := s.ConfigMap("database", nil)
	owned := objects.Deployment("owned", onDB()...)
	owned.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())}
	s.Create(onDelete, partitioned, owned)
	s.WaitRolledOut(onDelete, partitioned, owned)
	baseline(s)
	setPassword(s, "second")

	fix := s.Run(quick(s), "fix").Exits(0)

	assert.Contains(t, fix.Expect(revision, paused, "pending/Paused").Message, "never unpauses")
	assert.Contains(t, fix.Expect(revision, onDelete, "warning/OnDelete").Hint, "delete its pods")
	assert.Contains(t, fix.Expect(revision, empty, "skipped/NoPods").Message, "nothing is rolled")
	assert.Contains(t, fix.Expect(revision, owned, "fixed/SourceChanged").Message, "owned by ConfigMap database")
	assert.Contains(t, fix.Expect(revision, partitioned, "warning/Partitioned").Message,
		"pods below the partition keep the old values")
	assert.ElementsMatch(t, []string{
		"patch deployments " + s.Namespace + "/owned 200", "patch statefulsets " + s.Namespace + "/partitioned 200",
	}, fix.Landed().Strings())
	for i, pod := range s.Pods(partitioned) {
		assert.Equal(t, i == 2, pod.Labels[dbLabel] != "", pod.Name)
	}
	s.Run(quick(s), "fix").Exits(0).WritesNothing()

	s.Update(paused, func() { paused.Spec.Paused = false })
	s.WaitRolledOut(paused)
	s.Run(quick(s), "fix").Exits(0).Expect(revision, paused, "fixed/SourceChanged")
}
