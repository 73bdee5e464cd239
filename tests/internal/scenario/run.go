package scenario

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/cluster"
)

// runTimeout exceeds driftmend's default --timeout, so that it ends a hang only.
const runTimeout = 4 * time.Minute

var (
	// reportingCommands print a Report.
	reportingCommands = []string{"check", "fix", "wait"}
	// statefulCommands take --state-namespace.
	statefulCommands = []string{"check", "fix", "wait", "explain", "status", "resume"}
)

// RunOptions varies how driftmend is started.
type RunOptions struct {
	// Program is the path of the binary. The default is the one built from the checkout.
	Program string
	// User is who it runs as, and whose requests the Result holds. The default
	// is a superuser that no other run shares.
	User cluster.User
	// Kubeconfig replaces the one made for User.
	Kubeconfig string
	// Env holds further NAME=value pairs.
	Env   []string
	Stdin string
	// Output, if set, takes both standard output and standard error.
	Output *os.File
	// MaxMemory, if set, is a limit in bytes, beyond which the process dies. It is told of that as a pod of the chart is.
	MaxMemory int64
}

// Run runs driftmend to its end. The arguments start with the command, after
// which Run adds --config unless config is empty, and, for the commands that
// take them, --state-namespace and -o json unless the arguments or the
// environment choose otherwise.
func (s *Scenario) Run(config string, args ...string) Result {
	s.t.Helper()
	return s.Start(config, args...).Wait()
}

// RunWith is Run with options.
func (s *Scenario) RunWith(options RunOptions, config string, args ...string) Result {
	s.t.Helper()
	return s.StartWith(options, config, args...).Wait()
}

// Start is Run without the waiting. The process is killed after the test.
func (s *Scenario) Start(config string, args ...string) *Process {
	s.t.Helper()
	return s.StartWith(RunOptions{}, config, args...)
}

// StartWith is Start with options.
func (s *Scenario) StartWith(options RunOptions, config string, args ...string) *Process {
	s.t.Helper()
	if options.User.Name == "" {
		options.User = cluster.Superuser(uniqueName(s.Namespace + "-run"))
	}
	kubeconfig, err := s.Cluster.KubeconfigFor(options.User)
	require.NoError(s.t, err)

	ctx, cancel := context.WithTimeout(s.t.Context(), runTimeout)
	s.t.Cleanup(cancel)
	p := &Process{s: s, user: options.User.Name, exited: make(chan struct{})}
	p.cmd = exec.CommandContext(ctx, cmp.Or(options.Program, s.Cluster.Program(Driftmend)),
		s.arguments(config, args, options.Env)...)
	p.cmd.Env = append([]string{"KUBECONFIG=" + cmp.Or(options.Kubeconfig, kubeconfig)}, options.Env...)
	if options.MaxMemory > 0 {
		// Unlike a cgroup's, this limit needs no root. It counts 75 MB that Go maps and never touches, and leaves out the
		// program's 23 MB.
		const uncounted = (75 - 23) << 20
		script := fmt.Sprintf(`ulimit -d %d && exec "$0" "$@"`, (options.MaxMemory+uncounted)>>10)
		p.cmd.Args = append([]string{"sh", "-c", script}, p.cmd.Args...)
		p.cmd.Path, p.cmd.Env = "/bin/sh", append(p.cmd.Env, fmt.Sprint("GOMEMLIMIT=", options.MaxMemory))
	}
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = strings.NewReader(options.Stdin), &p.stdout, &p.stderr
	if options.Output != nil {
		p.cmd.Stdout, p.cmd.Stderr = options.Output, options.Output
	}
	if s.Cluster.Audit != nil {
		p.mark, err = s.Cluster.Audit.Mark()
		require.NoError(s.t, err)
	}

	started := time.Now()
	require.NoError(s.t, p.cmd.Start(), "is scenario.Driftmend among the Programs given to scenario.Main?")
	go func() {
		defer close(p.exited)
		p.err = errors.Join(ignoreExitCode(p.cmd.Wait()), ctx.Err())
		p.duration = time.Since(started)
	}()
	s.t.Cleanup(func() {
		<-p.exited
		if s.t.Failed() {
			s.t.Logf("driftmend %s: %s\n--- stdout\n%.200000s--- stderr\n%.200000s",
				strings.Join(args, " "), p.cmd.ProcessState, p.Stdout(), p.Stderr())
		}
	})
	return p
}

// arguments puts its own flags right after the command, where a stray argument
// of the test cannot hide them.
func (s *Scenario) arguments(config string, args, env []string) []string {
	s.t.Helper()
	if len(args) == 0 {
		return nil
	}
	chosen := func(names ...string) bool {
		return slices.ContainsFunc(slices.Concat(args, env), func(setting string) bool {
			name, _, _ := strings.Cut(setting, "=")
			return slices.Contains(names, name)
		})
	}
	var added []string
	if config != "" {
		path := filepath.Join(s.t.TempDir(), "config.yaml")
		require.NoError(s.t, os.WriteFile(path, []byte(config), 0o600))
		added = append(added, "--config", path)
	}
	if slices.Contains(statefulCommands, args[0]) && !chosen("--state-namespace", "DRIFTMEND_STATE_NAMESPACE") {
		added = append(added, "--state-namespace", s.StateNamespace)
	}
	if slices.Contains(reportingCommands, args[0]) && !chosen("-o", "--output", "DRIFTMEND_OUTPUT") {
		added = append(added, "-o", "json")
	}
	return slices.Concat(args[:1], added, args[1:])
}

func ignoreExitCode(err error) error {
	if errors.As(err, new(*exec.ExitError)) {
		return nil
	}
	return err
}

// Process is a driftmend that may still be running.
type Process struct {
	s              *Scenario
	cmd            *exec.Cmd
	user           string
	mark           audit.Mark
	stdout, stderr lockedBuffer

	exited   chan struct{} // closed once the fields below are set
	err      error
	duration time.Duration
}

// Stdout returns what the process has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has logged so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Requests returns the requests that the process has made so far.
func (p *Process) Requests() audit.Events {
	p.s.t.Helper()
	if p.s.Cluster.Audit == nil {
		return nil
	}
	events, err := p.s.Cluster.Audit.Since(p.s.t.Context(), p.mark, p.user)
	require.NoError(p.s.t, err)
	return events
}

// PeakMemory returns the most resident bytes so far.
func (p *Process) PeakMemory() (bytes int) {
	p.s.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	require.NoError(p.s.t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(rest, &bytes)
	require.NoError(p.s.t, err)
	return bytes << 10
}

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) {
	p.s.t.Helper()
	if err := p.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		require.NoError(p.s.t, err)
	}
}

// Kill kills the process and waits for it.
func (p *Process) Kill() Result {
	p.s.t.Helper()
	p.Signal(os.Kill)
	return p.Wait()
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.s.t.Helper()
	<-p.exited
	require.NoError(p.s.t, p.err, "driftmend did not end by itself")
	result := Result{
		ExitCode: p.cmd.ProcessState.ExitCode(),
		Stdout:   p.Stdout(),
		Stderr:   p.Stderr(),
		Duration: p.duration,
		Requests: p.Requests(),
		t:        p.s.t,
	}
	result.Writes = result.Requests.Writes()
	tried := result.Writes.Outside(p.s.StateNamespace).Where(func(e audit.Event) bool { return e.Resource != "events" })
	result.Repairs = tried.Where(func(e audit.Event) bool { return e.Code != http.StatusConflict })
	result.Conflicts = tried.Where(func(e audit.Event) bool { return e.Code == http.StatusConflict })
	result.holdToPromises(slices.Contains(p.cmd.Args, "--watch"))
	if p.cmd.ProcessState.Exited() && strings.HasPrefix(result.Stdout, "{") {
		var err error
		result.Report, err = lastReport(result.Stdout)
		require.NoError(p.s.t, err, "parse the report")
	}
	return result
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(data)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}
