package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/pager"

	"github.com/driftmend/driftmend/tests/internal/objects"
)

var deployments = appsv1.SchemeGroupVersion.WithResource("deployments")

// fleet is Deployments with a running pod, a Secret each, and one shared Secret.
type fleet struct {
	*bench
	size, changes int
}

func (f *fleet) grow(ctx context.Context, size int) error {
	log.Printf("growing the fleet to %d", size)
	from := f.size
	f.size = size
	return inParallel(size-from, func(i int) error { return f.addApp(ctx, from+i) })
}

// reset undoes a contender's work, and has a build record a new baseline.
func (f *fleet) reset(ctx context.Context, by build) error {
	if err := inParallel(f.size, func(i int) error {
		template, err := json.Marshal(app(i).Spec.Template)
		if err == nil {
			patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec/template", "value": %s}]`, template)
			_, err = f.Kube.AppsV1().Deployments(namespace).
				Patch(ctx, appName(i), types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: "deployer"})
		}
		return err
	}); err != nil {
		return err
	}
	return f.baseline(ctx, by)
}

// heal leaves every pod newer than its Secrets.
func (f *fleet) heal(ctx context.Context) error {
	if err := inParallel(f.size, func(i int) error { return f.startPod(ctx, i) }); err != nil {
		return err
	}
	return f.reset(ctx, f.today())
}

func (f *fleet) measure(ctx context.Context) error {
	healthy := fmt.Sprintf("A healthy pass over %d Deployments", f.size)
	changed := fmt.Sprintf("A shared Secret changes under %d", f.size)
	change := func(name string, baselineBy build, do contender) entrant {
		return entrant{name: name, prepare: func(ctx context.Context) (contender, error) {
			if err := f.reset(ctx, baselineBy); err != nil {
				return nil, err
			}
			return f.afterChange(ctx, do)
		}}
	}
	changes := f.perBuild(func(each build) entrant { return change(each.name, each, each.fix("")) })
	if err := f.heal(ctx); err != nil {
		return err
	}
	passes := slices.Insert(f.perBuild(f.healthyPass), 0, ready(bare, f.bareReads))
	if err := f.race(ctx, healthy, f.rounds, passes...); err != nil {
		return err
	}
	entrants := slices.Insert(changes, 0, change(bare, f.today(), f.barePatches))
	if err := f.race(ctx, changed, f.rounds, entrants...); err != nil {
		return err
	}
	if err := f.measurePeer(ctx, changed, "Wave", f.rounds, f.newWave()); err != nil {
		return err
	}
	if f.size > 500 { // Its client's rate limit has no flag, and would take a quarter of an hour.
		return nil
	}
	return f.measurePeer(ctx, changed, "Reloader", 1, newPeer(f.reloader))
}

func (b *bench) newWave() peer { return newPeer(b.wave, "--update-rate=Inf") }

// afterChange changes the shared Secret, and then lets do act.
func (f *fleet) afterChange(ctx context.Context, do contender) (contender, error) {
	return f.untilAllChange(ctx, deployments, namespace, func(ctx context.Context) (outcome, error) {
		f.changes++
		err := f.client().Apply(ctx, objects.Secret(sharedSecret, objects.Data{"token": strconv.Itoa(f.changes)}))
		if err != nil {
			return outcome{}, err
		}
		return do(ctx)
	})
}

// measurePeer does not count the peer's start, nor what it writes then.
func (f *fleet) measurePeer(ctx context.Context, work, who string, rounds int, p peer) (err error) {
	if p.Path == "" {
		return nil
	}
	if err := f.reset(ctx, f.today()); err != nil {
		return err
	}
	if err := p.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.stop()) }()
	return f.race(ctx, work, rounds, entrant{name: who, prepare: func(ctx context.Context) (contender, error) {
		if err := p.awaitIdle(); err != nil {
			return nil, err
		}
		do, err := f.afterChange(ctx, nothing)
		return p.withUsage(do), err
	}})
}

// bareReads reads the Deployments, their pods and their Secrets, all at once.
func (f *fleet) bareReads(ctx context.Context) (outcome, error) {
	client, err := f.bareClient()
	if err != nil {
		return outcome{}, err
	}
	var group errgroup.Group
	for _, page := range []pager.ListPageFunc{
		func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			return client.AppsV1().Deployments("").List(ctx, o)
		},
		func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
			return client.CoreV1().Pods("").List(ctx, o)
		},
	} {
		group.Go(func() error {
			return pager.New(page).EachListItem(ctx, metav1.ListOptions{}, func(runtime.Object) error { return nil })
		})
	}
	group.Go(func() error {
		return inParallel(f.size+1, func(i int) error {
			name := appName(i)
			if i == f.size {
				name = sharedSecret
			}
			_, err := client.CoreV1().Secrets(namespace).Get(ctx, name, metav1.GetOptions{})
			return err
		})
	})
	return outcome{}, group.Wait()
}

func (f *fleet) barePatches(ctx context.Context) (outcome, error) {
	client, err := f.bareClient()
	if err != nil {
		return outcome{}, err
	}
	patch := fmt.Appendf(nil, `{"spec": {"template": {"metadata": {"labels": {"revision": "%d"}}}}}`, f.changes)
	return outcome{}, inParallel(f.size, func(i int) error {
		return client.AppsV1().RESTClient().Patch(types.MergePatchType).Namespace(namespace).
			Resource("deployments").Name(appName(i)).Body(patch).Do(ctx).Error()
	})
}

// crowd measures a healthy pass among objects that are none of driftmend's business.
func (f *fleet) crowd(ctx context.Context) error {
	pass := func(work string) error {
		return f.race(ctx, fmt.Sprintf(work, f.size), f.rounds, f.perBuild(f.healthyPass)...)
	}
	for _, step := range []func() error{
		func() error { return f.heal(ctx) },
		func() error { return f.addSecrets(ctx, "crowd", 50_000, 1000) },
		func() error { return pass("A healthy pass over %d, with 50,000 more Secrets") },
		func() error { return f.addCRDs(ctx, 1000) },
		func() error { return f.awaitQuiet(ctx) },
		func() error { return pass("A healthy pass over %d, with 1,000 large CRDs too") },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
