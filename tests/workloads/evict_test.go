package workloads

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

var byEviction = objects.Annotated("driftmend.io/restart-by", "evict")

func TestOnDeleteStatefulSetTakesTheHint(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	setPassword(s, "first")
	store := objects.StatefulSet("db", objects.Replicas(3), optIn, onDB)
	store.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	s.Create(store)
	s.WaitRolledOut(store)
	config, generation := limits(s, "maxPerWorkloadPerHour: 1"), store.Generation
	baseline(s, config)
	setPassword(s, "second")
	require.Contains(t, s.Run(config, "fix").Expect(revision, store, "warning/OnDelete").Hint,
		"annotate it driftmend.io/restart-by=evict")

	s.Update(store, func() { store.Annotations["driftmend.io/restart-by"] = "evict" })
	s.Run(config, "fix", "--dry-run").Expect(revision, store, "drifted/SourceChanged")
	fix := s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(0)

	fix.Expect(revision, store, fixed)
	evicted, pods := evictions(fix), s.Pods(store)
	require.Len(t, evicted, 3)
	assert.Len(t, fix.Landed(), 3, "nothing but evictions")
	for i, pod := range slices.Backward(pods) {
		assert.Equal(t, pod.Name, evicted[2-i].Name)
		assert.Equal(t, "second", passwordIn(s, pod))
		if i > 0 {
			assert.False(t, evicted[3-i].Time.Before(pod.Status.ContainerStatuses[0].State.Running.StartedAt.Time),
				"%s went before the successor of %s ran", pods[i-1].Name, pod.Name)
		}
	}
	s.Get(store)
	assert.Equal(t, generation, store.Generation)
	s.Run(config, "fix").Exits(0).WritesNothing()
}

func TestPartitionHoldsBackNoEviction(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	store := objects.StatefulSet("db", objects.Hollow(), objects.Replicas(2), optIn, onDB, byEviction)
	s.Create(store)
	s.WaitRolledOut(store)
	s.Update(store, func() {
		store.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: new(int32(2))}
		store.Spec.Template.Labels["release"] = "next"
	})
	baseline(s, limits(s, ""))
	setPassword(s, "second")

	fix := s.Run(limits(s, ""), "fix").Exits(0)

	fix.Expect(revision, store, fixed)
	assert.Len(t, evictions(fix), 2)
	for _, pod := range s.Pods(store) {
		assert.NotContains(t, pod.Labels, "release")
	}
}

func evictedFleet(s *scenario.Scenario, config string) (*appsv1.Deployment, []*corev1.Pod) {
	setPassword(s, "first")
	web := s.Deploy("web", objects.Hollow(), objects.Replicas(4), optIn, onDB, byEviction)
	baseline(s, config)
	return web, s.Pods(web)
}

func TestRunIsKilledHalfWayThroughTheEvictions(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	config := limits(s, "maxPerWorkloadPerHour: 1")
	web, old := evictedFleet(s, config)
	newPodsAre(s, hollow.Unready, old)
	setPassword(s, "second")
	run := s.Start(config, "fix")
	s.Eventually("the first pod has a successor", func() bool { return !slices.Equal(uidsOf(old), uidsOf(s.Pods(web))) })

	killed := run.Kill()
	s.SetHollowBehavior(nil)
	fix := s.Run(config, "fix").Exits(0)

	assert.Len(t, evictions(killed), 1, "the next waits until that is ready")
	assert.Len(t, evictions(fix), 3)
	assert.Equal(t, "fixed", fix.Finding(revision, web).Status)
}

func TestBadValueCostsOneEviction(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	config := limits(s, "")
	web, old := evictedFleet(s, config)
	newPodsAre(s, hollow.CrashLooping, old)
	setPassword(s, "bad")

	halted := s.Run(config, "fix").Exits(1)

	halted.Expect(revision, web, "failed/RolloutFailed")
	assert.Len(t, evictions(halted), 1)

	s.SetHollowBehavior(nil)
	s.WaitRolledOut(web)
	s.NextSecond()
	setPassword(s, "corrected")
	assert.Len(t, evictions(s.Run(config, "fix").Exits(0)), 4)
}

func TestDisruptionBudgetHoldsTheEvictions(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web, _ := evictedFleet(s, limits(s, ""))
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: web.Spec.Selector, MinAvailable: new(intstr.FromInt32(4))},
	}
	s.Create(budget)
	setPassword(s, "second")

	held := s.Run(limits(s, ""), "fix", "--timeout=10s").Exits(0)

	assert.Empty(t, evictions(held))
	assert.Contains(t, held.Expect(revision, web, "pending/RolloutBlocked").Hint, "a lower minimum")
	s.Update(budget, func() { budget.Spec.MinAvailable = new(intstr.FromInt32(3)) })
	assert.Len(t, evictions(s.Run(limits(s, ""), "fix").Exits(0)), 4)
}

func TestOperatorsWorkloadWithOnePod(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	operator := s.ConfigMap("cluster", nil)
	web := s.Deploy("web", objects.Hollow(), optIn, onDB, func(w *objects.Workload) {
		w.Meta.OwnerReferences = []metav1.OwnerReference{
			*metav1.NewControllerRef(operator, corev1.SchemeGroupVersion.WithKind("ConfigMap")),
		}
	})
	config := limits(s, "")
	baseline(s, config)
	setPassword(s, "second")
	assert.Contains(t, s.Run(config, "check").Finding(revision, web).Message, "driftmend.io/restart-by=evict")

	s.Update(web, func() { web.Annotations["driftmend.io/restart-by"] = "evict" })

	assert.Contains(t, s.Run(config, "fix").Exits(0).Expect(revision, web, fixed).Message, "no surge")
	assert.Equal(t, 1, s.ReplicaSets(web))
}
