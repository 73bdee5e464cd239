package apps

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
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

// meaning is a digest that two templates share if they are the same to the Deployment controller,
// for which 1Gi and 1073741824 are one quantity.
func (t Template) meaning() [sha256.Size]byte {
	template := t.decode()
	respellQuantities(reflect.ValueOf(&template.Spec))
	return NewTemplate(*template).digest()
}

func respellQuantities(value reflect.Value) {
	inDecimal := func(q resource.Quantity) resource.Quantity {
		return *resource.NewDecimalQuantity(*q.AsDec(), resource.DecimalSI)
	}
	switch value.Kind() {
	case reflect.Pointer:
		respellQuantities(value.Elem())
	case reflect.Slice:
		for i := range value.Len() {
			respellQuantities(value.Index(i))
		}
	case reflect.Map:
		resources, _ := reflect.TypeAssert[corev1.ResourceList](value)
		for name, quantity := range resources {
			resources[name] = inDecimal(quantity)
		}
	case reflect.Struct:
		if quantity, is := reflect.TypeAssert[*resource.Quantity](value.Addr()); is {
			*quantity = inDecimal(*quantity)
			return
		}
		for i := range value.NumField() {
			if field := value.Field(i); field.CanSet() {
				respellQuantities(field)
			}
		}
	default:
	}
}
