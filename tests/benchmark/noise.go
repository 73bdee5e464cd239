package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/tenant"
)

const (
	noisyNamespace = "noisy"
	// noisyApps have opted in, and each one's Secret changes every two seconds. hugeApps have not, and
	// have a megabyte each.
	noisyApps, hugeApps = 100, 150
	// waitingApps fill the rest of its share.
	waitingApps = 5400
	// warmUp lets the noise reach its steady state.
	warmUp = 10 * time.Second
)

// measureBesideNoise times a quiet team's restart, alone and then beside a namespace that does its worst. Each
// has a watcher of its own, so that the peak of memory includes a pass.
func (w *watching) measureBesideNoise(ctx context.Context) error {
	rounds, next := reactionRounds*w.rounds, 0
	measure := func(name string, noise func(context.Context) error) error {
		if err := w.baseline(ctx, w.today()); err != nil {
			return err
		}
		return beside(w.watcher(), func(p peer) error {
			noisy, quieten := context.WithCancel(ctx)
			var background errgroup.Group
			background.Go(func() error { return noise(noisy) })
			time.Sleep(warmUp)
			err := w.timeRestarts(ctx, name, p, next, rounds)
			next += rounds
			quieten()
			return errors.Join(err, background.Wait())
		})
	}
	if err := measure("driftmend", func(context.Context) error { return nil }); err != nil {
		return err
	}
	if err := w.addNoisyTeam(ctx); err != nil {
		return err
	}
	if err := measure("Beside a noisy team", w.churn); err != nil {
		return err
	}
	full := append(tenant.Apps(noisyNamespace, waitingApps, nil),
		tenant.NewSecret(noisyNamespace, tenant.Shared, 1, "old"))
	if err := w.Store(ctx, full...); err != nil {
		return err
	}
	haveAllWait := func(ctx context.Context) error {
		return errors.Join(w.patchSecret(ctx, noisyNamespace, tenant.Shared, "key-0", "new"), w.churn(ctx))
	}
	return errors.Join(measure("Beside one whose share is full of waiting restarts too", haveAllWait),
		w.Kube.AppsV1().Deployments(noisyNamespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
}

// timeRestarts does not go through race, which waits for a quiet API server.
func (w *watching) timeRestarts(ctx context.Context, name string, p peer, first, rounds int) error {
	var samples []sample
	for i := first; i < first+rounds; i++ {
		target := w.deployment(i)
		change, err := w.untilWritten(ctx, target, 1, func(ctx context.Context) error {
			return w.patchSecret(ctx, target.Namespace, target.Name, "password", "changed")
		})
		if err != nil {
			return err
		}
		time.Sleep(2 * time.Second)
		began := time.Now()
		result, err := p.withUsage(change)(ctx)
		samples = append(samples, sample{outcome: result, took: time.Since(began)})
		log.Printf("%s: %s", name, time.Since(began).Round(time.Millisecond))
		if err := errors.Join(err, w.remove(ctx, target)); err != nil {
			return err
		}
	}
	w.table.add("A quiet team's Secret changes, until its workload is patched", name, samples)
	return nil
}

func (w *watching) addNoisyTeam(ctx context.Context) error {
	if err := w.fleet.addNamespace(ctx, noisyNamespace); err != nil {
		return err
	}
	models := w.fleet.models
	err := w.Store(ctx,
		models.secret.copy(noisyNamespace, sharedSecret, ""), models.configMap.copy(noisyNamespace, meshConfigMap, ""))
	return errors.Join(err, inParallel(noisyApps+hugeApps, func(i int) error {
		deployment := w.fleet.deployment(noisyNamespace, appName(i))
		if i < noisyApps {
			// Its restarts are asked for again and again, and take no time of the API server's.
			deployment.Annotations["driftmend.io/paused"] = "true"
			return w.Store(ctx, w.fleet.running(deployment, replicas)...)
		}
		delete(deployment.Annotations, optIn)
		deployment.Spec.Template.Spec.Containers[0].Args = []string{strings.Repeat("x", 1<<20)}
		return w.Store(ctx, deployment)
	}))
}

func (w *watching) churn(ctx context.Context) error {
	tick := time.Tick(2 * time.Second / noisyApps)
	for n := 0; ; n++ {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		name := appName(n % noisyApps)
		if err := w.patchSecret(context.WithoutCancel(ctx), noisyNamespace, name, "password", fmt.Sprint(n)); err != nil {
			return err
		}
	}
}
