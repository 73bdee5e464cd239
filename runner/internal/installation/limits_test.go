package installation

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/inmemory"
)

func TestATeamThatOnlyNamesTheLedgerSetsNoLimits(t *testing.T) {
	cluster := &inmemory.Cluster{}
	for _, namespace := range []string{"platform", "team"} {
		job := &batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: "driftmend", Labels: map[string]string{"app.kubernetes.io/name": "driftmend"},
		}}
		job.Spec.JobTemplate.Spec.Template.Spec.Containers = []corev1.Container{
			{Name: "driftmend", Args: []string{"fix", "--state-namespace=state"}},
		}
		cluster.Add(job)
	}
	cluster.Add(&rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: "state", Name: "driftmend"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: "platform", Name: "driftmend"}},
	})

	limits, err := Limits("state", true)(t.Context(), cluster)

	require.NoError(t, err)
	require.Len(t, limits, 1)
	assert.Contains(t, limits[0].Installation, "platform")
}
