package deploy

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/driftmend/driftmend/tests/internal/tools"
)

func TestAlerts(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const usual = "metrics: {prometheusRule: {enabled: true, runbookURL: https://example.com/runbook}}"
	for tests, values := range map[string]string{
		"alerts.yaml":          usual,
		"alerts-faults.yaml":   usual,
		"alerts-selected.yaml": `metrics: {prometheusRule: {enabled: true, selector: 'cluster="east"'}}`,
		"alerts-named.yaml":    "{clusterName: east, metrics: {prometheusRule: {enabled: true, clusterLabel: site}}}",
	} {
		rendered := s.parse(s.must(s.Command(s.Tool(tools.Helm4), "template", "driftmend", chart, "--namespace=driftmend",
			"--show-only=templates/prometheusrule.yaml", "--values", s.file("values.yaml", values))))
		rules, err := yaml.Marshal(rendered[0].Object["spec"])
		require.NoError(t, err)
		dir := filepath.Dir(s.file("rules.yaml", string(rules)))
		require.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))

		promtool := s.Command(s.Tool(tools.Promtool), "test", "rules", tests)
		promtool.Dir = dir
		s.must(promtool)
	}
}
