package restarts

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// picky is an application that exits on the password "bad", and has a readiness probe.
func picky(w *objects.Workload) {
	objects.Shell(`[ "$PASSWORD" = bad ] && exit 1; touch /tmp/up; exec sleep 99999`)(w)
	readyIf("test -f /tmp/up")(w)
}

func TestTheCanaryIsTheWorkloadThatLosesLeast(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	config, shared := configFor("", s), reading(s, "shared")
	db, queue := objects.StatefulSet("db", shared, picky), objects.Deployment("queue", shared, picky)
	queue.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	s.Create(db, queue)
	web := s.Deploy("web", shared, picky, objects.Replicas(2))
	s.WaitRolledOut(db, queue)
	baseline(s, config)
	set(s, "shared", "bad")

	fix := s.Run(config, "fix").Exits(1)

	assert.Equal(t, []string{nameOf(web)}, rolled(fix))
	s.Get(web)
	assert.EqualValues(t, 2, web.Status.ReadyReplicas)
	spared := fix.Expect(revision, db, "failed/Halted")
	assert.Contains(t, spared.Message, "any pod or container that starts now gets the new value")
	assert.Contains(t, spared.Evidence, "no mounted file")
}

func TestACanaryThatCannotFailProvesLittle(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	config := configFor("", s)
	db := s.Deploy("db", objects.Hollow(), reading(s, "login"), objects.Annotated("driftmend.io/canary", "true"))
	cron := hollowReader(s, "cron", "login")
	hollowReader(s, "web", "login")
	hollowReader(s, "worker", "login")
	baseline(s, config)
	rolledPodsAre(s, hollow.CrashLooping, "cron", "web", "worker")
	set(s, "login", "regenerated")

	assert.Equal(t, []string{nameOf(db), nameOf(cron)}, rolled(s.Run(config, "fix").Exits(1)))
}

// This has the default soak.
func TestAnApplicationWithNoProbeGivesUpAfterTwentySeconds(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	config := s.Config("audit: false\nrestarts: {settle: 0s}")
	slow := objects.Shell(`[ "$PASSWORD" = bad ] && { sleep 20; exit 1; }; exec sleep 99999`)
	first := s.Deploy("a", reading(s, "db"), slow)
	s.Deploy("b", reading(s, "db"), slow)
	baseline(s, config)
	set(s, "db", "bad")

	assert.Equal(t, []string{nameOf(first)}, rolled(s.Run(config, "fix").Exits(1)))
}

func TestASparedWorkloadIsDrainedOntoTheHaltedValue(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	config := configFor("", s)
	s.Deploy("canary", reading(s, "shared"), picky)
	spared := s.Deploy("spared", reading(s, "shared"), picky, objects.MountSecret("shared", "/secret"))
	baseline(s, config)
	set(s, "shared", "bad")
	assert.Contains(t, s.Run(config, "fix").Exits(1).Expect(revision, spared, "failed/Halted").Evidence,
		"its mounted files have the new value already, or will by")

	s.Delete(s.Pod(spared))
	s.Eventually("its new pod crashes", func() bool {
		pods := s.Pods(spared)
		return len(pods) == 1 && len(pods[0].Status.ContainerStatuses) > 0 &&
			pods[0].Status.ContainerStatuses[0].RestartCount > 1
	})

	s.Eventually("it is reported as failed", func() bool {
		finding := s.Run(config, "check").Exits(1).Finding(revision, spared)
		require.Equal(t, "Halted", finding.Reason, "also between two crashes")
		return finding.Status == "failed" && strings.Contains(finding.Message, "that value is halted, and container app")
	})
	set(s, "shared", "corrected")
	heals(s, config)
}

func TestARevertRestartsOnlyWhatLeftTheValue(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	config := configFor("", s)
	canary, spared := hollowReader(s, "canary", "shared"), hollowReader(s, "spared", "shared")
	s.NextSecond()
	baseline(s, config)
	setFatal(s, "shared")
	s.Run(config, "fix").Exits(1)
	s.NextSecond()
	set(s, "shared", "first")

	fix := s.Run(config, "fix").Exits(0)

	assert.Equal(t, []string{nameOf(canary)}, rolled(fix))
	fix.Expect(revision, spared, "ok/Healthy")
	s.Run(config, "fix").Exits(0).WritesNothing()
}

func TestAValueComesAndGoesBetweenTwoRuns(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(*scenario.Scenario, string){
		"by its owner": func(s *scenario.Scenario, password string) { set(s, "db", password) },
		"by hand": func(s *scenario.Scenario, password string) {
			s.As("kubectl-edit").UpdateSecret("db", objects.Data{"PASSWORD": password})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			config := configFor("", s)
			older, between := hollowReader(s, "older", "db"), hollowReader(s, "between", "db")
			baseline(s, config)
			write(s, "wrong")
			s.RestartContainer(s.Pod(between), objects.App)
			s.NextSecond()
			write(s, "first")

			fix := s.Run(config, "fix").Exits(0)

			assert.Equal(t, []string{nameOf(between)}, rolled(fix))
			fix.Expect(revision, older, "ok/Healthy")
			s.Run(config, "fix").Exits(0).WritesNothing()
		})
	}
}

func TestASecondDeployerAppliesTheSameData(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	config, web := configFor("", s), hollowReader(s, "web", "db")
	baseline(s, config)
	s.RestartContainer(s.Pod(web), objects.App)
	s.NextSecond()

	set(s.As("argocd-controller"), "db", "first")

	s.Run(config, "fix").Exits(0).WritesNothing().Expect(revision, web, "ok/Healthy")
}

func TestAGoodValueArrivesWhileAVolumeIsBroken(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	config, disk := configFor("deadline: 5s", s), t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(disk, "data", "app"), 0o755))
	broken := s.Deploy("broken", reading(s, "db"),
		objects.Mount(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: disk}}, "/data"),
		func(w *objects.Workload) { w.Template.Spec.Containers[0].VolumeMounts[0].SubPath = "data/app" })
	other := hollowReader(s, "other", "db")
	baseline(s, config)
	require.NoError(t, os.Rename(filepath.Join(disk, "data"), filepath.Join(disk, "moved")))
	require.NoError(t, os.WriteFile(filepath.Join(disk, "data"), nil, 0o600))
	set(s, "db", "second")

	s.Eventually("the volume is named", func() bool {
		finding := s.Run(config, "fix").Finding(revision, broken)
		require.Equal(t, "RolloutBlocked", finding.Reason, finding.Message)
		return strings.Contains(finding.Message, "subPath")
	})

	assert.Equal(t, 2, s.ReplicaSets(other))
}

func TestAHashedConfigMapIsPrunedDuringAStuckRollout(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	config, pruned := configFor("", s), s.ConfigMap("web-5hchgdk59b", objects.Data{"V": "old"})
	web := s.Deploy("web", objects.Hollow(), optIn, objects.EnvFromConfigMap(pruned.Name))
	baseline(s, config)
	next := s.ConfigMap("web-8h68k5bc96", objects.Data{"V": "new"})
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if pod.Spec.Containers[0].EnvFrom[0].ConfigMapRef.Name == next.Name {
			return hollow.Unready
		}
		return hollow.Ready
	})
	s.Update(web, func() { web.Spec.Template.Spec.Containers[0].EnvFrom[0].ConfigMapRef.Name = next.Name })
	s.Eventually("it has a pod of each template", func() bool { return len(s.Pods(web)) == 2 })
	s.Run(config, "fix").Exits(0).RepairsNothing().Expect(revision, web, "ok/Healthy")

	s.Delete(pruned)

	finding := s.Run(config, "fix").Exits(0).RepairsNothing().Expect(revision, web, "warning/SourceMissing")
	assert.Contains(t, finding.Message, pruned.Name+" does not exist")
	assert.Contains(t, finding.Message, "a rollout that has not finished")
	s.SetHollowBehavior(nil)
	heals(s, config)
}

func TestAnOperatorTakesOurLabelOff(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	config, owner := configFor("", s), s.ConfigMap("cluster", nil)
	web := s.Deploy("web", objects.Hollow(), reading(s, "db"), func(w *objects.Workload) {
		w.Meta.OwnerReferences = []metav1.OwnerReference{
			*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap")),
		}
	})
	baseline(s, config)
	rolledPodsAre(s, hollow.Unready)
	set(s, "db", "second")
	s.Run(config, "fix", "--no-wait")
	s.As("the-operator").Update(web, func() { delete(web.Spec.Template.Labels, "revision.driftmend.io/secret-db") })
	s.WaitRolledOut(web)

	finding := s.Run(config, "fix").Exits(1).Expect(revision, web, "failed/Reverted")

	assert.Contains(t, finding.Message, "by the operator of ConfigMap cluster")
	assert.NotContains(t, finding.Message, "last written by")
}

func TestAPodsPredecessorHoldsTheOnlyNode(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	config := configFor("deadline: 3s", s)
	web := s.Deploy("web", reading(s, "db"), func(w *objects.Workload) {
		apart := corev1.PodAffinityTerm{
			TopologyKey:   corev1.LabelHostname,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{objects.AppLabel: "web"}},
		}
		w.Template.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{apart},
		}}
	})
	old := s.Pod(web)
	baseline(s, config)
	set(s, "db", "second")

	s.Eventually("the predecessor is named", func() bool {
		finding := s.Run(config, "fix").Finding(revision, web)
		return strings.Contains(finding.Message, "its predecessor "+old.Name) &&
			strings.Contains(finding.Hint, "maxUnavailable: 1")
	})

	s.Update(web, func() { web.Spec.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromInt32(1)) })
	s.WaitRolledOut(web)
	heals(s, config)
}

func TestAValueThatAPodIsAlreadyCrashingOnTakesNoOtherWorkloadDown(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	config, shared := configFor("", s), reading(s, "shared")
	db := objects.StatefulSet("db", shared, picky)
	s.Create(db)
	web := s.Deploy("web", shared, picky)
	s.WaitRolledOut(db)
	baseline(s, config)
	set(s, "shared", "bad")
	s.NextSecond()
	s.Delete(s.Pod(web))
	s.Eventually("the new pod has crashed twice", func() bool {
		pods := s.Pods(web)
		return len(pods) == 1 && len(pods[0].Status.ContainerStatuses) == 1 &&
			pods[0].Status.ContainerStatuses[0].RestartCount >= 2
	})

	spared := s.Run(config, "fix").Exits(1).RepairsNothing().Expect(revision, db, "failed/SourceSuspect")

	assert.Contains(t, spared.Message, "/web has got that value by itself")
	set(s, "shared", "corrected")
	s.Run(config, "fix").Exits(0).Expect(revision, db, "fixed/SourceChanged")
}
