package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/tools"
)

const fallbackConfig = "audit: false\nrestarts: {fallback: true, settle: 0s, soak: 0s, probation: 1s, " +
	"breaker: {namespaces: 0}}"

// measureFallback times what the admission policy adds to creating pods, and how soon a halt makes new pods safe.
func (b *bench) measureFallback(ctx context.Context) (err error) {
	const pods = 500
	creation := func(name string, installed bool) entrant {
		return entrant{name: name, prepare: func(ctx context.Context) (contender, error) {
			return b.createPods(pods), b.installPolicy(ctx, installed)
		}}
	}
	work := fmt.Sprintf("Dry runs of creating %d pods, with no halt", pods)
	if err := b.race(ctx, work, b.rounds, creation("no policy", false), creation(driftmend, true)); err != nil {
		return err
	}

	watcher := newPeer(b.today().path, "fix", "--watch", "--config", "-", "--listen", b.NewAddress().String()+":8080")
	watcher.Stdin = strings.NewReader(fallbackConfig)
	if err := watcher.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, watcher.stop()) }()
	round := 0
	halt := entrant{name: driftmend, prepare: func(ctx context.Context) (contender, error) {
		round++
		return b.prepareHalt(ctx, fmt.Sprint("halt-", round))
	}}
	if err := b.race(ctx, "The canary's pod crashes, until a new pod gets the copy", b.rounds, halt); err != nil {
		return err
	}
	work = fmt.Sprintf("Dry runs of creating %d pods, with %d halts in other namespaces", pods, round)
	return b.race(ctx, work, b.rounds, ready(driftmend, b.createPods(pods)))
}

// installPolicy installs the chart with or without the fallback, and lets the API server take that in.
func (b *bench) installPolicy(ctx context.Context, installed bool) error {
	helm, toolErr := b.Tool(tools.Helm4)
	root, rootErr := cluster.ModuleRoot()
	home, homeErr := b.TempDir()
	if err := errors.Join(toolErr, rootErr, homeErr); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, helm, "upgrade", "--install", "driftmend", filepath.Join(root, "charts", "driftmend"),
		"--namespace", stateNamespace, "--set", fmt.Sprint("cronJob.suspend=true,config.restarts.fallback=", installed))
	cmd.Env = []string{"HOME=" + home, "KUBECONFIG=" + b.Kubeconfig}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("install the chart: %w\n%s", err, output)
	}
	return b.awaitQuiet(ctx)
}

// createPods leaves out storage, which would hide the cost of admission.
func (b *bench) createPods(count int) contender {
	return func(ctx context.Context) (none outcome, err error) {
		for i := 0; i < count && err == nil; i++ {
			_, err = b.admit(ctx, namespace)
		}
		return none, err
	}
}

// admit returns what becomes of a new pod of the Deployment spared.
func (b *bench) admit(ctx context.Context, namespace string) (*corev1.Pod, error) {
	pod := objects.Pod("new", objects.EnvFromSecret("db"), objects.PodLabeled("pod-template-hash", "abc"))
	pod.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "spared-abc", UID: "1", Controller: new(true)},
	}
	return b.Kube.CoreV1().Pods(namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
}

// prepareHalt returns once a canary in a new namespace has a pod with a bad value, which has yet to start.
func (b *bench) prepareHalt(ctx context.Context, namespace string) (contender, error) {
	client := b.client()
	client.Namespace = namespace
	until := func(condition func() bool) error {
		return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true,
			func(context.Context) (bool, error) { return condition(), nil })
	}
	restartedPodsAre := func(state hollow.State) {
		b.Hollow.SetBehavior(namespace, func(pod *corev1.Pod) hollow.State {
			if pod.Labels["revision.driftmend.io/secret-db"] != "" && pod.Annotations["driftmend.io/last-good"] == "" {
				return state
			}
			return hollow.Ready
		})
	}
	restartedPodsAre(hollow.Creating)
	team := objects.Namespace(namespace)
	team.Annotations = map[string]string{"driftmend.io/fallback": "true"}
	user := []objects.Tweak{objects.Hollow(), objects.Annotated(optIn, "true"), objects.EnvFromSecret("db")}
	canary := objects.Deployment("canary", user...)
	err := errors.Join(
		client.Create(ctx, team), client.Apply(ctx, objects.Secret("db", objects.Data{"V": "good"})), b.awaitQuiet(ctx),
		client.Create(ctx, canary), client.Create(ctx, objects.Deployment("spared", user...)),
		until(func() bool { return client.Get(ctx, objects.Secret("db-last-good", nil)) == nil }),
		client.Apply(ctx, objects.Secret("db", objects.Data{"V": "bad"})),
		until(func() bool {
			pods, _ := client.Pods(ctx, canary) // A lasting error ends as a timeout.
			return len(pods) == 2
		}),
	)
	return func(context.Context) (outcome, error) {
		restartedPodsAre(hollow.CrashLooping)
		return outcome{}, until(func() bool {
			pod, err := b.admit(ctx, namespace)
			return err == nil && pod.Annotations["driftmend.io/last-good"] != ""
		})
	}, err
}
