package cabundle

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
)

// mounted returns the Secrets or ConfigMaps in a pod's volumes, those that sound like certificates first.
func mounted(pod *corev1.Pod, kind checks.Kind) []checks.Object {
	var likely, others []checks.Object
	for _, reference := range podinfo.References(&pod.Spec) {
		object := apps.ObjectOf(pod).Sibling(reference.Source.Kind, reference.Source.Name)
		switch words := reference.Volume + " " + object.Name; {
		case reference.Volume == "" || object.Kind != kind || !isName(object.Name):
		case slices.Contains(likely, object) || slices.Contains(others, object):
		case strings.Contains(words, "tls") || strings.Contains(words, "cert"):
			likely = append(likely, object)
		default:
			others = append(others, object)
		}
	}
	return slices.Concat(likely, others)
}

// isName is for the names in a pod that Kubernetes does not check.
func isName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
