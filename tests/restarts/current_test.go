package restarts

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// Kubernetes 1.34 gives a DaemonSet of 1.33 a new revision, and keeps the pods that have the hash of the old one.
func TestDaemonSetFromBeforeAnUpgradeOfKubernetes(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	agent := objects.DaemonSet("agent", objects.Hollow(), reading(s, "db"))
	s.Create(agent)
	s.WaitRolledOut(agent)
	pod := s.Pod(agent)
	s.Update(pod, func() { pod.Labels[appsv1.ControllerRevisionHashLabelKey] = "made-by-1-33" })
	config := configFor("", s)
	baseline(s, config)
	require.Equal(t, pod.UID, s.Pod(agent).UID, "the controller keeps it")

	set(s, "db", "second")

	s.Run(config, "fix").Exits(0).Expect(revision, agent, fixed)
}

func TestDeploymentWhoseQuantityWasRespelt(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	memory := func(quantity string) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(quantity)}
	}
	shop := s.Deploy("shop", objects.Hollow(), reading(s, "db"), func(w *objects.Workload) {
		w.Template.Spec.Containers[0].Resources.Limits = memory("1Gi")
	})
	s.Update(shop, func() {
		shop.Spec.Template.Spec.Containers[0].Resources.Limits, shop.Spec.MinReadySeconds = memory("1073741824"), 1
	})
	require.Equal(t, 1, s.ReplicaSets(shop), "the controller sees no change")
	config := configFor("", s)
	baseline(s, config)

	set(s, "db", "second")

	s.Run(config, "fix").Exits(0).Expect(revision, shop, fixed)
}

func TestImmutableSecretIsMadeAgain(t *testing.T) {
	t.Parallel()
	for _, cure := range []string{"a new name", "scale to zero"} {
		t.Run(cure, func(t *testing.T) {
			t.Parallel()
			s := scenario.NewWithPods(t)
			immutable := func(name, password string) *corev1.Secret {
				secret := objects.Secret(name, objects.Data{"PASSWORD": password})
				secret.Immutable = new(true)
				s.Create(secret)
				return secret
			}
			old := immutable("db", "old")
			web := s.Deploy("web", optIn, objects.EnvFromSecret("db"))
			config := configFor("", s)
			baseline(s, config)
			s.Delete(old)
			immutable("db", "new")

			for _, command := range []string{"fix", "check"} {
				finding := s.Run(config, command).Exits(0).Expect(revision, web, "warning/ImmutableSource")
				assert.Contains(t, finding.Evidence, "on node "+cluster.NodeName)
			}
			require.Equal(t, "old", passwordIn(s, s.Pod(web)))

			if cure == "a new name" {
				immutable("db-2", "new")
				s.Update(web, func() { web.Spec.Template.Spec.Containers[0].EnvFrom[0].SecretRef.Name = "db-2" })
			} else {
				s.Update(web, func() { web.Spec.Replicas = new(int32(0)) })
				s.WaitRolledOut(web)
				s.Run(config, "fix").Exits(0)
				s.Update(web, func() { web.Spec.Replicas = new(int32(1)) })
			}
			s.WaitRolledOut(web)
			s.Run(config, "fix").Exits(0).Expect(revision, web, "ok/Healthy")
			assert.Equal(t, "new", passwordIn(s, s.Pod(web)))
		})
	}
}

func TestOlderLedgerIsRestored(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	s.Secret("db", objects.Data{"PASSWORD": "first"})
	shop := s.Deploy("shop", objects.Hollow(), optIn, objects.EnvFromSecretKey("db", "PASSWORD"))
	config := configFor("", s)
	baseline(s, config)
	shard := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.StateNamespace, Name: "driftmend-ledger-0"}}
	s.Get(shard)
	backup := shard.Data
	s.UpdateSecret("db", objects.Data{"PASSWORD": "second"})
	s.Run(config, "fix").Exits(0).Expect(revision, shop, fixed)
	s.NextSecond()
	s.UpdateSecret("db", objects.Data{"PASSWORD": "second", "UNUSED": "1"})

	s.Update(shard, func() { shard.Data = backup })

	for _, command := range []string{"check", "fix", "fix"} {
		s.Run(config, command).Exits(0).RepairsNothing().Expect(revision, shop, "warning/SuspectedStale")
	}
	s.UpdateSecret("db", objects.Data{"PASSWORD": "third"})
	s.Run(config, "fix").Exits(0).Expect(revision, shop, fixed)
}
