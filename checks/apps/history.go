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
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
)

// revision is a ReplicaSet or a ControllerRevision.
type revision struct {
	uid     types.UID
	name    string
	labels  map[string]string
	created time.Time
	// digest is that of a ReplicaSet's template. Its meaning costs more, and is known only
	// while the ReplicaSet is in use, since most are history.
	digest  [sha256.Size]byte
	meaning *[sha256.Size]byte
	// number and hash are set for a ControllerRevision.
	number int64
	hash   string
}

// historyQuery selects the revisions of all workloads like this one in its namespace.
func historyQuery(workload *Workload) checks.Query {
	return checks.Query{Kind: workload.Kind.HistoryKind(), Namespace: workload.Namespace}
}

// historyReader collects the revisions that fit into a namespace's share.
type historyReader struct {
	*Snapshot
	// These go by the UID of a workload. tooLarge holds those whose revisions did not fit.
	index    map[types.UID][]revision
	bytes    map[types.UID]int
	tooLarge sets.Set[types.UID]
}

func (s *Snapshot) newHistoryReader() *historyReader {
	return &historyReader{s, map[types.UID][]revision{}, map[types.UID]int{}, sets.New[types.UID]()}
}

// of returns a workload's revisions.
func (h *historyReader) of(workload *Workload) ([]revision, error) {
	if h.tooLarge.Has(workload.UID) {
		return nil, errShareTaken
	}
	return h.index[workload.UID], nil
}

// listHistory reads the revisions of workloads that have the same historyQuery.
func (s *Snapshot) listHistory(ctx context.Context, workloads []*Workload) (*historyReader, error) {
	history, query := s.newHistoryReader(), historyQuery(workloads[0])
	for _, list := range mergeSelectors(workloads) {
		query.Labels = list.Selector
		if err := history.list(ctx, query, func(labels map[string]string, owner types.UID) bool {
			return slices.ContainsFunc(list.Matching(labels), func(i int) bool { return workloads[i].UID == owner })
		}); err != nil {
			return nil, err
		}
	}
	return history, nil
}

func (s *Snapshot) listAllHistory(ctx context.Context, query checks.Query) (*historyReader, error) {
	history := s.newHistoryReader()
	return history, history.list(ctx, query, func(map[string]string, types.UID) bool { return true })
}

func (h *historyReader) list(
	ctx context.Context, query checks.Query, wanted func(labels map[string]string, owner types.UID) bool,
) error {
	return h.cluster.List(ctx, query, func(item runtime.Object) {
		meta := item.(metav1.Object)
		owner := metav1.GetControllerOfNoCopy(meta)
		if owner == nil || h.tooLarge.Has(owner.UID) || !wanted(meta.GetLabels(), owner.UID) {
			return
		}
		entry := newRevision(item)
		h.index[owner.UID], h.bytes[owner.UID] = append(h.index[owner.UID], entry), h.bytes[owner.UID]+entry.size()
		if !h.read.take(query.Namespace, reading{query.Kind, owner.UID}, h.bytes[owner.UID]) {
			h.tooLarge.Insert(owner.UID)
			delete(h.index, owner.UID)
		}
	})
}

func newRevision(item runtime.Object) revision {
	meta := item.(metav1.Object)
	r := revision{
		uid: meta.GetUID(), name: meta.GetName(), labels: ownLabels(meta.GetLabels()),
		created: meta.GetCreationTimestamp().Time,
	}
	switch o := item.(type) {
	case *appsv1.ReplicaSet:
		template := NewTemplate(o.Spec.Template)
		if r.digest = template.digest(); ptr.Deref(o.Spec.Replicas, 1) > 0 || o.Status.Replicas > 0 {
			r.meaning = new(template.meaning())
		}
	case *appsv1.ControllerRevision:
		r.number, r.hash = o.Revision, o.Labels[appsv1.ControllerRevisionHashLabelKey]
	}
	return r
}

// size is about what it takes in memory.
func (r revision) size() int {
	const perRevision = 250
	return perRevision + len(r.name) + textBytes(r.labels)
}
