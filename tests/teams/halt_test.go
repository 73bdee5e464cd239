package teams

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestDeveloperSeesAndLiftsTheirOwnHalt(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	dev, canary, other, config := newDeveloper(t, s), onDB(s, "a"), onDB(s, "b"), limits(s, "")
	runner := s.LeastPrivileged(config)
	baseline(s, config)

	// The second halt must not be lifted by the value that lifted the first, and must get an Event of its own.
	for _, password := range []string{"second", "third"} {
		before := len(dev.events(canary, "DriftNotRepaired"))
		crashOn(s, setPassword(s, password).ResourceVersion)
		s.RunWith(runner, config, "fix").Exits(1).Expect(revision, canary, "failed/RolloutFailed")
		s.RunWith(runner, config, "fix", "--workload", ref(other), "--now").Exits(1).RepairsNothing().
			Expect(revision, other, "failed/Halted")
		require.Len(t, dev.events(canary, "DriftNotRepaired"), before+1)

		explained := s.RunWith(dev.RunOptions, "", "explain", "--workload", ref(other)).Exits(0).Stdout
		require.Contains(t, explained, "are halted, since the rollout of Deployment "+s.Namespace+"/a failed")
		for _, text := range []string{explained, strings.Join(dev.events(canary, "DriftNotRepaired"), "")} {
			assert.NotRegexp(t, "driftmend (resume|status)|ledger|grant", text)
		}

		for _, command := range []string{"status", "resume", "check", "fix"} {
			assert.Contains(t, s.RunWith(dev.RunOptions, "", command, "-n", s.Namespace).Exits(3).Stderr,
				"needs no ledger: driftmend explain -n NAMESPACE")
		}

		// The cause lay elsewhere, and has been mended.
		s.SetHollowBehavior(nil)
		s.WaitRolledOut(canary)
		dev.follow(explained)

		s.RunWith(runner, config, "fix").Exits(0).Expect(revision, other, fixed)
		s.NextSecond()
	}
}

func TestResumeLiftsNoOtherTeamsHalt(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	neighbour := s.In(s.Namespace + "-neighbour")
	dev, mine, theirs := newDeveloper(t, s), onDB(s, "web"), onDB(neighbour, "web")
	config := "namespaces: [" + s.Namespace + ", " + neighbour.Namespace + "]\n" +
		"audit: false\nrestarts: {settle: 0s, soak: 0s, sharedSources: [secret/db]}"
	baseline(s, config)
	crashOn(neighbour, setPassword(neighbour, "second").ResourceVersion)
	s.Run(config, "fix").Exits(1).Expect(revision, theirs, "failed/RolloutFailed")
	setPassword(s, "second")

	dev.kubectl("annotate", "deployment", "web", "driftmend.io/resume=now")

	halted := s.Run(config, "fix").Exits(1).RepairsNothing().Expect(revision, mine, "failed/Halted")
	assert.Contains(t, halted.Hint, "have the team of namespace "+neighbour.Namespace)
}
