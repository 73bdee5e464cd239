// Package teams holds the scenarios of application teams that steer their own restarts.
// go test -update writes what explain prints into testdata.
package teams

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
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
	scenario.Main(m,
		cluster.Options{Level: cluster.Node, Programs: []string{scenario.Driftmend}, Tools: []tools.Tool{tools.Kubectl}})
}

const (
	revision                = "revision"
	fixed                   = "fixed/SourceChanged"
	ignore, paused, windows = "driftmend.io/ignore", "driftmend.io/paused", "driftmend.io/windows"
)

var optIn = objects.Annotated("driftmend.io/revisions", "true")

// limits has no waits but those in restarts, a YAML flow mapping's content.
func limits(s *scenario.Scenario, restarts string) string {
	return s.Config("audit: false\nrestarts: {<<: {settle: 0s, soak: 0s}, %s}", restarts)
}

// closedWindow returns a daily window that is half a day away, and when it opens.
func closedWindow() (text, opens string) {
	at := time.Now().UTC().Truncate(time.Hour).Add(12 * time.Hour)
	return fmt.Sprintf(`[{start: "0 %d * * *", duration: 1h}]`, at.Hour()), at.Format(time.RFC3339)
}

const openWindow = `[{start: "* * * * *", duration: 1h}]`

func setPassword(s *scenario.Scenario, password string) *corev1.Secret {
	secret := objects.Secret("db", objects.Data{"PASSWORD": password})
	s.Apply(secret)
	return secret
}

// onDB runs a Deployment that has opted in, and reads the Secret db.
func onDB(s *scenario.Scenario, name string, tweaks ...objects.Tweak) *appsv1.Deployment {
	setPassword(s, "first")
	return s.Deploy(name, append([]objects.Tweak{objects.Hollow(), optIn, objects.EnvFromSecret("db")}, tweaks...)...)
}

// baseline has the ledger record the sources. A change after it is later than every pod, also in whole seconds.
func baseline(s *scenario.Scenario, config string) {
	s.Run(config, "fix").Exits(0).RepairsNothing()
	s.NextSecond()
}

// crashOn has the pods crash that driftmend rolls for a version of the Secret db.
func crashOn(s *scenario.Scenario, version string) {
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		if pod.Labels["revision.driftmend.io/secret-db"] == version {
			return hollow.CrashLooping
		}
		return hollow.Ready
	})
}

// editNamespace is done by the platform team.
func editNamespace(s *scenario.Scenario, change func(*metav1.ObjectMeta)) {
	namespace := objects.Namespace(s.Namespace)
	s.Update(namespace, func() { change(&namespace.ObjectMeta) })
}

func annotateNamespace(s *scenario.Scenario, key, value string) {
	editNamespace(s, func(meta *metav1.ObjectMeta) { metav1.SetMetaDataAnnotation(meta, key, value) })
}

func ref(workload *appsv1.Deployment) string {
	return workload.Namespace + "/deployment/" + workload.Name
}

// developer has the role edit in one namespace, and nothing else.
type developer struct {
	t *testing.T
	s *scenario.Scenario
	scenario.RunOptions
}

func newDeveloper(t *testing.T, s *scenario.Scenario) developer {
	user := cluster.User{Name: "developer-of-" + s.Namespace}
	s.Create(&rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "developer"},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "edit"},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user.Name}},
	})
	// The role takes in that of view, a moment after it has its own rules.
	s.WaitAllowed(user, s.Namespace,
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}})
	kubeconfig, err := s.Cluster.KubeconfigFor(user)
	require.NoError(t, err)
	return developer{t, s, scenario.RunOptions{User: user, Kubeconfig: kubeconfig}}
}

func (d developer) tryKubectl(args ...string) (string, error) {
	command := exec.CommandContext(d.t.Context(), d.s.Tool(tools.Kubectl), args...)
	command.Env = []string{"KUBECONFIG=" + d.Kubeconfig, "HOME=" + d.t.TempDir()}
	output, err := command.CombinedOutput()
	return string(output), err
}

func (d developer) kubectl(args ...string) string {
	d.t.Helper()
	output, err := d.tryKubectl(append([]string{"-n", d.s.Namespace}, args...)...)
	require.NoError(d.t, err, output)
	return output
}

// events returns the messages of driftmend's Events with a reason on a workload.
func (d developer) events(workload objects.Object, reason string) []string {
	d.t.Helper()
	selector := "source=driftmend,involvedObject.name=" + workload.GetName() + ",reason=" + reason
	output := d.kubectl("get", "events", "--field-selector", selector,
		"-o", `jsonpath={range .items[*]}{.message}{"\n"}{end}`)
	return strings.FieldsFunc(output, func(r rune) bool { return r == '\n' })
}

var kubectlCommand = regexp.MustCompile(`run kubectl ([^;\n]+)`)

// follow runs the very command that a hint gives.
func (d developer) follow(hint string) {
	d.t.Helper()
	command := kubectlCommand.FindStringSubmatch(hint)
	require.NotNil(d.t, command, hint)
	d.kubectl(strings.Fields(command[1])...)
}
