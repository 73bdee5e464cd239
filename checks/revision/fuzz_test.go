package revision

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
)

// Whatever a team writes, it names only objects of its own namespace, and gets only a short error.
func FuzzAnnotationsStayInTheirNamespace(f *testing.F) {
	for _, seed := range [][2]string{
		{ExtraSourcesAnnotation, "secret/a, configmap/b"},
		{ExtraSourcesAnnotation, "secret/../other/a"},
		{IgnoreSourcesAnnotation, "cm/files\n,"},
		{AfterAnnotation, "deployment/redis"}, {AfterAnnotation, "other/deployment/redis"}, {OptInAnnotation, "maybe"},
		{"secret.reloader.stakater.com/reload", "db-.*, (,tls"}, {"configmaps.exclude.reloader.stakater.com/reload", "files"},
		{"wave.pusher.com/extra-secrets", "other/a,b"},
	} {
		f.Add(seed[0], seed[1])
	}
	spec := readsEverything()

	f.Fuzz(func(t *testing.T, key, value string) {
		workload := &apps.Workload{
			Object:      checks.Object{Kind: checks.Deployment, Namespace: "shop", Name: "web"},
			Annotations: map[string]string{OptInAnnotation: "true", "wave.pusher.com/update-on-config-change": "true"},
			Template:    apps.NewTemplate(corev1.PodTemplateSpec{Spec: spec}),
		}
		workload.Annotations[key] = value

		uses, usesErr := Options{Reloader: true, Wave: true}.track(workload, usesInPod("shop", &spec))
		after, afterErr := predecessors(workload)

		named := after
		for _, u := range uses {
			named = append(named, u.source)
		}
		for _, object := range named {
			require.Equal(t, "shop", object.Namespace)
			require.Regexp(t, `^[a-z0-9][-.a-z0-9]*$`, object.Name, "it becomes a segment of a request's path")
		}
		for _, err := range []error{usesErr, afterErr} {
			if err != nil {
				require.Less(t, len(err.Error()), 16*maxItemLength)
			}
		}
	})
}
