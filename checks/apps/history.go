package apps

import (
	"context"
	"crypto/sha256"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
)

// revision is a ReplicaSet or a ControllerRevision.
type revision struct {
	uid     types.UID
	name    string
	labels  map[string]string
	created time.Time
	// digest is that of a ReplicaSet's template. The template itself is kept only
	// while the ReplicaSet is in use, since most are history.
	digest   [sha256.Size]byte
	template *Template
	// number and hash are set for a ControllerRevision.
	number int64
	hash   string
}

// historyIndex holds revisions by the UID of their workload.
type historyIndex map[types.UID][]revision

// historyQuery selects the revisions of all workloads like this one in its namespace.
func historyQuery(workload *Workload) checks.Query {
	return checks.Query{Kind: workload.Kind.HistoryKind(), Namespace: workload.Namespace}
}

// listHistory reads the revisions of workloads that have the same historyQuery.
func listHistory(ctx context.Context, cluster checks.Cluster, workloads []*Workload) (historyIndex, error) {
	history, query := historyIndex{}, historyQuery(workloads[0])
	for _, list := range mergeSelectors(workloads) {
		query.Labels = list.Selector
		if err := history.read(ctx, cluster, query, func(labels map[string]string, owner types.UID) bool {
			return slices.ContainsFunc(list.Matching(labels), func(i int) bool { return workloads[i].UID == owner })
		}); err != nil {
			return nil, err
		}
	}
	for _, workload := range workloads {
		history.shareTemplate(workload)
	}
	return history, nil
}

// shareTemplate has the revisions that equal a workload's template refer to it, and drop
// their own copy. Every workload that waits for its restart has such a revision.
func (h historyIndex) shareTemplate(workload *Workload) {
	revisions, digest := h[workload.UID], workload.Template.digest()
	for i := range revisions {
		if revisions[i].template != nil && revisions[i].digest == digest {
			revisions[i].template = &workload.Template
		}
	}
}

func listAllHistory(ctx context.Context, cluster checks.Cluster, query checks.Query) (historyIndex, error) {
	history := historyIndex{}
	return history, history.read(ctx, cluster, query, func(map[string]string, types.UID) bool { return true })
}

func (h historyIndex) read(
	ctx context.Context, cluster checks.Cluster, query checks.Query,
	wanted func(labels map[string]string, owner types.UID) bool,
) error {
	return cluster.List(ctx, query, func(item runtime.Object) {
		meta := item.(metav1.Object)
		owner := metav1.GetControllerOfNoCopy(meta)
		if owner == nil || !wanted(meta.GetLabels(), owner.UID) {
			return
		}
		entry := revision{
			uid: meta.GetUID(), name: meta.GetName(), labels: ownLabels(meta.GetLabels()),
			created: meta.GetCreationTimestamp().Time,
		}
		switch o := item.(type) {
		case *appsv1.ReplicaSet:
			template := NewTemplate(o.Spec.Template)
			if entry.digest = template.digest(); ptr.Deref(o.Spec.Replicas, 1) > 0 || o.Status.Replicas > 0 {
				entry.template = &template
			}
		case *appsv1.ControllerRevision:
			entry.number, entry.hash = o.Revision, o.Labels[appsv1.ControllerRevisionHashLabelKey]
		}
		h[owner.UID] = append(h[owner.UID], entry)
	})
}
