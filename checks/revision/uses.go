package revision

import (
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
)

// use is one way in which a workload depends on a source.
type use struct {
	source checks.Object
	// key is checks.WholeSource if every key counts.
	key string
	// container is empty if any container may read the source.
	container string
	// needsSource and needsKey are set if a pod cannot start without them.
	needsSource, needsKey bool
	// refreshed is set for files that the kubelet keeps up to date.
	refreshed bool
	// byReloader is set if only Reloader's annotations opt it in, and bySearch
	// if the source must then carry Reloader's match annotation.
	byReloader, bySearch bool
}

// podUses returns what the containers of a workload's pods read.
func podUses(namespace string, spec *corev1.PodSpec) (uses []use) {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		found := envUses(container)
		for _, mount := range container.VolumeMounts {
			if i := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name }); i >= 0 {
				found = append(found, volumeUses(spec.Volumes[i], mount.SubPath)...)
			}
		}
		for _, u := range found {
			u.source.Namespace, u.container = namespace, container.Name
			if u.source.Name != "" && (u.source.Kind != checks.ConfigMap || !podinfo.IsClusterCA(u.source.Name)) {
				// Nothing limits the length of a subPath or of an item's key. Cut to this, it is still no real key.
				u.key = strings.ToValidUTF8(u.key[:min(len(u.key), validation.DNS1123SubdomainMaxLength+1)], "?")
				uses = append(uses, u)
			}
		}
	}
	return uses
}

func newUse(kind checks.Kind, name, key string, optional *bool) use {
	needed := !ptr.Deref(optional, false)
	return use{source: checks.Object{Kind: kind, Name: name}, key: key, needsSource: needed, needsKey: needed}
}

func envUses(container corev1.Container) (uses []use) {
	for _, env := range container.Env {
		if env.ValueFrom == nil {
			continue
		}
		if ref := env.ValueFrom.SecretKeyRef; ref != nil {
			uses = append(uses, newUse(checks.Secret, ref.Name, ref.Key, ref.Optional))
		}
		if ref := env.ValueFrom.ConfigMapKeyRef; ref != nil {
			uses = append(uses, newUse(checks.ConfigMap, ref.Name, ref.Key, ref.Optional))
		}
	}
	for _, from := range container.EnvFrom {
		if ref := from.SecretRef; ref != nil {
			uses = append(uses, newUse(checks.Secret, ref.Name, checks.WholeSource, ref.Optional))
		}
		if ref := from.ConfigMapRef; ref != nil {
			uses = append(uses, newUse(checks.ConfigMap, ref.Name, checks.WholeSource, ref.Optional))
		}
	}
	return uses
}

func volumeUses(volume corev1.Volume, subPath string) (uses []use) {
	add := func(kind checks.Kind, name string, items []corev1.KeyToPath, optional *bool) {
		uses = append(uses, fileUses(newUse(kind, name, checks.WholeSource, optional), items, path.Clean(subPath))...)
	}
	if s := volume.Secret; s != nil {
		add(checks.Secret, s.SecretName, s.Items, s.Optional)
	}
	if c := volume.ConfigMap; c != nil {
		add(checks.ConfigMap, c.Name, c.Items, c.Optional)
	}
	if volume.Projected == nil {
		return uses
	}
	for _, projection := range volume.Projected.Sources {
		if s := projection.Secret; s != nil {
			add(checks.Secret, s.Name, s.Items, s.Optional)
		}
		if c := projection.ConfigMap; c != nil {
			add(checks.ConfigMap, c.Name, c.Items, c.Optional)
		}
	}
	return uses
}

// fileUses narrows the use of a whole source to the keys that a mount shows.
// subPath is "." for the whole volume.
func fileUses(whole use, items []corev1.KeyToPath, subPath string) (uses []use) {
	whole.refreshed = subPath == "."
	if len(items) == 0 {
		if subPath != "." && !strings.HasPrefix(subPath, "..") {
			// The kubelet mounts an empty directory for a subPath that is no key.
			whole.key, whole.needsKey = subPath, false
		}
		return []use{whole}
	}
	for _, item := range items {
		if file := path.Clean(item.Path); subPath == "." || file == subPath || strings.HasPrefix(file, subPath+"/") {
			whole.key = item.Key
			uses = append(uses, whole)
		}
	}
	return uses
}

var sourceKinds = []checks.Kind{checks.Secret, checks.ConfigMap}

func isName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
