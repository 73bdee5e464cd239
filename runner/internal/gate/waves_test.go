package gate

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// rollingNow returns the names of the members that a plan leaves rolling.
func (f *fixture) rollingNow() (names []string) {
	f.run()
	for _, m := range f.members {
		if m.rolling {
			names = append(names, m.Name)
		}
	}
	return names
}

// finishAll ends every rollout, and lets its soak pass.
func (f *fixture) finishAll() {
	for _, m := range f.members {
		if m.rolling {
			f.finish(m)
		}
	}
	f.run()
	f.now = f.now.Add(f.Soak)
}

func TestAChangeSpreadsInWaves(t *testing.T) {
	for canary, want := range map[bool][]int{true: {1, 1, 2, 4, 5, 1}, false: {5, 5, 4}} {
		policy := DefaultPolicy()
		policy.Canary = canary
		f := newFixture(14, policy)
		var sizes []int
		for wave := f.rollingNow(); len(wave) > 0; wave = f.rollingNow() {
			sizes = append(sizes, len(wave))
			f.finishAll()
		}
		assert.Equal(t, want, sizes, "canary: %t", canary)
	}
}

func TestTeamsChooseTheCanary(t *testing.T) {
	f := newFixture(3, DefaultPolicy())
	f.members[0].Annotations, f.members[0].Desired = map[string]string{apps.CanaryAnnotation: "false"}, 2
	f.members[2].Annotations = map[string]string{apps.CanaryAnnotation: "Yes"}

	for _, want := range []string{"app-2", "app-1", "app-0"} {
		assert.Equal(t, []string{want}, f.rollingNow())
		f.finishAll()
	}
}

func TestABetterCanaryKeepsItsPlaceWhileItIsObservedAgain(t *testing.T) {
	f := newFixture(2, DefaultPolicy())
	better := f.members[1]
	better.Desired = 3
	f.adjust = func(in *Input) {
		in.Outdated = []Request{*in.Workloads[better.Object].Request}
		delete(in.Workloads, better.Object)
	}
	assert.Empty(t, f.rollingNow())

	f.adjust = nil
	assert.Equal(t, []string{better.Name}, f.rollingNow())
}

func TestAChangeThatNobodyWaitsForIsNotSoakedAndProvesNothing(t *testing.T) {
	f := newFixture(3, DefaultPolicy())
	late := f.members[1:]
	f.members = f.members[:1:1]
	f.run()
	f.finish(f.members[0])
	assert.Equal(t, checks.Fixed, f.plan().Decisions[f.members[0].Object].Status)

	f.members = append(f.members, late...)
	f.run()
	f.finish(late[0])
	assert.Equal(t, []checks.Reason{"", ReasonRollingOut, ReasonAwaitingCanary}, f.run(), "the next one is soaked")
}

// rotate changes the source, and returns the reason of the decision on the first member.
func (f *fixture) rotate() checks.Reason {
	f.change()
	f.now = f.now.Add(time.Minute)
	reason := f.run()[0]
	f.finishAll()
	return reason
}

func TestTheHourlyCapStopsFightsAndNotRotations(t *testing.T) {
	flaps := func(in *Input) {
		for _, state := range in.Workloads {
			if state.Request != nil {
				state.Request.Flapping = &checks.Flapping{How: "it goes back and forth"}
			}
		}
	}
	for name, test := range map[string]struct {
		adjust   func(*Input)
		restarts int
		held     checks.Reason
	}{
		"rotations": {nil, 12, ReasonHourlyLimit},
		"a fight":   {flaps, 3, ReasonFlapping},
		"an installation's cap": {
			func(in *Input) { in.Installed = []Limits{{Policy: Policy{MaxPerWorkloadPerHour: 2}}, {}} }, 2, ReasonHourlyLimit,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(1, DefaultPolicy())
			f.adjust = test.adjust
			for range test.restarts {
				require.Equal(t, ReasonRollingOut, f.rotate())
			}
			history := func() ledger.History { return f.histories[f.members[0].Object] }

			assert.Equal(t, test.held, f.rotate())
			assert.Equal(t, history().Attempts[0].At.Add(time.Hour), history().Last().CappedUntil)

			f.adjust = func(in *Input) { in.AnyTime = true }
			assert.Equal(t, ReasonRollingOut, f.run()[0])
			assert.Zero(t, history().Last().CappedUntil)
		})
	}
}

func TestTheWindowsOfInstallationsHold(t *testing.T) {
	closed, err := parseWindows(`[{start: "0 12 * * *", duration: 1h}]`)
	require.NoError(t, err)
	shut := func(namespaces ...string) Limits {
		return Limits{Installation: "ops/shut", Policy: Policy{Windows: closed}, Scope: checks.Scope{Namespaces: namespaces}}
	}
	open := Limits{Installation: "ops/open", Scope: checks.Scope{Namespaces: []string{"shop"}}}
	for name, test := range map[string]struct {
		installed []Limits
		want      checks.Reason
	}{
		"none":                              {nil, ReasonRollingOut},
		"one":                               {[]Limits{shut()}, ReasonOutsideWindow},
		"one that searches elsewhere":       {[]Limits{shut("bank")}, ReasonOutsideWindow},
		"two that both search the workload": {[]Limits{open, shut()}, ReasonOutsideWindow},
		"two that divide the cluster":       {[]Limits{open, shut("bank")}, ReasonRollingOut},
	} {
		f := newFixture(1, DefaultPolicy())
		f.adjust = func(in *Input) { in.Installed = test.installed }
		assert.Equal(t, test.want, f.run()[0], name)
	}
}

func TestNothingBeginsWhileTheLimitsOfInstallationsAreUnknown(t *testing.T) {
	f := newFixture(1, DefaultPolicy())
	f.adjust = func(in *Input) { in.InstalledErr = errors.New("timeout") }

	plan := f.plan()

	assert.Empty(t, plan.Begin)
	assert.Equal(t, checks.Unknown, plan.Decisions[f.members[0].Object].Status)
}
