package runner

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
)

// takes makes one object slow to judge.
func takes(slow checks.Object, length time.Duration) func(checks.Object) time.Duration {
	return func(object checks.Object) time.Duration { return map[checks.Object]time.Duration{slow: length}[object] }
}

func TestASlowObjectDelaysNoOtherRepair(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		began, hanging, broken := time.Now(), c.setBundle("hanging", "right"), c.setBundle("broken", "wrong")
		bundles := bundleCheck(servesRight, hanging, broken).slowed(takes(hanging, 2*time.Minute))
		restarts := restartCheck(rotation, c.deployMany(1)...)

		report := c.runner(Options{}, bundles, restarts).Fix(t.Context(), FixOptions{})

		assert.Equal(t, map[string]int{"ok/Healthy": 1, "fixed/WrongBundle": 1, "fixed/Stale": 1}, verdicts(report))
		assert.Less(t, c.Served("patch", checks.APIService)[0].At.Sub(began), time.Second)
		assert.Less(t, c.Served("patch", checks.Deployment)[0].At.Sub(began), 15*time.Second)
	})
}

func TestAScheduleReachesOtherBundlesWhileOneHoldsUpThePass(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rolloutTakes = time.Hour
		brokenAt, hanging := time.Now().Add(30*time.Second-time.Millisecond), c.setBundle("hanging", "right")
		time.AfterFunc(time.Until(brokenAt), func() { c.setBundle("api", "wrong") })
		bundles := bundleCheck(servesRight, hanging, c.setBundle("api", "right")).slowed(takes(hanging, 2*time.Minute))

		c.runner(Options{}, bundles, restartCheck(rotation, c.deployMany(1)...)).
			Fix(t.Context(), FixOptions{NextPass: every(30 * time.Second)})

		assert.Less(t, c.Served("patch", checks.APIService)[0].At.Sub(brokenAt), time.Second)
	})
}

func TestAnEarlierRunsRolloutIsSeenBeforeOthersTakeItsSource(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rolloutTakes = 24 * time.Hour
		workloads := c.deployMany(3)
		check := restartCheck(rotation, workloads...)
		c.runner(Options{}, check).Fix(t.Context(), FixOptions{})
		<-time.After(DefaultRestartPolicy().Deadline)

		report := c.runner(Options{}, check.slowed(takes(workloads[0], 20*time.Second))).Fix(t.Context(), FixOptions{})

		assert.Equal(t, map[string]int{"failed/RolloutFailed": 1, "failed/Halted": 2}, verdicts(report))
		assert.Len(t, c.Served("patch", checks.Deployment), 1)
	})
}

func TestABundleThatWasNotSeenAfterOurRollIsUnknown(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		backend := c.deploy("backend", "api")
		served := func() string { return c.podName(backend) }
		old := served()
		bundles := bundleCheck(served, c.setBundle("api", old)).slowed(func(checks.Object) time.Duration {
			return map[bool]time.Duration{true: time.Hour}[served() != old]
		})

		report := c.runner(Options{}, bundles, restartCheck(rotation, backend)).Fix(t.Context(), FixOptions{})

		assert.Equal(t, map[string]int{"fixed/Stale": 1, "unknown/NotVerified": 1}, verdicts(report))
	})
}

func TestAQueuedRestartOutlivesAFailedRead(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		began, workloads := time.Now(), c.deployMany(2)
		var failed atomic.Bool
		c.intercept = func(r request, serve func() error) error {
			if r.Object == workloads[1] && time.Since(began) > 5*time.Second && !failed.Swap(true) {
				return io.EOF
			}
			return serve()
		}

		report := c.runner(Options{}, restartCheck(rotation, workloads...)).Fix(t.Context(), FixOptions{})

		assert.True(t, failed.Load())
		assert.Equal(t, map[string]int{"fixed/Stale": 2}, verdicts(report))
	})
}

func TestASecondFaultInALongRunStartsAtTheFirstStep(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rolloutTakes = time.Hour
		app := c.deploy("side", "app")
		var uncured atomic.Int32
		uncured.Store(1)
		c.intercept = func(r request, serve func() error) error {
			if r.Object.Kind != checks.ConfigMap {
				return serve()
			}
			uncured.Add(-1)
			return nil
		}
		time.AfterFunc(time.Minute-time.Second, func() { uncured.Add(1) })
		sidecar := fakeCheck{name: "sidecar", needs: checks.Needs{Restarts: true}, objects: []checks.Object{app}}
		sidecar.judge = func(_ context.Context, _ checks.Env, finding checks.Finding) checks.Finding {
			if uncured.Load() == 0 {
				return finding.With(checks.OK, checks.ReasonHealthy, "it is current")
			}
			finding = finding.With(checks.Drifted, "OldConfig", "it is old")
			finding.Repairs = []checks.Repair{
				{Name: "touch", Action: checks.Touch{Object: app.Sibling(checks.ConfigMap, "config")}},
				{Name: "roll", Action: checks.Restart{Workload: app}},
			}
			return finding
		}

		report := c.runner(Options{}, sidecar, restartCheck(rotation, c.deployMany(1)...)).
			Fix(t.Context(), FixOptions{NextPass: every(time.Minute)})

		assert.Equal(t, map[string]int{"fixed/OldConfig": 1, "pending/RollingOut": 1}, verdicts(report))
		assert.Len(t, c.Served("patch", checks.Deployment), 1)
	})
}

func TestARunThatEndsBeforeTheGateIsHeardIsNotHealthy(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rolloutTakes = 24 * time.Hour
		check := restartCheck(rotation, c.deployMany(1)...)
		c.runner(Options{}, check).Fix(t.Context(), FixOptions{})
		c.intercept = func(r request, serve func() error) error {
			if r.Object.Kind == checks.Pod {
				<-time.After(11 * time.Second)
			}
			return serve()
		}

		report := c.runner(Options{Timeout: 10 * time.Second}, check).Check(t.Context())

		assert.Equal(t, map[string]int{"ok/Healthy": 1, "unknown/Timeout": 1}, verdicts(report))
	})
}

func TestAWatcherDoesNotDoubtAHealthyBundleWhileItObservesIt(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		api := c.setBundle("api", "right")
		slow := watchedBundles(api).slowed(takes(api, 3*time.Second))
		w := startWatching(t, c.runner(Options{}, slow))
		for range 10 {
			c.setBundle("api", "right")
			elapse(2 * time.Second)
		}
		elapse(time.Minute)

		assert.Equal(t, len(w.all()), w.ever("ok/Healthy"))
	})
}

func TestAWebhookThatIsFoundLateIsStillRepairedFirst(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		api := c.setBundle("api", "wrong")
		webhook := c.Put(&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: "policy"}})
		check := bundleCheck(servesRight, api, webhook)
		judgeAPI := check.judge
		check.judge = func(ctx context.Context, env checks.Env, finding checks.Finding) checks.Finding {
			if finding.Object == api {
				return judgeAPI(ctx, env, finding)
			}
			finding.DependsOn = []checks.Object{{Kind: checks.Service, Namespace: "backend", Name: "api"}}
			read := must(checks.Get[admissionv1.ValidatingWebhookConfiguration](ctx, env.Cluster, webhook))
			if read.GenerateName != "" {
				return finding.With(checks.OK, checks.ReasonHealthy, "it is right")
			}
			finding = finding.With(checks.Drifted, "WrongBundle", "it is wrong")
			finding.Repairs = []checks.Repair{{Name: "patch", Action: checks.Patch{
				Object: webhook, ResourceVersion: read.ResourceVersion, Path: "/metadata/generateName", Value: "right",
			}}}
			return finding
		}

		c.runner(Options{}, check.slowed(takes(webhook, 200*time.Millisecond))).Fix(t.Context(), FixOptions{})

		patches := c.Served("patch", "")
		require.Len(t, patches, 2)
		assert.Equal(t, webhook, patches[0].Object)
		assert.Less(t, patches[1].At.Sub(patches[0].At), 50*time.Millisecond)
	})
}
