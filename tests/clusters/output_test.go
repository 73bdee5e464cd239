package clusters

import (
	"errors"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestReportInEachFormat(t *testing.T) {
	t.Parallel()
	east, west := twoClusters(t)
	east, west = east.In("policy-system"), west.In("policy-system")
	_, config := webhook(east, true)
	webhook(west, false)
	many := contexts{
		"east": access(east), "east-admin": access(east), "west": access(west), "lab": switchedOff(east),
	}.options(t, east)

	golden(t, "check", east.RunWith(many, config, "check", "--all-contexts", "-o", "table").Exits(1).Stdout)
	golden(t, "check-json", east.RunWith(many, config, "check", "--all-contexts").Exits(1).Stdout)
	golden(t, "check-junit", east.RunWith(many, config, "check", "--all-contexts", "-o", "junit").Exits(1).Stdout)
	fix := east.RunWith(many, config, "fix", "--context", "east", "--context", "west", "-o", "table").Exits(0)
	golden(t, "fix", fix.Stdout)
}

func TestStatusFindsTheClusterWithAHalt(t *testing.T) {
	t.Parallel()
	east, west := twoClusters(t)
	east, west = east.In("billing"), west.In("billing")
	east.StateNamespace, west.StateNamespace = east.In("ops").Namespace, west.In("ops").Namespace
	deployReader(east)
	deployReader(west)
	many := contexts{"east": access(east), "west": access(west), "lab": switchedOff(east)}.options(t, east)
	config := east.Config(noWaits)
	both := []string{"--context", "east", "--context", "west"}
	run := func(command string, flags ...string) scenario.Result {
		return east.RunWith(many, config, append([]string{command}, flags...)...)
	}
	run("fix", both...).Exits(0)
	crashWhenRolled(west)
	rotate(east)
	rotate(west)

	verdicts := parse(t, run("fix", both...).Exits(1)).verdicts()
	assert.Equal(t, map[string][]string{
		"east": {"fixed/SourceChanged"},
		"west": {"failed/RolloutFailed"},
	}, verdicts, "a halt stays in its cluster")

	// A halted cluster's part is what status prints for it alone, and tests/cli pins that.
	alone := run("status", "--context", "west").Exits(0).Stdout
	status := run("status", "--all-contexts").Exits(3).WritesNothing().Stdout
	require.Contains(t, status, alone)
	golden(t, "status", strings.Replace(status, alone, "<the status of west alone>\n", 1))
	asJSON := run("status", "--context", "east", "--context", "lab", "-o", "json", "-n", "default").Exits(3)
	golden(t, "status-json", asJSON.Stdout)
	run("status", both...).Exits(0)

	newcomer := contexts{"east": east.Cluster.ConfigFor(cluster.User{Name: "newcomer"})}.options(t, east)
	refused := east.RunWith(newcomer, "", "status", "--all-contexts").Exits(3).Stdout
	assert.Contains(t, refused, "LedgerUnavailable")
	assert.NotContains(t, refused, "--config", "no config opens the ledger")
}

func TestProgressIsLiveOnATerminal(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	_, config := webhook(s, true)
	many := contexts{"east": access(s), "stuck": hanging(t, s)}.options(t, s)
	command := exec.CommandContext(t.Context(), s.Cluster.Program(scenario.Driftmend), "check", "--all-contexts")
	command.Env = []string{"KUBECONFIG=" + many.Kubeconfig, "DRIFTMEND_CONFIG_YAML=" + config, "NO_COLOR=1"}

	terminal, err := pty.StartWithSize(command, &pty.Winsize{Cols: 100, Rows: 50})
	require.NoError(t, err)
	screen, err := io.ReadAll(terminal)
	// This is how Linux says that the other end has closed.
	require.ErrorIs(t, err, syscall.EIO)
	require.True(t, errors.As(command.Wait(), new(*exec.ExitError)))
	require.NoError(t, terminal.Close())

	frames := strings.Split(strings.ReplaceAll(string(screen), "\r\n", "\n"), "\r\x1b[K")
	showsStuck := func(frame string) bool { return strings.HasSuffix(frame, " 1 of 2 clusters done\n  stuck: connecting") }
	assert.True(t, slices.ContainsFunc(frames, showsStuck), frames)
	assert.True(t, strings.HasPrefix(frames[len(frames)-1], "CLUSTER  "), "the report starts on a clean line")
}

func TestBadCommandLineExitsTwoBeforeAnyRequest(t *testing.T) {
	t.Parallel()
	east, west := twoClusters(t)
	many := contexts{"east": access(east), "west": access(west)}.options(t, east)
	var transcript strings.Builder
	for _, line := range []string{
		"fix --context east --context wset",
		"fix --context east --context east",
		"fix --context east --context=",
		"fix --context east,west",
		"fix --all-contexts --context east",
		"DRIFTMEND_ALL_CONTEXTS=true DRIFTMEND_CONTEXT=east fix",
		"check --all-contexts --kubeconfig /dev/null",
		"fix --all-contexts --watch",
		"fix --all-contexts --schedule @hourly",
		"check --all-contexts --metrics-file metrics.prom",
		"DRIFTMEND_PUSHGATEWAY=http://127.0.0.1:9091 fix --context east --context west",
		"status --all-contexts -o junit",
		"resume --all-contexts",
		"init --context east --context west",
		"rbac --all-contexts --installed ops",
		"fix --installed=",
		"fix --installed Ops",
		"fix --installed ops/",
		"fix --installed ops/cronjob/driftmend",
		"fix --installed ops --config /dev/null",
		"fix --all-contexts --lenient --workload shop/web",
		"fix --all-contexts --workload shop/deploy/web -n bank",
		"fix --all-contexts --cluster-name east",
		`DRIFTMEND_CONFIG_YAML={"notify":[{"format":"json","urlEnv":"DRIFTMEND_CHAT"}]} ` +
			`DRIFTMEND_CHAT=chat fix --all-contexts --lenient`,
		"fix --context east --installed ops --workload shop/web",
		"explain --context east --installed ops",
		"explain --all-contexts --workload shop/deploy/web",
	} {
		options, args := many, strings.Fields(line)
		// With this set, the harness adds no format of its own.
		options.Env = []string{"DRIFTMEND_OUTPUT=table"}
		for strings.HasPrefix(args[0], "DRIFTMEND_") {
			options.Env = append(options.Env, args[0])
			args = args[1:]
		}
		result := east.RunWith(options, "", args...)
		assert.Equal(t, 2, result.ExitCode, line)
		assert.Empty(t, result.Stdout, line)
		assert.Empty(t, result.Requests.Strings(), line)
		transcript.WriteString("$ " + line + "\n" + result.Stderr + "\n")
	}
	golden(t, "errors", transcript.String())
}
