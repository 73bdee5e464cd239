package podinfo

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// IsClusterCA reports whether a ConfigMap is one that Kubernetes or OpenShift mounts in every pod. Clients reload it without a restart.
func IsClusterCA(configMap string) bool {
	return configMap == "kube-root-ca.crt" || configMap == "openshift-service-ca.crt"
}

// Source names a ConfigMap or a Secret.
type Source struct {
	Name     string
	IsSecret bool
}

// Sources returns those that a spec's volumes and variables refer to, but for the cluster's CAs.
func Sources(spec *corev1.PodSpec) (all []Source) {
	add := func(name string, isSecret bool) {
		if source := (Source{name, isSecret}); (isSecret || !IsClusterCA(name)) && !slices.Contains(all, source) {
			all = append(all, source)
		}
	}
	for _, volume := range spec.Volumes {
		switch {
		case volume.Secret != nil:
			add(volume.Secret.SecretName, true)
		case volume.ConfigMap != nil:
			add(volume.ConfigMap.Name, false)
		case volume.Projected != nil:
			for _, projection := range volume.Projected.Sources {
				if projection.Secret != nil {
					add(projection.Secret.Name, true)
				} else if projection.ConfigMap != nil {
					add(projection.ConfigMap.Name, false)
				}
			}
		}
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			for _, from := range containers[i].EnvFrom {
				if from.SecretRef != nil {
					add(from.SecretRef.Name, true)
				} else if from.ConfigMapRef != nil {
					add(from.ConfigMapRef.Name, false)
				}
			}
			for _, env := range containers[i].Env {
				if from := env.ValueFrom; from != nil && from.SecretKeyRef != nil {
					add(from.SecretKeyRef.Name, true)
				} else if from != nil && from.ConfigMapKeyRef != nil {
					add(from.ConfigMapKeyRef.Name, false)
				}
			}
		}
	}
	return all
}
