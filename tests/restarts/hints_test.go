package restarts

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

// Each case changes the Secret of the Deployments a and b, under limits that get one of
// them a verdict. It then does what the hint says or, where there is none, what the
// manual's list of reasons does. Other tests do the same for RolloutBlocked,
// AwaitingPredecessor, RestartIneffective and the wider halts.
func TestTheCureOfEachReasonWorks(t *testing.T) {
	t.Parallel()
	type stage struct {
		*scenario.Scenario
		t    *testing.T
		a, b *appsv1.Deployment
	}
	rotate := func(s stage) { set(s.Scenario, "db", "second") }
	holdCanary := func(s stage) { rolledPodsAre(s.Scenario, hollow.Unready); rotate(s) }
	wait := func(s stage, _ string) { s.SetHollowBehavior(nil) }
	crash := func(s stage) { setFatal(s.Scenario, "db") }
	correct := func(s stage, _ string) { set(s.Scenario, "db", "corrected") }
	rotateOften := func(writer func(i int) string) func(stage) {
		return func(s stage) {
			for i := range 4 {
				s.Run(configFor("", s.Scenario), "fix")
				set(s.As(writer(i)), "db", strconv.Itoa(i))
			}
		}
	}
	passCap := func(s stage, hint string) {
		_, command, found := strings.Cut(hint, "run driftmend ")
		require.True(s.t, found, hint)
		s.Run(configFor("maxPerWorkloadPerHour: 3", s.Scenario), strings.Fields(command)...).Exits(0)
		s.Run(configFor("", s.Scenario), "fix", "--now").Exits(0)
	}
	closedWindow := fmt.Sprintf(`windows: [{start: "0 %d * * *", duration: 1h}]`, (time.Now().UTC().Hour()+12)%24)

	for name, test := range map[string]struct {
		verdict string
		// ofCanary is set if a gets the verdict, and not b.
		ofCanary bool
		// limits hold until the cure, and later afterwards.
		limits, later string
		flag          string
		strike        func(stage)
		cure          func(s stage, hint string)
	}{
		"RollingOut": {
			verdict: "pending/RollingOut", ofCanary: true, flag: "--no-wait", strike: holdCanary, cure: wait,
		},
		"AwaitingCanary": {verdict: "pending/AwaitingCanary", flag: "--no-wait", strike: holdCanary, cure: wait},
		"ConcurrencyLimit": {
			verdict: "pending/ConcurrencyLimit", limits: "canary: false, maxConcurrent: 1", later: "maxConcurrent: 1",
			flag: "--no-wait", strike: holdCanary, cure: wait,
		},
		"RunLimit": {verdict: "pending/RunLimit", limits: "maxPerRun: 1", later: "maxPerRun: 1", strike: rotate},
		"Settling": {
			verdict: "pending/Settling", limits: "settle: 20s", later: "settle: 20s", flag: "--timeout=15s", strike: rotate,
		},
		"OutsideWindow": {
			verdict: "pending/OutsideWindow",
			limits:  closedWindow,
			later:   `windows: [{start: "* * * * *", duration: 1h}]`,
			strike:  rotate,
		},
		"RestartsDisabled": {verdict: "pending/RestartsDisabled", flag: "--no-restarts", strike: rotate},
		"HourlyLimit": {
			verdict: "pending/HourlyLimit", limits: "maxPerWorkloadPerHour: 3", later: "maxPerWorkloadPerHour: 3",
			strike: rotateOften(func(int) string { return "vault" }), cure: passCap,
		},
		"Flapping": {
			verdict: "pending/Flapping",
			strike:  rotateOften(func(i int) string { return "issuer-" + strconv.Itoa(i%2) }),
			cure:    passCap,
		},
		"RolloutFailed": {verdict: "failed/RolloutFailed", ofCanary: true, strike: crash, cure: correct},
		"Halted":        {verdict: "failed/Halted", strike: crash, cure: correct},
		"Halted, resumed": {verdict: "failed/Halted", strike: crash, cure: func(s stage, hint string) {
			s.SetHollowBehavior(nil)
			s.WaitRolledOut(s.a)
			resumeAsHinted(s.t, s.Scenario, hint)
		}},
		"Paused": {
			verdict: "pending/Paused",
			strike:  func(s stage) { s.Update(s.b, func() { s.b.Spec.Paused = true }); rotate(s) },
			cure:    func(s stage, _ string) { s.Update(s.b, func() { s.b.Spec.Paused = false }) },
		},
		"Reverted": {
			verdict: "failed/Reverted", ofCanary: true,
			strike: func(s stage) {
				holdCanary(s)
				s.Run(configFor("", s.Scenario), "fix", "--no-wait")
				s.Update(s.a, func() { delete(s.a.Spec.Template.Labels, "revision.driftmend.io/secret-db") })
				s.WaitRolledOut(s.a)
				s.SetHollowBehavior(nil)
			},
			cure: func(s stage, hint string) { resumeAsHinted(s.t, s.Scenario, hint) },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := stage{Scenario: scenario.New(t), t: t}
			s.a, s.b = hollowReader(s.Scenario, "a", "db"), hollowReader(s.Scenario, "b", "db")
			baseline(s.Scenario, configFor("", s.Scenario))
			test.strike(s)
			subject, command := s.b, []string{"fix"}
			if test.ofCanary {
				subject = s.a
			}
			if test.flag != "" {
				command = append(command, test.flag)
			}

			finding := s.Run(configFor(test.limits, s.Scenario), command...).Expect(revision, subject, test.verdict)

			if test.cure != nil {
				test.cure(s, finding.Hint)
			}
			heals(s.Scenario, configFor(test.later, s.Scenario))
			secret := objects.Secret("db", nil)
			s.Get(secret)
			require.Equal(t, secret.ResourceVersion, s.Pod(subject).Labels["revision.driftmend.io/secret-db"])
		})
	}
}

func TestOnDeleteIsCuredByDeletingThePods(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	store := objects.StatefulSet("db", objects.Hollow(), reading(s, "db"))
	store.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
	s.Create(store)
	s.WaitRolledOut(store)
	config := configFor("", s)
	baseline(s, config)
	set(s, "db", "second")
	s.NextSecond()

	require.Contains(t, s.Run(config, "fix").Expect(revision, store, "warning/OnDelete").Hint, "delete its pods")

	s.Delete(s.Pod(store))
	heals(s, config)
}
