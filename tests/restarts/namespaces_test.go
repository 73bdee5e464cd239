package restarts

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestThreeWorkloadsOfOneTeamCrash(t *testing.T) {
	t.Parallel()
	dev := scenario.New(t)
	prod := newTeams(dev, 1)[0]
	for _, name := range []string{"a", "b", "c"} {
		hollowReader(dev, name, name)
	}
	fourth, shop := hollowReader(dev, "fourth", "fourth"), hollowReader(prod, "shop", "db")
	config := configFor("", dev, prod)
	baseline(dev, config)
	setFatal(dev, "a", "b", "c")
	dev.Run(config, "fix").Exits(1)

	set(dev, "fourth", "second")
	set(prod, "db", "second")
	fix := dev.Run(config, "fix").Exits(1)

	fix.Expect(revision, shop, fixed)
	stopped := fix.Expect(revision, fourth, "failed/Halted")
	assert.Contains(t, stopped.Message, "all restarts are halted in namespace "+dev.Namespace)
	// The finding tells the team how to resume, and status tells the operator.
	const cure = "correct their sources. If the cause lay elsewhere, run "
	assert.Contains(t, stopped.Hint, cure+"kubectl -n "+dev.Namespace+" annotate")
	assert.Contains(t, dev.Run("", "status", "-n", dev.Namespace).Stdout, cure+"driftmend resume -n "+dev.Namespace)
	assert.NotContains(t, dev.Run("", "status", "-n", prod.Namespace).Stdout, "halted")

	// As the hint says, it is enough that fewer than three remain failed.
	set(dev, "a", "corrected")
	dev.Run(config, "fix").Expect(revision, fourth, fixed)
}

func TestOneWorkloadCrashesWithThreeChangedSources(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	hollowReader(s, "greedy", "a", "b", "c")
	neighbour := hollowReader(s, "neighbour", "db")
	config := configFor("", s)
	baseline(s, config)
	setFatal(s, "a", "b", "c")
	s.Run(config, "fix").Exits(1)

	set(s, "db", "second")

	s.Run(config, "fix").Exits(1).Expect(revision, neighbour, fixed)
}

func TestANamespaceWithALongQueueTakesTurns(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	other := newTeams(s, 1)[0]
	reads := reading(s, "db")
	var queue []objects.Object
	for i := range 12 {
		queue = append(queue, objects.Deployment(fmt.Sprint("app-", i), objects.Hollow(), reads))
	}
	s.Create(queue...)
	s.WaitRolledOut(queue...)
	only := hollowReader(other, "only", "db")
	config := configFor("canary: false, maxConcurrent: 1", s, other)
	baseline(s, config)
	set(s, "db", "second")
	s.Run(config, "fix", "--no-wait").Exits(0)
	s.NextSecond()

	set(other, "db", "second")
	order := rolled(s.Run(config, "fix").Exits(0))

	assert.Zero(t, slices.Index(order, nameOf(only)), "%v", order)
}

func TestBreaker(t *testing.T) {
	t.Parallel()
	for _, cure := range []string{"they recover", "resume"} {
		t.Run(cure, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			teams := newTeams(s, 2)
			bystander := hollowReader(s, "bystander", "db")
			hollowReader(teams[0], "crashes", "db")
			hollowReader(teams[1], "blocked", "db")
			config := configFor("deadline: 2s, breaker: {namespaces: 2}", s, teams[0], teams[1])
			baseline(s, config)
			setFatal(teams[0], "db")
			rolledPodsAre(teams[1], hollow.PullBackOff)
			set(teams[1], "db", "second")
			s.Run(config, "fix").Exits(1)

			set(s, "db", "second")
			stopped := s.Run(config, "fix").Exits(1).RepairsNothing().Expect(revision, bystander, "failed/Halted")

			assert.Contains(t, stopped.Message, "restarts.breaker")
			status := s.Run("", "status", "-n", s.Namespace).Stdout
			assert.Contains(t, status, teams[0].Namespace+", "+teams[1].Namespace)
			assert.Contains(t, status, ", run driftmend resume")

			if cure == "resume" {
				resumeAsHinted(t, s, stopped.Hint)
			} else {
				teams[1].SetHollowBehavior(nil)
			}
			s.Eventually("the bystander is rolled", func() bool {
				return slices.Contains(rolled(s.Run(config, "fix")), nameOf(bystander))
			})
			assert.NotContains(t, s.Run("", "status").Stdout, "restarts.breaker")
		})
	}
}

func TestOneBadPasswordIsCopiedToThreeNamespaces(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	teams := newTeams(s, 3)
	var shops []*appsv1.Deployment
	for _, team := range teams {
		shops = append(shops, hollowReader(team, "shop", "db"))
	}
	config := configFor("sharedSources: [secret/db]", teams...)
	baseline(s, config)
	for _, team := range teams {
		setFatal(team, "db")
	}

	fix := s.Run(config, "fix").Exits(1)

	require.Equal(t, []string{nameOf(shops[0])}, rolled(fix))
	fix.Expect(revision, shops[2], "failed/Halted")
	assert.Contains(t, s.Run("", "status", "-n", teams[2].Namespace).Stdout,
		"restarts for Secret db in every namespace are halted")

	set(teams[0], "db", "corrected")
	lagging := s.Run(config, "fix").Exits(1)
	assert.Equal(t, []string{nameOf(shops[0])}, rolled(lagging), "the other copies are still bad")
	hint := lagging.Expect(revision, shops[1], "failed/Halted").Hint
	assert.Contains(t, hint, "correct this copy")
	assert.Contains(t, s.Run("", "status", "-n", teams[1].Namespace).Stdout, "correct each copy")

	set(teams[1], "db", "corrected")
	set(teams[2], "db", "corrected")
	assert.Len(t, rolled(s.Run(config, "fix", "--no-wait").Exits(0)), 1, "a canary has passed with this content")
	heals(s, config)
	assert.NotContains(t, s.Run("", "status").Stdout, "halted")
}
