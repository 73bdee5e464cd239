package fallback

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/faulty"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

var (
	schedules = flag.Int("schedules", 4, "the number of schedules to run")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first schedule")
)

// stormyFix is a run of which every fifth write fails, and which is killed at one, before or after that has landed.
func (s story) stormyFix(random *rand.Rand) {
	s.t.Helper()
	var mu sync.Mutex
	faults := []faulty.Fault{faulty.Conflict, faulty.Fail, faulty.Cut, faulty.LoseReply(faulty.Cut)}
	writes, fatal, started := 0, 1+random.IntN(8), make(chan *scenario.Process, 1)
	own := rand.New(rand.NewPCG(random.Uint64(), 0))
	kill := func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		(<-started).Signal(os.Kill)
		faulty.Cut(w, r, server)
	}
	proxy := s.Through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		fault := faulty.Fault(faulty.Pass)
		if faulty.IsWrite(r) {
			mu.Lock()
			if writes++; writes == fatal {
				fault = []faulty.Fault{kill, faulty.LoseReply(kill)}[own.IntN(2)]
			} else if own.IntN(5) == 0 {
				fault = faults[own.IntN(len(faults))]
			}
			mu.Unlock()
		}
		fault(w, r, server)
	})
	process := s.StartWith(proxy, s.config, "fix", "--timeout=9s", "--log-level=trace")
	started <- process
	run := process.Wait()
	assert.NotContains(s.t, run.Stdout+run.Stderr, "-value")
	s.ExpireLease()

	pods, err := s.Cluster.Kube.CoreV1().Pods(s.Namespace).List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	for _, pod := range append(pods.Items, *s.admitted(podOf("b", picky))) {
		if secretOf(&pod) != "db" {
			assert.NotEmpty(s.t, s.copied(), "pod %s names a copy that does not exist", pod.Name)
		}
	}
}

// stormUntil has runs fail and die until they have reached a goal between them.
func (s story) stormUntil(random *rand.Rand, goal string, isReached func() bool) {
	s.t.Helper()
	for runs := 0; !isReached(); runs++ {
		require.Less(s.t, runs, 40, "%s never came true", goal)
		s.stormyFix(random)
		s.NextSecond()
	}
}

func TestSchedules(t *testing.T) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+uint64(*schedules); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			s, random := newStory(t, scenario.New(t)), rand.New(rand.NewPCG(seed, 0))
			db := s.protectedDB()
			user := []objects.Tweak{objects.Hollow(), optIn, objects.EnvFromSecretKey("db", "V")}
			canary, spared := s.Deploy("a", user...), s.Deploy("b", user...)
			s.Meanwhile(100*time.Millisecond, func(ctx context.Context, client objects.Client) error {
				if kept := objects.Secret("db-last-good", nil); client.Get(ctx, kept) == nil && string(kept.Data["V"]) == bad {
					return errors.New("the bad value is copied")
				}
				return nil
			})
			s.stormUntil(random, "the first copy", func() bool { return s.copied() == "first-value" })

			s.crashOnNewPods()
			s.set(bad)
			s.stormUntil(random, "the redirect", func() bool { return len(s.redirects()) == 1 })
			s.Eventually("the policy knows of it", func() bool { return secretOf(s.admitted(podOf("b", picky))) != "db" })
			s.drain(spared)
			s.stormUntil(random, "the canary's rescue", func() bool {
				pods := s.Pods(canary)
				return len(pods) == 1 && secretOf(pods[0]) != "db"
			})
			s.WaitRolledOut(canary, spared)
			assert.Equal(t, 1, s.ReplicaSets(spared), "it was spared")

			s.SetHollowBehavior(nil)
			s.set("second-value")
			s.stormUntil(random, "the second copy", func() bool { return s.copied() == "second-value" })
			assert.Equal(t, 3, s.ReplicaSets(canary), "one rollout for each value")
			assert.Equal(t, 2, s.ReplicaSets(spared))

			s.Update(db, func() { db.Annotations = nil })
			s.stormUntil(random, "the end of the copy", func() bool { return s.copied() == "" })
			s.fix().Exits(0).RepairsNothing()
			assert.Empty(t, s.redirects())
		})
	}
}
