package podinfo

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/csi"
)

// IsClusterCA reports whether a source is a ConfigMap that Kubernetes or OpenShift mounts in every pod.
// Clients reload it without a restart.
func IsClusterCA(source checks.Object) bool {
	return source.Kind == checks.ConfigMap &&
		(source.Name == "kube-root-ca.crt" || source.Name == "openshift-service-ca.crt")
}

// A Reference is one place where the spec of a pod names a source.
type Reference struct {
	// Source has no namespace.
	Source   checks.Object
	Optional bool
	// Container and Mount are empty for a volume that Declared returns.
	Container string
	// Key is set for a variable that takes one key.
	Key string
	// Volume is empty for variables. Items are the keys that it shows, or empty for all.
	Volume string
	Items  []corev1.KeyToPath
	Mount  corev1.VolumeMount
}

// Is reports whether the reference is to source, which is taken to be in the pod's namespace.
func (r Reference) Is(source checks.Object) bool {
	return r.Source.Kind == source.Kind && r.Source.Name == source.Name
}

// Refreshed reports whether the kubelet brings a change to a running container. It does not for a
// variable, or through a subPath.
func (r Reference) Refreshed() bool {
	return r.Volume != "" && r.Mount.SubPath+r.Mount.SubPathExpr == ""
}

// References yields what each container reads: its variables, and a volume's sources once for each mount. That
// can be the square of the spec's size, so a caller that keeps them must count them.
func References(spec *corev1.PodSpec) iter.Seq[Reference] {
	return func(yield func(Reference) bool) {
		inVolume := make(map[string][]Reference, len(spec.Volumes))
		for i := range spec.Volumes {
			inVolume[spec.Volumes[i].Name] = appendVolume(nil, &spec.Volumes[i])
		}
		for container := range containers(spec) {
			for _, reference := range appendVariables(nil, container) {
				if !yield(reference) {
					return
				}
			}
			for _, mount := range container.VolumeMounts {
				for _, reference := range inVolume[mount.Name] {
					reference.Container, reference.Mount = container.Name, mount
					if !yield(reference) {
						return
					}
				}
			}
		}
	}
}

// Declared returns the references of the variables, and those of each volume once, with no container or mount.
func Declared(spec *corev1.PodSpec) (all []Reference) {
	for container := range containers(spec) {
		all = appendVariables(all, container)
	}
	for i := range spec.Volumes {
		all = appendVolume(all, &spec.Volumes[i])
	}
	return all
}

func containers(spec *corev1.PodSpec) iter.Seq[*corev1.Container] {
	return func(yield func(*corev1.Container) bool) {
		for _, list := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
			for i := range list {
				if !yield(&list[i]) {
					return
				}
			}
		}
	}
}

func appendVariables(all []Reference, container *corev1.Container) []Reference {
	add := func(kind checks.Kind, name, key string, optional *bool) {
		source := checks.Object{Kind: kind, Name: name}
		all = append(all, Reference{
			Source: source, Optional: ptr.Deref(optional, false), Container: container.Name, Key: key,
		})
	}
	for _, variable := range container.Env {
		from := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
		if ref := from.SecretKeyRef; ref != nil {
			add(checks.Secret, ref.Name, ref.Key, ref.Optional)
		}
		if ref := from.ConfigMapKeyRef; ref != nil {
			add(checks.ConfigMap, ref.Name, ref.Key, ref.Optional)
		}
	}
	for _, from := range container.EnvFrom {
		if ref := from.SecretRef; ref != nil {
			add(checks.Secret, ref.Name, "", ref.Optional)
		}
		if ref := from.ConfigMapRef; ref != nil {
			add(checks.ConfigMap, ref.Name, "", ref.Optional)
		}
	}
	return all
}

func appendVolume(all []Reference, volume *corev1.Volume) []Reference {
	add := func(kind checks.Kind, name string, items []corev1.KeyToPath, optional *bool) {
		all = append(all, Reference{
			Source: checks.Object{Kind: kind, Name: name}, Optional: ptr.Deref(optional, false),
			Volume: volume.Name, Items: items,
		})
	}
	if ref := volume.Secret; ref != nil {
		add(checks.Secret, ref.SecretName, ref.Items, ref.Optional)
	}
	if ref := volume.ConfigMap; ref != nil {
		add(checks.ConfigMap, ref.Name, ref.Items, ref.Optional)
	}
	if ref := volume.CSI; ref != nil && ref.Driver == csi.Driver {
		add(checks.ProviderClass, ref.VolumeAttributes[csi.ClassAttribute], nil, nil)
	}
	for _, projection := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
		if ref := projection.Secret; ref != nil {
			add(checks.Secret, ref.Name, ref.Items, ref.Optional)
		}
		if ref := projection.ConfigMap; ref != nil {
			add(checks.ConfigMap, ref.Name, ref.Items, ref.Optional)
		}
	}
	return all
}

// Sources returns the sources that a spec refers to, but for the cluster's CAs. They are
// sorted, and have no namespace.
func Sources(spec *corev1.PodSpec) (sources []checks.Object) {
	for _, reference := range Declared(spec) {
		if !IsClusterCA(reference.Source) {
			sources = append(sources, reference.Source)
		}
	}
	slices.SortFunc(sources, checks.Object.Compare)
	return slices.Clip(slices.Compact(sources))
}
