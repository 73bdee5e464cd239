package checks

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks/internal/memo"
	"github.com/driftmend/driftmend/checks/internal/workloadkind"
)

// Workloads finds workloads and the pods that they own, by UID. It lists a
// namespace once and keeps the answer, so that all checks in one observation
// see the same pods.
type Workloads struct {
	cluster   Cluster
	workloads memo.Cache[Object, *Workload]
	pods      memo.Cache[string, podIndex]
	history   memo.Cache[Query, map[types.UID][]revision]
}

// podIndex holds the unfinished pods of one namespace.
type podIndex struct {
	byOwner map[types.UID][]*Replica
	// leaving holds terminating pods by the name of their Deployment, since a
	// ReplicaSet can be deleted while its pods still run.
	leaving map[string][]*Replica
}

// revision is a ReplicaSet or a ControllerRevision.
type revision struct {
	uid      types.UID
	labels   map[string]string
	created  time.Time
	number   int64
	hash     string
	template [sha256.Size]byte
}

// NewWorkloads returns an empty view of cluster.
func NewWorkloads(cluster Cluster) *Workloads { return &Workloads{cluster: cluster} }

// Get reads one workload.
func (ws *Workloads) Get(ctx context.Context, object Object) (*Workload, error) {
	return ws.workloads.Get(object, func() (*Workload, error) {
		row, found := workloadkind.Find(object.Kind)
		if !found {
			return nil, fmt.Errorf("%s is not a workload", object)
		}
		into := row.New()
		if err := ws.cluster.Get(ctx, object, into); err != nil {
			return nil, err
		}
		return NewWorkload(into), nil
	})
}

// Keep adds a workload that was listed, so that Get need not read it again.
func (ws *Workloads) Keep(workload *Workload) { ws.workloads.Offer(workload.Object, workload) }

// RolloutOf reads one workload and its rollout.
func (ws *Workloads) RolloutOf(ctx context.Context, object Object) (Rollout, error) {
	workload, err := ws.Get(ctx, object)
	if err != nil {
		return Rollout{}, err
	}
	return ws.Rollout(ctx, workload)
}

// Rollout sorts the workload's pods by the template that they run.
func (ws *Workloads) Rollout(ctx context.Context, workload *Workload) (Rollout, error) {
	// Pods first: every pod then has its ReplicaSet in the later list.
	pods, err := ws.podsIn(ctx, workload.Namespace)
	if err != nil {
		return Rollout{}, err
	}
	history, err := ws.historyByOwner(ctx, Query{Kind: historyKind(workload.Kind), Namespace: workload.Namespace})
	if err != nil {
		return Rollout{}, err
	}
	return newRollout(workload, history[workload.UID], pods), nil
}

// Owner returns the workload that controls a pod, if one does.
func (ws *Workloads) Owner(ctx context.Context, pod *corev1.Pod) (workload *Workload, found bool, err error) {
	at := Object{Namespace: pod.Namespace}
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner != nil && Kind(owner.Kind) == ReplicaSet {
		set, err := Get[appsv1.ReplicaSet](ctx, ws.cluster, at.Sibling(ReplicaSet, owner.Name))
		if err != nil || set.UID != owner.UID {
			return nil, false, err
		}
		owner = metav1.GetControllerOfNoCopy(set)
	}
	if owner == nil || !slices.Contains(WorkloadKinds(), Kind(owner.Kind)) {
		return nil, false, nil
	}
	workload, err = ws.Get(ctx, at.Sibling(Kind(owner.Kind), owner.Name))
	return workload, err == nil && workload.UID == owner.UID, err
}

func (ws *Workloads) podsIn(ctx context.Context, namespace string) (podIndex, error) {
	return ws.pods.Get(namespace, func() (podIndex, error) {
		index := podIndex{byOwner: map[types.UID][]*Replica{}, leaving: map[string][]*Replica{}}
		return index, List(ctx, ws.cluster, Query{Kind: Pod, Namespace: namespace}, func(pod *corev1.Pod) {
			owner := metav1.GetControllerOfNoCopy(pod)
			if owner == nil || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
				return
			}
			replica := NewReplica(pod)
			index.byOwner[owner.UID] = append(index.byOwner[owner.UID], replica)
			deployment, named := strings.CutSuffix(owner.Name, "-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
			if named && pod.DeletionTimestamp != nil {
				index.leaving[deployment] = append(index.leaving[deployment], replica)
			}
		})
	})
}

func (ws *Workloads) historyByOwner(ctx context.Context, query Query) (map[types.UID][]revision, error) {
	return ws.history.Get(query, func() (map[types.UID][]revision, error) {
		owned := map[types.UID][]revision{}
		return owned, ws.cluster.List(ctx, query, func(item runtime.Object) {
			meta := item.(metav1.Object)
			owner := metav1.GetControllerOfNoCopy(meta)
			if owner == nil {
				return
			}
			entry := revision{uid: meta.GetUID(), labels: OwnLabels(meta.GetLabels()), created: meta.GetCreationTimestamp().Time}
			switch o := item.(type) {
			case *appsv1.ReplicaSet:
				entry.template = NewTemplate(o.Spec.Template).digest()
			case *appsv1.ControllerRevision:
				entry.number, entry.hash = o.Revision, o.Labels[appsv1.ControllerRevisionHashLabelKey]
			}
			owned[owner.UID] = append(owned[owner.UID], entry)
		})
	})
}
