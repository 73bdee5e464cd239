package runner

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/tests/inmemory"
)

func (c *fakeCluster) leaseHolder() string {
	lease := checks.Object{Kind: checks.Lease, Namespace: DefaultStateNamespace, Name: ledger.LeaseName}
	return *inmemory.Peek[*coordinationv1.Lease](&c.Cluster, lease).Spec.HolderIdentity
}

func TestRestartsGoOnWhenAnotherRunLetsGoOfTheLease(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rotate("first")
		w := startWatching(t, c.runner(policyWith(func(*RestartPolicy) {}), secretCheck(c.deploy("apps", "web"))))
		another := ledger.NewLease(c, DefaultStateNamespace)
		_, err := another.Acquire(t.Context())
		require.NoError(t, err)

		c.rotate("second")
		elapse(time.Minute)
		assert.Positive(t, w.ever("pending/LeaseHeld"))
		assert.Empty(t, c.Served("patch", checks.Deployment))

		require.NoError(t, another.Release(t.Context()))
		elapse(10 * time.Second)
		assert.Len(t, c.Served("patch", checks.Deployment), 1)
	})
}

func TestARolloutThatEndsUnderAnotherRunsLeaseFreesItsSlot(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rolloutTakes = 20 * time.Second
		c.rotate("first")
		oneByOne := policyWith(func(p *RestartPolicy) { p.MaxConcurrent = 1 })
		startWatching(t, c.runner(oneByOne, secretCheck(c.deployMany(2)...)))
		c.rotate("second")
		elapse(10 * time.Second)
		another := ledger.NewLease(c, DefaultStateNamespace)
		must(another.Acquire(t.Context()))
		elapse(2 * time.Minute)
		require.Len(t, c.Served("patch", checks.Deployment), 1)

		require.NoError(t, another.Release(t.Context()))
		elapse(DefaultRestartPolicy().Soak + 15*time.Second)

		assert.Len(t, c.Served("patch", checks.Deployment), 2)
	})
}

func TestAWatcherFinishesARestartAlthoughTheLeaseIsSlowToGet(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rotate("first")
		c.intercept = func(r request, serve func() error) error {
			if r.Object.Kind == checks.Lease && r.Verb != "get" {
				<-time.After(3500 * time.Millisecond)
			}
			return serve()
		}
		check := secretCheck(c.deploy("apps", "web")).slowed(func(checks.Object) time.Duration { return time.Second })
		w := startWatching(t, c.runner(policyWith(func(*RestartPolicy) {}), check))

		c.rotate("second")
		elapse(3 * time.Minute)

		assert.Equal(t, map[string]int{"ok/Healthy": 1}, w.latest())
		assert.Len(t, c.Served("patch", checks.Deployment), 1)
	})
}

func TestAnotherNamespaceDoesNotKeepAWatcherHoldingTheLease(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rotate("first")
		web, slow := c.deploy("apps", "web"), c.deploy("noisy", "slow")
		var rotated atomic.Bool
		// The plan grows old, and the next has nothing to store.
		c.intercept = func(r request, serve func() error) error {
			if r.Object.Kind == checks.Lease && r.Verb == "create" {
				paused := c.deployment(web)
				paused.Annotations = map[string]string{apps.PausedAnnotation: "true"}
				c.Put(paused)
				<-time.After(3500 * time.Millisecond)
			}
			return serve()
		}
		check := secretCheck(web, slow).slowed(func(object checks.Object) time.Duration {
			if object == slow && rotated.Load() {
				return time.Minute
			}
			return 0
		})
		startWatching(t, c.runner(policyWith(func(*RestartPolicy) {}), check))

		rotated.Store(true)
		c.rotate("second")
		elapse(10 * time.Second)

		assert.Empty(t, c.leaseHolder())
		elapse(2 * time.Minute)
	})
}
