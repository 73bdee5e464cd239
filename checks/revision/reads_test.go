package revision

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/tests/inmemory"
)

func TestStaleWorkloadsShareOneListOfHistoryThatIsKept(t *testing.T) {
	c := &testCluster{}
	a, b := c.optIn("shop", "a"), c.optIn("shop", "b")
	c.optIn("shop", "fresh")
	c.baseline(t.Context())
	changeSecret(a)
	changeSecret(b)
	env := c.env(checks.Scope{})

	result := New(Options{}).Observe(t.Context(), env)

	assert.Equal(t, []string{"a drifted/SourceChanged", "b drifted/SourceChanged", "fresh ok/Healthy"}, verdictsOf(result))
	assert.Equal(t, []string{"list replicasets in shop app in (a,b)"}, c.requestsFor("replicasets"))
	rollout, err := apps.In(env).RolloutOf(t.Context(), a.Object)
	require.NoError(t, err)
	assert.Len(t, rollout.Current, 1)
	assert.Empty(t, c.Requests())
}

func TestFocusReadsOnlyWhatItsWorkloadsNeed(t *testing.T) {
	c := &testCluster{}
	web := c.optIn("shop", "web")
	c.optIn("shop", "other")
	c.optIn("bank", "web")
	c.baseline(t.Context())
	env := c.env(checks.Scope{Focus: map[checks.Object]bool{web.Object: true}})

	result := New(Options{}).Observe(t.Context(), env)

	assert.Equal(t, []string{"web ok/Healthy"}, verdictsOf(result))
	assert.Empty(t, forgotten(result))
	assert.ElementsMatch(t,
		[]string{"get Deployment shop/web", "get Namespace shop", "get Secret shop/web", "list pods in shop app=web"},
		c.Requests())
	_, err := apps.In(env).RolloutOf(t.Context(), web.Object)
	require.NoError(t, err)
	assert.Equal(t, []string{"list replicasets in shop app=web"}, c.Requests())
}

func TestPodsThatOnlySeemToBeItsOwnDoNotDecideAVerdict(t *testing.T) {
	selectAll := func(app inmemory.App) {
		app.Deployment.Spec.Selector = &metav1.LabelSelector{
			MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: metav1.LabelSelectorOpExists}},
		}
	}
	for name, test := range map[string]struct {
		change func(web inmemory.App)
		want   string
	}{
		"only another Deployment's pod is older than the change": {func(web inmemory.App) {
			selectAll(web)
			changeSecret(web)
			web.Pod.Labels[LabelKey(secretOf(web))] = web.Secret.ResourceVersion
		}, "web ok/Healthy"},
		"only another Deployment's pod is left": {func(web inmemory.App) {
			selectAll(web)
			web.Pod.DeletionTimestamp = new(metav1.Now())
		}, "web skipped/NoPods"},
		"the pod is that of a deleted Deployment of the same name": {func(web inmemory.App) {
			web.Deployment.UID, web.Deployment.Status.Replicas = "recreated", 0
		}, "web skipped/NoPods"},
		"its ReplicaSet was adopted under another name": {func(web inmemory.App) {
			web.ReplicaSet.Name, web.Pod.OwnerReferences[0].Name = "adopted", "adopted"
		}, "web ok/Healthy"},
	} {
		t.Run(name, func(t *testing.T) {
			c := &testCluster{}
			web := c.optIn("shop", "web")
			c.AddApp("shop", "other")
			c.baseline(t.Context())
			test.change(web)

			assert.Equal(t, []string{test.want}, verdictsOf(New(Options{}).Observe(t.Context(), c.env(checks.Scope{}))))
		})
	}
}
