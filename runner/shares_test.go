package runner

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/revision"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// Each namespace has its share of a watcher's memory and time, and of the ledger.

func (c *fakeCluster) watchRevisions(t *testing.T, edit func(*RestartPolicy)) *watching {
	return startWatching(t, c.runner(policyWith(edit), revision.New(revision.Options{})))
}

func (c *fakeCluster) patchedIn(namespace string) (names []string) {
	for _, r := range c.Served("patch", checks.Deployment) {
		if r.Object.Namespace == namespace {
			names = append(names, r.Object.Name)
		}
	}
	return names
}

func paused(d *appsv1.Deployment) { d.Annotations[apps.PausedAnnotation] = "true" }

func TestWorkloadsThatArriveOneByOneGetNoMoreThanTheirNamespacesShare(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		db, args := secretIn("big", "db"), []string{strings.Repeat("x", 500<<10)}
		c.setPassword(db, "first")
		w := c.watchRevisions(t, func(*RestartPolicy) {})
		var all []checks.Object
		for i := range 70 {
			all = append(all, c.deployOn(db, fmt.Sprint("app-", i), func(d *appsv1.Deployment) {
				d.Spec.Template.Spec.Containers[0].Args = args
			}))
			elapse(time.Second)
		}
		elapse(time.Minute)
		assert.Equal(t, map[string]int{"ok/Healthy": 64, "failed/TooManyWorkloads": 1}, w.latest())

		c.Delete(c.deployment(all[0]), c.deployment(all[64]))
		elapse(5 * time.Minute)
		assert.Equal(t, map[string]int{"ok/Healthy": 64, "failed/TooManyWorkloads": 1}, w.latest(), "4 are still left out")

		for _, workload := range all[1:9] {
			c.Delete(c.deployment(workload))
		}
		elapse(15 * time.Minute)
		assert.Equal(t, map[string]int{"ok/Healthy": 60}, w.latest(), "those that were left out have the room now")
	})
}

// crowd has so many restarts wait in one namespace that the gate has to rest from it.
func (c *fakeCluster) crowd(t *testing.T, edit func(*RestartPolicy)) (noisy, quiet checks.Object) {
	noisy, quiet = secretIn("a-noisy", "db"), secretIn("quiet", "db")
	c.setPassword(noisy, "first")
	c.setPassword(quiet, "first")
	waits := func(d *appsv1.Deployment) {
		paused(d)
		d.Annotations[revision.ExtraSourcesAnnotation] = "secret/paused"
	}
	for i := range 1500 {
		c.deployOn(noisy, fmt.Sprint("app-", i), waits)
	}
	c.deployOn(quiet, "web", nil)
	c.watchRevisions(t, edit)
	c.setPassword(noisy, "second")
	for i := range 40 {
		c.deployOn(noisy, fmt.Sprint("app-", i), waits)
		elapse(50 * time.Millisecond)
	}
	return noisy, quiet
}

func TestACrowdOfWaitingRestartsRestsAndAnotherTeamDoesNot(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		noisy, quiet := c.crowd(t, func(p *RestartPolicy) { p.Settle = 0 })

		c.deployOn(noisy, "unpaused", nil)
		c.setPassword(quiet, "second")
		elapse(300 * time.Millisecond)
		assert.Equal(t, []string{"web"}, c.patchedIn(quiet.Namespace))
		assert.Empty(t, c.patchedIn(noisy.Namespace))

		elapse(5 * time.Second)
		assert.Equal(t, []string{"unpaused"}, c.patchedIn(noisy.Namespace))
	})
}

func TestANamespaceThatHasCostMuchRestsBeforeItIsObservedAgain(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		noisy, _ := c.crowd(t, func(*RestartPolicy) {})
		for i := range 3 {
			c.setPassword(noisy.Sibling(checks.Secret, "paused"), fmt.Sprint(i))
			elapse(100 * time.Millisecond)
		}
		c.Requests()

		c.deployOn(noisy, "new", nil)
		elapse(500 * time.Millisecond)
		assert.Empty(t, c.Served("get", checks.Secret))

		elapse(30 * time.Second)
		assert.NotEmpty(t, c.Served("get", checks.Secret))
	})
}

func TestTheCanaryOfASharedSourceIsChosenAmongACrowdToo(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		noisy, quiet := c.crowd(t, func(p *RestartPolicy) {
			p.Settle, p.SharedSources = 0, []conf.SourceRef{{Kind: checks.Secret, Name: "db"}}
		})

		c.deployOn(noisy, "volunteer", func(d *appsv1.Deployment) { d.Annotations[apps.CanaryAnnotation] = "true" })
		elapse(10 * time.Millisecond)
		c.setPassword(quiet, "second")
		elapse(3 * time.Second)

		assert.Equal(t, []string{"volunteer"}, c.patchedIn(noisy.Namespace))
		assert.Empty(t, c.patchedIn(quiet.Namespace))
	})
}

func TestTenTimesTheChangesCostNoMoreOfTheAPIServer(t *testing.T) {
	requests := func(pause time.Duration) (count int) {
		inFakeTime(t, func(t *testing.T, c *fakeCluster) {
			// Each change has all of its users observed again.
			for i := range 50 {
				c.setPassword(secretIn("busy", fmt.Sprint(i%10)), "first")
				c.deployOn(secretIn("busy", fmt.Sprint(i%10)), fmt.Sprint("app-", i), paused)
			}
			c.watchRevisions(t, func(*RestartPolicy) {})
			for i, end := 0, time.Now().Add(time.Minute); time.Now().Before(end); i++ {
				c.setPassword(secretIn("busy", fmt.Sprint(i%10)), fmt.Sprint(i))
				time.Sleep(pause)
			}
			count = len(c.Served("get", checks.Secret))
		})
		return count
	}
	assert.Less(t, requests(25*time.Millisecond), 2*requests(250*time.Millisecond))
}

func TestASlowAPIServerMakesNoSmallTeamRest(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		for i := range 5 {
			c.setPassword(secretIn("shop", fmt.Sprint(i)), "first")
			c.deployOn(secretIn("shop", fmt.Sprint(i)), fmt.Sprint("app-", i), nil)
		}
		c.watchRevisions(t, func(p *RestartPolicy) { p.Settle = 0 })
		c.intercept = func(_ request, serve func() error) error {
			time.Sleep(300 * time.Millisecond)
			return serve()
		}
		for i := range 5 {
			c.setPassword(secretIn("shop", fmt.Sprint(i)), "second")
			elapse(8 * time.Second)
			require.Len(t, c.patchedIn("shop"), i+1)
		}
	})
}

func TestANamespaceDoesNotRestOnSlotsThatAnotherWaitsFor(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		noisy, quiet := c.crowd(t, func(p *RestartPolicy) { p.Settle, p.Canary, p.MaxConcurrent = 0, false, 1 })
		c.deployOn(noisy, "holder", nil)
		for len(c.patchedIn(noisy.Namespace)) == 0 {
			elapse(100 * time.Millisecond)
		}

		c.setPassword(quiet, "second")
		for i := range 20 {
			c.setPassword(noisy.Sibling(checks.Secret, "paused"), fmt.Sprint(i))
			elapse(500 * time.Millisecond)
		}

		assert.Equal(t, []string{"web"}, c.patchedIn(quiet.Namespace))
	})
}

func TestAFloodOfEventsCostsNoPassOverOtherNamespaces(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		db, noisy := secretIn("quiet", "db"), secretIn("noisy", "db")
		c.setPassword(db, "first")
		c.setPassword(noisy, "first")
		c.deployOn(db, "web", nil)
		// The finding about this pod is one that only a pass can make.
		c.Put(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "noisy", Name: "bare",
			Labels: map[string]string{"a": ""}}})
		options := policyWith(func(*RestartPolicy) {})
		options.Scope.Pods = "a"
		w := startWatching(t, c.runner(options, revision.New(revision.Options{})))
		c.Requests()

		// Events about an object that keeps changing are held back, and so pile up.
		for round := range 5 {
			for i := range 2500 {
				c.setPassword(secretIn("noisy", fmt.Sprint(i)), fmt.Sprint(round))
				if i%50 == 0 {
					elapse(0)
				}
			}
			elapse(0)
		}
		c.deployOn(noisy, "new", nil)
		elapse(10 * time.Second)

		assert.Equal(t, map[string]int{"ok/Healthy": 2, "skipped/NotApplicable": 1}, w.latest())
		requests := strings.Join(c.Requests(), "\n")
		assert.Contains(t, requests, "list deployments in noisy")
		assert.NotContains(t, requests, "quiet")
	})
}

func TestAWatcherReadsTheLedgerAgainOnlyAfterAnothersWrite(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		db := secretIn("shop", "db")
		c.setPassword(db, "first")
		web := c.deployOn(db, "web", paused)
		c.watchRevisions(t, func(*RestartPolicy) {})
		c.Requests()
		c.setPassword(db, "second")
		elapse(10 * time.Second)
		require.NotEmpty(t, c.Served("patch", checks.Secret))
		assert.Empty(t, c.Served("list", checks.Secret))

		c.storeHistories(t, map[checks.Object]ledger.History{web: doneAt(web, time.Now(), 0)})
		c.Requests()
		elapse(10 * time.Second)
		assert.Len(t, c.Served("list", checks.Secret), 1)
	})
}

func doneAt(workload checks.Object, at time.Time, bytes int) ledger.History {
	return ledger.History{Workload: workload}.With(ledger.Attempt{
		At: at, Ended: at, State: ledger.Done, Summary: strings.Repeat("x", bytes), Labels: map[string]string{"a": "b"},
		Causes: []ledger.Cause{{Check: revision.Name, Input: checks.Input{Source: secretIn(workload.Namespace, "old")}}},
	})
}

func (c *fakeCluster) storeHistories(t *testing.T, histories map[checks.Object]ledger.History) {
	book := must(ledger.Load(t.Context(), c, DefaultStateNamespace))
	require.NoError(t, book.Commit(t.Context(), ledger.Change{Histories: histories}, time.Now()))
}

func TestANamespaceThatHasFilledItsShareOfTheLedgerWaitsUntilTheOldestIsForgotten(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		big, quiet := secretIn("big", "db"), secretIn("quiet", "db")
		fix := func() map[string]int {
			options := policyWith(func(p *RestartPolicy) { p.Soak = 0 })
			return verdicts(c.runner(options, revision.New(revision.Options{})).Fix(t.Context(), FixOptions{}))
		}
		for _, db := range []checks.Object{big, quiet} {
			c.setPassword(db, "first")
			c.deployOn(db, "web", nil)
		}
		fix()
		histories := map[checks.Object]ledger.History{}
		for i := range 10 {
			workload := c.deploy(big.Namespace, fmt.Sprint("old-", i))
			histories[workload] = doneAt(workload, time.Now().Add(time.Duration(i)*time.Second), 850<<10)
		}
		c.storeHistories(t, histories)
		elapse(time.Minute)
		c.setPassword(big, "second")
		c.setPassword(quiet, "second")

		assert.Equal(t, map[string]int{"failed/TooLarge": 1, "fixed/SourceChanged": 1}, fix())
		assert.Empty(t, c.patchedIn(big.Namespace))

		elapse(time.Hour)
		fix()
		fix()
		assert.Equal(t, []string{"web"}, c.patchedIn(big.Namespace))
		var kept []string
		for workload := range maps.Keys(must(ledger.Load(t.Context(), c, DefaultStateNamespace)).Histories) {
			kept = append(kept, workload.Name)
		}
		slices.Sort(kept)
		assert.Equal(t, []string{"old-6", "old-7", "old-8", "old-9", "web", "web"}, kept)
	})
}
