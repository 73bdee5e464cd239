// Package oncall holds the scenarios of an engineer who is paged, and has only the installation to go by.
package oncall

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

func TestMain(m *testing.M) {
	scenario.Main(m, cluster.Options{
		Level: cluster.ControlPlane, AdmissionPolicies: true,
		Programs: []string{scenario.Driftmend}, Tools: []tools.Tool{tools.Helm4, tools.Prometheus},
	})
}

const quick = "audit: false\nrestarts: {settle: 0s, soak: 0s}\n"

var (
	optIn = objects.Annotated("driftmend.io/revisions", "true")
	admin scenario.RunOptions
)

// ask runs a command with the arguments that are given, and no others.
func ask(s *scenario.Scenario, as scenario.RunOptions, args ...string) scenario.Result {
	as.Env = []string{"DRIFTMEND_STATE_NAMESPACE="}
	return s.RunWith(as, "", args...)
}

// developer has the role edit in the test's namespace, and nothing else.
func developer(s *scenario.Scenario) scenario.RunOptions {
	user := cluster.User{Name: "developer-of-" + s.Namespace}
	s.Create(&rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "developer"},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "edit"},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user.Name}},
	})
	s.WaitAllowed(user, s.Namespace,
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}})
	return scenario.RunOptions{User: user}
}

func setPassword(s *scenario.Scenario, password string) {
	s.NextSecond()
	s.As("vault-sync").Apply(objects.Secret("db", objects.Data{"PASSWORD": password}))
}

func onDB(s *scenario.Scenario, name string, tweaks ...objects.Tweak) *appsv1.Deployment {
	return s.Deploy(name, append(tweaks, objects.Hollow(), objects.EnvFromSecret("db"))...)
}

// restartedPodsAre sets the state of the pods that driftmend has rolled for db, unless they have got its copy.
func restartedPodsAre(s *scenario.Scenario, state hollow.State) {
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if pod.Labels["revision.driftmend.io/secret-db"] != "" && pod.Annotations["driftmend.io/last-good"] == "" {
			return state
		}
		return hollow.Ready
	})
}
