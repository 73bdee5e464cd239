package restart

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/utils/clock"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
)

const (
	check = "revision"
	// A CronJob starts a run every period, and gives it timeout.
	period, timeout = 5 * time.Minute, 3 * time.Minute
	// longestHoldUp is the promise: a rollout that does not move keeps no other namespace waiting for longer.
	longestHoldUp = 2 * time.Minute
)

// The simulation drives the real coordinator, gate, ledger and Lease as the engine
// does, on a fake clock. The cluster and the check are models.
func TestDaysOnASharedCluster(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(seed)
				for end := time.Now().Add(simulatedFor); time.Now().Before(end); {
					began := time.Now()
					busy := newRun(t, w).toItsEnd()
					// Runs that would find nothing new are left out.
					wait := period
					if !busy {
						wait = w.advance().Sub(began).Truncate(period) + period
					}
					fastForward(began.Add(wait))
				}
				assertOutcome(t, w)
			})
		})
	}
}

// fastForward moves the fake clock.
func fastForward(to time.Time) { <-time.After(time.Until(to)) }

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

// run stands in for the engine.
type run struct {
	*world
	t           *testing.T
	api         *connection
	coordinator *Coordinator
	input       Input
	decisions   map[checks.Object]gate.Decision
	serial      int
	// seen holds the version of each Secret at its users' last observation.
	seen map[*secret]int
}

func newRun(t *testing.T, w *world) *run {
	api := &connection{cluster: &w.cluster, writesLeft: math.MaxInt}
	if w.random.IntN(4) == 0 {
		api.writesLeft, api.lastLands = 1+w.random.IntN(6), w.random.IntN(2) == 0
	}
	return &run{
		world: w, t: t, api: api, decisions: map[checks.Object]gate.Decision{}, seen: map[*secret]int{},
		input: Input{Workloads: map[checks.Object]Workload{}, Versions: map[gate.SourceKey][]string{}, Complete: true},
		coordinator: New(Options{
			API: api, Clock: clock.RealClock{}, Mode: Restarting, Policy: w.policy, Namespace: "driftmend", Checks: []string{check}, Until: time.Now().Add(timeout),
		}),
	}
}

// toItsEnd reports whether the next run will have something to do, even if nothing happens until then.
func (r *run) toItsEnd() (busy bool) {
	ctx := r.t.Context()
	session := r.coordinator.NewSession(ctx, timeout)
	defer func() { assert.True(r.t, r.coordinator.Release(ctx) == nil || r.api.killed()) }()
	r.advance()
	r.observe(func(*app) bool { return true })
	for {
		outcome := r.coordinator.Step(ctx, session, r.input)
		r.adopt(outcome)
		r.input.Written = map[checks.Object]error{}
		for _, start := range outcome.Begin {
			r.input.Written[start.Workload.Object] = Write(ctx, r.api, r.api, start, false)
		}
		if r.api.killed() {
			return true
		}
		require.NoError(r.t, outcome.Err)
		r.assertNobodyWaitsForAnotherNamespace()
		busy = busy || len(outcome.Ended) > 0

		next, waits := r.advance(), false
		for _, decision := range r.decisions {
			queued := decision.Reason == gate.ReasonAwaitingCanary || decision.Reason == gate.ReasonConcurrencyLimit
			waits, busy = waits || decision.Wait != gate.NoWait, busy || decision.Status == checks.Pending && !queued
			switch {
			case decision.Next == gate.LookNow:
				next = time.Now()
			case !decision.Due.IsZero() && decision.Due.Before(next):
				next = decision.Due
			}
		}
		if !waits || next.After(r.coordinator.Until) {
			return busy || r.anyoneWillCrash()
		}
		fastForward(slices.MaxFunc([]time.Time{next, time.Now()}, time.Time.Compare).Add(time.Second))
		r.advance()
		r.observe(func(a *app) bool {
			next := r.decisions[a.Object].Next
			return next.Polls() || next == gate.LookNow || slices.Contains(outcome.Watch, a.Object)
		})
	}
}

func (r *run) anyoneWillCrash() bool {
	return slices.ContainsFunc(r.touched, func(a *app) bool {
		return slices.ContainsFunc(a.pods, func(p *pod) bool { return p.value.fault >= crashesSlowly && !p.crashing(time.Now()) })
	})
}

// observe stands in for the revision check. It looks at the polled workloads, and at all users of a Secret that has changed.
func (r *run) observe(polled func(*app) bool) {
	r.serial++
	view, changed := checks.NewWorkloads(r.api), map[*secret]bool{}
	for _, a := range r.touched {
		if s := a.secret; polled(a) && r.seen[s] != s.version {
			key := gate.SourceKey{Check: check, Source: s.Object}
			r.seen[s], changed[s], r.input.Versions[key] = s.version, true, append(r.input.Versions[key], strconv.Itoa(s.version))
		}
	}
	for _, a := range r.touched {
		if !polled(a) && !changed[a.secret] {
			continue
		}
		w := Workload{View: view, Serial: r.serial}
		if s, version := a.secret, strconv.Itoa(a.secret.version); a.wantsRoll() {
			workload, err := view.Get(r.t.Context(), a.Object)
			require.NoError(r.t, err)
			w.Request = new(gate.Request{}.Merge(checks.Finding{Check: check}, checks.Restart{
				Workload: workload, Labels: map[string]string{modelLabel: version},
				Causes: []checks.Input{{Source: s.Object, Version: version, Changed: s.changed}}, Contents: map[checks.Object][]byte{s.Object: fmt.Append(nil, s.value.id)},
			}))
		}
		r.input.Workloads[a.Object] = w
	}
}

func (r *run) adopt(outcome Outcome) {
	maps.DeleteFunc(r.decisions, func(workload checks.Object, _ gate.Decision) bool { return !outcome.Unchanged[workload] })
	maps.Copy(r.decisions, outcome.Decisions)
	for workload, decision := range outcome.Decisions {
		if decision.Reason != gate.ReasonRolloutFailed {
			continue
		}
		blamesBadValue := false
		for _, p := range r.apps[workload].allPods() {
			if p.value != nil && p.value.fault != good {
				p.value.blamed, blamesBadValue = true, true
			}
		}
		require.True(r.t, blamesBadValue, "a good value is blamed: %s", decision.Message)
	}
}

// assertNobodyWaitsForAnotherNamespace holds each wait against what the model knows to be going on.
func (r *run) assertNobodyWaitsForAnotherNamespace() {
	moving, troubled := 0, 0
	for _, a := range r.touched {
		// A rollout that the gate is about to look at again keeps its slot. The margin is for its soak, and its node's clock.
		// One that was blocked counts from the run that finds it free.
		if r.decisions[a.Object].Next == gate.LookNow || time.Since(a.moved) <= longestHoldUp+r.policy.Soak+r.skew.Abs() ||
			a.moved.Equal(a.blockedUntil) && time.Since(a.moved) <= longestHoldUp+period {
			moving++
		}
	}
	for _, has := range r.troubled {
		if has {
			troubled++
		}
	}
	for workload, decision := range r.decisions {
		a := r.apps[workload]
		if r.troubled[a.Namespace] || a.secret.Name == "shared" {
			continue
		}
		hasSlowSibling := slices.ContainsFunc(r.touched, func(other *app) bool { return other.Namespace == a.Namespace && other.startup > longestHoldUp })
		switch decision.Reason {
		case gate.ReasonHalted:
			require.Contains(r.t, decision.Message, "restarts.breaker", "%s", workload)
			require.GreaterOrEqual(r.t, troubled, r.policy.Breaker.Namespaces)
			require.Positive(r.t, r.policy.Breaker.Namespaces)
		case gate.ReasonConcurrencyLimit:
			require.True(r.t, moving >= r.policy.MaxConcurrent || hasSlowSibling, "%s waits, and only %d rollouts move", workload, moving)
		}
	}
}
