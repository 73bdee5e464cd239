package docs

import (
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/driftmend/driftmend/tests/internal/tools"
)

// noCluster is the last thing that can go wrong before a request: the flags and
// the config have been accepted.
var noCluster = regexp.MustCompile(`\A(.* WRN .*\n)?error: (no cluster to talk to|kubeconfig: ).*\n\z`)

// product is driftmend, in an empty home with no way to any cluster.
type product struct{ binary, home string }

func build(t *testing.T) product {
	t.Helper()
	// Reading the source ties go test's cache to it.
	constants(t)
	p := product{binary: filepath.Join(t.TempDir(), "driftmend"), home: t.TempDir()}
	cmd := exec.CommandContext(t.Context(), "go", "build", "-o", p.binary, root+"/runner/cmd/driftmend")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return p
}

// complaint returns what driftmend has against the arguments, if inert.
func (p product) complaint(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	if i := slices.Index(args, "--config"); i >= 0 && i+1 < len(args) && args[i+1] != "-" {
		args[i+1] = filepath.Join(p.home, "config.yaml")
		require.NoError(t, os.WriteFile(args[i+1], []byte("{}"), 0o600))
	}
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), p.binary, args...)
	command.Dir = p.home
	command.Env = []string{"HOME=" + p.home}
	command.Stdin = strings.NewReader(stdin)
	command.Stderr = &stderr
	if err := command.Run(); err != nil && !noCluster.MatchString(stderr.String()) {
		return err.Error() + ": " + stderr.String()
	}
	return ""
}

// commandsIn returns the words of each simple command in a script.
func commandsIn(t *testing.T, script string) (found [][]string) {
	t.Helper()
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	require.NoError(t, err, script)
	inert := &expand.Config{
		Env:       expand.ListEnviron("HOME=/home/user"),
		CmdSubst:  func(io.Writer, *syntax.CmdSubst) error { return nil },
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return os.DevNull, nil },
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		if call, isCall := node.(*syntax.CallExpr); isCall && len(call.Args) > 0 {
			words, err := expand.Fields(inert, call.Args...)
			require.NoError(t, err, script)
			found = append(found, words)
		}
		return true
	})
	return found
}

// driftmendArguments recognises driftmend also as a kubectl plugin, and in a pod by kubectl run or exec.
func driftmendArguments(words []string) (args []string, isDriftmend bool) {
	switch line := strings.Join(words, " "); {
	case filepath.Base(words[0]) == "driftmend":
		return words[1:], true
	case strings.HasPrefix(line, "kubectl driftmend "):
		return words[2:], true
	case strings.HasPrefix(line, "kubectl run driftmend"):
		return words[slices.Index(words, "--")+1:], true
	case strings.Contains(line, " -- /driftmend "):
		return words[slices.Index(words, "--")+2:], true
	}
	return nil, false
}

// usageComplaint has kubectl or Helm parse the flags. With --help, they do nothing else.
func usageComplaint(t *testing.T, program string, args []string) string {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), program, append(args, "--help")...).CombinedOutput(); err != nil {
		return err.Error() + ": " + string(output)
	}
	return ""
}

// goComplaint looks for each package of a go command, and in their source for each flag and build tag.
func goComplaint(t *testing.T, args []string) string {
	t.Helper()
	var source string
	for i, arg := range args {
		if dir, isPath := strings.CutPrefix(arg, "./"); isPath && dir != "..." && !strings.HasPrefix(args[i-1], "-") {
			files, err := fs.Glob(os.DirFS(root), strings.TrimSuffix(dir, "/...")+"/*.go")
			if err != nil || len(files) == 0 {
				return "there is no package " + arg
			}
			for _, file := range files {
				source += read(t, file)
			}
		}
	}
	for i, arg := range args {
		name, isFlag := strings.CutPrefix(arg, "-")
		name, _, _ = strings.Cut(name, "=")
		switch {
		case !isFlag || slices.Contains([]string{"h", "v", "run", "timeout", "count", "update"}, name):
		case name == "tags":
			if !strings.Contains(source, "//go:build "+args[i+1]) {
				return "no file has the build tag " + args[i+1]
			}
		case !strings.Contains(source, strconv.Quote(name)):
			return "there is no flag " + arg
		}
	}
	return ""
}

// checkedElsewhere are the programs whose lines other tests hold: the tasks here, the releases, completion
// and nginx's digest where they are run, and the installation of packages in .ci/run and the harness.
var checkedElsewhere = []string{
	"task", "git", "cd", "sha256sum", "mkdir", "tar", "uname", "sed", "ln", "cosign",
	"source", "echo", "cut", "apt-get", "micromamba", "ctr",
}

func find(t *testing.T, tool tools.Tool) string {
	t.Helper()
	paths, err := tools.Find(t.Context(), tool)
	if err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	require.NoError(t, err)
	return paths[tool]
}

func TestEveryCommandIsAccepted(t *testing.T) {
	t.Parallel()
	p, kubectl, helm := build(t), find(t, tools.Kubectl), find(t, tools.Helm4)
	complaint := func(words []string) string {
		switch args, isDriftmend := driftmendArguments(words); {
		case isDriftmend:
			return p.complaint(t, "{}", args...)
		case words[0] == "kubectl":
			return usageComplaint(t, kubectl, words[1:])
		case words[0] == "helm":
			return usageComplaint(t, helm, words[1:])
		case words[0] == "go":
			return goComplaint(t, words[1:])
		case slices.Contains(checkedElsewhere, words[0]):
			return ""
		}
		return "no test knows this program"
	}
	mistakes := []string{
		"driftmend fix --typo", "kubectl get --typo", "helm upgrade --typo", "go run ./tests/typo",
		"go run ./tests/demo -misspelt", "typo",
	}
	for _, wrong := range mistakes {
		require.NotEmpty(t, complaint(strings.Fields(wrong)), wrong)
	}

	commands := 0
	for path, page := range pages(t) {
		inSentences := firstGroups("`((?:driftmend [a-z]+ -|kubectl [a-z -]+ -|go (?:test|run) )[^`]*)`",
			fenced.ReplaceAllString(page, ""))
		for _, script := range slices.Concat(blocks(page, "sh"), inSentences) {
			for _, words := range commandsIn(t, script) {
				commands++
				line := strings.Join(words, " ")
				assert.Empty(t, complaint(words), "%s: %s", path, line)
			}
		}
	}
	assert.Positive(t, commands)
}
