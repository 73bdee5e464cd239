package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
)

const (
	// planVariable holds the plan, in the init and the inner process.
	planVariable = "TESTCLUSTER_PLAN"
	// refusalFile is where init says that the kernel denied it the sandbox.
	refusalFile = "refusal"
)

var stopSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}

// Run starts a cluster, calls body in a copy of this process that lives on the
// cluster's network, and returns the copy's exit code. The copy gets the same
// arguments and runs main from its start, so call Run once and before anything
// with a side effect. Run returns in the original process only.
func Run(options Options, body func(*Cluster) int) (int, error) {
	if encoded, isCopy := os.LookupEnv(planVariable); isCopy {
		code, err := runCopy(encoded, body)
		if err != nil {
			log.Fatalf("test cluster: %v", err)
		}
		os.Exit(code)
	}
	return runOuter(options)
}

func runCopy(encodedPlan string, body func(*Cluster) int) (int, error) {
	var p plan
	if err := json.Unmarshal([]byte(encodedPlan), &p); err != nil {
		return 0, fmt.Errorf("%s: %w", planVariable, err)
	}
	if os.Getpid() == 1 {
		return runInit(&p)
	}
	return runInner(&p, body)
}

func runOuter(options Options) (code int, err error) {
	// Until Run returns, a signal must not skip the cleaning up.
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals...)
	defer stop()

	fmt.Print(options.Greeting)
	sweepWorkspaces()
	workspace, err := newWorkspace()
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, workspace.keepLogs(), workspace.remove()) }()

	p := &plan{
		Dir: workspace.dir, Others: options.Others, Level: options.Level, NoAudit: options.NoAudit,
		AdmissionPolicies: options.AdmissionPolicies,
		NoNode:            "no node was asked for",
	}
	if p.Level == Node {
		p.NoNode = ""
		if err := p.prepareHost(); err != nil {
			p.Level, p.NoNode = ControlPlane, err.Error()
		}
	}
	if err := p.provide(ctx, options); err != nil {
		return 0, err
	}
	return runSandbox(ctx, p)
}

// runSandbox runs init in new namespaces, and waits for it.
func runSandbox(ctx context.Context, p *plan) (int, error) {
	encoded, err := json.Marshal(p)
	if err != nil {
		return 0, err
	}
	cmd := self()
	cmd.Env = append(os.Environ(), planVariable+"="+string(encoded))
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID,
		Pdeathsig:  syscall.SIGKILL,
	}
	if os.Geteuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}

	// Pdeathsig fires when the thread that started the child ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	signals := make(chan os.Signal, len(stopSignals))
	signal.Notify(signals, stopSignals...)
	defer signal.Stop(signals)
	if ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	if err := cmd.Start(); err != nil {
		return 0, refused(err.Error())
	}
	go forward(signals, cmd.Process)

	var exit *exec.ExitError
	if err := cmd.Wait(); !errors.As(err, &exit) {
		return 0, err
	}
	if refusal, err := os.ReadFile(p.path(refusalFile)); err == nil {
		return 0, refused(string(refusal))
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok {
		return exitCode(status), nil
	}
	return 0, exit
}

func refused(cause string) error {
	return fmt.Errorf("%w: it needs root or unprivileged user namespaces: %s", ErrUnsupported, cause)
}

// runInit is PID 1: it furnishes the namespaces, starts the inner process, and
// reaps orphans until that ends.
func runInit(p *plan) (int, error) {
	signals := make(chan os.Signal, len(stopSignals))
	signal.Notify(signals, stopSignals...)

	err := p.setUpMounts()
	if err == nil {
		err = p.setUpNetwork()
	}
	if errors.Is(err, fs.ErrPermission) {
		return 1, os.WriteFile(p.path(refusalFile), []byte(err.Error()), 0o600)
	}
	if err != nil {
		return 0, err
	}

	inner := self()
	if err := inner.Start(); err != nil {
		return 0, err
	}
	go forward(signals, inner.Process)
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return 0, fmt.Errorf("wait for children: %w", err)
		}
		if pid == inner.Process.Pid {
			return exitCode(status), nil
		}
	}
}

func runInner(p *plan, body func(*Cluster) int) (int, error) {
	// No proxy can be reached from here.
	for _, name := range []string{planVariable, "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"} {
		if err := errors.Join(os.Unsetenv(name), os.Unsetenv(strings.ToLower(name))); err != nil {
			return 0, err
		}
	}
	if err := os.Setenv("PATH", os.Getenv("PATH")+":"+strings.Join(systemDirs, ":")); err != nil {
		return 0, err
	}
	c, err := startAll(context.Background(), p)
	if err != nil {
		return 0, err
	}
	// No child should find the user's real cluster in its environment.
	if err := os.Setenv("KUBECONFIG", c.Kubeconfig); err != nil {
		return 0, err
	}
	return body(c), nil
}

// self returns a command that runs this program again.
func self() *exec.Cmd {
	return &exec.Cmd{Path: "/proc/self/exe", Args: os.Args, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
}

func forward(signals <-chan os.Signal, to *os.Process) {
	for received := range signals {
		if err := to.Signal(received); err != nil && !errors.Is(err, os.ErrProcessDone) {
			log.Printf("test cluster: forward %v: %v", received, err)
		}
	}
}

// exitCode follows the shell in reporting a signal as 128 plus its number.
func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// detach keeps the terminal's Ctrl-C from a daemon, so that a body that handles
// the signal still has a cluster.
func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
}
