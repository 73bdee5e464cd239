package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// watchingOptions holds the sizes of the work watching, beside those of the realistic fleet.
type watchingOptions struct {
	secrets, crowd, events, shared int
	idle                           time.Duration
}

func (o *watchingOptions) addFlags() {
	flag.IntVar(&o.secrets, "secrets", 5000, "watching: the unrelated Secrets of 10 kB")
	flag.IntVar(&o.crowd, "crowd", 50_000, "watching: the unrelated Secrets in the end; the further ones have 1 kB")
	flag.IntVar(&o.events, "events", 100_000, "watching: the events of the storm")
	flag.IntVar(&o.shared, "shared", 500, "watching: the small Deployments that share a Secret")
	flag.DurationVar(&o.idle, "idle", 3*time.Minute,
		"watching: count the requests of an idle process for this long; every watch is renewed within 3m")
}

func (o watchingOptions) validate() error {
	if o.secrets < 0 || o.crowd < o.secrets || o.events < 0 || o.shared < 0 || o.idle <= 0 {
		return errors.New("-secrets, -events and -shared must not be negative, " +
			"-crowd must be at least -secrets, and -idle must be positive")
	}
	return nil
}

// watching measures fix --watch beside the controllers, each running and idle beforehand.
type watching struct {
	*bench
	fleet   *teams
	bundles *bundles
}

// reactionRounds multiplies -rounds for the works that take milliseconds.
const reactionRounds = 3

// reactionsPerRound is for four entrants at most.
const reactionsPerRound = 4 * reactionRounds

const (
	workIdle   = "A minute of idling"
	workBundle = "A bundle is corrupted, until it is repaired"
	workSecret = "A Secret changes, until its workload is patched"
)

func (b *bench) measureWatching(ctx context.Context) error {
	return b.withWatchedFleet(ctx,
		(*watching).measureIdling, (*watching).measureReactions, (*watching).measureSharedSecret, (*watching).measureCrowd)
}

func (b *bench) measureNeighbours(ctx context.Context) error {
	return b.withWatchedFleet(ctx, (*watching).measureBesideNoise)
}

func (b *bench) withWatchedFleet(ctx context.Context, steps ...func(*watching, context.Context) error) (err error) {
	models, err := b.newModels(ctx)
	if err != nil {
		return err
	}
	o := b.realistic
	w := &watching{bench: b, fleet: &teams{
		bench: b, models: models, prefix: "team", namespaces: o.namespaces, workloads: o.workloads, others: o.others,
	}}
	if w.bundles, err = b.newBundles(ctx, b.entrants()*reactionRounds*b.rounds); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.bundles.backend.Close()) }()
	if err := errors.Join(w.fleet.build(ctx), b.storeSecrets(ctx, "unrelated", b.watching.secrets, 10_000)); err != nil {
		return err
	}
	for _, step := range steps {
		if err := step(w, ctx); err != nil {
			return err
		}
	}
	return nil
}

// watcher returns fix --watch, yet to be started, with the restart limits off.
func (w *watching) watcher(flags ...string) peer { return w.watcherOf(0, flags...) }

func (w *watching) watcherOf(build int, flags ...string) peer {
	p := newPeer(w.builds[build].path, "fix", "--watch", "--schedule", "@every 1h", "--listen", "127.0.0.1:0",
		"--config", "-", "--dial", "address", "--log-level", "error")
	p.Args = append(p.Args, flags...)
	p.Stdin, p.Stderr = strings.NewReader(configHeader+w.bundles.config(build)+noLimits), os.Stderr
	return p
}

// beside starts a process, waits until it is idle, and stops it after work.
func beside(p peer, work func(peer) error) (err error) {
	if err := p.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.stop()) }()
	if err := p.awaitIdle(); err != nil {
		return err
	}
	return work(p)
}

// idler is no superuser. Only such a user's requests are authorized by RBAC, which tells them from the dozen a
// minute that the API server sends to itself.
const idler = "idler"

func (b *bench) allowIdler(ctx context.Context) error {
	_, err := b.Kube.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: idler}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: idler}},
		RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
	}, metav1.CreateOptions{})
	return err
}

func (w *watching) measureIdling(ctx context.Context) error {
	if err := w.allowIdler(ctx); err != nil {
		return err
	}
	if err := w.baseline(ctx, w.today()); err != nil {
		return err
	}
	return beside(w.watcher("--as", idler), func(p peer) error {
		s, err := w.sample(ctx, ready(driftmend, p.withUsage(func(context.Context) (outcome, error) {
			time.Sleep(w.watching.idle)
			return outcome{}, nil
		})))
		log.Printf("%d requests in %s of idling", s.authorized, w.watching.idle)
		s.requests = s.authorized
		w.table.add(workIdle, driftmend, []sample{s})
		w.table.perMinute(workIdle)
		return err
	})
}

// measureReactions has all contenders running, so that they can take turns. Each
// round has an object of its own, which only its contender looks after: driftmend
// would take a bundle that is corrupted again and again for a fight, and pause.
func (w *watching) measureReactions(ctx context.Context) (err error) {
	rounds := reactionRounds * w.rounds
	for i := range w.entrants() * rounds {
		deployment, other := w.deployment(i), optIn
		if i%w.entrants() < len(w.builds) {
			other = waveOptIn
		}
		delete(deployment.Annotations, other)
		if err := w.Store(ctx, deployment); err != nil {
			return err
		}
	}
	wave, injector, watchers := w.newWave(), w.newCainjector(), []*peer{new(w.watcher())}
	if len(w.builds) > 1 {
		watchers = append(watchers, new(w.watcherOf(1, "--state-namespace", metav1.NamespaceDefault)))
	}
	var running []*peer
	for _, p := range append([]*peer{&wave, &injector}, watchers...) {
		if p.Path == "" {
			continue
		}
		defer func() { err = errors.Join(err, p.stop()) }()
		if err := p.Start(); err != nil {
			return err
		}
		if err := p.awaitIdle(); err != nil {
			return err
		}
		running = append(running, p)
	}

	race := func(work, rivalName string, rival *peer, change func(context.Context, int) (contender, error)) error {
		var entrants []entrant
		for i, watcher := range watchers {
			entrants = append(entrants, w.alone(w.builds[i].name, watcher, running, i, change))
		}
		if rival.Path != "" {
			entrants = append(entrants, w.alone(rivalName, rival, running, len(watchers), change))
		}
		return w.race(ctx, work, rounds, entrants...)
	}
	return errors.Join(race(workBundle, "cainjector", &injector, w.bundles.corrupt),
		race(workSecret, "Wave", &wave, w.changeSecret))
}

// alone is an entrant during whose rounds the other processes are suspended. It changes its share of the objects,
// from first on.
func (w *watching) alone(
	name string, own *peer, all []*peer, first int, change func(context.Context, int) (contender, error),
) entrant {
	// In this time driftmend verifies and reports its last repair, and gives up its Lease.
	const rest = 2 * time.Second
	next := first
	return entrant{name: name, prepare: func(ctx context.Context) (contender, error) {
		for _, p := range all {
			if err := p.suspend(p != own); err != nil {
				return nil, err
			}
		}
		do, err := change(ctx, next)
		next += w.entrants()
		time.Sleep(rest)
		return own.withUsage(do), err
	}}
}

func (w *watching) deployment(i int) *appsv1.Deployment {
	return w.fleet.deployment(fmt.Sprintf("%s-%d", w.fleet.prefix, i%w.fleet.namespaces), appName(i))
}

// changeSecret deletes the Deployment of its contender's last round, since no controller would end its rollout.
func (w *watching) changeSecret(ctx context.Context, i int) (contender, error) {
	if i >= w.entrants() {
		if err := w.remove(ctx, w.deployment(i-w.entrants())); err != nil {
			return nil, err
		}
	}
	target := w.deployment(i)
	return w.untilWritten(ctx, target, 1, func(ctx context.Context) error {
		return w.patchSecret(ctx, target.Namespace, target.Name, "password", "changed")
	})
}

// measureSharedSecret adds small Deployments to the realistic ones, and takes them away again.
func (w *watching) measureSharedSecret(ctx context.Context) error {
	if w.watching.shared == 0 {
		return nil
	}
	small := &fleet{bench: w.bench}
	if err := small.grow(ctx, w.watching.shared); err != nil {
		return err
	}
	if err := inParallel(small.size, func(i int) error { return w.startPod(ctx, i) }); err != nil {
		return err
	}
	work := fmt.Sprintf("A shared Secret changes under %d Deployments", small.size)
	// Each round has a new driftmend, or the last would still be following rollouts that never end.
	var watcher peer
	wave := w.newWave()
	round := func(ctx context.Context, p peer) (contender, error) {
		if err := p.awaitIdle(); err != nil {
			return nil, err
		}
		do, err := small.afterChange(ctx, nothing)
		return p.withUsage(do), err
	}
	entrants := []entrant{{name: driftmend, stop: watcher.stop, prepare: func(ctx context.Context) (contender, error) {
		if err := small.reset(ctx, w.today()); err != nil {
			return nil, err
		}
		watcher = w.watcher()
		if err := watcher.Start(); err != nil {
			return nil, err
		}
		return round(ctx, watcher)
	}}}
	if wave.Path != "" {
		// Between its rounds it is suspended, since it looks after the same Deployments.
		entrants = append(entrants, entrant{
			name: "Wave", stop: func() error { return wave.suspend(true) },
			prepare: func(ctx context.Context) (contender, error) {
				if err := wave.startOrResume(); err != nil {
					return nil, err
				}
				return round(ctx, wave)
			},
		})
	}
	err := errors.Join(w.race(ctx, work, w.rounds, entrants...), wave.stop())
	return errors.Join(err,
		w.Kube.AppsV1().Deployments(namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
}

// measureCrowd starts driftmend among many more Secrets, and then has events rain on it.
func (w *watching) measureCrowd(ctx context.Context) error {
	more := w.watching.crowd - w.watching.secrets
	// This undoes the earlier works, so that the storm changes no content.
	_, err := w.fleet.rewrite(ctx)
	if err := errors.Join(err, w.storeSecrets(ctx, "crowd", more, 1000)); err != nil {
		return err
	}
	if err := w.baseline(ctx, w.today()); err != nil {
		return err
	}
	return beside(w.watcher(), func(p peer) error {
		work := fmt.Sprintf("Started, among %d Secrets", w.watching.crowd)
		if err := w.race(ctx, work, 1, ready(driftmend, p.withUsage(nothing))); err != nil {
			return err
		}
		const stages = 4
		for stage := 1; stage <= stages && w.watching.events > 0; stage++ {
			work := fmt.Sprintf("A storm, up to event %d", stage*w.watching.events/stages)
			if err := w.race(ctx, work, 1, ready(driftmend, p.withUsage(func(ctx context.Context) (outcome, error) {
				if err := w.storm(ctx, w.watching.events/stages); err != nil {
					return outcome{}, err
				}
				return outcome{}, p.awaitIdle()
			}))); err != nil {
				return err
			}
		}
		return nil
	})
}

// storm rewrites the fleet's Deployments, sources and pods once, and makes up the rest with unrelated Secrets.
func (w *watching) storm(ctx context.Context, events int) error {
	rewritten, err := w.fleet.rewrite(ctx)
	if err != nil {
		return err
	}
	log.Printf("rewrote %d objects of the fleet", rewritten)
	return w.storeSecrets(ctx, "crowd", events-rewritten, 1000)
}
