package runner

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
)

// A failed search leaves no finding about what it would have found, so nothing but a pass can make up for it.
func TestASearchThatFailedIsMadeAgainBeforeItsFindingGoes(t *testing.T) {
	inFakeTime(t, func(t *testing.T, c *fakeCluster) {
		c.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "apps", Labels: map[string]string{"team": "a"}}})
		var failed atomic.Bool
		c.intercept = func(r request, serve func() error) error {
			if r.Verb == "list" && r.Object.Kind == checks.Namespace && !failed.Swap(true) {
				return io.EOF
			}
			return serve()
		}

		report := c.runner(Options{Scope: checks.Scope{Selector: "team"}}, searching{}).Check(t.Context())

		assert.Equal(t, map[string]int{"drifted/Stale": 1}, verdicts(report))
	})
}

// searching takes some seconds over a pass, and finds one stale workload if its namespace is in scope.
type searching struct{}

func (searching) Name() string                    { return "searching" }
func (searching) Needs(checks.Scope) checks.Needs { return checks.Needs{} }

func (searching) Observe(_ context.Context, env checks.Env) (result checks.Result) {
	<-time.After(5 * time.Second)
	web := checks.Object{Kind: checks.Deployment, Namespace: "apps", Name: "web"}
	if env.Scope.Searches(web.Namespace) && env.Scope.Wants(web) {
		result.Findings = []checks.Finding{checks.Finding{Object: web}.With(checks.Drifted, "Stale", "it is stale")}
	}
	return result
}
