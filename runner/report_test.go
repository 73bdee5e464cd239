package runner

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/checks"
)

func TestARunObservesAgainBeforeItReports(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.rolloutTakes = time.Minute
		comesUp := time.Now().Add(5 * time.Second)
		bundles := bundleCheck(servesRight, c.setBundle("api", "wrong"))
		judge := bundles.judge
		// It names nothing that it depends on, and asks for no wait.
		bundles.judge = func(ctx context.Context, env checks.Env, finding checks.Finding) checks.Finding {
			if time.Now().Before(comesUp) {
				return finding.With(checks.Unknown, checks.ReasonNotSeenLive, "its backend is down")
			}
			return judge(ctx, env, finding)
		}

		report := c.runner(Options{}, bundles, restartCheck(rotation, c.deployMany(1)...)).Fix(t.Context(), FixOptions{})

		assert.Equal(t, map[string]int{"fixed/WrongBundle": 1, "fixed/Stale": 1}, verdicts(report))
	})
}

func TestOnlyVerdictsThatHaveAgedAreObservedAgain(t *testing.T) {
	for name, test := range map[string]struct {
		slowest time.Duration
		want    map[string]int
	}{
		"a quick run": {0, map[string]int{"quick": 1, "slow": 1}},
		"a slow one":  {10 * time.Second, map[string]int{"quick": 2, "slow": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *fakeCluster) {
				var mu sync.Mutex
				observations := map[string]int{}
				bundles := bundleCheck(servesRight, c.setBundle("quick", "wrong"), c.setBundle("slow", "wrong"))
				broken := bundles.slowed(func(object checks.Object) time.Duration {
					mu.Lock()
					defer mu.Unlock()
					observations[object.Name]++
					return map[string]time.Duration{"slow": test.slowest}[object.Name]
				})

				c.runner(Options{}, broken).Check(t.Context())

				assert.Equal(t, test.want, observations)
			})
		})
	}
}

// careless remembers a record that names no source.
type careless struct{}

func (careless) Name() string                    { return "careless" }
func (careless) Needs(checks.Scope) checks.Needs { return checks.Needs{Restarts: true} }

func (careless) Observe(ctx context.Context, env checks.Env) checks.Result {
	if _, err := env.Memory.Records(ctx, ""); err != nil {
		return checks.Result{Findings: []checks.Finding{checks.Finding{Object: rotation[0].Source}.Unobserved(err)}}
	}
	return checks.Result{Remember: checks.Records{rotation[0].Source.Sibling(checks.Secret, "other"): []byte("{}")}}
}

func TestARecordThatCannotBeStoredStopsNoRestart(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		runner := c.runner(Options{}, careless{}, restartCheck(rotation, c.deployMany(1)...))

		report := runner.Fix(t.Context(), FixOptions{})
		assert.Equal(t, map[string]int{"fixed/Stale": 1, "unknown/InternalError": 1}, verdicts(report))

		_, err := runner.History(t.Context())
		assert.NoError(t, err)
	})
}
