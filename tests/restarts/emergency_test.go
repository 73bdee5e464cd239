package restarts

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestFiveChangesInAnHourAreNoFight(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	config := configFor("", s)
	hollowReader(s, "canary", "db")
	other := hollowReader(s, "other", "db")
	baseline(s, config)

	for _, password := range []string{"second", "fatal", "second", "third", "fourth"} {
		if s.NextSecond(); password == "fatal" {
			setFatal(s, "db")
			s.Run(config, "fix").Exits(1)
			continue
		}
		set(s, "db", password)
		assert.Contains(t, []string{"ok", "fixed"}, s.Run(config, "fix").Exits(0).Finding(revision, other).Status, password)
	}

	assert.Equal(t, 4, s.ReplicaSets(other), "one restart for each good value")
}

func TestTheEmergencyPathPassesTheCapForOneSource(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	config := configFor("maxPerWorkloadPerHour: 1", s)
	web, api, mail := hollowReader(s, "web", "db"), hollowReader(s, "api", "db"), hollowReader(s, "mail", "smtp")
	baseline(s, config)
	set(s, "db", "second")
	s.Run(config, "fix").Exits(0)
	s.NextSecond()
	set(s, "db", "leaked")
	s.Run(config, "fix").RepairsNothing().Expect(revision, web, "pending/HourlyLimit")
	s.Run(config, "fix").WritesNothing()
	status := func() string { return s.Run("", "status", "-o", "table").Exits(0).Stdout }
	assert.Contains(t, status(), "the hourly cap holds back the next restart of Deployment "+nameOf(web))
	set(s, "smtp", "second")

	fix := s.Run(config, "fix", "--source", "secret/db", "--now").Exits(0)

	assert.ElementsMatch(t, []string{nameOf(web), nameOf(api)}, rolled(fix))
	assert.Empty(t, fix.Findings(revision, mail))
	assert.NotContains(t, status(), "hourly cap")
}

func TestARestartThatIsNoLongerWantedLeavesStatus(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	config, web := configFor("maxPerWorkloadPerHour: 1", s), hollowReader(s, "web", "db")
	baseline(s, config)
	steps := []struct{ password, verdict string }{
		{"second", fixed}, {"third", "pending/HourlyLimit"}, {"second", "ok/Healthy"},
	}
	for _, step := range steps {
		s.NextSecond()
		set(s, "db", step.password)
		s.Run(config, "fix").Exits(0).Expect(revision, web, step.verdict)
	}

	assert.NotContains(t, s.Run("", "status", "-o", "table").Exits(0).Stdout, "hourly cap")
}

func TestASourceThatNobodyUsesIsNoSuccess(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	config := configFor("", s)
	hollowReader(s, "web", "db")
	baseline(s, config)
	set(s, "db", "second")

	typo := s.Run(config, "fix", "--source", "secret/bd", "--now").Exits(1).RepairsNothing()

	require.Len(t, typo.Report.Findings, 1)
	assert.Equal(t, "failed/NotTracked", typo.Report.Findings[0].Verdict())
	for _, flags := range [][]string{{"--source", "db"}, {"--source="}, {"--source", "secret/db", "--watch"}} {
		assert.Contains(t, s.Run(config, append([]string{"fix"}, flags...)...).Exits(2).WritesNothing().Stderr, "--source")
	}
}
