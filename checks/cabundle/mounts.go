package cabundle

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
)

// maxMounted bounds the sources of one pod that are read in search of its certificate.
const maxMounted = 32

// mounted returns the Secrets or ConfigMaps in a pod's volumes, those that sound like certificates first.
func mounted(pod *corev1.Pod, kind checks.Kind) []checks.Object {
	var likely, others []checks.Object
	seen := sets.New[checks.Object]()
	for _, reference := range podinfo.Declared(&pod.Spec) {
		object := apps.ObjectOf(pod).Sibling(reference.Source.Kind, reference.Source.Name)
		switch words := reference.Volume + " " + object.Name; {
		case reference.Volume == "" || object.Kind != kind || !isName(object.Name) || seen.Has(object):
			continue
		case strings.Contains(words, "tls") || strings.Contains(words, "cert"):
			likely = append(likely, object)
		default:
			others = append(others, object)
		}
		seen.Insert(object)
	}
	all := slices.Concat(likely, others)
	return all[:min(len(all), maxMounted)]
}

// isName is for the names in a pod that Kubernetes does not check.
func isName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

// keyItLacks returns a key that a pod reads of a Secret, and that a new Secret with these keys would not have. It
// knows of the items of a volume, and of an argument that names the certificate in another layout.
func keyItLacks(pod *corev1.Pod, secret checks.Object, keys checks.CertificateKeys) string {
	var arguments []string
	for _, container := range pod.Spec.Containers {
		arguments = slices.Concat(arguments, container.Command, container.Args)
	}
	for reference := range podinfo.References(&pod.Spec) {
		if !reference.Is(secret) || reference.Volume == "" {
			continue
		}
		for _, item := range reference.Items {
			if !reference.Optional && !slices.Contains([]string{keys.CA, keys.Cert, keys.Key}, item.Key) {
				return item.Key
			}
		}
		for _, other := range layouts {
			file := path.Join(reference.Mount.MountPath, other.Cert)
			namesIt := func(argument string) bool { return strings.HasSuffix(argument, file) }
			if len(reference.Items) == 0 && other.Cert != keys.Cert && slices.ContainsFunc(arguments, namesIt) {
				return other.Cert
			}
		}
	}
	return ""
}
