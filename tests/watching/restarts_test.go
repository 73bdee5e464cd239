package watching

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestASecretIsRotatedAndSettleAndSoakEndByTheClock(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	all := deployOnDB(s, "api", "web")
	config := restartConfig(s, "settle: 2s, soak: 2s")
	w := s.Watch(s.LeastPrivileged(config, "--watch"), config)

	rotateDB(s)

	for _, deployment := range all {
		w.Await("revision", deployment, "fixed/SourceChanged")
		assert.Equal(t, 2, s.ReplicaSets(deployment))
	}
	for _, report := range w.Reports() {
		for _, deployment := range all {
			assert.Len(t, report.Findings("revision", deployment), 1, "each report is about everything")
		}
	}
	metrics := w.Get("/metrics")
	assert.Contains(t, metrics, `driftmend_findings{check="revision",status="pending"} 0`)
	assert.Contains(t, metrics, `driftmend_event_to_repair_seconds_count{check="revision"} 2`)
	assert.Contains(t, metrics, `driftmend_event_to_repair_seconds_bucket{check="revision",le="1"} 0`)
	assert.Equal(t, 1, w.Passes(), "its own writes to the ledger cause none")
	assert.Len(t, w.Stop().Landed(), 2)
}

func TestAWorkloadOptsIn(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	s.Secret("db", objects.Data{"PASSWORD": "first"})
	// An annotation does not move the generation of a StatefulSet.
	store := objects.StatefulSet("store", objects.Hollow(), objects.EnvFromSecret("db"))
	w := s.Watch(superuser, restartConfig(s, "settle: 0s, soak: 0s"))
	s.NextSecond()
	s.Create(store)
	s.WaitRolledOut(store)

	s.Update(store, func() { store.Annotations = map[string]string{"driftmend.io/revisions": "true"} })
	w.Await("revision", store, "ok/Healthy")
	rotateDB(s)
	w.Await("revision", store, "fixed/SourceChanged")

	s.Delete(store)
	awaitVerdicts(s, w)
	assert.Len(t, w.Stop().Landed(), 1)
}

func TestAdHocRunsAndResumeWorkBesideIt(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web := deployOnDB(s, "web")[0]
	elsewhere := scenario.New(t)
	elsewhere.StateNamespace = s.StateNamespace
	other := deployOnDB(elsewhere, "other")[0]
	const quick = "settle: 0s, soak: 0s"
	elsewhere.Run(restartConfig(elsewhere, quick), "fix").Exits(0)
	w := s.Watch(superuser, restartConfig(s, quick))
	var crashes atomic.Bool
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		switch {
		case pod.Labels["revision.driftmend.io/secret-db"] == "":
			return hollow.Ready
		case crashes.Load():
			return hollow.CrashLooping
		}
		return hollow.Unready
	})
	rotateDB(s)
	w.Await("revision", web, "pending/RollingOut")

	rotateDB(elsewhere)
	elsewhere.Run(restartConfig(elsewhere, quick), "fix").Exits(0).Expect("revision", other, "fixed/SourceChanged")

	crashes.Store(true)
	w.Await("revision", web, "failed/RolloutFailed")
	halts := func(count string) func() bool {
		return func() bool { return strings.Contains(w.Get("/metrics"), "\ndriftmend_halts "+count) }
	}
	s.Eventually("the metrics show the halt", halts("1"))
	s.Run("", "resume").Exits(0)
	s.Eventually("the metrics show that it was lifted", halts("0"))
	assert.Len(t, w.Stop().Landed(), 1)
}

func TestAPodCrashesAfterItsRolloutHasEnded(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web := deployOnDB(s, "web")[0]
	w := s.Watch(superuser, restartConfig(s, "settle: 0s, soak: 0s"))
	rotateDB(s)
	w.Await("revision", web, "fixed/SourceChanged")

	s.SetHollowBehavior(func(*corev1.Pod) hollow.State { return hollow.CrashLooping })

	w.Await("revision", web, "failed/RolloutFailed")
	assert.Equal(t, 1, w.Passes())
}

func TestAPodCrashesThatAnotherRunRolledAndNoFindingIsAbout(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web := deployOnDB(s, "web")[0]
	config := restartConfig(s, "settle: 0s, soak: 0s")
	s.Run(config, "fix").Exits(0)
	rotateDB(s)
	s.Run(config, "fix").Exits(0).Expect("revision", web, "fixed/SourceChanged")
	s.Update(web, func() { delete(web.Annotations, "driftmend.io/revisions") })
	w := s.Watch(superuser, config)
	awaitVerdicts(s, w)

	s.SetHollowBehavior(func(*corev1.Pod) hollow.State { return hollow.CrashLooping })

	w.Await("revision", web, "failed/RolloutFailed")
}

func TestASourceStopsBeingIgnored(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web := deployOnDB(s, "web")[0]
	config := restartConfig(s, "settle: 0s, soak: 0s")
	s.Run(config, "fix").Exits(0)
	s.NextSecond()
	db := s.UpdateSecret("db", objects.Data{"PASSWORD": "second"})
	s.Update(db, func() { db.Annotations = map[string]string{"driftmend.io/ignore": "true"} })
	w := s.Watch(superuser, config)
	assert.Equal(t, 1, s.ReplicaSets(web))

	s.Update(db, func() { db.Annotations = nil })

	w.Await("revision", web, "fixed/SourceChanged")
}

// No watch shows a PodDisruptionBudget, and a restart that is past its deadline is no longer polled.
func TestEvictionsGoOnWhenABudgetIsLiftedAfterTheDeadline(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	s.Secret("db", objects.Data{"PASSWORD": "first"})
	web := s.Deploy("web", objects.Hollow(), objects.Replicas(2), objects.EnvFromSecret("db"),
		optIn, objects.Annotated("driftmend.io/restart-by", "evict"))
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: web.Spec.Selector, MinAvailable: new(intstr.FromInt32(2))},
	}
	s.Create(budget)
	config := restartConfig(s, "settle: 0s, soak: 0s, deadline: 8s")
	w := s.Watch(s.LeastPrivileged(config, "--watch"), config)
	rotateDB(s)
	w.Await("revision", web, "drifted/RolloutBlocked")

	s.Delete(budget)

	w.Await("revision", web, "fixed/SourceChanged")
	assert.Len(t, w.Stop().Landed(), 2)
}

func TestATeamPausesAWorkloadAndThenSetsItsWindow(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web := deployOnDB(s, "web")[0]
	w := s.Watch(superuser, restartConfig(s, "settle: 0s, soak: 0s"))
	s.Update(web, func() { web.Annotations["driftmend.io/paused"] = "true" })
	rotateDB(s)
	awaitVerdicts(s, w, "pending/Paused")

	s.Update(web, func() {
		delete(web.Annotations, "driftmend.io/paused")
		web.Annotations["driftmend.io/windows"] = fmt.Sprintf(`[{start: "0 %d * * *", duration: 1h}]`,
			(time.Now().UTC().Hour()+12)%24)
	})
	awaitVerdicts(s, w, "pending/OutsideWindow")
	assert.Equal(t, 1, s.ReplicaSets(web))

	s.Update(web, func() { delete(web.Annotations, "driftmend.io/windows") })
	w.Await("revision", web, "fixed/SourceChanged")
	assert.Equal(t, 1, w.Passes())
}
