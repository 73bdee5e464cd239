package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/driftmend/driftmend/checks"
)

// unreliable fails one request in eight, before or after it was served.
func unreliable(random *rand.Rand) func(request, func() error) error {
	var mu sync.Mutex
	return func(_ request, serve func() error) error {
		mu.Lock()
		fate := random.IntN(32)
		mu.Unlock()
		switch fate {
		case 0:
			return io.EOF
		case 1:
			return errors.Join(io.EOF, serve())
		case 2:
			return apierrors.NewInternalError(io.EOF)
		case 3:
			return apierrors.NewTooManyRequests("later", 1)
		}
		return serve()
	}
}

func TestUnderAnyFaultsEachWorkloadIsRolledOnceAndNoReportLies(t *testing.T) {
	for seed := range uint64(25) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inFakeTime(t, func(t *testing.T, c *fakeCluster) {
				random := rand.New(rand.NewPCG(seed, 0))
				policy := DefaultRestartPolicy()
				policy.MaxConcurrent, policy.Canary = 2, random.IntN(2) == 0
				c.rolloutTakes = time.Duration(1+random.IntN(20)) * time.Second
				workloads := append(c.deployMany(4), c.deploy("backend", "api"))
				served := func() string { return c.podName(workloads[4]) }
				bundles := bundleCheck(served, c.setBundle("api", "wrong"))
				r := c.runner(Options{Restarts: policy}, bundles, restartCheck(rotation, workloads...))

				for range 3 {
					ctx, stop := context.WithCancel(t.Context())
					signal := time.AfterFunc(time.Duration(random.IntN(60000))*time.Millisecond, stop)
					options := FixOptions{NoWait: random.IntN(3) == 0}
					c.intercept = unreliable(rand.New(rand.NewPCG(random.Uint64(), 0)))
					report := r.Fix(ctx, options)
					signal.Stop()
					for _, finding := range report.Findings {
						if finding.Status == checks.Fixed && finding.Object.Kind == checks.Deployment {
							assert.Equal(t, c.deployment(finding.Object).Spec.Template.Labels, c.pods[finding.Object].Labels, "%+v", finding)
						}
					}
				}
				c.intercept = nil
				last := r.Fix(t.Context(), FixOptions{})

				assert.Equal(t, ExitHealthy, last.ExitCode(), "%+v", last.Findings)
				assert.Equal(t, map[string]int{"ok/Healthy": 6}, verdicts(r.Check(t.Context())))
				rolls := c.Served("patch", checks.Deployment)
				assert.Len(t, rolls, len(workloads))
				for i, roll := range rolls[min(policy.MaxConcurrent, len(rolls)):] {
					assert.GreaterOrEqual(t, roll.At.Sub(rolls[i].At), c.rolloutTakes, "too many rolled at once")
				}
			})
		})
	}
}
