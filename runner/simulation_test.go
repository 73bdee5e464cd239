package runner

import (
	"context"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/tests/inmemory"
)

var seeds = flag.Uint64("seeds", 6, "the number of worlds to simulate")

const (
	// A CronJob starts a run every period.
	period = 5 * time.Minute
	// longestHoldUp is the promise: a rollout that does not move keeps no other namespace waiting for longer.
	longestHoldUp = 2 * time.Minute
)

// The simulation runs the whole engine on a fake clock, as a CronJob or, in every fourth world, as a watcher.
// The cluster and the check are models.
func TestDaysOnASharedCluster(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				s := &simulation{world: newWorld(seed), t: t, kills: rand.New(rand.NewPCG(seed, 1))}
				ctx, cancel := context.WithTimeout(t.Context(), simulatedFor)
				defer cancel()
				for ctx.Err() == nil {
					if seed%4 == 3 {
						s.watch(ctx)
					} else {
						s.runCronJob(ctx)
					}
				}
				assertOutcome(t, s.world)
			})
		})
	}
}

func assertOutcome(t *testing.T, w *world) {
	for _, v := range w.values {
		assert.Empty(t, v.needlessOutages, "value %d", v.id)
		if v.fault.showsInTheCanary() {
			assert.LessOrEqual(t, len(v.rolled), 1, "a bad value reached %v", v.rolled)
		}
		// One that was corrected sooner may have been gone before a run could see what it does.
		if v.fault != good && len(v.rolled) > 0 && v.corrected.Sub(v.firstRolled) > w.policy.Deadline+4*period {
			assert.True(t, v.blamed, "value %d broke %v, and no failure was reported", v.id, v.rolled)
		}
	}
	for _, a := range w.touched {
		assert.False(t, a.isRolling() || slices.ContainsFunc(a.pods, a.isStale), "%s never got the good value", a)
		for label, count := range a.patches {
			assert.Equal(t, 1, count, "rolls of %s for version %s", a, label)
		}
	}
}

// simulation runs driftmend in a world.
type simulation struct {
	*world
	t     *testing.T
	kills *rand.Rand
}

// runCronJob makes one run, and waits for the next that could find something new.
func (s *simulation) runCronJob(ctx context.Context) {
	began := time.Now()
	running, runner := s.newProcess(ctx, nil)
	report := runner.Fix(running, FixOptions{})
	s.assertFindings(report.Findings)
	busy := running.Err() != nil || slices.ContainsFunc(report.Findings, func(f checks.Finding) bool {
		queued := f.Reason == gate.ReasonAwaitingCanary || f.Reason == gate.ReasonConcurrencyLimit
		return f.Status == checks.Pending && !queued || f.Status == checks.Fixed
	})
	wait := period
	if !busy {
		wait += s.advance().Sub(began).Truncate(period)
	}
	_ = pause(ctx, time.Until(began.Add(wait))) // The caller sees that the simulation has ended.
}

// watch runs a watcher until it is killed. It also plays the world, which sends the events.
func (s *simulation) watch(ctx context.Context) {
	patched := make(chan struct{}, 1)
	running, runner := s.newProcess(ctx, patched)
	var playing sync.WaitGroup
	playing.Go(func() {
		for running.Err() == nil {
			select {
			case <-time.After(time.Until(s.advance())):
			case <-patched:
			case <-running.Done():
			}
		}
	})
	watcher := runner.NewWatcher(WatchOptions{
		NextPass: func(now time.Time) time.Time { return now.Add(time.Hour) },
		Updated:  func(update Update) { s.assertFindings(update.Report.Findings) },
	})
	assert.NoError(s.t, watcher.Run(running))
	playing.Wait()
}

// newProcess returns a runner, and a context that ends when its process is killed. One process in four is
// killed at one of its first writes, which may or may not land. patched is told when a rollout begins.
func (s *simulation) newProcess(ctx context.Context, patched chan<- struct{}) (context.Context, *Runner) {
	ctx, kill := context.WithCancel(ctx)
	s.t.Cleanup(kill)
	writesLeft, lastLands := math.MaxInt, s.kills.IntN(2) == 0
	if s.kills.IntN(4) == 0 {
		writesLeft = 1 + s.kills.IntN(6)
	}
	s.Requests()
	s.Intercept = func(r inmemory.Request, serve func() error) error {
		if r.Verb != "watch" && r.Verb != "version" {
			s.advance()
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if writesLeft == 0 {
			return context.Canceled
		}
		if r.Verb != "create" && r.Verb != "patch" || r.Object.Kind == checks.Lease {
			return serve()
		}
		if writesLeft--; writesLeft == 0 {
			defer kill()
			if !lastLands {
				return context.Canceled
			}
		}
		err := serve()
		if a := s.apps[r.Object]; a != nil && err == nil {
			a.patch(inmemory.Peek[*appsv1.Deployment](&s.Cluster, a.Object).Spec.Template.Labels[modelLabel], time.Now())
			select {
			case patched <- struct{}{}:
			default:
			}
		}
		return err
	}
	check := fakeCheck{
		name: "revision", needs: checks.Needs{Restarts: true}, objects: s.involved.UnsortedList(), judge: s.judge,
	}
	check.needs.List("", checks.Secret, checks.Pod)
	options := Options{Checks: []checks.Check{check}, Restarts: s.policy, Progress: s.assertFindings}
	return ctx, &Runner{options: options.withDefaults(), client: &s.Cluster, watches: &s.Cluster}
}

// judge stands in for the revision check.
func (s *simulation) judge(ctx context.Context, env checks.Env, finding checks.Finding) checks.Finding {
	s.advance()
	s.mu.Lock()
	a := s.apps[finding.Object]
	source, stale := *a.secret, a.wantsRoll()
	s.mu.Unlock()
	version := strconv.Itoa(source.version)
	finding.Inputs = []checks.Input{{Source: source.Object, Version: version, Changed: source.changed}}
	if !stale {
		return finding.With(checks.OK, checks.ReasonHealthy, "it is current")
	}
	workload, err := apps.In(env).Get(ctx, a.Object)
	if err != nil {
		return finding.Unobserved(err)
	}
	finding = finding.With(checks.Drifted, "Stale", "it is stale")
	finding.Repairs = []checks.Repair{{Name: "roll", Action: checks.Restart{
		Workload: workload.Object, Labels: map[string]string{modelLabel: version}, Inputs: finding.Inputs,
		Contents: map[checks.Object][]byte{source.Object: fmt.Append(nil, source.value.id)},
	}}}
	return finding
}

// assertFindings holds each failure and each wait against what the model knows to be going on.
func (s *simulation) assertFindings(findings []checks.Finding) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A workload has a slot while it is observed once more before its restart, while it is patched, and while it soaks.
	holdingSlots := sets.New[checks.Object]()
	for _, finding := range findings {
		patching := strings.HasSuffix(finding.Message, "is under way")
		soaking := strings.Contains(finding.Message, "as the canary")
		if finding.Reason == gate.ReasonVerifying || patching || soaking {
			holdingSlots.Insert(finding.Object)
		}
	}
	for _, finding := range findings {
		switch a := s.apps[finding.Object]; {
		case finding.Reason == gate.ReasonRolloutFailed:
			assert.True(s.t, a.blameBadValues(), "a good value is blamed: %s", finding.Message)
		case a == nil || s.troubled[a.Namespace] || a.secret.Name == "shared":
		case finding.Reason == gate.ReasonHalted:
			assert.Contains(s.t, finding.Message, "restarts.breaker", "%s", a)
			assert.GreaterOrEqual(s.t, s.countTroubled(), s.policy.Breaker.Namespaces)
			assert.Positive(s.t, s.policy.Breaker.Namespaces)
		case finding.Reason == gate.ReasonConcurrencyLimit:
			hasSlowSibling := slices.ContainsFunc(s.touched, func(other *app) bool {
				return other.Namespace == a.Namespace && other.startup > longestHoldUp
			})
			moving := s.countMoving(holdingSlots)
			assert.True(s.t, moving >= s.policy.MaxConcurrent || hasSlowSibling,
				"%s waits, and only %d rollouts move", a, moving)
		}
	}
}

// blameBadValues marks the bad values in the app's pods as blamed for a failure, and reports whether there are any.
func (a *app) blameBadValues() (found bool) {
	for _, p := range a.allPods() {
		if p.value != nil && p.value.fault != good {
			p.value.blamed, found = true, true
		}
	}
	return found
}

func (w *world) countTroubled() (count int) {
	for _, troubled := range w.troubled {
		if troubled {
			count++
		}
	}
	return count
}

// countMoving counts the rollouts that may rightly hold a slot. The margin is for a soak, and for a node's
// clock. A rollout that was blocked counts from the run that finds it free.
func (w *world) countMoving(holdingSlots sets.Set[checks.Object]) (count int) {
	for _, a := range w.touched {
		still := time.Since(a.moved)
		movedLately := still <= longestHoldUp+w.policy.Soak+w.skew.Abs()
		unblockedLately := a.moved.Equal(a.blockedUntil) && still <= longestHoldUp+period
		if holdingSlots.Has(a.Object) || movedLately || unblockedLately {
			count++
		}
	}
	return count
}
