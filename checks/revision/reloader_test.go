package revision

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/csi"
)

// readsEverything uses one source in each of the ways that Reloader knows.
func readsEverything() corev1.PodSpec {
	named := func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} }
	return corev1.PodSpec{
		InitContainers: []corev1.Container{{Name: "init", VolumeMounts: []corev1.VolumeMount{{Name: "projected"}}}},
		Containers: []corev1.Container{{
			Name: "app", VolumeMounts: []corev1.VolumeMount{{Name: "files"}},
			Env: []corev1.EnvVar{{
				ValueFrom: &corev1.EnvVarSource{
					SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: named("db-secret"), Key: "k"},
				},
			}},
			EnvFrom: []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: named("matched")}}},
		}},
		Volumes: []corev1.Volume{
			{
				Name:         "files",
				VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: named("files")}},
			},
			{Name: "unmounted", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "unmounted"}}},
			{
				Name: "projected",
				VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
					{Secret: &corev1.SecretProjection{LocalObjectReference: named("tls")}},
					{Secret: &corev1.SecretProjection{LocalObjectReference: named("ignored")}},
				}}},
			},
		},
	}
}

// Each row is a situation of Reloader's own tests and manual, with the sources on whose
// change it restarts the workload. Where driftmend does not, it must say why.
func TestWhatReloaderRestartsIsRestartedOrExplained(t *testing.T) {
	const (
		auto, search, everything = "reloader.stakater.com/auto", "reloader.stakater.com/search", "db-secret files matched tls"
		secrets, configMaps      = "secret.reloader.stakater.com/reload", "configmap.reloader.stakater.com/reload"
		classes                  = "secretproviderclass.reloader.stakater.com/"
	)
	type annotations = map[string]string
	for name, test := range map[string]struct {
		workload, template annotations
		autoAll, selected  bool
		csi                bool
		restarts, says     string
	}{
		"no annotation":                      {},
		"auto":                               {workload: annotations{auto: "true"}, restarts: everything},
		"auto, spelt as Go allows":           {workload: annotations{auto: "1"}, restarts: everything},
		"auto on the template":               {template: annotations{auto: "true"}, restarts: everything},
		"the workload's hide the template's": {workload: annotations{auto: "false"}, template: annotations{auto: "true"}},
		"but only for the kind that they name": {
			workload: annotations{secrets: "tls"}, template: annotations{auto: "true"}, restarts: "files matched tls",
		},
		"auto for Secrets":    {workload: annotations{"secret." + auto: "true"}, restarts: "db-secret tls"},
		"auto for ConfigMaps": {workload: annotations{"configmap." + auto: "true"}, restarts: "files matched"},
		"typed auto beats auto: false": {
			workload: annotations{auto: "false", "secret." + auto: "true"}, restarts: "db-secret tls",
		},
		"names, with spaces": {
			workload: annotations{secrets: " tls , db-secret"}, restarts: "db-secret tls",
		},
		"a name that the pods do not use":      {workload: annotations{configMaps: "elsewhere"}, restarts: "elsewhere"},
		"an unmounted volume, by name":         {workload: annotations{secrets: "unmounted"}, restarts: "unmounted"},
		"a name beats auto: false":             {workload: annotations{auto: "false", secrets: "tls"}, restarts: "tls"},
		"a name loses to the source's ignore":  {workload: annotations{secrets: "ignored"}},
		"a pattern":                            {workload: annotations{secrets: "db-.*"}, restarts: "db-secret"},
		"a pattern that looks like a glob":     {workload: annotations{secrets: "*-secret"}, restarts: "db-secret"},
		"alternatives are anchored at one end": {workload: annotations{secrets: "db|ls"}, restarts: "db-secret tls"},
		"a pattern for sources not in use": {
			workload: annotations{secrets: "other-.*"}, says: "matches no Secret that its pods refer to",
		},
		"a broken pattern spares the rest": {
			workload: annotations{secrets: "[, tls"}, restarts: "tls", says: "is no regular expression",
		},
		"search":                    {workload: annotations{search: "true"}, restarts: "matched"},
		"search must be spelt true": {workload: annotations{search: "1"}},
		"an exclusion": {
			workload: annotations{auto: "true", "secrets.exclude.reloader.stakater.com/reload": "tls, db-secret"},
			restarts: "files matched",
		},
		"an exclusion beats a name": {
			workload: annotations{configMaps: "files", "configmaps.exclude.reloader.stakater.com/reload": "files"},
		},
		"an exclusion on the template is none": {
			template: annotations{auto: "true", "secrets.exclude.reloader.stakater.com/reload": "tls"}, restarts: everything,
		},
		"auto-reload-all":              {autoAll: true, restarts: everything},
		"auto-reload-all, auto: false": {autoAll: true, workload: annotations{auto: "false"}},
		"auto-reload-all, typed auto: false": {
			autoAll: true, workload: annotations{"secret." + auto: "false"}, restarts: "files matched",
		},
		"auto-reload-all, beside a name": {autoAll: true, workload: annotations{secrets: "tls"}, restarts: everything},
		"a selector":                     {selected: true, restarts: everything},
		"a selector, auto: false":        {selected: true, workload: annotations{auto: "false"}},
		"a pause": {
			workload: annotations{auto: "true", reloaderPause: "5m"}, restarts: everything, says: "pause-period",
		},
		"a pause, and nothing to pause for": {workload: annotations{reloaderPause: "5m"}},
		"a CSI volume under a selector": {
			csi: true, selected: true, restarts: everything + " vault",
		},
		"a CSI volume under auto": {
			csi: true, workload: annotations{auto: "true"}, restarts: everything + " vault",
		},
		"a CSI volume under its typed auto": {
			csi: true, workload: annotations{classes + "auto": "true"}, restarts: "vault",
		},
		"a CSI class by name": {workload: annotations{classes + "reload": "vault"}, restarts: "vault"},
		"a CSI class that is excluded": {
			csi: true,
			workload: annotations{
				classes + "auto": "true", "secretproviderclasses.exclude.reloader.stakater.com/reload": "vault",
			},
		},
		"a CSI volume that nothing reloads": {csi: true},
	} {
		t.Run(name, func(t *testing.T) {
			spec := readsEverything()
			if test.csi {
				spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "vault", VolumeSource: corev1.VolumeSource{
					CSI: &corev1.CSIVolumeSource{Driver: csi.Driver, VolumeAttributes: annotations{csi.ClassAttribute: "vault"}},
				}})
				spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: "vault"})
			}
			template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: test.template}, Spec: spec}
			workload := &apps.Workload{
				Object: checks.Object{Kind: checks.Deployment}, Annotations: test.workload, Template: apps.NewTemplate(template),
			}
			options := Options{Reloader: true, ReloaderAutoAll: test.autoAll}
			if test.selected {
				require.NoError(t, options.Selector.UnmarshalText([]byte("!absent")))
			}

			uses, err := options.track(workload, usesInPod("", &spec))

			if err != nil {
				require.ErrorIs(t, err, errNotOptedIn)
			}
			sources := map[checks.Object]*sourceState{}
			for _, u := range uses {
				sources[u.source] = &sourceState{
					reloaderIgnored: u.source.Name == "ignored", reloaderMatched: u.source.Name == "matched",
				}
			}
			var names []string
			for _, d := range dependencies(uses, sources) {
				names = append(names, d.source.Name)
			}
			slices.Sort(names)
			assert.Equal(t, test.restarts, strings.Join(names, " "))
			gaps := strings.Join(reloaderGaps(workload, &spec, options.reloadsAll(workload)), "; ")
			assert.Contains(t, gaps, test.says)
			assert.Equal(t, test.says == "", gaps == "", gaps)
		})
	}
}

func TestRolloutThatReloaderWouldUpdateInSteps(t *testing.T) {
	for name, test := range map[string]struct {
		annotations       map[string]string
		byInit, byEachRun bool
	}{
		"Reloader's default": {map[string]string{reloaderAuto: "true"}, true, false},
		"asked for":          {map[string]string{reloaderAuto: "true", apps.ReloaderStrategy: "rollout"}, true, true},
		"restart":            {map[string]string{reloaderAuto: "true", apps.ReloaderStrategy: "restart"}, false, false},
		"no opt-in":          {map[string]string{apps.ReloaderStrategy: "rollout"}, false, false},
	} {
		rollout := &apps.Workload{Object: checks.Object{Kind: checks.ArgoRollout}, Annotations: test.annotations}
		assert.Equal(t, test.byInit, slices.Equal(ReloaderGaps(rollout), []string{gapNoUpdate}), name)
		gaps := reloaderGaps(rollout, &corev1.PodSpec{}, false)
		assert.Equal(t, test.byEachRun, slices.Equal(gaps, []string{gapNoUpdate}), name)
	}
}
