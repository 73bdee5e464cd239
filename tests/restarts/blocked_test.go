package restarts

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// An obstacle keeps the new pods of the workload "blocked" from starting.
type obstacle struct {
	// tweak prepares the workload, and raise returns what the hint says to do.
	tweak func(*scenario.Scenario) objects.Tweak
	raise func(*scenario.Scenario) (cure func())
	// quoted is Kubernetes' own reason, and hint a part of ours.
	quoted, hint string
}

var obstacles = map[string]obstacle{
	"quota": {
		// Only pods with a priority class count against it, so that the neighbour can roll.
		tweak: func(*scenario.Scenario) objects.Tweak {
			return func(w *objects.Workload) { w.Template.Spec.PriorityClassName = "system-cluster-critical" }
		},
		raise: func(s *scenario.Scenario) func() {
			quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "pods"}, Spec: corev1.ResourceQuotaSpec{
				Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("0")},
				ScopeSelector: &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{
					{
						ScopeName: corev1.ResourceQuotaScopePriorityClass,
						Operator:  corev1.ScopeSelectorOpIn,
						Values:    []string{"system-cluster-critical"},
					},
				}},
			}}
			s.Create(quota)
			s.Eventually("the quota is in force", func() bool {
				s.Get(quota)
				return len(quota.Status.Used) > 0
			})
			return func() { s.Delete(quota) }
		},
		quoted: "exceeded quota", hint: "raise the ResourceQuota",
	},
	"volume": {
		tweak: func(s *scenario.Scenario) objects.Tweak {
			s.ConfigMap("files", nil)
			return func(w *objects.Workload) {
				objects.MountConfigMap("files", "/files")(w)
				objects.Annotated("driftmend.io/ignore-sources", "configmap/files")(w)
			}
		},
		raise: func(s *scenario.Scenario) func() {
			s.Delete(objects.ConfigMap("files", nil))
			return func() { s.ConfigMap("files", nil) }
		},
		quoted: `configmap "files" not found`, hint: "create or free the volume",
	},
	"no room": {
		tweak: func(s *scenario.Scenario) objects.Tweak {
			labelNode(s, "true")
			return func(w *objects.Workload) { w.Template.Spec.NodeSelector = map[string]string{s.Namespace: "true"} }
		},
		raise: func(s *scenario.Scenario) func() {
			labelNode(s, "false")
			return func() { labelNode(s, "true") }
		},
		quoted: "Unschedulable: 0/", hint: "make room on a node",
	},
}

func labelNode(s *scenario.Scenario, value string) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: cluster.NodeName}}
	s.Update(node, func() { node.Labels[s.Namespace] = value })
}

func build(kind, name string, tweaks ...objects.Tweak) objects.Object {
	switch kind {
	case "StatefulSet":
		return objects.StatefulSet(name, tweaks...)
	case "DaemonSet":
		return objects.DaemonSet(name, tweaks...)
	}
	return objects.Deployment(name, tweaks...)
}

func TestBlockedRolloutHaltsNothing(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ obstacle, kind string }{
		{"quota", "Deployment"}, {"quota", "StatefulSet"}, {"quota", "DaemonSet"},
		{"volume", "Deployment"}, {"no room", "StatefulSet"},
	} {
		t.Run(test.obstacle+" "+test.kind, func(t *testing.T) {
			t.Parallel()
			s, o := scenario.NewWithPods(t), obstacles[test.obstacle]
			blocked := build(test.kind, "blocked", reading(s, "db"), o.tweak(s),
				objects.Annotated("driftmend.io/canary", "true"))
			s.Create(blocked)
			s.WaitRolledOut(blocked)
			neighbour := s.Deploy("neighbour", objects.Hollow(), objects.Replicas(2), reading(s, "db"))
			// On a busy machine the old pod takes seconds to end, and the Event comes only after that.
			config := configFor("deadline: 16s", s)
			baseline(s, config)
			cure := o.raise(s)
			set(s, "db", "second")

			fix := s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(1)

			require.Equal(t, []string{nameOf(blocked), nameOf(neighbour)}, rolled(fix))
			fix.Expect(revision, neighbour, fixed)
			finding := fix.Expect(revision, blocked, "drifted/RolloutBlocked")
			assert.Contains(t, finding.Message, o.quoted)
			assert.Contains(t, finding.Hint, o.hint)
			assert.NotContains(t, s.Run("", "status").Stdout, "halted")
			assert.Empty(t, fix.Requests.Forbidden().Strings())
			if test.obstacle == "volume" {
				assert.Contains(t, fix.Requests.Strings(), "get nodes "+cluster.NodeName+" 403",
					"confined roles do without the node")
			}

			cure()
			heals(s, config)
			assert.Equal(t, "second", passwordIn(s, s.Pod(blocked)))
		})
	}
}

func TestImageThatCannotBePulled(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := hollowReader(s, "shop", "db")
	config := configFor("", s)
	baseline(s, config)
	rolledPodsAre(s, hollow.PullBackOff)
	set(s, "db", "second")

	finding := s.Run(config, "fix", "--timeout=25s").Exits(0).Expect(revision, shop, "pending/RolloutBlocked")

	assert.Contains(t, finding.Message, "cannot pull its image: ImagePullBackOff: Back-off pulling image")
	assert.Contains(t, s.Run("", "status").Stdout, finding.Hint)
	s.SetHollowBehavior(nil)
	heals(s, config)
}

func TestDeadNodeBlocksThreeDaemonSets(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "powered-off", Labels: map[string]string{s.Namespace: "true"}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: s.Namespace, Effect: corev1.TaintEffectNoSchedule}}},
		Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("10")},
			Conditions: []corev1.NodeCondition{
				{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Message: "Kubelet stopped posting node status."},
			},
		},
	}
	s.Create(node)
	labelNode(s, "true")
	var agents []objects.Object
	for i := range 3 {
		name := fmt.Sprint("agent-", i)
		agents = append(agents, objects.DaemonSet(name, reading(s, name), func(w *objects.Workload) {
			w.Template.Spec.NodeSelector = node.Labels
			w.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}))
	}
	s.Create(agents...)
	for _, agent := range agents {
		s.Eventually("each node has a pod", func() bool {
			pods := s.Pods(agent)
			return len(pods) == 2 && pods[0].Spec.NodeName != "" && pods[1].Spec.NodeName != "" &&
				(pods[0].Status.Phase == corev1.PodRunning || pods[1].Status.Phase == corev1.PodRunning)
		})
	}
	web := hollowReader(s, "web", "db")
	config := configFor("deadline: 6s", s)
	baseline(s, config)
	for _, agent := range agents {
		set(s, agent.GetName(), "second")
	}

	// Only the roles of a config without namespaces may get nodes.
	blocked := s.RunWith(s.LeastPrivileged("audit: false"), config, "fix").Exits(1)

	nodeErrors := blocked.Requests.Where(func(e audit.Event) bool {
		return e.Resource == "nodes" && e.Code != http.StatusOK
	})
	assert.Empty(t, nodeErrors.Strings())
	for _, agent := range agents {
		finding := blocked.Expect(revision, agent, "drifted/RolloutBlocked")
		assert.Contains(t, finding.Message, "node powered-off")
		assert.Contains(t, finding.Message, "Kubelet stopped posting node status.")
		assert.Contains(t, finding.Hint, "kubectl delete node powered-off")
	}
	set(s, "db", "second")
	s.Run(config, "fix").Expect(revision, web, fixed)

	s.Delete(node)
	heals(s, config)
	for _, agent := range agents {
		assert.Equal(t, "second", passwordIn(s, s.Pod(agent)))
	}
}

func TestValueThatNoContainerCanBeCreatedWith(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	asSubPath := func(w *objects.Workload) { w.Template.Spec.Containers[0].VolumeMounts[0].SubPathExpr = "$(PASSWORD)" }
	canary, other := s.Deploy("a", reading(s, "db"), scratch("/data"), asSubPath), hollowReader(s, "b", "db")
	config := configFor("deadline: 8s", s)
	baseline(s, config)

	set(s, "db", "/top-secret")
	fix := s.Run(config, "fix").Exits(1)

	assert.Contains(t, fix.Expect(revision, canary, "failed/RolloutFailed").Message, "cannot be created with its values")
	fix.Expect(revision, other, "failed/Halted")
	assert.NotContains(t, fix.Stdout+fix.Stderr+s.Run("", "status").Stdout, "top-secret")
}
