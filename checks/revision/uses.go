package revision

import (
	"cmp"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
)

// use is one way in which a workload depends on a source.
type use struct {
	source checks.Object
	// key is apps.WholeSource if every key counts.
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

// podUses returns what the containers of a workload's pods read, or errTooManyUses.
func podUses(namespace string, spec *corev1.PodSpec) (uses []use, err error) {
	compared := 0
	for reference := range podinfo.References(spec) {
		if compared += mountCost(reference); compared > maxMountedItems {
			return nil, errTooManyUses
		}
		if uses = appendUses(uses, namespace, reference); len(uses) > maxUses {
			return nil, errTooManyUses
		}
	}
	return uses, nil
}

// mountCost counts the items that are compared with a mount's subPath. A long path counts as several.
func mountCost(reference podinfo.Reference) int {
	const longPath = 256
	each := 1 + len(reference.Mount.SubPath)/longPath
	cost := each
	for _, item := range reference.Items {
		cost += each + len(item.Path)/longPath
	}
	return cost
}

// declaredUses is podUses with no regard to mounts, so it may name more keys. Its cost is linear.
func declaredUses(namespace string, spec *corev1.PodSpec) (uses []use) {
	for _, reference := range podinfo.Declared(spec) {
		uses = appendUses(uses, namespace, reference)
	}
	return uses
}

func appendUses(uses []use, namespace string, reference podinfo.Reference) []use {
	if reference.Source.Name == "" || podinfo.IsClusterCA(reference.Source) {
		return uses
	}
	u, first := use{
		source: reference.Source, key: cmp.Or(reference.Key, apps.WholeSource), container: reference.Container,
		needsSource: !reference.Optional, needsKey: !reference.Optional,
	}, len(uses)
	u.source.Namespace = namespace
	if reference.Volume == "" || u.source.Kind == checks.ProviderClass {
		// A class has no keys. Its driver refreshes the files.
		u.refreshed = reference.Volume != "" && reference.Refreshed()
		uses = append(uses, u)
	} else {
		uses = append(uses, fileUses(u, reference.Items, path.Clean(reference.Mount.SubPath))...)
	}
	for i, u := range uses[first:] {
		// Nothing limits the length of a subPath or of an item's key. Cut to this, it is still no real key.
		uses[first+i].key = strings.ToValidUTF8(u.key[:min(len(u.key), validation.DNS1123SubdomainMaxLength+1)], "?")
	}
	return uses
}

func newUse(kind checks.Kind, name, key string, optional *bool) use {
	needed := !ptr.Deref(optional, false)
	return use{source: checks.Object{Kind: kind, Name: name}, key: key, needsSource: needed, needsKey: needed}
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

var sourceKinds = []checks.Kind{checks.Secret, checks.ConfigMap, checks.ProviderClass}

func isName(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }
