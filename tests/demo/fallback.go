package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

// surviveABadPassword is the last act: a bad password, a drain, and the application stays up.
func (s *stage) surviveABadPassword(ctx context.Context) error {
	helm, err := s.Tool(tools.Helm4)
	if !s.realPods {
		err = errors.New("it needs real pods")
	}
	if err != nil {
		s.say("\nLeft out: falling back to the last good value: %v.", err)
		return nil
	}
	s.config = "namespaces: [" + s.namespace + "]\naudit: false\n" +
		"restarts: {fallback: true, settle: 0s, soak: 1s, probation: 2s}\n"
	s.say("\n== Two applications share a password that is annotated driftmend.io/fallback\n$ cat driftmend.yaml\n%s",
		strings.TrimSpace(s.config))
	password := func(value string) *corev1.Secret {
		secret := objects.Secret("orders-db", objects.Data{"PASSWORD": value})
		secret.Annotations = map[string]string{"driftmend.io/fallback": "true"}
		return secret
	}
	cart, orders := onOrdersDB("cart"), onOrdersDB("orders")
	for _, step := range []func() error{
		func() error { return s.client.Apply(ctx, password("winter")) },
		func() error { return s.installPolicy(ctx, helm) },
		func() error { return s.create(ctx, cart, orders) },
		func() error { return s.awaitCopy(ctx) },
		func() error { return s.client.Apply(ctx, password("typo")) },
		func() error { return s.run(ctx, "The password gets a typo, and the canary crashes on it", "fix", 1) },
		func() error { return s.drain(ctx, orders) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func onOrdersDB(name string) *appsv1.Deployment {
	return objects.Deployment(name, objects.EnvFromSecret("orders-db"),
		objects.Annotated("driftmend.io/revisions", "true"),
		objects.Shell(`[ "$PASSWORD" = typo ] && exit 1; trap exit TERM; sleep 99999 & wait`))
}

// installPolicy installs the chart with its CronJob suspended, since the demo makes the runs.
func (s *stage) installPolicy(ctx context.Context, helm string) error {
	root, err := cluster.ModuleRoot()
	if err != nil {
		return err
	}
	home, err := s.TempDir()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, helm, "install", "driftmend", filepath.Join(root, "charts", "driftmend"),
		"--namespace", s.stateNamespace, "--set", "cronJob.suspend=true", "--set-file", "config=-")
	cmd.Env, cmd.Stdin = []string{"HOME=" + home, "KUBECONFIG=" + s.Kubeconfig}, strings.NewReader(s.config)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("install the chart: %w\n%s", err, output)
	}
	return nil
}

// awaitCopy runs fix in silence until the password has passed its probation.
func (s *stage) awaitCopy(ctx context.Context) error {
	quiet := *s
	quiet.out = io.Discard
	return eventually(func() error {
		return errors.Join(quiet.run(ctx, "", "fix", 0), s.client.Get(ctx, objects.Secret("orders-db-last-good", nil)))
	})
}

func (s *stage) drain(ctx context.Context, deployment *appsv1.Deployment) error {
	old, err := s.onlyPod(ctx, deployment)
	if err != nil {
		return err
	}
	s.say("\n== A drain takes pod %s, while the Secret still has the typo", old.Name)
	if err := s.client.Delete(ctx, old); err != nil {
		return err
	}
	return eventually(func() error {
		pod, err := s.onlyPod(ctx, deployment)
		if err != nil || pod.UID == old.UID {
			return errors.Join(err, errors.New("the pod has no successor"))
		}
		has, err := s.Exec(ctx, pod, objects.App, "sh", "-c", "printf %s $PASSWORD")
		if err == nil {
			s.say("- Its successor %s is up, and has %q", pod.Name, has)
		}
		return err
	})
}
