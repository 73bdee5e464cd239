package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"
)

// concurrentRollouts is driftmend's default for restarts.maxConcurrent.
const concurrentRollouts = 5

// realisticOptions holds the sizes of the work realistic.
type realisticOptions struct {
	namespaces, workloads, others, hanging int
	window, patience                       time.Duration
}

func (o *realisticOptions) addFlags() {
	flag.IntVar(&o.namespaces, "namespaces", 300, "realistic: spread the Deployments over this many namespaces")
	flag.IntVar(&o.workloads, "workloads", 1000, "realistic: the Deployments that opted in")
	flag.IntVar(&o.others, "others", 1000, "realistic: the Deployments that did not")
	flag.IntVar(&o.hanging, "hanging", 300, "realistic: the endpoints of the Service that never answers")
	flag.DurationVar(&o.window, "window", 30*time.Second, "realistic: count the requests of a waiting run for this long")
	flag.DurationVar(&o.patience, "patience", time.Minute,
		"realistic: stop waiting for the repair of a bundle after this long")
}

func (o realisticOptions) validate() error {
	switch {
	case o.namespaces < concurrentRollouts || o.workloads < o.namespaces:
		// Each namespace has one changed Secret, and so starts with one rollout, its canary.
		return fmt.Errorf("%d rollouts at once need -namespaces of at least %[1]d, and -workloads of at least -namespaces",
			concurrentRollouts)
	case o.others < 0:
		return errors.New("-others must not be negative")
	case o.hanging < 1 || o.hanging > 1000:
		return errors.New("-hanging must be from 1 to 1000, which is all that an EndpointSlice holds")
	case o.window <= 0 || o.patience <= 0:
		return errors.New("-window and -patience must be positive")
	}
	return nil
}

// measureRealistic goes from an empty cluster to a full one, since what is
// measured alone must not meet the fleet.
func (b *bench) measureRealistic(ctx context.Context) (err error) {
	models, err := b.newModels(ctx)
	if err != nil {
		return err
	}
	bundle, err := b.newBundle(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, bundle.backend.Close()) }()

	o := b.realistic
	shop := &teams{bench: b, models: models, prefix: "shop", namespaces: 1, workloads: 1}
	fleet := &teams{
		bench: b, models: models, prefix: "team", namespaces: o.namespaces, workloads: o.workloads, others: o.others,
	}
	race := func(work string, enter func(build) entrant) error {
		return b.race(ctx, work, b.rounds, b.perBuild(enter)...)
	}
	healthy := fmt.Sprintf("A healthy pass over %d realistic Deployments, among %%d other pods", o.workloads)
	waiting := fmt.Sprintf("A minute of waiting on %d rollouts, with %d queued",
		concurrentRollouts, o.workloads-concurrentRollouts)
	for _, step := range []func() error{
		func() error { return race("A broken bundle, alone", bundle.repairByOneRun()) },
		func() error { return bundle.raceBesideHangingService(ctx) },

		func() error { return shop.build(ctx) },
		func() error {
			return race("A broken bundle, resident, beside a healthy Deployment", bundle.repairByResident(shop, 0))
		},
		func() error {
			return race("A broken bundle, resident, beside a stuck rollout", bundle.repairByResident(shop, 1))
		},
		func() error { return shop.dismiss(ctx) },

		func() error { return fleet.build(ctx) },
		func() error { return race(fmt.Sprintf(healthy, o.others*replicas), b.healthyPass) },
		func() error { return race("A broken bundle, beside that fleet", bundle.repairByOneRun()) },
		func() error { return race(waiting, fleet.waitOnRollouts) },
		func() error { b.table.perMinute(waiting); return fleet.restore(ctx) },

		func() error { return fleet.scaleOthers(ctx, 10*replicas) },
		func() error { return race(fmt.Sprintf(healthy, o.others*10*replicas), b.healthyPass) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
