package clusters

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/released"
	"github.com/driftmend/driftmend/tests/internal/scenario"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

const root = "../.."

// install has Helm install the chart under source. No pod of it ever runs, as the cluster has no real node.
func install(t *testing.T, s *scenario.Scenario, source, namespace, release, config string, values ...string) {
	t.Helper()
	helm := exec.CommandContext(t.Context(), s.Tool(tools.Helm4),
		"install", release, filepath.Join(source, "charts/driftmend"), "--namespace", namespace,
		"--set-literal", "config="+config, "--set", strings.Join(append(values, "cronJob.suspend=true"), ","))
	helm.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + s.Cluster.Kubeconfig}
	output, err := helm.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// closedWindow is a config whose one window opens in half a day.
func closedWindow(s *scenario.Scenario) string {
	return s.Config("audit: false\nrestarts: {settle: 0s, soak: 0s, windows: [{start: '0 %d * * *', duration: 1h}]}",
		time.Now().UTC().Add(12*time.Hour).Hour())
}

// laptop keeps the harness from naming the state namespace.
func laptop(options scenario.RunOptions) scenario.RunOptions {
	options.Env = []string{"DRIFTMEND_STATE_NAMESPACE="}
	return options
}

func TestInstalledKeepsALaptopToTheClustersWindow(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ chart, mode string }{
		{"today", "cronjob"}, {"today", "watch"}, {"released", "cronjob"}, {"released", "resident"},
	} {
		t.Run(c.chart+" "+c.mode, func(t *testing.T) {
			t.Parallel()
			s, source := scenario.New(t), root
			if c.chart == "released" {
				var err error
				source, err = released.Source(t.Context(), root, released.First)
				if err != nil {
					scenario.Skip(t, err.Error())
				}
			}
			web, home := deployReader(s), s.NewNamespace()
			install(t, s, source, home, "guard", closedWindow(s), "mode="+c.mode, "stateNamespace="+s.StateNamespace)
			run := func(args ...string) scenario.Result {
				return s.RunWith(laptop(scenario.RunOptions{}), "", args...).Exits(0)
			}

			run("fix", "--installed", home)
			run("fix", "--installed", home+"/guard").WritesNothing()
			rotate(s)
			fix := run("fix", "--installed", home+"/guard-driftmend").RepairsNothing()

			fix.Expect("revision", web, "pending/OutsideWindow")
			assert.Len(t, fix.Report.Findings, 1, "the run keeps to the installed namespaces")
			assert.Contains(t, run("status", "--installed", home).Stdout, "ledger: "+s.StateNamespace+"/")
		})
	}
}

func TestExplainAndThisOneNowGoByTheInstalledConfig(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	web, home, workload := deployReader(s), s.NewNamespace(), s.Namespace+"/deployment/web"
	install(t, s, root, home, "guard", closedWindow(s), "stateNamespace="+s.StateNamespace)
	install(t, s, root, home, "narrow", s.Config(noWaits), "extraArgs={--namespace=elsewhere}")
	run := func(user cluster.User, release string, args ...string) scenario.Result {
		args = append(args, "--installed", home+"/"+release, "--workload", workload)
		return s.RunWith(laptop(scenario.RunOptions{User: user}), "", args...).Exits(0)
	}
	admin, developer := operator(s), cluster.User{Name: "developer-of-" + s.Namespace}
	s.Create(&rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "developer"},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: "edit"},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: developer.Name}},
	})
	listPods := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}}
	s.WaitAllowed(developer, s.Namespace, listPods)
	run(admin, "guard", "fix")
	rotate(s)
	run(admin, "guard", "fix").RepairsNothing().Expect("revision", web, "pending/OutsideWindow")

	explained := run(admin, "guard", "explain").WritesNothing().Stdout
	assert.Contains(t, explained, "is stale: key PASSWORD", "only the installation's ledger knows that")
	assert.Contains(t, explained, "the next maintenance window opens at")
	assert.NotContains(t, explained, "Not known")

	explained = run(developer, "guard", "explain").Stdout
	assert.Contains(t, explained, "No restart can begin: the next maintenance window opens at", "that is published")

	explained = run(admin, "narrow", "explain").Stdout
	assert.Contains(t, explained, "is not tracked: driftmend runs with --namespace, which leaves its namespace out")
	run(admin, "narrow", "fix", "--now").WritesNothing().Expect("runner", web, "warning/NotTracked")

	run(admin, "guard", "fix", "--now").Expect("revision", web, "fixed/SourceChanged")
}

func TestResumeKeepsToTheInstalledChecks(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	deployReader(s)
	config := s.Config(noWaits)
	install(t, s, root, s.StateNamespace, "sidecars", config, "extraArgs={--only=sidecar}")
	s.Run(config, "fix").Exits(0)
	crashWhenRolled(s)
	rotate(s)
	s.Run(config, "fix").Exits(1)

	asInstalled := s.Run("", "resume", "--installed", s.StateNamespace).Exits(0).WritesNothing()
	assert.Contains(t, asInstalled.Stdout, "nothing was resumed")
	overruled := s.Run("", "resume", "--installed", s.StateNamespace, "--only", "revision").Exits(0)
	assert.Contains(t, overruled.Stdout, "resumed Secret")
}

func TestEachClusterGivesItsOwnInstallation(t *testing.T) {
	t.Parallel()
	east, west := twoClusters(t)
	deployReader(east)
	deployReader(west)
	home, westState := east.StateNamespace, west.NewNamespace()
	many := laptop(contexts{"east": access(east), "west": access(west)}.options(t, east))
	fix := func() scenario.Result { return east.RunWith(many, "", "fix", "--all-contexts", "--installed", home) }

	install(t, east, root, home, "driftmend", closedWindow(east))
	assert.Equal(t, []string{"unknown/NoInstallation"}, parse(t, fix().Exits(3)).verdicts()["west"])

	install(t, west, root, home, "driftmend", west.Config(noWaits), "stateNamespace="+westState)
	fix().Exits(0)
	rotate(east)
	rotate(west)
	both := parse(t, fix().Exits(0))

	assert.Equal(t, map[string][]string{
		"east": {"pending/OutsideWindow"},
		"west": {"fixed/SourceChanged"},
	}, both.verdicts())
	assert.Equal(t, home, both.cluster("east").Ledger.Namespace)
	assert.Equal(t, westState, both.cluster("west").Ledger.Namespace)
}

func TestInstallationThatCannotBeUsed(t *testing.T) {
	t.Parallel()
	s := scenario.New(t).In("platform")
	install(t, s, root, "platform", "newer", "restarts: {fromTheFuture: true}")
	install(t, s, root, "platform", "mounted", "", "extraArgs={--config=/etc/driftmend.yaml}")

	var transcript strings.Builder
	for _, ref := range []string{"default", "platform", "platform/other", "platform/mounted"} {
		fix := s.Run("", "fix", "--installed", ref).Exits(2).WritesNothing()
		fmt.Fprintf(&transcript, "$ fix --installed %s\n%s\n", ref, fix.Stderr)
	}
	golden(t, "installed-errors", transcript.String())
	newer := s.Run("", "fix", "--installed", "platform/newer").Exits(2)
	assert.Contains(t, newer.Stderr, `its config: line 1: restarts: unknown key "fromTheFuture"`)
	// A config that cannot be read must not hide a halt.
	s.RunWith(laptop(scenario.RunOptions{}), "", "status", "--installed", "platform/newer").Exits(0)
}
