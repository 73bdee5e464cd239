package output

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/multicluster"
)

func reportOfClusters(names ...string) runner.Report {
	var results []multicluster.Result
	for i, name := range names {
		report := reportOf(finding(checks.Statuses()[i], "text"))
		results = append(results, multicluster.Result{Name: name, ID: "one", Report: report})
	}
	merged, _ := multicluster.MergeReports(results)
	return merged
}

func TestContextNameStaysText(t *testing.T) {
	const hostile = "\x1b[2J\r\n\u202e"
	report, unknown := reportOfClusters(hostile, "other"), finding(checks.Unknown, "text")
	unknown.Cluster = hostile
	var printed strings.Builder
	require.NoError(t, Style{}.Table(&printed, report))
	require.NoError(t, JUnit(&printed, report, nil))
	require.NoError(t, JSON(&printed, report))
	require.NoError(t, Style{}.Histories(&printed, multicluster.Histories{Clusters: []multicluster.ClusterHistory{
		{Name: hostile, Unknown: &unknown}, {Name: hostile, History: &runner.History{Stops: []runner.Stop{{}}}},
	}}))
	assert.NotRegexp(t, actedOn, printed.String()+Termination(report))
}

func TestColourMovesNoColumn(t *testing.T) {
	var plain, coloured strings.Builder
	report := reportOfClusters("east", "Zürich", "a-longer-name")
	require.NoError(t, Style{}.Table(&plain, report))
	require.NoError(t, Style{Colour: true}.Table(&coloured, report))
	assert.NotEqual(t, plain.String(), coloured.String())
	assert.Equal(t, plain.String(), colours.ReplaceAllString(coloured.String(), ""))
	assert.Contains(t, plain.String(), "\nZürich         ✗ drifted  ")
}

func TestLiveErasesEveryLineThatItDrew(t *testing.T) {
	var terminal strings.Builder
	live := NewLive(&terminal, func() int { return 20 })
	live.Show("0 of 2", "east: \n\x1b[2J and a long cause", "west")
	live.Show("1 of 2", "west")
	_, err := live.Write([]byte("a log line\n"))
	require.NoError(t, err)
	live.Clear()

	linesLeft := strings.Count(terminal.String(), "\n") - strings.Count(terminal.String(), eraseAbove)
	assert.Equal(t, 1, linesLeft, "only the log line is left")
	assert.NotRegexp(t, actedOn, strings.NewReplacer(eraseLine, "", eraseAbove, "").Replace(terminal.String()))
}
