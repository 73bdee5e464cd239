package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
)

// inFakeTime runs a test on a new cluster, with a clock that moves only when all else is blocked.
func inFakeTime(t *testing.T, test func(t *testing.T, c *fakeCluster)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newFakeCluster()) })
}

func (c *fakeCluster) deployMany(size int) (workloads []checks.Object) {
	for i := range size {
		workloads = append(workloads, c.deploy("apps", fmt.Sprintf("app-%04d", i)))
	}
	return workloads
}

func TestAPatchEndsAsTheAPIServerAnswersIt(t *testing.T) {
	refused := apierrors.NewBadRequest("no")
	for name, test := range map[string]struct {
		// first answers the first patch, and later every other.
		first, later func(serve func() error) error
		want         string
		patches      int
	}{
		"accepted": {want: "fixed/WrongBundle", patches: 1},
		"reply lost": {
			first: func(serve func() error) error { return errors.Join(serve(), io.EOF) }, want: "fixed/WrongBundle", patches: 1,
		},
		"request lost": {first: func(func() error) error { return io.EOF }, want: "fixed/WrongBundle", patches: 2},
		"throttled": {
			first: func(func() error) error { return apierrors.NewTooManyRequests("later", 3) }, want: "fixed/WrongBundle",
			patches: 2,
		},
		"refused": {first: func(func() error) error { return refused }, want: "failed/RepairFailed", patches: 1},
		"never answered": {
			first: func(func() error) error { return io.EOF }, later: func(func() error) error { return io.EOF },
			want: "failed/RepairFailed", patches: 8,
		},
		"always undone": {
			first: func(func() error) error { return nil }, later: func(func() error) error { return nil },
			want: "failed/Reverted", patches: 3,
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *fakeCluster) {
				patches := 0
				c.intercept = func(r request, serve func() error) error {
					if r.Verb != "patch" {
						return serve()
					}
					answer := test.later
					if patches++; patches == 1 {
						answer = test.first
					}
					if answer == nil {
						return serve()
					}
					return answer(serve)
				}

				report := c.runner(Options{}, bundleCheck(servesRight, c.setBundle("api", "wrong"))).Fix(t.Context(), FixOptions{})

				assert.Equal(t, map[string]int{test.want: 1}, verdicts(report))
				assert.Equal(t, test.patches, patches)
			})
		})
	}
}

func TestARestartWhoseReplyIsLostIsMadeOnce(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.intercept = func(r request, serve func() error) error {
			if r.Verb == "patch" && r.Object.Kind == checks.Deployment {
				return errors.Join(serve(), io.EOF)
			}
			return serve()
		}
		report := c.runner(Options{}, restartCheck(rotation, c.deployMany(3)...)).Fix(t.Context(), FixOptions{})

		assert.Equal(t, map[string]int{"fixed/Stale": 3}, verdicts(report))
		assert.Len(t, c.Served("patch", checks.Deployment), 3)
	})
}

func TestOurOwnRollBreaksABundleThatWasHealthy(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		backend := c.deploy("backend", "api")
		signedInThePod := func() string { return c.podName(backend) }
		api := c.setBundle("api", signedInThePod())

		r := c.runner(Options{}, bundleCheck(signedInThePod, api), restartCheck(rotation, backend))
		report := r.Fix(t.Context(), FixOptions{})

		assert.Equal(t, map[string]int{"fixed/Stale": 1, "fixed/WrongBundle": 1}, verdicts(report))
		repaired, rolled := c.Served("patch", checks.APIService)[0].At, c.Served("patch", checks.Deployment)[0].At
		assert.Less(t, repaired.Sub(rolled), c.rolloutTakes+3*time.Second, "it must not wait for the canary's soak")
	})
}

func TestAScheduledPassSeesAChangeWhileARolloutIsStuck(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rolloutTakes = time.Hour
		passAt := time.Now().Add(time.Minute)
		time.AfterFunc(time.Minute-time.Second, func() { c.setBundle("api", "wrong") })
		bundles := bundleCheck(servesRight, c.setBundle("api", "right"))
		workloads := restartCheck(rotation, c.deployMany(1)...)

		report := c.runner(Options{}, bundles, workloads).Fix(t.Context(), FixOptions{NextPass: every(time.Minute)})

		assert.Equal(t, map[string]int{"fixed/WrongBundle": 1, "pending/RollingOut": 1}, verdicts(report))
		assert.Less(t, c.Served("patch", checks.APIService)[0].At.Sub(passAt), 100*time.Millisecond)
	})
}

func TestWaitingCostsTheSameWhateverIsQueued(t *testing.T) {
	for _, queued := range []int{0, 1000} {
		inFakeTime(t, func(t *testing.T, c *fakeCluster) {
			c.rolloutTakes = time.Hour
			policy := DefaultRestartPolicy()
			policy.Canary = false
			secondMinute := time.Now().Add(time.Minute)

			restarts := restartCheck(rotation, c.deployMany(5+queued)...)
			report := c.runner(Options{Restarts: policy}, restarts).Fix(t.Context(), FixOptions{})

			assert.Equal(t, 5, verdicts(report)["pending/RollingOut"])
			assert.Equal(t, queued, verdicts(report)["pending/ConcurrencyLimit"])
			waiting := slices.DeleteFunc(c.Served("", ""), func(r request) bool {
				return r.At.Before(secondMinute) || r.At.After(secondMinute.Add(time.Minute))
			})
			assert.Less(t, len(waiting), 400)
			assert.Greater(t, len(waiting), 100, "the five are polled")
		})
	}
}

func TestZeroOptionsMeanTheDefaultLimits(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rolloutTakes = time.Second
		report := c.runner(Options{}, restartCheck(rotation, c.deployMany(60)...)).Fix(t.Context(), FixOptions{})

		assert.Equal(t, map[string]int{"fixed/Stale": 50, "pending/RunLimit": 10}, verdicts(report))
		rolls := c.Served("patch", checks.Deployment)
		assert.Greater(t, rolls[1].At.Sub(rolls[0].At), DefaultRestartPolicy().Soak, "the canary goes first")
		assert.GreaterOrEqual(t, rolls[6].At.Sub(rolls[1].At), c.rolloutTakes, "five go at once")
		for _, list := range c.Served("list", checks.Secret) {
			assert.Equal(t, DefaultStateNamespace, list.Object.Namespace)
		}
	})
}

func TestARestartNeedNotNameACause(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		r := c.runner(Options{}, restartCheck(nil, c.deployMany(2)...))

		assert.Equal(t, map[string]int{"pending/RollingOut": 2}, verdicts(r.Fix(t.Context(), FixOptions{NoWait: true})))
		assert.Equal(t, map[string]int{"fixed/RolledOut": 2}, verdicts(r.Fix(t.Context(), FixOptions{})))
		assert.Len(t, c.Served("patch", checks.Deployment), 2)
	})
}

func TestASignalInTheMiddleOfAPassIsOneFinding(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		ctx, stop := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, stop)
		restarts := restartCheck(rotation, c.deployMany(1024)...).
			slowed(func(checks.Object) time.Duration { return time.Minute })

		report := c.runner(Options{}, restarts).Fix(ctx, FixOptions{})

		assert.Equal(t, map[string]int{"unknown/Interrupted": 1}, verdicts(report))
	})
}

func TestAPanicInACheckIsUnknown(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		faulty := fakeCheck{
			name: "faulty", objects: c.deployMany(2),
			judge: func(context.Context, checks.Env, checks.Finding) checks.Finding { panic("oops") },
		}
		r := c.runner(Options{}, faulty)
		waited, passed := r.Wait(t.Context())
		assert.False(t, passed)

		for _, report := range []Report{r.Check(t.Context()), r.Fix(t.Context(), FixOptions{}), waited} {
			require.Equal(t, map[string]int{"unknown/InternalError": 1}, verdicts(report))
			assert.Contains(t, report.Findings[0].Message, "oops")
			assert.Equal(t, ExitUnknown, report.ExitCode())
		}
	})
}

func TestFindingsThatDisagreeOnAVersionDoNotSpin(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		var observations atomic.Int32
		api, other := c.setBundle("api", "wrong"), c.setBundle("other", "right")
		bundles := bundleCheck(servesRight, api, other)
		judge := bundles.judge
		bundles.judge = func(ctx context.Context, env checks.Env, finding checks.Finding) checks.Finding {
			observations.Add(1)
			finding.Inputs = []checks.Input{{Source: rotation[0].Source, Version: finding.Object.Name}}
			return judge(ctx, env, finding)
		}

		report := c.runner(Options{}, bundles).Fix(t.Context(), FixOptions{})
		assert.Equal(t, map[string]int{"fixed/WrongBundle": 1, "ok/Healthy": 1}, verdicts(report))
		assert.Less(t, observations.Load(), int32(30))
	})
}

func TestPassesThatOutlastTheirPeriodDoNotKeepARunGoing(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		began := time.Now()
		bundles := bundleCheck(servesRight, c.setBundle("api", "wrong")).
			slowed(func(checks.Object) time.Duration { return time.Second })

		report := c.runner(Options{}, bundles).Fix(t.Context(), FixOptions{NextPass: every(100 * time.Millisecond)})
		assert.Equal(t, map[string]int{"fixed/WrongBundle": 1}, verdicts(report))
		assert.Less(t, time.Since(began), 10*time.Second)
	})
}
