// Package tenants has one team do its worst beside another, under the chart's limit on memory.
package tenants

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/driftmend/driftmend/tests/internal/cluster"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
	"github.com/driftmend/driftmend/tests/internal/tenant"
)

func TestMain(m *testing.M) {
	scenario.Main(m, cluster.Options{Level: cluster.API, NoAudit: true, Programs: []string{scenario.Driftmend}})
}

// asInTheChart has a process end as soon as it takes more memory than the chart's pods may.
func asInTheChart(t *testing.T) scenario.RunOptions {
	text, err := os.ReadFile("../../charts/driftmend/values.yaml")
	require.NoError(t, err)
	var values struct{ Resources corev1.ResourceRequirements }
	require.NoError(t, yaml.Unmarshal(text, &values))
	return scenario.RunOptions{
		MaxMemory: values.Resources.Limits.Memory().Value()}
}

func TestAnotherTeamIsServedBesideEachExcess(t *testing.T) {
	// Much of the time goes by while the team rests, but more at once would swamp the API server.
	running := make(chan struct{}, 2)
	for _, excess := range tenant.Excesses {
		t.Run(excess.Name, func(t *testing.T) {
			t.Parallel()
			running <- struct{}{}
			defer func() { <-running }()
			s := scenario.New(t)
			s.Patience, s.KeepsObjects = 3*time.Minute, true
			team := s.In(s.Namespace + "-noisy")
			noisy := team.Namespace
			config := fmt.Sprintf(`{apiVersion: driftmend.io/v1, kind: Config, audit: false, namespaces: [%s, %s],
revisions: {podSelector: %s}, restarts: {settle: 0s, canary: false}}`, s.Namespace, noisy, tenant.PodSelector)
			quietApp := func(name string) *appsv1.Deployment {
				app := tenant.NewApp(s.Namespace, name, func(d *appsv1.Deployment) {
					delete(d.Annotations, tenant.Paused)
					d.Spec.Template.Spec.Containers[0].EnvFrom[0].SecretRef.Name = name
				})
				require.NoError(t, s.Cluster.Store(t.Context(),
					append(app.Objects(), tenant.NewSecret(s.Namespace, name, 1, "a"))...))
				return app.Deployment
			}
			early, late := quietApp("early"), quietApp("late")
			first := tenant.NewApp(noisy, "first", nil)
			require.NoError(t, s.Cluster.Store(t.Context(),
				append(first.Objects(), tenant.NewSecret(noisy, tenant.Shared, 1, "a"))...))
			isRefused := func(f scenario.Finding) bool { return f.Object.Namespace == noisy && f.Reason == excess.Reason }

			// The excess arrives event by event.
			watcher := s.Watch(asInTheChart(t), config)
			require.NoError(t, s.Cluster.Store(t.Context(), excess.Objects(noisy)...))
			team.UpdateSecret(tenant.Shared, objects.Data{"key-0": "b"})
			s.Eventually("the team is told "+excess.Reason, func() bool {
				findings := watcher.LastReport().Report.Findings
				return slices.ContainsFunc(findings, isRefused) && !slices.ContainsFunc(findings, func(f scenario.Finding) bool {
					return f.Object.Namespace == noisy && f.Status == "ok"
				})
			})
			s.UpdateSecret(early.Name, objects.Data{"key-0": "b"})
			s.Eventually("the other team's workload is patched", func() bool {
				s.Get(early)
				return len(watcher.LastReport().Report.Findings) > 0 && early.Generation == 2
			})
			t.Logf("the watcher's peak: %d MB", watcher.PeakMemory()>>20)
			watcher.Stop()

			// A pass finds it whole.
			s.UpdateSecret(late.Name, objects.Data{"key-0": "b"})
			s.NextSecond()
			fix := s.RunWith(asInTheChart(t), config, "fix", "--no-wait", "--timeout", "2m")
			assert.True(t, slices.ContainsFunc(fix.Report.Findings, isRefused))
			assert.False(t, slices.ContainsFunc(fix.Report.Findings,
				func(f scenario.Finding) bool { return f.Status == "unknown" }))
			s.Get(late)
			assert.EqualValues(t, 2, late.Generation)
		})
	}
}
