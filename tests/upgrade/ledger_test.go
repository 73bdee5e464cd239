package upgrade

import (
	"encoding/json"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/released"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

const revision = "revision"

func TestHaltAndOpenRolloutCarryOver(t *testing.T) {
	t.Parallel()
	fromEachRelease(t, haltAndOpenRolloutCarryOver)
}

func haltAndOpenRolloutCarryOver(t *testing.T, commit string) {
	s := scenario.New(t)
	release := scenario.RunOptions{Program: releaseOf(t, s, commit).Program}
	config := s.Config("audit: false\n" + noWaits)
	for _, secret := range []string{"db", "cache", "queue", "mail"} {
		s.Secret(secret, password("first"))
	}
	// Of two equal workloads, the first by name is the canary.
	crashing, halted := deployReader(s, "crashing", "db"), deployReader(s, "halted", "db")
	rolling, waiting := deployReader(s, "rolling", "cache"), deployReader(s, "waiting", "cache")
	late, untouched := deployReader(s, "late", "queue"), deployReader(s, "untouched", "mail")
	all := []*appsv1.Deployment{crashing, halted, rolling, waiting, late, untouched}
	s.RunWith(release, config, "fix").Exits(0).RepairsNothing()

	rolledPodsAre(s, map[string]hollow.State{crashing.Name: hollow.CrashLooping, rolling.Name: hollow.Creating})
	s.UpdateSecret("db", password("wrong"))
	s.RunWith(release, config, "fix").Exits(1).Expect(revision, halted, "failed/Halted")
	s.UpdateSecret("cache", password("second"))
	s.RunWith(release, config, "fix", "--no-wait").Exits(1)
	left := status(t, s, release)
	require.Len(t, left.Halts, 1)
	require.Equal(t, map[string]string{"crashing": "halting", "rolling": "rolling"}, left.states(t))

	// Today's driftmend takes over. It neither repeats the open rollout, nor lets
	// the workloads behind the halt and behind the canary go.
	assert.Equal(t, left, status(t, s, scenario.RunOptions{}))
	first := s.Run(config, "fix", "--no-wait").Exits(1).RepairsNothing()
	first.Expect(revision, crashing, "failed/RolloutFailed")
	first.Expect(revision, halted, "failed/Halted")
	assert.Equal(t, "pending", first.Finding(revision, rolling).Status)
	assert.Equal(t, "pending", first.Finding(revision, waiting).Status)

	// Only the digests that the release stored can tell that this is a change.
	s.UpdateSecret("queue", password("second"))
	rolledPodsAre(s, map[string]hollow.State{crashing.Name: hollow.CrashLooping})
	second := s.Run(config, "fix").Exits(1)
	second.Expect(revision, waiting, "fixed/SourceChanged")
	second.Expect(revision, late, "fixed/SourceChanged")
	assert.Equal(t, map[string]int{"crashing": 1, "halted": 0, "rolling": 1, "waiting": 1, "late": 1, "untouched": 0},
		rollouts(s, all...))
	now := status(t, s, scenario.RunOptions{})
	assert.Equal(t, left.Halts, now.Halts)
	assert.Equal(t, map[string]string{"crashing": "halting", "rolling": "done", "waiting": "done", "late": "done"},
		now.states(t))

	rolledPodsAre(s, nil)
	s.UpdateSecret("db", password("corrected"))
	s.Run(config, "fix").Exits(0)
	assert.Equal(t, map[string]int{"crashing": 2, "halted": 1, "rolling": 1, "waiting": 1, "late": 1, "untouched": 0},
		rollouts(s, all...))
	assert.Empty(t, status(t, s, scenario.RunOptions{}).Halts)
}

func TestTheFirstReleaseRefusesALedgerThatTodaysDriftmendHasWritten(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	release := scenario.RunOptions{Program: releaseOf(t, s, released.First).Program}
	config := s.Config("audit: false\n" + noWaits)
	s.Secret("db", password("first"))
	shop := deployReader(s, "shop", "db")
	s.RunWith(release, config, "fix").Exits(0)
	s.Run(config, "fix").Exits(0).WritesNothing()
	s.RunWith(release, config, "fix").Exits(0)
	s.UpdateSecret("db", password("second"))
	s.Run(config, "fix").Exits(0).Expect(revision, shop, "fixed/SourceChanged")
	s.UpdateSecret("db", password("third"))

	refused := s.RunWith(release, config, "fix").Exits(3).WritesNothing()

	assert.Contains(t, refused.Expect(revision, shop, "unknown/LedgerUnavailable").Hint, "run the newer driftmend")
}

// As after a rollback, or beside the hooks of another chart that has yet to be upgraded.
func TestTheLastReleaseAndTodaysDriftmendTakeTurns(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	release, today := scenario.RunOptions{Program: releaseOf(t, s, released.Last).Program}, scenario.RunOptions{}
	config := s.Config("audit: false\n" + noWaits)
	s.Secret("db", password("first"))
	shop := deployReader(s, "shop", "db")
	s.RunWith(release, config, "fix").Exits(0)
	s.Run(config, "fix").Exits(0).WritesNothing()

	for i, turn := range [][2]scenario.RunOptions{{today, release}, {release, today}, {today, release}} {
		s.NextSecond()
		s.UpdateSecret("db", password(strconv.Itoa(i)))
		s.RunWith(turn[0], config, "fix").Exits(0).Expect(revision, shop, "fixed/SourceChanged")
		s.RunWith(turn[1], config, "fix").Exits(0).WritesNothing().Expect(revision, shop, "ok/Healthy")
	}
}

// rolledPodsAre sets the state of the pods that a restart made, by the name of
// their workload. All other pods are ready.
func rolledPodsAre(s *scenario.Scenario, states map[string]hollow.State) {
	s.SetHollowBehavior(func(pod *corev1.Pod) hollow.State {
		state, set := states[pod.Labels[objects.AppLabel]]
		source := pod.Spec.Containers[0].EnvFrom[0].SecretRef.Name
		if set && pod.Labels["revision.driftmend.io/secret-"+source] != "" {
			return state
		}
		return hollow.Ready
	})
}

// history is the output of driftmend status, less the messages, which may be reworded.
type history struct {
	Sources  int       `json:"sources"`
	Halts    []restart `json:"halts"`
	Restarts []restart `json:"restarts"`
}

type restart struct {
	At       string               `json:"at"`
	Workload scenario.ObjectRef   `json:"workload"`
	State    string               `json:"state"`
	Sources  []scenario.ObjectRef `json:"sources"`
	Checks   []string             `json:"checks"`
}

func status(t *testing.T, s *scenario.Scenario, by scenario.RunOptions) (h history) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(s.RunWith(by, "", "status", "-o", "json").Exits(0).Stdout), &h))
	return h
}

// states returns the state of each workload's one restart.
func (h history) states(t *testing.T) map[string]string {
	t.Helper()
	states := map[string]string{}
	for _, r := range h.Restarts {
		assert.NotContains(t, states, r.Workload.Name, "a second restart is on record")
		states[r.Workload.Name] = r.State
	}
	return states
}
