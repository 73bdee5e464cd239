package revision

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/parallel"
)

func TestStalledNamespaceDelaysNoOther(t *testing.T) {
	// The stalled namespace has enough sources to take every shared slot.
	const workloads, otherNamespaces = 3 * parallel.Limit, 2 * parallel.Limit
	for stalled, listsEach := range map[string]bool{
		"get Secret a-slow/": false, "list pods in a-slow": false,
		"list replicasets in a-slow": false, "list deployments in a-slow": true,
	} {
		t.Run(stalled, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, namespaces := &testCluster{}, []string{"a-slow"}
				for i := range workloads {
					// A status that counts no pod makes the check read the ReplicaSets.
					c.optIn("a-slow", fmt.Sprint("app-", i)).Deployment.Status.Replicas = 0
				}
				for i := range otherNamespaces {
					namespaces = append(namespaces, c.optIn(fmt.Sprint("team-", i), "web").Namespace)
				}
				var scope checks.Scope
				if listsEach {
					scope.Namespaces = namespaces
				}
				proceed, results := make(chan struct{}), make(chan checks.Result, len(namespaces))
				c.Before(func(request string) error {
					if strings.HasPrefix(request, stalled) {
						<-proceed
					}
					return nil
				})

				go check{}.Stream(t.Context(), c.env(scope), func(result checks.Result) { results <- result })
				synctest.Wait()

				assert.Len(t, results, otherNamespaces)
				for len(results) > 0 {
					assert.Equal(t, []string{"web ok/Healthy"}, verdictsOf(<-results))
				}
				close(proceed)
				assert.Len(t, (<-results).Findings, workloads)
			})
		})
	}
}

func TestNamespaceComesInOneResultWithItsRecords(t *testing.T) {
	c := &testCluster{}
	web, dropped, gone := c.optIn("shop", "web"), c.optIn("shop", "dropped"), c.optIn("closed", "gone")
	optedOut := c.optIn("shop", "opted-out")
	c.baseline(t.Context())
	changeSecret(web)
	dropped.Deployment.Spec.Template.Spec.Containers[0].EnvFrom = nil
	optedOut.Deployment.Annotations = nil
	gone.Deployment.Namespace = "out-of-scope"
	results := make(chan checks.Result, 10)

	check{}.Stream(t.Context(), c.env(checks.Scope{Namespaces: []string{"shop", "closed"}}), func(result checks.Result) {
		results <- result
	})

	require.Len(t, results, 2)
	shop, closed := <-results, <-results
	if len(shop.Findings) == 0 {
		shop, closed = closed, shop
	}
	assert.Equal(t, checks.Result{Remember: checks.Records{secretOf(gone): nil}}, closed)
	assert.Equal(t, []string{"dropped ok/Healthy", "web drifted/SourceChanged"}, verdictsOf(shop))
	assert.Equal(t, []checks.Object{secretOf(dropped)}, forgotten(shop))
	assert.Len(t, shop.Remember, 2)
	assert.NotNil(t, shop.Remember[secretOf(web)])
}

func TestNothingIsForgottenWhereAListFailed(t *testing.T) {
	c := &testCluster{}
	c.optIn("shop", "web")
	c.baseline(t.Context())
	c.Before(func(request string) error {
		if request == "list deployments" {
			return errors.New("the API server is down")
		}
		return nil
	})

	result := New(Options{}).Observe(t.Context(), c.env(checks.Scope{}))

	assert.Equal(t, []string{" unknown/Unreachable"}, verdictsOf(result))
	assert.Empty(t, forgotten(result))
}

func TestNothingIsForgottenWhileRolloutsMayNotBeListed(t *testing.T) {
	c := &testCluster{}
	web := c.optIn("shop", "web")
	c.baseline(t.Context())
	// For all that this run can tell, a Rollout still uses the Secret.
	c.Delete(web.Deployment)
	c.Before(func(request string) error {
		if request == "list rollouts" {
			return apierrors.NewForbidden(schema.GroupResource{Group: "argoproj.io", Resource: "rollouts"}, "", errors.New("no"))
		}
		return nil
	})

	result := New(Options{}).Observe(t.Context(), c.env(checks.Scope{}))

	assert.Equal(t, []string{" skipped/Forbidden"}, verdictsOf(result))
	assert.Empty(t, forgotten(result))
}

func TestRecordsAreReadBeforeAnySource(t *testing.T) {
	c, reads := &testCluster{}, 0
	c.optIn("shop", "web")
	c.optIn("bank", "web")
	c.onRecords = func() {
		reads++
		assert.Empty(t, c.requestsFor("Secret"))
	}

	New(Options{}).Observe(t.Context(), c.env(checks.Scope{Namespaces: []string{"shop", "bank"}}))

	assert.Equal(t, 2, reads, "once for each namespace")
	assert.Len(t, c.requestsFor("Secret"), 2)
}
