package apps

import (
	"crypto/sha256"
	"fmt"
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// Template is a workload's pod template. All but its metadata is kept encoded,
// which takes a tenth of the memory.
type Template struct {
	Labels, Annotations map[string]string

	encoded []byte
}

// NewTemplate packs a pod template.
func NewTemplate(template corev1.PodTemplateSpec) Template {
	t := Template{Labels: template.Labels, Annotations: template.Annotations}
	// A ReplicaSet's template is its Deployment's plus the hash label. Leaving that
	// out gives the two the same digest.
	if _, hashed := template.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; hashed {
		template.Labels = maps.Clone(template.Labels)
		delete(template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	}
	var err error
	if t.encoded, err = template.Marshal(); err != nil {
		panic(fmt.Sprintf("a decoded pod template does not encode: %v", err))
	}
	return t
}

// Spec decodes the pod's spec.
func (t Template) Spec() *corev1.PodSpec { return &t.decode().Spec }

func (t Template) decode() *corev1.PodTemplateSpec {
	var template corev1.PodTemplateSpec
	if err := template.Unmarshal(t.encoded); err != nil {
		panic(fmt.Sprintf("an encoded pod template does not decode: %v", err))
	}
	return &template
}

func (t Template) digest() [sha256.Size]byte { return sha256.Sum256(t.encoded) }

// Hash returns a short digest of the template, which changes when the template does.
func (t Template) Hash() string { return fmt.Sprintf("%.8x", t.digest()) }

// means reports whether two templates are the same to the Deployment controller,
// for which 1Gi and 1073741824 are one quantity.
func (t Template) means(other Template) bool {
	return maps.Equal(ownLabels(t.Labels), ownLabels(other.Labels)) &&
		equality.Semantic.DeepEqual(t.decode(), other.decode())
}
