package docs

import (
	"encoding/json"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/driftmend/driftmend/tests/internal/tools"
)

var configKey = regexp.MustCompile(
	`(?m)^(apiVersion: driftmend|(namespaces|audit|presets|caBundles|apis|sidecars|revisions|restarts|compat):)`)

// Every YAML block of the manual is a config, or values for the chart, or those of a chart that depends on it.
func TestEveryConfigAndAllValuesAreAccepted(t *testing.T) {
	t.Parallel()
	p, helm := build(t), find(t, tools.Helm4)
	complaint := func(block string) string {
		if configKey.MatchString(block) {
			return p.complaint(t, block, "validate", "--config", "-")
		}
		var parent struct{ Driftmend json.RawMessage }
		require.NoError(t, yaml.Unmarshal([]byte(block), &parent), block)
		if parent.Driftmend != nil {
			block = string(parent.Driftmend)
		}
		render := exec.CommandContext(t.Context(), helm, "template", root+"/charts/driftmend", "--values", "-")
		render.Stdin = strings.NewReader(block)
		if output, err := render.CombinedOutput(); err != nil {
			return err.Error() + ": " + string(output)
		}
		var values struct{ Config *json.RawMessage }
		require.NoError(t, yaml.Unmarshal([]byte(block), &values), block)
		if values.Config == nil {
			return ""
		}
		text := strings.ReplaceAll(string(*values.Config), "{{ .Release.Namespace }}", "shop")
		return p.complaint(t, text, "validate", "--config", "-")
	}
	for _, wrong := range []string{"restarts: {typo: 1}", "typo: 1", "driftmend: {mode: typo}"} {
		require.NotEmpty(t, complaint(wrong), wrong)
	}

	checked := 0
	for path, page := range pages(t) {
		for _, block := range blocks(page, "yaml") {
			checked++
			assert.Empty(t, complaint(block), "%s:\n%s", path, block)
		}
	}
	assert.Positive(t, checked)
}
