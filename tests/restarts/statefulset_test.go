package restarts

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// crashedStore is a StatefulSet whose pod db-1 has taken a bad value, and has kept it in a file since.
func crashedStore(s *scenario.Scenario, config string) *appsv1.StatefulSet {
	store := objects.StatefulSet("db", objects.Replicas(2), reading(s, "db"), scratch("/data"),
		objects.Shell(`[ -e /data/password ] || echo $PASSWORD > /data/password; `+
			`! grep -q bad /data/password && exec sleep 3600`),
		readyIf(`[ -s /data/password ] && ! grep -q bad /data/password`))
	s.Create(store)
	s.WaitRolledOut(store)
	baseline(s, config)
	set(s, "db", "bad")
	s.Run(config, "fix").Exits(1).Expect(revision, store, "failed/RolloutFailed")
	return store
}

func TestBadValueLeavesAStatefulSetsPodUnreadyAndIsCorrected(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	config := configFor("", s)
	store := crashedStore(s, config)

	set(s, "db", "corrected")
	fix := s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(0)

	fix.Expect(revision, store, fixed)
	assert.Equal(t, []string{
		"patch statefulsets " + nameOf(store) + " 200", "create pods/eviction " + nameOf(store) + "-1 201",
	}, fix.Landed().Strings())
	for _, pod := range s.Pods(store) {
		assert.Equal(t, "corrected", passwordIn(s, pod))
	}
}

func TestDisruptionBudgetKeepsThePodOfAFailedRoll(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	store := crashedStore(s, configFor("", s))
	s.Create(&policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "db"},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: store.Spec.Selector, MinAvailable: new(intstr.FromInt32(2))},
	})

	set(s, "db", "corrected")
	finding := s.Run(configFor("deadline: 4s", s), "fix").Exits(1).Expect(revision, store, "drifted/RolloutBlocked")

	assert.Contains(t, finding.Message, "disruption budget")
	deleteAsHinted(t, s, finding.Hint)
	heals(s, configFor("", s))
}

func TestStatefulSetIsUnreadyOnARevokedPassword(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	store := objects.StatefulSet("db", reading(s, "db"), scratch("/data"), readyIf(`[ ! -e /data/revoked ]`))
	s.Create(store)
	s.WaitRolledOut(store)
	bigger := s.Deploy("web", objects.Hollow(), objects.Replicas(2), reading(s, "db"))
	config := configFor("deadline: 5s", s)
	baseline(s, config)
	pod := s.Pod(store)
	s.Exec(pod, objects.App, "touch", "/data/revoked")
	s.Eventually("it is unready", func() bool { return !s.ContainerStatus(pod, objects.App).Ready })

	set(s, "db", "second")
	fix := s.Run(config, "fix").Exits(1)

	require.Equal(t, []string{nameOf(bigger), nameOf(store)}, rolled(fix))
	assert.Len(t, fix.Landed(), 2, "a pod that no roll of ours made is not ours to evict")
	finding := fix.Expect(revision, store, "drifted/RolloutBlocked")
	assert.Contains(t, finding.Message, "pod db-0 is not ready")

	deleteAsHinted(t, s, finding.Hint)
	heals(s, configFor("", s))
	assert.Equal(t, "second", passwordIn(s, s.Pod(store)))
}
