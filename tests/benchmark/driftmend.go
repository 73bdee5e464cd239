package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	configHeader = "apiVersion: driftmend.io/v1\nkind: Config\n"
	noLimits     = "\nrestarts: {maxConcurrent: 0, maxPerRun: 0, maxPerWorkloadPerHour: 0, canary: false, settle: 0s}"
)

// build is a binary of driftmend.
type build struct{ name, path string }

func (b *bench) today() build { return b.builds[0] }

// fix times the whole process, from a cold start, with the restart limits off.
func (b build) fix(config string) contender {
	return b.timed(configHeader+config+noLimits, "fix", "--no-wait")
}

// timed runs a command to its end, which must be exit 0.
func (b build) timed(config string, args ...string) contender {
	return func(ctx context.Context) (result outcome, err error) {
		var output bytes.Buffer
		cmd := exec.CommandContext(ctx, b.path, slices.Concat(args, []string{"--dial", "address"})...)
		if config != "" {
			cmd.Args = append(cmd.Args, "--config", "-")
		}
		cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(config), &output, &output
		if err := cmd.Start(); err != nil {
			return result, err
		}
		exited := make(chan error, 1)
		go func() { exited <- cmd.Wait() }()
		// The peak in a child's rusage starts at that of its parent, so it is no use.
		for ticks := time.Tick(10 * time.Millisecond); ; {
			select {
			case <-ticks:
				result.peakKB = max(result.peakKB, peakOf(cmd.Process))
			case err := <-exited:
				if err != nil {
					return result, fmt.Errorf("%w\n%.4000s", err, &output)
				}
				result.cpu = cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
				return result, nil
			}
		}
	}
}

// waitingFix returns a fix, yet to be started, that has the default restart
// limits and waits for its rollouts. It prints only errors.
func (b build) waitingFix(config string, flags ...string) peer {
	p := newPeer(b.path,
		append([]string{"fix", "--config", "-", "--dial", "address", "--log-level", "error"}, flags...)...)
	p.Stdin, p.Stderr = strings.NewReader(configHeader+config+"\nrestarts: {settle: 0s}"), os.Stderr
	return p
}

// baseline has a build start a new ledger, so that none reads what another wrote.
func (b *bench) baseline(ctx context.Context, by build) error {
	secrets := b.Kube.CoreV1().Secrets(stateNamespace)
	if err := secrets.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
		return err
	}
	// A run that was killed still holds its Lease.
	leases := b.Kube.CoordinationV1().Leases(stateNamespace)
	if err := leases.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}); err != nil {
		return err
	}
	// The audit adds nothing to the ledger, and would wait for every backend that hangs.
	_, err := by.fix("audit: false")(ctx)
	return err
}

// healthyPass is the run that follows a build's baseline.
func (b *bench) healthyPass(by build) entrant {
	return entrant{name: by.name, prepare: func(ctx context.Context) (contender, error) {
		return by.fix(""), b.baseline(ctx, by)
	}}
}
