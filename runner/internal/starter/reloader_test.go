package starter

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

func running(container corev1.Container) *apps.Workload {
	return &apps.Workload{
		Object:   checks.Object{Kind: checks.Deployment, Namespace: "tools", Name: "reloader"},
		Template: apps.NewTemplate(corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{container}}}),
	}
}

func TestEachOfReloadersFlagsIsCarriedOverOrNamed(t *testing.T) {
	ownNamespace := []corev1.EnvVar{{Name: "KUBERNETES_NAMESPACE", ValueFrom: &corev1.EnvVarSource{}}}
	for _, test := range []struct {
		args  string
		env   []corev1.EnvVar
		want  RunningReloader
		named string
	}{
		{args: "--log-level=info --reload-strategy annotations --enable-ha"},
		{args: "--auto-reload-all", want: RunningReloader{AutoAll: true}},
		{args: "--auto-reload-all=True", want: RunningReloader{AutoAll: true}},
		{env: []corev1.EnvVar{{Name: "ALERT_ON_RELOAD"}}, named: "ALERT_ON_RELOAD"},
		{args: "--auto-reload-all=false --reload-on-delete=false"},
		{args: "--namespaces-to-ignore=a,b --namespaces-to-ignore c",
			want: RunningReloader{Exclude: []string{"a", "b", "c"}}},
		{args: "--namespace-selector=team:*,env:prod", want: RunningReloader{Selector: "team,env=prod"}},
		{args: "--namespaces=a,b --namespaces-to-ignore=a", want: RunningReloader{Namespaces: []string{"a", "b"}}},
		{env: ownNamespace, want: RunningReloader{Namespaces: []string{"tools"}}},
		{args: "--namespaces-to-ignore=$(IGNORED)", named: "--namespaces-to-ignore"},
		{args: "--resources-to-ignore=secrets", named: "--resources-to-ignore"},
		{args: "--auto-annotation=example.com/auto", named: "--auto-annotation"},
		{args: "--webhook-url=https://example.com/token", named: "--webhook-url"},
		{args: "--invented-later", named: "--invented-later"},
	} {
		workload := running(corev1.Container{Image: "example.com/reloader:v1", Args: strings.Fields(test.args),
			Env: test.env})

		got, is := asReloader(workload)

		require.True(t, is)
		gaps := strings.Join(got.gaps, "\n")
		named, _, _ := strings.Cut(gaps, ":")
		assert.Equal(t, test.named, named, test.args)
		assert.NotContains(t, gaps, "token", "a value may be secret")
		got.gaps, test.want.Object = nil, workload.Object
		assert.Equal(t, test.want, got, test.args)
	}
}

func TestReloaderIsKnownByItsImage(t *testing.T) {
	for image, want := range map[string]bool{
		"reloader": true, "mirror.example.com:5000/stakater/reloader:v1": true, "example.com/reloader@sha256:00": true,
		"example.com/prometheus-config-reloader:v1": false, "example.com/reloader/other": false,
	} {
		_, is := asReloader(running(corev1.Container{Image: image}))
		assert.Equal(t, want, is, image)
	}
}
