package installation

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks"
)

func installed(args []string, env ...corev1.EnvVar) Installation {
	return Installation{
		Object:    checks.Object{Kind: checks.CronJob, Namespace: "home", Name: "driftmend"},
		container: corev1.Container{Args: args, Env: env},
	}
}

func set(name, value string) corev1.EnvVar { return corev1.EnvVar{Name: name, Value: value} }

func fromSecret(name string) corev1.EnvVar {
	source := corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{Key: "key"}}
	return corev1.EnvVar{Name: name, ValueFrom: &source}
}

func TestStateNamespaceIsWhatThePodWouldUse(t *testing.T) {
	variable := set("DRIFTMEND_STATE_NAMESPACE", "variable")
	for want, i := range map[string]Installation{
		"home":     installed([]string{"fix"}, fromSecret("SLACK_URL")),
		"inline":   installed([]string{"fix", "--state-namespace=inline"}, variable),
		"apart":    installed([]string{"-state-namespace", "apart", "fix"}),
		"variable": installed([]string{"fix"}, set("DRIFTMEND_STATE_NAMESPACE", "overridden"), variable),
	} {
		got, err := i.StateNamespace()
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := installed([]string{"--state-namespace=$(OWN)-state"}, set("OWN", "home")).StateNamespace()
	assert.ErrorContains(t, err, "refers to $(OWN)")
}

func TestClusterNameIsTakenWhole(t *testing.T) {
	east := set("DRIFTMEND_CLUSTER_NAME", "east, row 2")
	assert.Equal(t, "east, row 2", installed(nil, east).ClusterName())
	assert.Equal(t, "west", installed([]string{"--cluster-name", "west"}, east).ClusterName())
	assert.Empty(t, installed(nil).ClusterName())
	assert.Empty(t, installed([]string{"--cluster-name=in-$(SITE)"}, fromSecret("SITE")).ClusterName())
}

func TestDollarsAreReadAsTheChartWritesThem(t *testing.T) {
	container := corev1.Container{Env: []corev1.EnvVar{set("B", "b")}}
	for text, want := range map[string]string{
		"$$(B) costs $$$$5": "$(B) costs $$5",
		"$(date) $B $( $":   "$(date) $B $( $",
	} {
		got, err := literal(container, text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := literal(container, "$$$(B)")
	assert.ErrorContains(t, err, "refers to $(B)")
}

func TestSettingsTakeInPresetsAndScope(t *testing.T) {
	settings, err := installed([]string{"fix", "--preset", "kapp-controller", "-n", "a", "--namespace=b,c"},
		set("DRIFTMEND_CONFIG_YAML", "restarts: {maxPerRun: 7}"),
		set("DRIFTMEND_ONLY", "sidecar, revision"),
	).Settings()
	require.NoError(t, err)
	assert.Equal(t, 7, settings.Config.Restarts.MaxPerRun)
	assert.NotEmpty(t, settings.Config.Sidecars)
	assert.Equal(t, []string{"a", "b", "c"}, settings.Namespaces)
	assert.Equal(t, []string{"sidecar", "revision"}, settings.Only)
}

// The defaults reach further than most configs, so they must never stand in for one.
func TestConfigThatCannotBeReadIsAnError(t *testing.T) {
	fromMap := installed(nil)
	fromMap.container.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{}}}
	for want, i := range map[string]Installation{
		"the file /etc/a.yaml":            installed([]string{"--config", "/etc/a.yaml"}),
		"the file /etc/b.yaml":            installed(nil, set("DRIFTMEND_CONFIG", "/etc/b.yaml")),
		"DRIFTMEND_CONFIG_YAML comes":     installed(nil, fromSecret("DRIFTMEND_CONFIG_YAML")),
		"refers to $(SITE)":               installed(nil, set("SITE", "a"), set("DRIFTMEND_CONFIG_YAML", "$(SITE)")),
		"may come from envFrom":           fromMap,
		`unknown preset "from-a-future"`:  installed([]string{"--preset=from-a-future"}),
		`unknown check "from-the-future"`: installed([]string{"--only=from-the-future"}),
		"its config: line 1":              installed(nil, set("DRIFTMEND_CONFIG_YAML", "audit: perhaps")),
	} {
		_, err := i.Settings()
		assert.ErrorContains(t, err, want)
	}
}
