package output

import (
	"encoding/json"
	"encoding/xml"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner"
)

func reportOf(findings ...checks.Finding) runner.Report {
	report := runner.Report{Kind: "Report", Summary: map[checks.Status]int{}, Findings: findings}
	for _, finding := range findings {
		report.Summary[finding.Status]++
	}
	return report
}

func finding(status checks.Status, text string) checks.Finding {
	return checks.Finding{
		Check: "sidecar", Status: status, Reason: "Reason",
		Object:  checks.Object{Kind: checks.Deployment, Namespace: "shop", Name: "web"},
		Message: text, Evidence: text, Hint: text,
	}
}

var (
	colours = regexp.MustCompile("\x1b\\[[0-9]+m")
	actedOn = regexp.MustCompile(`[\x00-\x09\x0b-\x1f\x7f-\x9f\x{202a}-\x{202e}\x{2066}-\x{2069}]`)
)

func FuzzTextFromTheClusterStaysText(f *testing.F) {
	for _, seed := range []string{
		"\x1b[2J\x1b]0;title\a", "a\r✓ fixed\n", "\u009b31m\u202e", "]]></failure>&\"", "\x00\xff\uffff", "Grüße 日本",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		hostile := finding(checks.Failed, text)
		hostile.Object.Name, hostile.Part, hostile.Diff = text, text, []string{"+" + text}
		report := reportOf(hostile)
		restarts := []runner.Restart{{
			Workload: hostile.Object, Pod: text, Sources: []checks.Object{hostile.Object}, Message: text, Failure: text,
		}}

		var table, asJSON, asJUnit, history strings.Builder
		require.NoError(t, Style{}.Table(&table, report))
		require.NoError(t, JSON(&asJSON, report))
		require.NoError(t, JUnit(&asJUnit, report, nil))
		require.NoError(t, Style{}.History(&history, runner.History{Halts: restarts, Restarts: restarts}))
		require.NoError(t, Style{}.Resumed(&history, restarts))
		for _, printed := range []string{
			table.String(), asJSON.String(), asJUnit.String(), history.String(), Termination(report),
		} {
			require.True(t, utf8.ValidString(printed))
			require.NotRegexp(t, actedOn, printed)
		}
		require.LessOrEqual(t, strings.Count(table.String(), "\n"), 7, "text cannot forge a line")

		var fromJSON runner.Report
		require.NoError(t, json.Unmarshal([]byte(asJSON.String()), &fromJSON))
		require.Equal(t, string([]rune(text)), fromJSON.Findings[0].Message)
		var fromJUnit junitReport
		require.NoError(t, xml.Unmarshal([]byte(asJUnit.String()), &fromJUnit))
		require.Equal(t, prose.Escape(text), fromJUnit.Suites[0].Cases[0].Failure.Message)
	})
}

func TestJUnitCountsFollowTheExitCodes(t *testing.T) {
	var all []checks.Finding
	for _, status := range checks.Statuses() {
		all = append(all, finding(status, "text"))
	}
	read := func(failOn ...checks.Status) (parsed junitReport) {
		var text strings.Builder
		require.NoError(t, JUnit(&text, reportOf(all...), failOn))
		require.NoError(t, xml.Unmarshal([]byte(text.String()), &parsed))
		return parsed
	}
	assert.Equal(t, junitCounts{Tests: 8, Failures: 2, Errors: 1, Skipped: 2}, read().junitCounts)
	strict := read(checks.Warning, checks.Pending)
	assert.Equal(t, junitCounts{Tests: 8, Failures: 4, Errors: 1, Skipped: 1}, strict.Suites[0].junitCounts)
	assert.Equal(t, "Deployment shop/web #2", read().Suites[0].Cases[1].Name)
}

func TestTerminalGetsColourAndWrappedSentences(t *testing.T) {
	var table strings.Builder
	report := reportOf(finding(checks.Drifted, "one two three a/name/to/be/copied"))
	require.NoError(t, Style{Colour: true, Width: 16}.Table(&table, report))
	assert.Contains(t, table.String(), "\x1b[31m✗ drifted\x1b[0m")
	assert.Equal(t, `✗ drifted Deployment shop/web [sidecar: Reason]
  one two three
  a/name/to/be/copied
  one two three
  a/name/to/be/copied
  → one two
    three
    a/name/to/be/copied

1 drifted
`, colours.ReplaceAllString(table.String(), ""))
}

func TestOnlyAnotherVerdictOrARepairIsNews(t *testing.T) {
	pending, fixed := reportOf(finding(checks.Pending, "for 3s")), reportOf(finding(checks.Fixed, ""))
	assert.True(t, IsNews(reportOf(), runner.Report{}), "the first run")
	assert.False(t, IsNews(reportOf(finding(checks.Pending, "for 13s")), pending))
	assert.True(t, IsNews(reportOf(finding(checks.Failed, "for 3s")), pending))
	assert.True(t, IsNews(fixed, fixed))
}

func TestLiveLineMakesWayAndFits(t *testing.T) {
	var terminal strings.Builder
	live := NewLive(&terminal, func() int { return 20 })
	live.Show("waiting for \x1b[2J something with a long name")
	_, err := live.Write([]byte("a log line\n"))
	require.NoError(t, err)
	live.Clear()

	drawn := strings.Split(terminal.String(), eraseLine)
	assert.Contains(t, drawn, "a log line\n")
	assert.Contains(t, drawn[1], "s waiting for")
	assert.Empty(t, drawn[len(drawn)-1], "nothing is left on the line")
	for _, line := range drawn {
		assert.Less(t, utf8.RuneCountInString(line), 20)
		assert.NotRegexp(t, actedOn, line)
	}
}
