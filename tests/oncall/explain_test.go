package oncall

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// It runs alone, since one of its installations serves the whole cluster.
func TestTeamWithTheEditRoleGetsADefiniteAnswer(t *testing.T) {
	for where, scope := range map[string]string{"its namespace": "namespaces: [$NS, $OTHER]",
		"kube-public": `excludeNamespaces: [kube-system, "*-sandbox"]`} {
		t.Run("published in "+where, func(t *testing.T) {
			s := scenario.New(t)
			other := s.NewNamespace()
			s.InstallChart(strings.NewReplacer("$NS", s.Namespace, "$OTHER", other).Replace(scope+`
compat: {reloader: true}
restarts: {sharedSources: [secret/of-others]}
caBundles: [{target: crd/of-others.example.com, secret: $OTHER/of-others}]
notify: [{format: slack, urlEnv: URL_OF_OTHERS}]`), "--set", "notify.secretName=of-others")
			defer s.UninstallChart()
			setPassword(s, "first")
			onDB(s, "web", objects.Annotated("reloader.stakater.com/auto", "true"))
			onDB(s, "legacy")
			setPassword(s, "second")
			team := developer(s)

			for name, want := range map[string]bool{"web": true, "legacy": false} {
				answer := ask(s, team, "explain", "deploy", name, "-n", s.Namespace, "-o", "json").Exits(0).Stdout
				assert.Contains(t, answer, fmt.Sprintf(`"tracked": %t`, want))
				assert.NotContains(t, answer, "mayBeTracked")
			}
			published, err := s.Cluster.Kube.CoreV1().ConfigMaps("").
				List(t.Context(), metav1.ListOptions{LabelSelector: "app.kubernetes.io/component=published"})
			require.NoError(t, err)
			require.NotEmpty(t, published.Items)
			for _, configMap := range published.Items {
				assert.NotContains(t, strings.ToLower(fmt.Sprint(configMap.Data)), "others")
				assert.NotContains(t, fmt.Sprint(configMap.Data), other)
			}
		})
	}
}

func TestCommandOfAnAlertSeesWhatTheInstallationSees(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	config := s.Config("audit: false\nrestarts: {settle: 0s, deadline: 2s}\nrevisions: {selector: tier=web}")
	s.InstallChart(config)
	setPassword(s, "first")
	onDB(s, "web", objects.Labeled("tier", "web"))
	s.Run(config, "fix").Exits(0)
	restartedPodsAre(s, hollow.PullBackOff)
	setPassword(s, "second")
	s.Run(config, "fix").Exits(1)

	answer := ask(s, admin, "explain", "-n", s.Namespace, "deployment/web").Exits(0).WritesNothing().Stdout

	assert.Contains(t, answer, "is blocked: the new pod")
	assert.NotContains(t, answer, "ended well")
}

func TestFromAHaltToRecovery(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	config := s.Config(quick)
	s.InstallChart(config)
	setPassword(s, "first")
	onDB(s, "cart", optIn)
	web := onDB(s, "web", optIn)
	s.Run(config, "fix").Exits(0)
	restartedPodsAre(s, hollow.CrashLooping)
	setPassword(s, "second")
	s.Run(config, "fix").Exits(1)
	team := developer(s)

	for who, as := range map[string]scenario.RunOptions{"the administrator": admin, "the team": team} {
		answer := ask(s, as, "explain", "-n", s.Namespace, "deployment/cart").Exits(0).Stdout
		for _, fact := range []string{`written by vault-sync at \d{4}-`, `code 1\b`,
			`kubectl -n \S+ logs cart-\S+ -c app --previous`} {
			assert.Regexp(t, fact, answer, who)
		}
	}
	assert.Contains(t, ask(s, admin, "status", "-n", s.Namespace, "secret/db").Exits(0).Stdout, "halting")
	assert.Contains(t, ask(s, team, "resume", "-n", s.Namespace, "deployment/cart").Exits(3).Stderr,
		"driftmend.io/resume=")

	assert.Contains(t, ask(s, admin, "resume", "-n", s.Namespace, "deployment/web").Exits(1).Stderr,
		"did you mean deployment/cart?")

	s.SetHollowBehavior(nil)
	ask(s, admin, "resume", "-n", s.Namespace, "secret/bd").Exits(1).WritesNothing()
	ask(s, admin, "resume", "-n", s.Namespace, "secret", "db").Exits(0)
	s.Run(config, "fix").Exits(0).Expect("revision", web, "fixed/SourceChanged")
}

func TestMistypedNameGetsTheNearest(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	s.InstallChart(s.Config(quick))
	s.Create(objects.Deployment("checkout", objects.Replicas(0)))

	for _, command := range []string{"explain", "status"} {
		assert.Contains(t, ask(s, admin, command, "-n", s.Namespace, "deployment/chekout").Exits(1).Stderr,
			"did you mean deployment/checkout?")
	}
	assert.Contains(t, ask(s, admin, "explain", "Haltd").Exits(2).Stderr, `did you mean "Halted"?`)
	reason := ask(s, admin, "explain", "halted").Exits(0)
	assert.Contains(t, reason.Stdout, "Halted")
	assert.Empty(t, reason.Requests, "a reason needs no cluster")
}

// It runs alone, since init reads the whole cluster.
func TestMoveFromReloaderLeavesOutWhatThatIgnored(t *testing.T) {
	s, ignored := scenario.New(t), scenario.New(t)
	reloader := objects.Deployment("reloader", objects.Replicas(0),
		objects.Args("--namespaces-to-ignore="+ignored.Namespace, "--resources-to-ignore=configMaps"))
	reloader.Spec.Template.Spec.Containers[0].Image = "example.com/stakater/reloader:v1"
	s.Create(reloader)
	auto := objects.Annotated("reloader.stakater.com/auto", "true")
	served, left := s.Deploy("web", objects.Hollow(), auto), ignored.Deploy("web", objects.Hollow(), auto)

	config := s.Run("", "init").Exits(0).Stdout

	assert.Regexp(t, `(?s)NotCarriedOver.*--resources-to-ignore`, config)
	check := s.Run(strings.Replace(config, "# reloader: true", "reloader: true", 1), "check", "--only", "revision")
	assert.NotEmpty(t, check.Findings("revision", served))
	assert.Empty(t, check.Findings("revision", left))
}
