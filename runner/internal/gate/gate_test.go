package gate

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

const label = checks.LabelPrefix + "secret-db"

// fixture is a model of workloads that share one Secret, with their ledger.
type fixture struct {
	Policy
	now       time.Time
	input     checks.Input
	members   []*model
	histories map[checks.Object]ledger.History
	// namespace holds the annotations of the members' Namespace.
	namespace map[string]string
	// adjust, if set, edits the input of each plan.
	adjust func(*Input)
}

// model is a workload with one pod.
type model struct {
	apps.Workload
	// rolling is set while the new pod is not ready, and crashing if it never will be.
	rolling, crashing    bool
	rolledAt, readySince time.Time
	rolls                int
	stale                bool
	// pods, if set, edits what is seen of its pods.
	pods func(*apps.Rollout)
}

func newFixture(size int, policy Policy) *fixture {
	f := &fixture{
		Policy: policy, now: time.Date(2030, time.June, 1, 0, 0, 0, 0, time.UTC),
		histories: map[checks.Object]ledger.History{},
	}
	for i := range size {
		object := checks.Object{Kind: checks.Deployment, Namespace: "shop", Name: "app-" + strconv.Itoa(i)}
		f.members = append(f.members, &model{Workload: apps.Workload{Object: object, UID: "uid", Desired: 1}})
	}
	f.change()
	f.now = f.now.Add(time.Minute)
	return f
}

func (f *fixture) change() {
	f.input = checks.Input{
		Source: checks.Object{Kind: checks.Secret, Namespace: "shop", Name: "db"}, Version: f.input.Version + "1",
		Changed: f.now, Seen: f.now,
	}
}

func (m *model) state() WorkloadState {
	pod := &apps.Pod{
		Object: m.Sibling(checks.Pod, m.Name+"-pod"), Labels: m.Template.Labels, Created: m.rolledAt, Running: true,
		Ready: !m.rolling && !m.crashing, Since: m.readySince,
		Containers: []apps.Container{{Name: "app", Started: m.rolledAt, CrashLooping: m.crashing}},
	}
	rollout := apps.Rollout{Workload: &m.Workload, Current: []*apps.Pod{pod}}
	if m.rolling {
		rollout.Old = []*apps.Pod{{Running: true, Ready: true}}
	}
	if m.pods != nil {
		m.pods(&rollout)
	}
	return WorkloadState{Rollout: rollout}
}

// plan is a new run's first decision, stored and not yet carried out.
func (f *fixture) plan() Plan {
	input := Input{
		Now: f.now, Until: f.now.Add(time.Minute), Histories: f.histories, Checks: []string{"revision"},
		Workloads: map[checks.Object]WorkloadState{},
		Versions:  map[SourceKey][]string{{"revision", f.input.Source}: {f.input.Version}},
	}
	for _, m := range f.members {
		state := m.state()
		state.Namespace = apps.Namespace{Object: checks.NamespaceObject(m.Namespace), Annotations: f.namespace}
		if m.Template.Labels[label] != f.input.Version {
			restart := checks.Restart{
				Workload: m.Object, Labels: map[string]string{label: f.input.Version}, Inputs: []checks.Input{f.input},
			}
			state.Request = new(NewRequest(checks.Finding{Check: "revision"}, restart, &m.Workload))
			state.Request.Stale = m.stale
		}
		input.Workloads[m.Object] = state
	}
	if f.adjust != nil {
		f.adjust(&input)
	}
	plan := Decide(f.Policy, input)
	maps.Copy(f.histories, plan.Histories)
	return plan
}

func (f *fixture) write(start Start) {
	for _, m := range f.members {
		if m.Object == start.Workload {
			m.Template.Labels = start.Attempt.Labels
			m.rolling, m.crashing = true, false
			m.rolls++
			m.rolledAt = f.now
		}
	}
}

// run returns the reason of each member's decision.
func (f *fixture) run() (reasons []checks.Reason) {
	plan := f.plan()
	for _, start := range plan.Begin {
		f.write(start)
	}
	for _, m := range f.members {
		reasons = append(reasons, plan.Decisions[m.Object].Reason)
	}
	return reasons
}

func (f *fixture) finish(m *model) { m.rolling, m.readySince = false, f.now }

func TestDecide(t *testing.T) {
	const rolling, waiting = ReasonRollingOut, ReasonAwaitingCanary
	canaryReady := func(f *fixture) { f.run(); f.finish(f.members[0]); f.run() }
	canaryCrashed := func(f *fixture) { f.run(); f.members[0].crashing = true; f.run() }

	for name, test := range map[string]struct {
		before func(*fixture)
		want   []checks.Reason
	}{
		"one canary": {func(*fixture) {}, []checks.Reason{rolling, waiting, waiting}},
		"the smallest breaks a tie": {
			func(f *fixture) { f.members[0].Desired, f.members[1].Desired, f.members[2].Desired = 3, 4, 2 },
			[]checks.Reason{waiting, waiting, rolling},
		},
		"a stale request keeps its place": {
			func(f *fixture) { f.members[0].stale = true }, []checks.Reason{ReasonVerifying, waiting, waiting},
		},
		"a stale request keeps its slot": {
			func(f *fixture) { f.Canary, f.MaxConcurrent, f.members[0].stale = false, 2, true },
			[]checks.Reason{ReasonVerifying, rolling, ReasonConcurrencyLimit},
		},
		"no canary": {func(f *fixture) { f.Canary = false }, []checks.Reason{rolling, rolling, rolling}},
		"concurrency": {
			func(f *fixture) { f.Canary, f.MaxConcurrent = false, 2 }, []checks.Reason{rolling, rolling, ReasonConcurrencyLimit},
		},
		"concurrency across runs": {func(f *fixture) {
			f.Canary, f.MaxConcurrent = false, 2
			f.run()
		}, []checks.Reason{rolling, rolling, ReasonConcurrencyLimit}},
		"the run's cap": {
			func(f *fixture) { f.Canary, f.MaxPerRun = false, 1 }, []checks.Reason{rolling, ReasonRunLimit, ReasonRunLimit},
		},
		"not settled": {(*fixture).change, []checks.Reason{ReasonSettling, ReasonSettling, ReasonSettling}},
		"soaking":     {canaryReady, []checks.Reason{rolling, waiting, waiting}},
		"soaked": {func(f *fixture) {
			canaryReady(f)
			f.now = f.now.Add(time.Minute)
		}, []checks.Reason{"", rolling, waiting}},
		"crashed": {canaryCrashed, []checks.Reason{ReasonRolloutFailed, ReasonHalted, ReasonHalted}},
		"a halt outlasts a year": {func(f *fixture) {
			canaryCrashed(f)
			f.now = f.now.AddDate(1, 0, 0)
		}, []checks.Reason{ReasonRolloutFailed, ReasonHalted, ReasonHalted}},
		"corrected": {func(f *fixture) {
			canaryCrashed(f)
			f.change()
			f.now = f.now.Add(time.Minute)
		}, []checks.Reason{rolling, waiting, waiting}},
		"overdue": {func(f *fixture) {
			f.run()
			f.now = f.now.Add(time.Hour)
		}, []checks.Reason{ReasonRolloutFailed, ReasonHalted, ReasonHalted}},
		"a canary scaled to zero proves nothing": {
			func(f *fixture) { f.run(); f.members[0].Desired = 0; f.finish(f.members[0]) },
			[]checks.Reason{"", rolling, waiting},
		},
		"a pod that turned unready long after is no failure": {func(f *fixture) {
			f.run()
			f.now = f.now.Add(time.Hour)
			f.members[0].readySince = f.now
			f.members[0].pods = func(r *apps.Rollout) { r.Old = nil }
		}, []checks.Reason{"", rolling, waiting}},
		"a pod that was never ready is a failure": {func(f *fixture) {
			f.run()
			f.now = f.now.Add(time.Hour)
			f.members[0].pods = func(r *apps.Rollout) { r.Old = nil }
		}, []checks.Reason{ReasonRolloutFailed, ReasonHalted, ReasonHalted}},
		"a later deploy's crash is not ours": {func(f *fixture) {
			f.run()
			f.members[0].crashing = true
			f.members[0].pods = func(r *apps.Rollout) { r.Old[0].Labels = r.Workload.Template.Labels }
		}, []checks.Reason{"", rolling, waiting}},
		"a pod on a dead node holds nothing": {func(f *fixture) {
			canaryReady(f)
			f.now = f.now.Add(time.Minute)
			f.members[0].pods = func(r *apps.Rollout) { r.Old = []*apps.Pod{{Terminating: true}} }
		}, []checks.Reason{"", rolling, waiting}},
		"a workload that crashed before halts nothing": {func(f *fixture) {
			f.Canary, f.MaxConcurrent = false, 2
			f.members[2].pods = func(r *apps.Rollout) {
				r.Current, r.Old = []*apps.Pod{{Containers: []apps.Container{{CrashLooping: true}}}}, nil
			}
			canaryReady(f)
			f.run()
			f.now = f.now.Add(time.Minute)
			f.run()
			f.change()
			f.MaxConcurrent = 0
			f.now = f.now.Add(time.Minute)
		}, []checks.Reason{rolling, rolling, rolling}},
		"corrected long after, and paused": {func(f *fixture) {
			canaryCrashed(f)
			f.change()
			f.now = f.now.Add(time.Hour)
			f.members[0].Paused = true
		}, []checks.Reason{checks.ReasonPaused, rolling, waiting}},
		"killed before the patch": {func(f *fixture) { f.plan() }, []checks.Reason{rolling, waiting, waiting}},
		"reverted": {func(f *fixture) {
			f.run()
			f.run()
			f.members[0].Template.Labels = nil
		}, []checks.Reason{ReasonReverted, rolling, waiting}},
		"recreated": {func(f *fixture) {
			f.run()
			f.run()
			f.members[0].Template.Labels, f.members[0].UID = nil, "new"
		}, []checks.Reason{rolling, waiting, waiting}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(3, DefaultPolicy())
			test.before(f)
			assert.Equal(t, test.want, f.run())
		})
	}
}

func TestWhateverIsKilledEachWorkloadRollsOnceWithinTheLimits(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		policy := DefaultPolicy()
		policy.MaxConcurrent, policy.MaxPerRun, policy.Canary = 1+random.IntN(4), random.IntN(4), random.IntN(2) == 0
		f := newFixture(1+random.IntN(8), policy)
		var firstReady time.Time
		for step := range 150 {
			where, calm := fmt.Sprintf("seed %d, step %d", seed, step), step >= 100
			plan := f.plan()
			require.True(t, policy.MaxPerRun == 0 || len(plan.Begin) <= policy.MaxPerRun, where)
			for _, start := range plan.Begin {
				if lost := random.IntN(3) == 0; calm || !lost {
					f.write(start)
				}
			}
			inFlight, rolled := 0, 0
			for _, m := range f.members {
				if rolled += m.rolls; m.rolling {
					inFlight++
				}
				if m.rolling && (calm || random.IntN(3) == 0) {
					f.finish(m)
					firstReady = cmp.Or(firstReady, f.now)
				}
			}
			require.LessOrEqual(t, inFlight, policy.MaxConcurrent, where)
			soaked := !firstReady.IsZero() && f.now.Sub(firstReady) >= policy.Soak
			require.True(t, !policy.Canary || soaked || rolled <= 1, "%s: others went before the canary had soaked", where)
			f.now = f.now.Add(time.Duration(1+random.IntN(4)) * time.Second)
		}
		for _, m := range f.members {
			require.Equal(t, 1, m.rolls, "seed %d: %s", seed, m.Name)
			require.Equal(t, ledger.Done, f.histories[m.Object].Last().State, "seed %d: %s", seed, m.Name)
		}
	}
}
