package revision

import (
	"encoding/json"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/workloadkind"
	"github.com/driftmend/driftmend/tests/inmemory"
)

// lend adds Deployment shop/web, which has opted in and has no pods, and Rollout canary, whose workloadRef names it.
func (c *testCluster) lend(t *testing.T) inmemory.App {
	web, rollout := c.optIn("shop", "web"), &workloadkind.Rollout{}
	web.Pod.Labels = nil
	manifest := `{"metadata": {"namespace": "shop", "name": "canary"}, ` +
		`"spec": {"workloadRef": {"kind": "Deployment", "name": "web"}}}`
	require.NoError(t, json.Unmarshal([]byte(manifest), rollout))
	c.Add(rollout)
	return web
}

func (c *testCluster) fail(request string) {
	c.Before(func(sent string) error {
		if sent == request {
			return &checks.RequestError{Err: errors.New("down")}
		}
		return nil
	})
}

func TestBorrowedTemplateWithNoPodsIsNeverLabelled(t *testing.T) {
	for name, test := range map[string]struct {
		focused     bool
		fails, want string
	}{
		"a whole pass":                  {want: "web skipped/NoPods"},
		"a look at the Deployment":      {focused: true, want: "web skipped/NoPods"},
		"its Rollout cannot be listed":  {focused: true, fails: "list rollouts in shop", want: "web unknown/Unreachable"},
		"the cluster's list has failed": {fails: "list rollouts", want: "web skipped/NoPods"},
	} {
		t.Run(name, func(t *testing.T) {
			c := &testCluster{}
			web, scope := c.lend(t), checks.Scope{}
			if test.focused {
				scope.Focus = map[checks.Object]bool{web.Object: true}
			}
			c.fail(test.fails)

			result := New(Options{Track: TrackResourceVersion}).Observe(t.Context(), c.env(scope))
			assert.Contains(t, verdictsOf(result), test.want)
		})
	}
}

func TestRollOfABorrowedTemplateSaysWhatElseItStarts(t *testing.T) {
	c := &testCluster{}
	web := c.lend(t)
	web.Pod.Labels = web.ReplicaSet.Labels
	c.baseline(t.Context())
	changeSecret(web)

	findings := New(Options{}).Observe(t.Context(), c.env(checks.Scope{})).Findings

	i := slices.IndexFunc(findings, func(f checks.Finding) bool { return f.Object == web.Object })
	assert.Contains(t, findings[i].Message, "also starts an update of that Rollout")
}

func TestRolloutWhoseOptInCannotBeRead(t *testing.T) {
	c := &testCluster{}
	c.lend(t)
	c.fail("get Deployment shop/web")

	verdicts := verdictsOf(New(Options{Track: TrackResourceVersion}).Observe(t.Context(), c.env(checks.Scope{})))

	assert.Equal(t, []string{"canary unknown/Unreachable", "web skipped/NoPods"}, verdicts)
}
