package fallback

import (
	"bytes"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
	"github.com/driftmend/driftmend/checks/internal/source"
)

// CopyLabel marks a copy as driftmend's. An object of that name without it is never written.
const CopyLabel = checks.AnnotationPrefix + "last-good"

// Copy is the object NAME-last-good beside a source, compared with that.
type Copy struct {
	checks.Object
	// Exists is set if it is driftmend's, and Taken if someone else's object has its name.
	Exists, Taken bool
	// Differing holds the keys that it and the source do not have alike.
	Differing sets.Set[string]

	resourceVersion string
	keys            sets.Set[string]
	// content is the source's, if the copy lacks it.
	content *source.Source
}

// CopyOf names the copy of a source.
func CopyOf(original checks.Object) checks.Object {
	return original.Sibling(original.Kind, original.Name+podinfo.CopySuffix)
}

func (c Copy) hasValidName() bool { return len(c.Name) <= validation.DNS1123SubdomainMaxLength }

// isCurrent reports whether it has the source's present content.
func (c Copy) isCurrent() bool { return c.Exists && c.Differing.Len() == 0 }

// ReadCopy reads the copy of a source.
func ReadCopy(ctx context.Context, cluster checks.Cluster, original source.Source) (Copy, error) {
	c := Copy{Object: CopyOf(original.Object), Differing: sets.New[string]()}
	if !c.hasValidName() {
		return c, nil
	}
	stored, err := source.Read(ctx, cluster, c.Object)
	if err != nil {
		return c, err
	}
	c.resourceVersion, c.keys = stored.ResourceVersion, sets.KeySet(stored.Data)
	c.Exists = stored.Labels[CopyLabel] == "true"
	c.Taken = stored.Exists && !c.Exists
	for key := range c.keys.Union(sets.KeySet(original.Data)) {
		value, present := original.Data[key]
		if !present || !c.keys.Has(key) || !bytes.Equal(value, stored.Data[key]) ||
			original.Binary.Has(key) != stored.Binary.Has(key) {
			c.Differing.Insert(key)
		}
	}
	if !c.isCurrent() {
		c.content = &original
	}
	return c, nil
}

// put gives the copy the content that the source had when it was read, which is the content that was judged.
// It takes over no label, annotation, owner or type: a deployer or a controller would take the copy for its own.
func (c Copy) put() checks.Repair {
	meta := metav1.ObjectMeta{Namespace: c.Namespace, Name: c.Name, Labels: map[string]string{CopyLabel: "true"}}
	content := func() runtime.Object {
		if c.Kind == checks.Secret {
			return &corev1.Secret{ObjectMeta: meta, Data: c.content.Data}
		}
		configMap := &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{}, BinaryData: map[string][]byte{}}
		for key, value := range c.content.Data {
			if c.content.Binary.Has(key) {
				configMap.BinaryData[key] = value
			} else {
				configMap.Data[key] = string(value)
			}
		}
		return configMap
	}
	return checks.Repair{
		Name:   "write " + c.String(),
		Action: checks.Put{Object: c.Object, ResourceVersion: c.resourceVersion, Content: content},
	}
}

func (c Copy) delete() checks.Repair {
	return checks.Repair{
		Name: "delete " + c.String(), Action: checks.Delete{Object: c.Object, ResourceVersion: c.resourceVersion},
	}
}

// podsNaming returns the pods that could not start a container without the copy, whether or not they are tracked.
// keeper is the workload of one of them, or that pod.
func (o *Observer) podsNaming(ctx context.Context, c Copy) (names []string, keeper checks.Object, err error) {
	err = checks.List(ctx, o.cluster, checks.Query{Kind: checks.Pod, Namespace: c.Namespace}, func(pod *corev1.Pod) {
		if !podinfo.Finished(pod) && slices.Contains(podinfo.Sources(&pod.Spec), c.Anywhere()) {
			names, keeper = append(names, pod.Name), apps.ObjectOf(pod)
			if workload, found := apps.OwnerOf(pod); found {
				keeper = workload
			}
		}
	})
	return names, keeper, err
}
