package cli

import (
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// offline runs a command that must send no request, by the audit log.
func offline(t *testing.T, s *scenario.Scenario, options scenario.RunOptions, args ...string) scenario.Result {
	t.Helper()
	// With these set, the harness adds no flag of its own.
	defaults := []string{"DRIFTMEND_OUTPUT=table", "DRIFTMEND_STATE_NAMESPACE=" + s.StateNamespace}
	options.Env = append(defaults, options.Env...)
	result := s.RunWith(options, "", args...)
	assert.Empty(t, result.Requests.Strings(), args)
	return result
}

func TestBadCommandLineExitsTwoBeforeAnyRequest(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	taken, err := net.Listen("tcp", "127.0.0.1:18080")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, taken.Close()) })

	var transcript strings.Builder
	for _, line := range []string{
		// A Job with no arguments must not be green.
		"", "--dry-run", "fxi", "help nothing",
		// Nothing may swallow --dry-run.
		"fix ca-bundle --dry-run", "fix -- --dry-run", "fix --dry-run server", "fix --dry-run=client", "fix --dryrun",
		"fix --context --dry-run", "fix --dry-run --dry-run=false", "resume --dry-run", "DRIFTMEND_DRY_RUN=maybe fix",
		// An unset shell variable must not widen a run, or move it to another cluster.
		"fix -n=", "fix --only=", "fix --config=", "fix --context=", "fix --schedule=", "resume --source=",
		"fix --only cabundle --fail-on warn --log-format yaml --timeout 0s --qps -1 -n Shop " +
			"--preset kapp --schedule @never --pushgateway ops:hunter2@gateway --config absent.yaml",
		"fix --config testdata/bad.yaml", "validate --config testdata/bad.yaml", "validate", "validate --config testdata",
		"DRIFTMEND_CONFIG_YAML={} fix --config testdata/bad.yaml", "DRIFTMEND_LOG_LEVEL=loud check",
		"fix --listen :8080", "fix --schedule @hourly --listen " + taken.Addr().String(),
		"fix --schedule @hourly -o junit", "status -o junit",
		"fix --watch --dry-run --no-wait", "fix --watch -o junit", "fix --watch --schedule=",
		"check --watch", "rbac --watch --read-only",
		"check --context other", "check --kubeconfig absent", "rbac --service-account gate",
		"init --preset kapp-controller:a --preset kapp-controller:b", "completion", "completion bsh",
	} {
		var options scenario.RunOptions
		args := strings.Fields(line)
		if strings.HasPrefix(line, "DRIFTMEND_") {
			options.Env, args = args[:1], args[1:]
		}
		result := offline(t, s, options, args...)
		assert.Equal(t, 2, result.ExitCode, line)
		assert.Empty(t, result.Stdout, line)
		transcript.WriteString(strings.TrimSpace("$ "+line) + "\n" + result.Stderr + "\n")
	}
	golden(t, "errors", transcript.String())
}

func TestOfflineCommands(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	run := func(stdin, line string) string {
		return offline(t, s, scenario.RunOptions{Stdin: stdin}, strings.Fields(line)...).Exits(0).Stdout
	}
	assert.Regexp(t, `\Adriftmend \S+ \(go\S+, linux/\w+\)\n\z`, run("", "version"))
	assert.Equal(t, run("", "version"), run("", "--version"))

	schema, err := os.ReadFile("../../docs/config.schema.json")
	require.NoError(t, err)
	assert.Equal(t, string(schema), run("", "schema"))

	const oneAPI = "{audit: false, revisions: {enabled: false}, apis: [{apiService: v1beta1.metrics.k8s.io}]}"
	golden(t, "validate", run(oneAPI, "--config - validate"))
	golden(t, "rbac", run(oneAPI, "rbac --config - --read-only --service-account ops/gate"))

	empty := offline(t, s, scenario.RunOptions{}, "validate", "--config", "-").Exits(2)
	assert.Contains(t, empty.Stderr, "standard input: it is empty")

	inFull := run("", "init --preset kapp-controller:carvel")
	assert.Contains(t, inFull, "workload: carvel/deployment/kapp-controller")
	assert.Equal(t, run("", "rbac --preset kapp-controller:carvel"), run(inFull, "rbac --config -"))
}

func TestEveryCommandHasHelpWithExamples(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	// Help shows defaults, and not what the environment holds.
	options := scenario.RunOptions{Env: []string{"DRIFTMEND_PUSHGATEWAY=http://ops:hunter2@gateway.example.com"}}
	overview := offline(t, s, options, "--help").Exits(0).Stdout
	all := "$ driftmend --help\n" + overview
	for _, match := range regexp.MustCompile(`(?m)^  ([a-z]+)  +\w`).FindAllStringSubmatch(overview, -1) {
		help := offline(t, s, options, match[1], "--help").Exits(0).Stdout
		assert.Regexp(t, `Examples:\n  # .*\n  .*driftmend `+match[1], help)
		assert.Equal(t, help, offline(t, s, options, "help", match[1]).Stdout)
		all += "\n$ driftmend " + match[1] + " --help\n" + help
	}
	golden(t, "help", all)
}

func TestCompletionInRealShells(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	for shell, args := range map[string][]string{
		"bash": {"testdata/tab.bash"},
		"fish": {"--no-config", "testdata/tab.fish"},
		"zsh":  {"-f", "testdata/tab.zsh"},
	} {
		script := offline(t, s, scenario.RunOptions{}, "completion", shell).Exits(0).Stdout
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				scenario.Skip(t, "needs "+shell)
			}
			command := exec.CommandContext(t.Context(), shell, args...)
			command.Stdin = strings.NewReader(script)
			command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "TERM=xterm"}
			offered, err := command.CombinedOutput()
			require.NoError(t, err, "%s", offered)
			golden(t, "completion-"+shell, string(offered))
		})
	}
}
