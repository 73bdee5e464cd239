package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
)

// measureReplicas counts the idle requests of one watcher and of two, and times a repair just after one is killed.
func (b *bench) measureReplicas(ctx context.Context) (err error) {
	u, err := b.newBundle(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, u.backend.Close()) }()
	if err := b.allowIdler(ctx); err != nil {
		return err
	}
	replica := func() peer {
		p := newPeer(b.today().path, "fix", "--watch", "--listen", "127.0.0.1:0", "--config", "-", "--dial", "address",
			"--log-level", "error", "--as", idler)
		p.Stdin, p.Stderr = strings.NewReader(u.config()), os.Stderr
		return p
	}
	idle := func(replicas int) error {
		s, err := b.sample(ctx, ready(driftmend, func(context.Context) (outcome, error) {
			time.Sleep(b.watching.idle)
			return outcome{}, nil
		}))
		s.requests = s.authorized
		b.table.add(fmt.Sprint("Idling, with replicas: ", replicas), driftmend, []sample{s})
		return err
	}
	for _, count := range []int{1, 2} {
		if err := besideAll(count, replica, func([]peer) error { return idle(count) }); err != nil {
			return err
		}
	}
	var samples []sample
	for range b.rounds {
		if err := besideAll(2, replica, func(both []peer) error {
			s, err := b.sample(ctx, entrant{prepare: func(context.Context) (contender, error) {
				return func(ctx context.Context) (outcome, error) {
					repair, err := u.breakAndAwaitRepair(ctx, func() error { return nil })
					if err != nil {
						return outcome{}, err
					}
					return repair(ctx)
				}, both[0].Process.Kill()
			}})
			samples = append(samples, s)
			return err
		}); err != nil {
			return err
		}
	}
	b.table.add("One of two is killed and a bundle is corrupted, until it is repaired", driftmend, samples)
	return nil
}

// besideAll is beside for several processes.
func besideAll(count int, start func() peer, work func([]peer) error) error {
	if count == 0 {
		return work(nil)
	}
	return beside(start(), func(p peer) error {
		return besideAll(count-1, start, func(others []peer) error { return work(append(others, p)) })
	})
}
