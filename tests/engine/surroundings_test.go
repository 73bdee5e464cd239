package engine

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

func TestARunWhoseOutputIsClosedFinishes(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	shop := staleFleet(s, 1)[0]
	webhook, entry := brokenWebhook(s, "policy")
	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	require.NoError(t, reader.Close())
	metrics := filepath.Join(t.TempDir(), "driftmend.prom")

	// Exit 3 says that the report could not be printed.
	s.RunWith(scenario.RunOptions{Output: writer}, s.Config("caBundles: [%s]\n%s", entry, noPauses),
		"fix", "--metrics-file", metrics).Exits(3)

	require.NoError(t, writer.Close())
	assert.NotEmpty(t, s.CABundle(webhook))
	assert.Equal(t, 2, s.ReplicaSets(shop))
	written, err := os.ReadFile(metrics)
	require.NoError(t, err)
	assert.Contains(t, string(written), `driftmend_last_repair_timestamp_seconds{check="revision"`)
}

func TestALedgerThatCannotBeCreatedNamesTheCause(t *testing.T) {
	t.Parallel()
	for cause, obstruct := range map[string]func(*testing.T, *scenario.Scenario){
		"a ResourceQuota": func(t *testing.T, s *scenario.Scenario) {
			none := corev1.ResourceList{corev1.ResourceSecrets: resource.MustParse("0")}
			quotas := s.Cluster.Kube.CoreV1().ResourceQuotas(s.StateNamespace)
			quota, err := quotas.Create(t.Context(), &corev1.ResourceQuota{
				ObjectMeta: metav1.ObjectMeta{Name: "none"}, Spec: corev1.ResourceQuotaSpec{Hard: none},
			}, metav1.CreateOptions{})
			require.NoError(t, err)
			quota.ResourceVersion, quota.Status = "", corev1.ResourceQuotaStatus{Hard: none, Used: none}
			_, err = quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})
			require.NoError(t, err)
		},
		"is being deleted": func(t *testing.T, s *scenario.Scenario) {
			held := objects.ConfigMap("held", nil)
			held.Finalizers = []string{"example.com/held"}
			_, err := s.Cluster.Kube.CoreV1().ConfigMaps(s.StateNamespace).Create(t.Context(), held, metav1.CreateOptions{})
			require.NoError(t, err)
			namespaces := s.Cluster.Kube.CoreV1().Namespaces()
			require.NoError(t, namespaces.Delete(t.Context(), s.StateNamespace, metav1.DeleteOptions{}))
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			s := scenario.New(t)
			s.Secret("db", objects.Data{"password": "old"})
			shop := s.Deploy("shop", objects.Hollow(), objects.EnvFromSecret("db"), optIn)
			obstruct(t, s)
			s.Eventually("Secrets are refused", func() bool {
				_, err := s.Cluster.Kube.CoreV1().Secrets(s.StateNamespace).
					Create(t.Context(), objects.Secret("probe", nil), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
				return err != nil
			})

			fix := s.Run(s.Config("audit: false"), "fix").Exits(3)

			assert.Contains(t, fix.Expect("revision", shop, "unknown/LedgerUnavailable").Hint, cause)
		})
	}
}
