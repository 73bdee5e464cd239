package gate

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

const (
	ignore  = checks.IgnoreAnnotation
	paused  = apps.PausedAnnotation
	windows = apps.WindowsAnnotation
	resume  = apps.ResumeAnnotation
)

type annotations = map[string]string

// daily is a window of some hours, in UTC.
func daily(from, hours int) string {
	return fmt.Sprintf(`[{start: "0 %d * * *", duration: %dh}]`, from, hours)
}

func mustParse(t *testing.T, text string) []Window {
	t.Helper()
	parsed, err := parseWindows(text)
	require.NoError(t, err)
	return parsed
}

func heldBack(policy Policy, namespace, workload annotations, now time.Time) Decision {
	web := &apps.Workload{
		Object: checks.Object{Kind: checks.Deployment, Namespace: "shop", Name: "web"}, Annotations: workload,
	}
	return HeldBack(policy, web, apps.Namespace{Object: checks.NamespaceObject("shop"), Annotations: namespace}, now)
}

func TestHeldBack(t *testing.T) {
	noon := time.Date(2030, time.June, 1, 12, 0, 0, 0, time.UTC)
	for name, test := range map[string]struct {
		platform            string
		namespace, workload annotations
		reason              checks.Reason
		says                string
	}{
		"nothing":         {},
		"false and empty": {workload: annotations{paused: "false", ignore: "false", windows: "[]"}},
		"paused": {
			workload: annotations{paused: "true"}, reason: checks.ReasonPaused, says: "on Deployment shop/web",
		},
		"a workload cannot undo a pause": {
			namespace: annotations{paused: "true"}, workload: annotations{paused: "false"}, reason: checks.ReasonPaused,
			says: "on Namespace shop",
		},
		"a workload cannot undo an ignore": {
			namespace: annotations{ignore: "true"}, workload: annotations{ignore: "false"}, reason: checks.ReasonIgnored,
		},
		"paused: yes":  {workload: annotations{paused: "yes"}, reason: checks.ReasonPaused},
		"ignore: True": {namespace: annotations{ignore: "True"}, reason: checks.ReasonIgnored},
		"canary: first": {
			workload: annotations{apps.CanaryAnnotation: "first"}, reason: checks.ReasonInvalidAnnotation,
			says: apps.CanaryAnnotation,
		},
		"paused: maybe": {
			workload: annotations{paused: "maybe"}, reason: checks.ReasonInvalidAnnotation,
			says: `"maybe" is neither "true" nor "false"`,
		},
		"ignore: ture": {
			namespace: annotations{ignore: "ture"}, reason: checks.ReasonInvalidAnnotation,
			says: "driftmend.io/ignore on Namespace shop",
		},
		"an open window": {workload: annotations{windows: daily(11, 2)}},
		"as block YAML, in a zone": {
			workload: annotations{windows: "- start: 0 14 * * *\n  duration: 1h\n  timeZone: Europe/Berlin\n"},
		},
		"a closed window": {
			workload: annotations{windows: daily(2, 1)}, reason: ReasonOutsideWindow,
			says: "opens at 2030-06-02T02:00:00Z, by driftmend.io/windows on Deployment shop/web",
		},
		"it cannot widen the platform's": {
			platform: daily(20, 2), workload: annotations{windows: daily(0, 24)}, reason: ReasonOutsideWindow,
			says: "opens at 2030-06-01T20:00:00Z",
		},
		"all three must be open": {
			platform: daily(18, 6), namespace: annotations{windows: daily(20, 3)}, workload: annotations{windows: daily(22, 5)},
			reason: ReasonOutsideWindow, says: "opens at 2030-06-01T22:00:00Z",
		},
		"they meet only on Mondays": {
			platform: daily(2, 2), workload: annotations{windows: `[{start: "0 3 * * MON", duration: 2h}]`},
			reason: ReasonOutsideWindow, says: "opens at 2030-06-03T03:00:00Z",
		},
		"they never meet": {
			platform: daily(2, 2), workload: annotations{windows: daily(4, 2)}, reason: checks.ReasonInvalidAnnotation,
			says: "are never open together",
		},
		"blank": {
			workload: annotations{windows: " "}, reason: checks.ReasonInvalidAnnotation,
			says: "it is not a list of windows such as",
		},
		"a bare cron expression": {
			workload: annotations{windows: "0 2 * * *"}, reason: checks.ReasonInvalidAnnotation,
			says: "it is not a list of windows such as",
		},
		"cut off": {
			workload: annotations{windows: `[{start: "0 2`}, reason: checks.ReasonInvalidAnnotation,
			says: "unexpected end of stream",
		},
		"a misspelt key": {
			workload: annotations{windows: `[{start: "@daily", duration: 1h, timezone: UTC}]`},
			reason:   checks.ReasonInvalidAnnotation, says: `window 1: unknown key "timezone"`,
		},
		"no duration": {
			workload: annotations{windows: `[{start: "@daily"}]`}, reason: checks.ReasonInvalidAnnotation,
			says: "start and duration are required",
		},
		"a duration with no unit": {
			workload: annotations{windows: `[{start: "@daily", duration: 2}]`}, reason: checks.ReasonInvalidAnnotation,
			says: `"2" is not a duration`,
		},
		"a duration below zero": {
			workload: annotations{windows: `[{start: "@daily", duration: -1h}]`}, reason: checks.ReasonInvalidAnnotation,
			says: "must be longer than 0s",
		},
		"a zone in the expression": {
			workload: annotations{windows: `[{start: "TZ=UTC", duration: 1h}]`}, reason: checks.ReasonInvalidAnnotation,
			says: "cannot name a time zone",
		},
		"an unknown zone": {
			workload: annotations{windows: `[{start: "@daily", duration: 1h, timeZone: Mars}]`},
			reason:   checks.ReasonInvalidAnnotation, says: `"Mars" is not a time zone`,
		},
		"more windows than a run will read": {
			workload: annotations{windows: "[" + strings.Repeat("{}, ", 9) + "]"}, reason: checks.ReasonInvalidAnnotation,
			says: "may list at most 8",
		},
		"more text than a run will read": {
			workload: annotations{windows: strings.Repeat("[", 3000)}, reason: checks.ReasonInvalidAnnotation,
			says: "may have at most 2048",
		},
	} {
		t.Run(name, func(t *testing.T) {
			var policy Policy
			if test.platform != "" {
				policy.Windows = mustParse(t, test.platform)
			}
			decision := heldBack(policy, test.namespace, test.workload, noon)
			assert.Equal(t, test.reason, decision.Reason)
			assert.Contains(t, decision.Message, test.says)
		})
	}
}

func TestWindowsOpenAtTheFirstHourThatAllHave(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var (
			texts [3]string
			open  [24]int
		)
		for i := range texts {
			from, hours := random.IntN(24), 1+random.IntN(20)
			texts[i] = daily(from, hours)
			for hour := range hours {
				open[(from+hour)%24]++
			}
		}
		now := time.Date(2030, time.June, 1, random.IntN(24), 0, 0, 0, time.UTC)
		want := Decision{Reason: checks.ReasonInvalidAnnotation}
		for ahead := 23; ahead > 0; ahead-- {
			if at := now.Add(time.Duration(ahead) * time.Hour); open[at.Hour()] == len(texts) {
				want = Decision{Reason: ReasonOutsideWindow, Due: at}
			}
		}
		if open[now.Hour()] == len(texts) {
			want = Decision{}
		}

		platform := Policy{Windows: mustParse(t, texts[0])}
		got := heldBack(platform, annotations{windows: texts[1]}, annotations{windows: texts[2]}, now)

		require.Equal(t, want, Decision{Reason: got.Reason, Due: got.Due}, "seed %d: %v at %s", seed, texts, now)
	}
}

func TestTeamsSteerTheGate(t *testing.T) {
	const rolling, waiting, failed, halted = ReasonRollingOut, ReasonAwaitingCanary, ReasonRolloutFailed, ReasonHalted
	crash := func(f *fixture) { f.run(); f.members[0].crashing = true; f.run() }
	annotate := func(f *fixture, member int, key, value string) {
		f.members[member].Annotations = annotations{key: value}
	}
	anyTime := func(in *Input) { in.AnyTime = true }

	for name, test := range map[string]struct {
		before func(*fixture)
		want   []checks.Reason
	}{
		"a paused workload is no canary": {
			func(f *fixture) { annotate(f, 0, paused, "true") }, []checks.Reason{checks.ReasonPaused, rolling, waiting},
		},
		"a workload outside its window is no canary": {
			func(f *fixture) { annotate(f, 0, windows, daily(2, 1)) }, []checks.Reason{ReasonOutsideWindow, rolling, waiting},
		},
		"a rollout goes on under a pause": {
			func(f *fixture) { f.run(); f.namespace = annotations{paused: "true"} },
			[]checks.Reason{rolling, checks.ReasonPaused, checks.ReasonPaused},
		},
		"a Namespace that cannot be read may be paused": {func(f *fixture) {
			f.adjust = func(in *Input) {
				state := in.Workloads[f.members[0].Object]
				state.NamespaceErr = errors.New("down")
				in.Workloads[f.members[0].Object] = state
			}
		}, []checks.Reason{"", rolling, waiting}},
		"nobody waits for a failed workload that is paused": {func(f *fixture) {
			crash(f)
			f.change()
			f.now = f.now.Add(time.Minute)
			annotate(f, 0, paused, "true")
		}, []checks.Reason{checks.ReasonPaused, rolling, waiting}},

		"resume": {func(f *fixture) {
			crash(f)
			annotate(f, 0, resume, "1")
		}, []checks.Reason{"", rolling, waiting}},
		"resume on a bystander": {func(f *fixture) {
			crash(f)
			annotate(f, 1, resume, "1")
		}, []checks.Reason{failed, halted, halted}},
		"resume from before the roll": {func(f *fixture) {
			annotate(f, 0, resume, "1")
			crash(f)
		}, []checks.Reason{failed, halted, halted}},
		"resume from before the crash": {func(f *fixture) {
			f.run()
			annotate(f, 0, resume, "1")
			crash(f)
		}, []checks.Reason{failed, halted, halted}},
		"resume is taken off": {func(f *fixture) {
			annotate(f, 0, resume, "1")
			crash(f)
			annotate(f, 0, resume, "")
		}, []checks.Reason{failed, halted, halted}},
		"resume gets another value": {func(f *fixture) {
			annotate(f, 0, resume, "1")
			crash(f)
			annotate(f, 0, resume, "2")
		}, []checks.Reason{"", rolling, waiting}},
		"resume as a run that stored nothing has hinted": {func(f *fixture) {
			f.run()
			f.members[0].crashing = true
			stored := maps.Clone(f.histories)
			_, value, _ := strings.Cut(f.plan().Decisions[f.members[0].Object].Hint, resume+"=")
			f.histories = stored
			annotate(f, 0, resume, value)
		}, []checks.Reason{"", rolling, waiting}},
		"resume after a revert": {func(f *fixture) {
			f.run()
			f.run()
			f.members[0].Template.Labels, f.Canary = nil, false
			f.run()
			annotate(f, 0, resume, "1")
		}, []checks.Reason{rolling, rolling, rolling}},

		"any time passes over windows and settle": {func(f *fixture) {
			f.change()
			f.Windows = mustParse(t, daily(2, 2))
			f.namespace = annotations{windows: daily(3, 1)}
			f.adjust = anyTime
		}, []checks.Reason{rolling, waiting, waiting}},
		"any time does not pass over a halt": {func(f *fixture) {
			crash(f)
			f.adjust = anyTime
		}, []checks.Reason{failed, halted, halted}},
		"any time does not pass over a pause": {func(f *fixture) {
			annotate(f, 0, paused, "true")
			f.adjust = anyTime
		}, []checks.Reason{checks.ReasonPaused, rolling, waiting}},
		"only one is asked for": {
			func(f *fixture) { f.adjust = func(in *Input) { in.Only.Workload = f.members[2].Object } },
			[]checks.Reason{ReasonRunLimit, ReasonRunLimit, rolling},
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(3, DefaultPolicy())
			test.before(f)
			assert.Equal(t, test.want, f.run())
		})
	}
}

func TestAForecastIsWhatTheNextRunDecides(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		policy := DefaultPolicy()
		policy.MaxConcurrent, policy.MaxPerRun = random.IntN(4), random.IntN(4)
		policy.Canary = random.IntN(2) == 0
		policy.Soak, policy.Settle = 0, 2*time.Minute
		f := newFixture(1+random.IntN(6), policy)
		for step := range 12 {
			m := f.members[random.IntN(len(f.members))]
			m.Annotations = []annotations{nil, nil, {paused: "true"}, {windows: daily(random.IntN(3), 1)}}[random.IntN(4)]
			if m.rolling {
				f.finish(m)
			}
			f.now = f.now.Add(time.Duration(5+random.IntN(10)) * time.Minute)
			if random.IntN(4) == 0 {
				f.change()
			}
			stored := maps.Clone(f.histories)
			f.adjust = func(in *Input) { in.Hold, in.Foretell = &Decision{}, true }
			foretold := f.plan()
			require.Empty(t, foretold.Begin)

			f.histories, f.adjust = stored, nil
			plan := f.plan()
			for _, start := range plan.Begin {
				require.Zero(t, foretold.Decisions[start.Workload], "seed %d, step %d", seed, step)
				delete(plan.Decisions, start.Workload)
				f.write(start)
			}
			for workload, decision := range plan.Decisions {
				forecast := foretold.Decisions[workload]
				if forecast.Forecast != nil {
					forecast = *forecast.Forecast
				}
				require.Equal(t, decision.Message, forecast.Message, "seed %d, step %d", seed, step)
			}
		}
	}
}

func TestANamespaceHasOnlySoManyDifferentWindows(t *testing.T) {
	f := newFixture(maxWindowTexts+2, Policy{})
	for i, m := range f.members {
		minutes := 1 + i%(maxWindowTexts+1)
		m.Annotations = map[string]string{apps.WindowsAnnotation: fmt.Sprintf(`[{start: "0 3 * * *", duration: %dm}]`,
			minutes)}
	}

	counts := map[checks.Reason]int{}
	for _, reason := range f.run() {
		counts[reason]++
	}

	assert.Equal(t, map[checks.Reason]int{ReasonOutsideWindow: maxWindowTexts + 1, checks.ReasonTooLarge: 1},
		counts)
}
