package podinfo

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
)

const (
	// CopySuffix ends the name of a source's last good copy.
	CopySuffix = "-last-good"
	// OnCopyAnnotation is written by the chart's admission policy. It lists the sources in whose
	// place a pod has got the copy, as in "Secret/db,ConfigMap/app".
	OnCopyAnnotation = checks.AnnotationPrefix + "last-good"
)

// OnCopyOf returns the sources in whose place a pod has got the copy.
func OnCopyOf(pod metav1.Object) (sources []checks.Object) {
	// Anyone can write the annotation. The policy itself lists far fewer, one for each redirect.
	const most = 64
	for item := range strings.SplitSeq(pod.GetAnnotations()[OnCopyAnnotation], ",") {
		if kind, name, found := strings.Cut(item, "/"); found && len(sources) < most {
			sources = append(sources, checks.Object{Kind: checks.Kind(kind), Namespace: pod.GetNamespace(), Name: name})
		}
	}
	return sources
}

// UndoRedirects gives a pod's spec the names back that its template has, so that it is not taken for a pod with
// other sources.
func UndoRedirects(pod *corev1.Pod) {
	sources := OnCopyOf(pod)
	if len(sources) == 0 {
		return
	}
	byKind := names(&pod.Spec)
	for _, source := range sources {
		for _, name := range byKind[source.Kind] {
			if *name == source.Name+CopySuffix {
				*name = source.Name
			}
		}
	}
}

// names returns each place where a spec names a Secret or ConfigMap. The chart's policy rewrites the same places.
func names(spec *corev1.PodSpec) map[checks.Kind][]*string {
	var secrets, configMaps []*string
	for container := range containers(spec) {
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
				secrets = append(secrets, &from.SecretKeyRef.Name)
			} else if from != nil && from.ConfigMapKeyRef != nil {
				configMaps = append(configMaps, &from.ConfigMapKeyRef.Name)
			}
		}
		for _, from := range container.EnvFrom {
			if from.SecretRef != nil {
				secrets = append(secrets, &from.SecretRef.Name)
			} else if from.ConfigMapRef != nil {
				configMaps = append(configMaps, &from.ConfigMapRef.Name)
			}
		}
	}
	for _, volume := range spec.Volumes {
		if volume.Secret != nil {
			secrets = append(secrets, &volume.Secret.SecretName)
		} else if volume.ConfigMap != nil {
			configMaps = append(configMaps, &volume.ConfigMap.Name)
		}
		for _, projection := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if projection.Secret != nil {
				secrets = append(secrets, &projection.Secret.Name)
			} else if projection.ConfigMap != nil {
				configMaps = append(configMaps, &projection.ConfigMap.Name)
			}
		}
	}
	return map[checks.Kind][]*string{checks.Secret: secrets, checks.ConfigMap: configMaps}
}
