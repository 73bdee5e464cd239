package teams

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// enrol gives a team's Namespace the label that selecting asks for.
func enrol(s, team *scenario.Scenario) {
	editNamespace(team, func(meta *metav1.ObjectMeta) { metav1.SetMetaDataLabel(meta, "fleet", s.Namespace) })
}

func selecting(s *scenario.Scenario) string {
	return fmt.Sprintf("namespaceSelector: fleet=%s\nexcludeNamespaces: ['*-sandbox']\n"+
		"audit: false\nrestarts: {settle: 0s, soak: 0s}", s.Namespace)
}

func TestNamespacesAreChosenByLabelAndName(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	sandbox, unlabelled := s.In(s.Namespace+"-sandbox"), s.In(s.Namespace+"-unlabelled")
	enrol(s, s)
	enrol(s, sandbox)
	web := onDB(s, "web")
	onDB(sandbox, "web")
	onDB(unlabelled, "web")
	baseline(s, fmt.Sprintf("{namespaces: [%s, %s, %s], audit: false}",
		s.Namespace, sandbox.Namespace, unlabelled.Namespace))
	for _, team := range []*scenario.Scenario{s, sandbox, unlabelled} {
		setPassword(team, "second")
	}
	config := selecting(s)

	blind := s.RunWith(scenario.RunOptions{User: cluster.User{Name: "nobody"}}, config, "check").Exits(3)
	assert.Contains(t, blind.Stdout, "namespaceSelector could not be applied")

	fix := s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(0)
	fix.Expect(revision, web, fixed)
	assert.Len(t, fix.Report.Findings, 1)
	assert.Len(t, fix.Landed(), 1)
}

func TestWatcherFollowsNamespaces(t *testing.T) {
	t.Parallel()
	for name, selects := range map[string]bool{"by label": true, "by name": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			dev, web, config := newDeveloper(t, s), onDB(s, "web"), limits(s, "")
			if selects {
				config = selecting(s)
			}
			watcher := s.Watch(s.LeastPrivileged(config, "--watch"), config)
			now := func(workload *appsv1.Deployment, verdict string) {
				s.Eventually("the latest report says "+verdict, func() bool {
					reports := watcher.Reports()
					findings := reports[len(reports)-1].Findings(revision, workload)
					return len(findings) == 0 && verdict == "nothing" || len(findings) == 1 && findings[0].Verdict() == verdict
				})
			}
			enrol(s, s)
			now(web, "ok/Healthy")

			annotateNamespace(s, ignore, "true")
			now(web, "skipped/Ignored")

			editNamespace(s, func(meta *metav1.ObjectMeta) { meta.Annotations = map[string]string{paused: "true"} })
			s.NextSecond()
			setPassword(s, "second")
			now(web, "pending/Paused")
			s.Eventually("an Event says why", func() bool { return len(dev.events(web, "RestartWaiting")) == 1 })

			crashOn(s, setPassword(s, "third").ResourceVersion)
			annotateNamespace(s, paused, "false")
			dev.follow(watcher.Await(revision, web, "failed/RolloutFailed").Hint)
			s.Eventually("the halt is lifted", func() bool {
				return !strings.Contains(s.Run("", "status").Stdout, "are halted")
			})

			if selects {
				editNamespace(s, func(meta *metav1.ObjectMeta) { delete(meta.Labels, "fleet") })
				now(web, "nothing")
			}
			result := watcher.Stop()
			assert.Len(t, result.Landed(), 1)
			for _, report := range watcher.Reports() {
				for _, finding := range report.Report.Findings {
					// The roles that driftmend rbac prints do not let it look for an installation.
					assert.NotEqual(t, "Forbidden", finding.Reason, finding.Message)
				}
			}
		})
	}
}
