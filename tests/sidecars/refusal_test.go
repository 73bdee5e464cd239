package sidecars_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestNoPodIsReplacedOntoAConfigThatWasRefused(t *testing.T) {
	t.Parallel()
	ladders := map[string][]string{"a 500": {reload, roll}, "a nonzero exit": {"{exec: [sh, -c, exit 7]}", evict}}
	for name, steps := range ladders {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := scenario.NewWithPods(t)
			web := staleProxy(s, proxy("-fail-reload"))

			finding := s.Run(ladderOf(s, steps...), "fix").Exits(1).RepairsNothing().Expect(check, web, "failed/ConfigRefused")

			assert.Contains(t, finding.Hint, "afterRefusal: true")
			old := s.Pod(web)
			insisting := s.Run(ladderOf(s, steps[0], strings.Replace(steps[1], "{}", "{afterRefusal: true}", 1)), "fix").Exits(0)
			assert.Equal(t, "fixed/ConfigMismatch", insisting.PartFinding(check, web, old.Name).Verdict())
		})
	}
}

func TestASidecarThatIsToldToExitTwiceIsNotCrashing(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web, config := staleProxy(s, proxy()), ladderOf(s, `{exec: [kill, "1"]}`)
	pod := s.Pod(web)
	s.Run(config, "fix").Exits(0).Expect(check, web, "fixed/ConfigMismatch")
	s.UpdateConfigMap("proxy-config", objects.Data{"config.yaml": "upstream: newer\n"})
	s.WaitForFile(pod, "proxy", "/config/config.yaml", "newer")

	s.Run(config, "fix").Exits(0).Expect(check, web, "fixed/ConfigMismatch")

	assert.EqualValues(t, 2, s.ContainerStatus(pod, "proxy").RestartCount)
}

func TestAnEmergencyRotationTriesTheReloadFirst(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	s.Secret("db", objects.Data{"PASSWORD": "old"})
	web := staleProxy(s, objects.EnvFromSecret("db"),
		objects.Annotated("driftmend.io/revisions", "true"), proxy("-fail-reload"))
	config := ladderOf(s, reload, roll)
	s.Run(config, "fix").Exits(1)
	s.NextSecond()
	s.UpdateSecret("db", objects.Data{"PASSWORD": "new"})

	fix := s.Run(config, "fix", "--source", "secret/db", "--now").Exits(1).RepairsNothing()

	fix.Expect("revision", web, "pending/ConfigRefused")
}

func TestAPodThatIsDeletedDuringARunIsNotReportedAsBroken(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	web := staleProxy(s, proxy())
	pod := s.Pod(web)
	// The step has no effect, so the run goes on waiting for one.
	process := s.Start(ladderOf(s, `{exec: ["true"]}`), "fix")
	s.Eventually("the step has been tried", func() bool { return strings.Contains(process.Stderr(), "exec true") })

	s.Delete(pod)

	findings := process.Wait().Exits(0).Findings(check, web)
	assert.NotEmpty(t, findings)
	for _, finding := range findings {
		assert.Contains(t, []string{"ok", "skipped", "pending"}, finding.Status, finding.Part)
	}
}
