package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/objects"
)

// A fault is one way in which the cluster breaks.
type fault interface {
	// install sets the scene, and returns its part of driftmend's config.
	install(context.Context) (config string, err error)
	// strike breaks it, and says how.
	strike(context.Context) (string, error)
	// symptom says what a user would see now.
	symptom(context.Context) (seen string, broken bool, err error)
}

// setting is where the story plays.
type setting struct {
	namespace, stateNamespace string
	// noNode says why there are no real pods, unless it is empty.
	noNode string
}

// stage is the cluster that the story plays on.
type stage struct {
	*cluster.Cluster
	setting
	client objects.Client
	// realPods is false where only a control plane runs.
	realPods bool
	out      io.Writer
	config   string
}

func tell(ctx context.Context, c *cluster.Cluster, in setting, out io.Writer) error {
	s := &stage{
		Cluster: c, setting: in, realPods: in.noNode == "", out: out,
		client: objects.Client{Dynamic: c.Dynamic, Namespace: in.namespace, FieldManager: "demo"},
	}
	faults := []fault{&corruptBundle{stage: s}, &rotatedSecret{stage: s}}
	if s.realPods {
		faults = append(faults, &lostPush{stage: s})
	} else {
		s.say("\nNo node can start here: %s.\nLeft out: the sidecar, which needs real pods. "+
			"The API's backend runs in this process, and pods are simulated.", in.noNode)
	}

	s.say("\n== Installing a healthy shop")
	s.config = "apiVersion: driftmend.io/v1\nkind: Config\nnamespaces: [" + in.namespace + "]\n" +
		"restarts: {settle: 1s, soak: 1s}\n"
	for _, name := range []string{in.namespace, in.stateNamespace} {
		if err := s.client.Apply(ctx, objects.Namespace(name)); err != nil {
			return err
		}
	}
	for _, f := range faults {
		config, err := f.install(ctx)
		if err != nil {
			return err
		}
		s.config += config
	}
	s.say("\n$ cat driftmend.yaml\n%s", strings.TrimSpace(s.config))
	for _, step := range []func() error{
		func() error { return s.show(ctx, "All is well", faults, false) },
		func() error { return s.run(ctx, "The first run records a baseline, and restarts nothing", "fix", 0) },
		func() error { return s.strike(ctx, faults) },
		func() error { return s.show(ctx, "The symptoms", faults, true) },
		func() error { return s.run(ctx, "check finds the causes, and writes nothing", "check", 1) },
		func() error { return s.run(ctx, "fix repairs them, and proves it", "fix", 0) },
		func() error { return s.show(ctx, "The symptoms are gone", faults, false) },
		func() error { return s.run(ctx, "A second run has nothing to do", "fix", 0) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return s.surviveABadPassword(ctx)
}

func (s *stage) say(format string, args ...any) {
	_, _ = fmt.Fprintf(s.out, format+"\n", args...) // With nobody listening, the story may still end.
}

func (s *stage) strike(ctx context.Context, faults []fault) error {
	s.say("\n== Breaking it")
	for _, f := range faults {
		how, err := f.strike(ctx)
		if err != nil {
			return err
		}
		s.say("- %s", how)
	}
	return nil
}

// show prints each symptom, once it is as the story expects.
func (s *stage) show(ctx context.Context, title string, faults []fault, wantBroken bool) error {
	s.say("\n== %s", title)
	for _, f := range faults {
		if err := eventually(func() error {
			seen, broken, err := f.symptom(ctx)
			if err == nil && broken != wantBroken {
				return errors.New(seen)
			}
			if err == nil {
				s.say("- %s", seen)
			}
			return err
		}); err != nil {
			return fmt.Errorf("%s: %w", title, err)
		}
	}
	return nil
}

func (s *stage) run(ctx context.Context, title, command string, wantCode int) error {
	s.say("\n== %s\n$ driftmend %s --config driftmend.yaml", title, command)
	cmd := exec.CommandContext(ctx, s.Program(driftmend), command,
		"--config", "-", "--state-namespace", s.stateNamespace, "--log-level", "warn")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(s.config), s.out, s.out
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return err
	}
	code := cmd.ProcessState.ExitCode()
	if code != wantCode {
		return fmt.Errorf("driftmend %s exited %d, not %d", command, code, wantCode)
	}
	s.say("(exit %d)", code)
	return nil
}

func (s *stage) create(ctx context.Context, created ...objects.Object) error {
	for _, object := range created {
		if err := s.client.Create(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

// eventually returns attempt's last error if it has not succeeded in time.
func eventually(attempt func() error) error {
	deadline := time.Now().Add(90 * time.Second)
	for ticks := time.Tick(100 * time.Millisecond); ; <-ticks {
		if err := attempt(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
