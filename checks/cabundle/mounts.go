package cabundle

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/driftmend/driftmend/checks"
)

// mounted returns a pod's Secrets or ConfigMaps, those that sound like certificates first.
func mounted(pod *corev1.Pod, kind checks.Kind) []checks.Object {
	var likely, others []checks.Object
	add := func(volume string, of checks.Kind, name string) {
		object := checks.PodObject(pod).Sibling(of, name)
		switch words := volume + " " + name; {
		case of != kind || !isName(name):
		case strings.Contains(words, "tls") || strings.Contains(words, "cert"):
			likely = append(likely, object)
		default:
			others = append(others, object)
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.Secret != nil {
			add(volume.Name, checks.Secret, volume.Secret.SecretName)
		}
		if volume.ConfigMap != nil {
			add(volume.Name, checks.ConfigMap, volume.ConfigMap.Name)
		}
		for _, projection := range cmp.Or(volume.Projected, &corev1.ProjectedVolumeSource{}).Sources {
			if projection.Secret != nil {
				add(volume.Name, checks.Secret, projection.Secret.Name)
			}
			if projection.ConfigMap != nil {
				add(volume.Name, checks.ConfigMap, projection.ConfigMap.Name)
			}
		}
	}
	return slices.Concat(likely, others)
}

// isName is for the names in a pod that Kubernetes does not check.
func isName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
