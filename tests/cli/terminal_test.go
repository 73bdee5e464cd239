package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestColourFollowsTheTerminal(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	_, config := brokenAPI(s)
	inline := "DRIFTMEND_CONFIG_YAML=" + config

	assert.Contains(t, onTerminal(t, s, []string{inline}, "check"), "\x1b[31m✗ drifted")
	for _, plain := range []string{
		onTerminal(t, s, []string{inline, "NO_COLOR=1"}, "check"),
		onTerminal(t, s, []string{inline, "TERM=dumb"}, "check"),
		s.Run(config, "check", "-o", "table").Stdout,
	} {
		assert.Contains(t, plain, "✗ drifted")
		assert.NotContains(t, plain, "\x1b")
	}
}

func TestWaitIsLiveOnATerminalAndLinesInAJob(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	api, config := brokenAPI(s)
	waiting := "waiting for APIService " + api.GetName() + ": caBundle holds no certificate"

	const eraseLine = "\r\x1b[K"
	screen := onTerminal(t, s, []string{"DRIFTMEND_CONFIG_YAML=" + config, "NO_COLOR=1"}, "wait", "--timeout", "10s")
	frames := strings.Split(screen, eraseLine)
	if assert.Greater(t, len(frames), 3) {
		assert.Contains(t, screen, waiting)
		assert.NotContains(t, frames[1], "\n")
		assert.True(t, strings.HasPrefix(frames[len(frames)-1], "✗ drifted"), "the report starts on a clean line")
	}

	job := s.Start(config, "wait")
	s.Eventually("the cause is logged", func() bool { return strings.Contains(job.Stderr(), waiting) })
	s.Run(config, "fix").Exits(0)
	passed := job.Wait().Exits(0)
	assert.Contains(t, passed.Stderr, "healthy; looking again to be sure")
	assert.NotContains(t, passed.Stderr, "\x1b")
	assert.NotContains(t, passed.Stderr, "\r")
}
