package revision

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/csi"
	"github.com/driftmend/driftmend/checks/internal/source"
)

// The Secrets Store CSI driver keeps a status for each pod and SecretProviderClass, with the versions that are mounted
// there. It overwrites that when it rotates the pod's files. Only such a rotation counts as a change of the class.
// A new pod that mounts other versions does not: a provider of dynamic credentials gives each pod its own, and
// every restart would then call for the next.

// syncLag is how long the driver gets to bring a synced Secret up to date with a rotation.
const syncLag = 15 * time.Second

// mount is what one pod has of a class.
type mount struct {
	pod, resourceVersion string
	// versions is a digest of what is mounted.
	versions [sha256.Size]byte
	written  time.Time
	// rotated is set if the status has been overwritten.
	rotated bool
}

type mountsByClass map[string][]mount

func (o *observer) readMounts(ctx context.Context, n *namespace) (mountsByClass, error) {
	return n.mounts.Get(struct{}{}, func() (mountsByClass, error) {
		all, query := mountsByClass{}, checks.Query{Kind: checks.MountStatus, Namespace: n.name}
		return all, checks.List(ctx, o.env.Cluster, query, func(status *csi.SecretProviderClassPodStatus) {
			all[status.Status.Class] = append(all[status.Status.Class], mount{
				pod: status.Status.Pod, resourceVersion: status.ResourceVersion,
				// The driver sorts them.
				versions: sha256.Sum256(fmt.Appendf(nil, "%q", status.Status.Objects)),
				written:  source.WriteTime(&status.ObjectMeta), rotated: status.Generation > 1,
			})
		})
	})
}

func (o *observer) readClass(
	ctx context.Context, n *namespace, object checks.Object, stored sourceRecord,
) *sourceState {
	mounts, err := o.readMounts(ctx, n)
	class := &csi.SecretProviderClass{}
	if err == nil {
		if err = o.env.Cluster.Get(ctx, object, class); apierrors.IsNotFound(err) {
			err = nil
		}
	}
	switch {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		return &sourceState{ignored: true, unavailable: err}
	case err != nil:
		return &sourceState{err: err}
	}
	latest := representative(mounts[object.Name])
	content := source.Source{
		Object: object, Exists: true, Annotations: class.Annotations,
		ResourceVersion: cmp.Or(latest.resourceVersion, class.ResourceVersion, absent),
		Data:            map[string][]byte{apps.WholeSource: latest.versions[:]},
		DataTime:        latest.written, WriteTime: latest.written,
		// Another pod's rotation to the same versions must not look like a change that was put back.
		Metadata: []byte(latest.resourceVersion),
	}
	v := newSourceState(stored, content, sets.New(apps.WholeSource), nil, time.Now())
	// The pods that showed the last change may have gone since.
	if stored.Salt != nil && (!latest.rotated || latest.written.Before(stored.DataTime)) {
		v.record, v.updated, v.highestVersion = stored, false, highestVersion(stored)
	}
	// It has no resourceVersion of its own, even under TrackResourceVersion.
	v.resourceVersion, v.writeTime = v.record.Latest.Version, v.record.Latest.At
	v.exists, v.rotated = class.Name != "", map[string]time.Time{}
	for _, m := range mounts[object.Name] {
		if m.rotated {
			v.rotated[m.pod] = m.written
		}
	}
	return v
}

// representative returns the mount that was rotated last or, before any rotation, one with the versions that all have.
func representative(mounts []mount) (latest mount) {
	for _, m := range mounts {
		if m.rotated && !m.written.Before(latest.written) {
			latest = m
		}
	}
	differs := func(m mount) bool { return m.versions != mounts[0].versions }
	if latest.rotated || len(mounts) == 0 || slices.ContainsFunc(mounts, differs) {
		return latest
	}
	return mounts[0]
}

// keptItsFiles reports whether the source is a class whose files in a pod are those that a container started with.
// A StatefulSet's new pod overwrites the status of its namesake, but does so before it starts.
func (v *sourceState) keptItsFiles(pod *apps.Pod, started time.Time) bool {
	return v.rotated != nil && !v.rotated[pod.Name].After(started)
}

// awaitedSync returns until when a restart for a rotated class should wait for a Secret that the driver syncs. A pod
// that started in between would have the new files and the old variables, and need a second restart.
func awaitedSync(all []dependency, behind staleness) (until time.Time) {
	isBehind := func(d dependency) bool { return slices.Contains(behind.sources(), d.source) }
	if !slices.ContainsFunc(all, func(d dependency) bool { return d.synced && !isBehind(d) }) {
		return until
	}
	for _, d := range all {
		if at := d.newest.Seen.Add(syncLag); d.rotated != nil && isBehind(d) && at.After(until) {
			until = at
		}
	}
	return until
}

// unavailableMounts returns a finding if classes are left out. It names no namespace, so that all give the same one.
func unavailableMounts(sources map[checks.Object]*sourceState) []checks.Finding {
	for _, v := range sources {
		finding := checks.Finding{Object: checks.Object{Kind: checks.MountStatus}}
		switch {
		case apierrors.IsForbidden(v.unavailable):
			message := "driftmend may not read the CSI driver's objects, so a rotation of a SecretProviderClass restarts nothing"
			hint := finding.Unobserved(v.unavailable).Hint
			return []checks.Finding{finding.With(checks.Skipped, checks.ReasonForbidden, message).WithHint(hint)}
		case v.unavailable != nil:
			message := "some workloads mount a SecretProviderClass, and the cluster lacks the CSI driver's CRDs"
			return []checks.Finding{finding.With(checks.Skipped, checks.ReasonNotApplicable, message)}
		}
	}
	return nil
}
