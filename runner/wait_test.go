package runner

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/checks"
)

func TestWait(t *testing.T) {
	const never = time.Hour
	for name, test := range map[string]struct {
		// The bundle is wrong until healedAfter, and each observation of it takes observingTakes.
		healedAfter, observingTakes time.Duration
		passes                      bool
		want                        map[string]int
	}{
		"healthy": {passes: true, want: map[string]int{"ok/Healthy": 1}},
		"healthy, with room for one": {
			observingTakes: 40 * time.Second, passes: true, want: map[string]int{"ok/Healthy": 1},
		},
		"healthy, with room for none": {observingTakes: 2 * time.Minute, want: map[string]int{"unknown/Timeout": 2}},
		"healed in time":              {healedAfter: 30 * time.Second, passes: true, want: map[string]int{"ok/Healthy": 1}},
		"healed too late to confirm": {
			healedAfter: 30 * time.Second, observingTakes: 20 * time.Second,
			want: map[string]int{"ok/Healthy": 1, "unknown/Timeout": 1},
		},
		"never healed": {
			healedAfter: never, observingTakes: 7 * time.Second, want: map[string]int{"drifted/WrongBundle": 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *fakeCluster) {
				healed := time.Now().Add(test.healedAfter)
				served := func() string { return map[bool]string{true: "other", false: "right"}[time.Now().Before(healed)] }
				bundles := bundleCheck(served, c.setBundle("api", "right")).
					slowed(func(checks.Object) time.Duration { return test.observingTakes })

				report, passed := c.runner(Options{Timeout: time.Minute}, bundles).Wait(t.Context())

				assert.Equal(t, test.passes, passed)
				assert.Equal(t, test.want, verdicts(report))
				assert.Empty(t, c.Served("patch", ""))
			})
		})
	}
}

func TestWaitReadsWhatIsHealthyOnlyAtItsStartAndItsEnd(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		restarts := restartCheck(rotation, c.deployMany(10)...)
		c.runner(Options{}, restarts).Fix(t.Context(), FixOptions{})
		before := len(c.Served("get", checks.Deployment))
		time.AfterFunc(time.Minute, func() { c.setBundle("api", "right") })

		_, passed := c.runner(Options{}, restarts, bundleCheck(servesRight, c.setBundle("api", "wrong"))).Wait(t.Context())

		assert.True(t, passed)
		assert.Len(t, c.Served("get", checks.Deployment), before+2*10)
	})
}

func TestWaitDoesNotPassOverAFaultInAnObservationThatRanOutOfTime(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		began, api, hanging := time.Now(), c.setBundle("api", "right"), c.setBundle("hanging", "right")
		time.AfterFunc(waitPause/2, func() { c.setBundle("api", "wrong") })
		bundles := bundleCheck(servesRight, api, hanging).slowed(func(object checks.Object) time.Duration {
			return map[bool]time.Duration{true: time.Hour}[object == hanging && time.Since(began) > 0]
		})

		report, passed := c.runner(Options{}, bundles).Wait(t.Context())

		assert.False(t, passed)
		assert.Equal(t, map[string]int{"drifted/WrongBundle": 1, "ok/Healthy": 1}, verdicts(report))
	})
}

// unfocused is a check that always reports on its one object, as the contract allows.
type unfocused struct{}

func (unfocused) Name() string                    { return "unfocused" }
func (unfocused) Needs(checks.Scope) checks.Needs { return checks.Needs{} }
func (unfocused) Observe(context.Context, checks.Env) checks.Result {
	finding := checks.Finding{Object: rotation[0].Source, Status: checks.OK, Reason: checks.ReasonHealthy}
	return checks.Result{Findings: []checks.Finding{finding}}
}

func TestWaitReportsOnceOnACheckThatIgnoresTheFocus(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		report, _ := c.runner(Options{}, bundleCheck(servesRight, c.setBundle("api", "wrong")), unfocused{}).Wait(t.Context())

		assert.Equal(t, map[string]int{"drifted/WrongBundle": 1, "ok/Healthy": 1}, verdicts(report))
	})
}
