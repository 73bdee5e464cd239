package sidecar

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/tests/inmemory"
)

func TestWhichEntriesStandInForARoll(t *testing.T) {
	web := checks.Object{Kind: checks.Deployment, Namespace: "shop", Name: "web"}
	type site struct {
		Sidecar
		template corev1.PodTemplateSpec
		proxy    *corev1.Container
	}
	expect := func(probe Probe) func(*site) { return func(s *site) { s.Expect = []Probe{probe} } }
	selecting := func(pods, namespaces Selector) func(*site) {
		return func(s *site) { s.Workload, s.Selector, s.NamespaceSelector = conf.WorkloadRef{}, pods, namespaces }
	}
	named := corev1.LocalObjectReference{Name: settings.Name}
	for name, c := range map[string]struct {
		change func(*site)
		keys   string
	}{
		"a probe of the process, and a reload": {func(*site) {}, "k"},
		"a certificate":                        {expect(Probe{TLS: &Handshake{}, ServesKey: "k"}), "k"},
		"a log line since the change":          {expect(Probe{Log: &Log{}, Matches: &Pattern{}}), apps.WholeSource},
		"a copy that the process wrote":        {expect(Probe{File: "/loaded/k", EqualsKey: "k"}), "k"},
		"an injected container":                {func(s *site) { s.proxy.Name = "app" }, "k"},
		"one key is only seen in the mount": {func(s *site) {
			s.Expect = append(s.Expect, Probe{File: "/config/mounted", EqualsKey: "mounted"},
				Probe{HTTP: &Request{}, ContainsKey: "loaded"})
		}, "k loaded"},
		"a selector": {selecting("app=web", "mesh"), "k"},

		"another selector":   {selecting("app=db", ""), ""},
		"other namespaces":   {selecting("app=web", "!mesh"), ""},
		"another workload":   {func(s *site) { s.Workload.Name = "db" }, ""},
		"no source":          {func(s *site) { s.Source = nil }, ""},
		"only a restart":     {func(s *site) { s.Repair = []Step{{Restart: &Replacement{}}} }, ""},
		"no probe":           {func(s *site) { s.Expect = nil }, ""},
		"a health check":     {expect(Probe{HTTP: &Request{}}), ""},
		"a log of no errors": {expect(Probe{Log: &Log{}, Lacks: &Pattern{}}), ""},
		"the mounted source": {expect(Probe{File: "/config/k", EqualsKey: "k"}), ""},
		"a subPath":          {func(s *site) { s.proxy.VolumeMounts[0].SubPath = "k" }, ""},
		"ignored pods": {
			func(s *site) { s.template.Annotations = map[string]string{checks.IgnoreAnnotation: "true"} }, "",
		},
		"a file of an injected container": {func(s *site) {
			s.proxy.Name, s.Expect = "app", []Probe{{File: "/mesh/k", EqualsKey: "k"}}
		}, ""},
		"all keys as variables": {func(s *site) {
			s.proxy.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: named}}}
		}, ""},
		"one key as a variable": {func(s *site) {
			s.proxy.Env = []corev1.EnvVar{
				{Name: "PLAIN"},
				{ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: named}}},
			}
		}, ""},
	} {
		s := &site{
			Sidecar: Sidecar{
				Workload: conf.WorkloadRef(web), Container: "proxy", Source: new(conf.SourceRef(settings)),
				Expect: []Probe{{HTTP: &Request{}, SHA256OfKey: "k"}}, Repair: []Step{{Exec: []string{"reload"}}},
			},
			template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "web"}},
				Spec: corev1.PodSpec{
					Containers: []corev1.Container{
						{Name: "proxy", VolumeMounts: []corev1.VolumeMount{{Name: "config", MountPath: "/config"}}},
					},
					Volumes: []corev1.Volume{{
						Name: "config", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: settings.Name}},
					}},
				},
			},
		}
		s.proxy = &s.template.Spec.Containers[0]
		c.change(s)
		cluster := &inmemory.Cluster{}
		cluster.Add(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop", Labels: map[string]string{"mesh": "on"}}})

		workload := &apps.Workload{Object: web, Template: apps.NewTemplate(s.template)}
		got, err := Entries{s.Sidecar}.ReloadedInPlace(t.Context(), checks.Env{Cluster: cluster}, workload)

		require.NoError(t, err, name)
		want := map[checks.Object][]apps.Reload{}
		if c.keys != "" {
			want[settings] = []apps.Reload{{Container: "proxy", Keys: strings.Fields(c.keys)}}
		}
		assert.Equal(t, want, got, name)
	}
}

func TestWarnings(t *testing.T) {
	ref, image := new(conf.SourceRef(settings)), &struct{}{}
	warnings := Entries{
		{},
		{Source: ref},
		{Source: ref, Expect: []Probe{{Image: image, Matches: &Pattern{}}}},
		{Source: ref, Expect: []Probe{{Image: image, EqualsKey: "image"}}},
		{Source: ref, Expect: []Probe{{Log: &Log{}}}},
	}.Warnings()

	require.Len(t, warnings, 2)
	assert.Contains(t, warnings[0], "sidecars[1] has a source and no probe")
	assert.Contains(t, warnings[1], "sidecars[2] has a source and no probe")
}
