// Package apps reads workloads, and the pods and revisions that they own, into small summaries.
package apps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/memo"
	"github.com/driftmend/driftmend/checks/internal/workloadkind"
)

// A Snapshot holds the workloads that one observation has read. It keeps errors too, so that the checks
// and the engine all judge the same pods. It is safe for concurrent use.
type Snapshot struct {
	// Namespaces holds the Namespaces, whose annotations apply to their workloads.
	Namespaces *Namespaces

	cluster checks.Cluster
	// pods is Scope.Pods, and selected holds what it selects in each namespace that was asked about.
	pods      labels.Selector
	selected  memo.Cache[string, Selected]
	workloads memo.Cache[checks.Object, *Workload]
	rollouts  memo.Cache[workloadID, Rollout]
	// kept reads what is missing of the rollouts whose pods are known.
	kept memo.Cache[workloadID, reader[Rollout]]
	// listings goes by the query for the revisions of a namespace.
	listings memo.Cache[checks.Query, *listing]

	// read counts what this snapshot holds of each namespace, and shares what its run does.
	read   share[reading]
	shares *Shares
	mu     sync.Mutex
	takers []checks.Object
}

// NewSnapshot returns one that has read nothing yet. It knows the owners of the pods that a scope selects.
func NewSnapshot(cluster checks.Cluster, scope checks.Scope) *Snapshot {
	return NewShares().NewSnapshot(cluster, scope)
}

// NewSnapshot returns one that takes from these shares.
func (shares *Shares) NewSnapshot(cluster checks.Cluster, scope checks.Scope) *Snapshot {
	s := &Snapshot{
		cluster: cluster, pods: labels.Nothing(), Namespaces: &Namespaces{cluster: cluster},
		read: share[reading]{limit: rolloutShare}, shares: shares,
	}
	// A selector that cannot be read must not widen the scope.
	if parsed, err := labels.Parse(scope.Pods); err == nil && !parsed.Empty() {
		s.pods = parsed
	}
	return s
}

// In returns the snapshot that the checks of an observation share.
func In(env checks.Env) *Snapshot {
	return checks.Shared(env, func() *Snapshot { return NewSnapshot(env.Cluster, env.Scope) })
}

// Only returns a snapshot that holds what this one has read about one workload, and nothing else.
func (s *Snapshot) Only(object checks.Object) *Snapshot {
	part := s.shares.NewSnapshot(s.cluster, checks.Scope{})
	part.pods = s.pods
	part.Namespaces.forbidden.Store(s.Namespaces.forbidden.Load())
	if namespace, found := s.Namespaces.byName.Peek(object.Namespace); found {
		part.Namespaces.byName.Offer(object.Namespace, namespace)
	}
	if workload, found := s.workloads.Peek(object); found {
		part.workloads.Offer(object, workload)
		if rollout, found := s.rollouts.Peek(workload.id()); found {
			part.rollouts.Offer(workload.id(), rollout)
		}
	}
	return part
}

// workloadID tells a reading of a workload from those of its other versions, and of an earlier one of the same name.
type workloadID struct {
	checks.Object
	uid             types.UID
	resourceVersion string
}

func (w *Workload) id() workloadID { return workloadID{w.Object, w.UID, w.ResourceVersion} }

// rolloutParts is what the rollouts of a namespace are made from.
type rolloutParts struct {
	pods    podIndex
	history *historyReader
}

func (parts rolloutParts) rolloutOf(workload *Workload) (Rollout, error) {
	history, err := parts.history.of(workload)
	return newRollout(workload, history, parts.pods), err
}

// maxSingleReads is how many rollouts in one namespace are read one by one. The
// API server scans the namespace for each, so thousands would take minutes.
const maxSingleReads = 32

// listing reads all the pods and revisions of a namespace, once single reads have become too many.
type listing struct {
	singleReads atomic.Int64
	read        reader[rolloutParts]
}

type reader[T any] func(context.Context) (T, error)

// once returns a reader that reads when it is first called, with the context of that call.
func once[T any](read reader[T]) reader[T] {
	var result memo.Cache[struct{}, T]
	return func(ctx context.Context) (T, error) {
		return result.Get(struct{}{}, func() (T, error) { return read(ctx) })
	}
}

// Get reads one workload.
func (s *Snapshot) Get(ctx context.Context, object checks.Object) (*Workload, error) {
	return s.workloads.Get(object, func() (*Workload, error) {
		if object.Kind.IsOwner() {
			return s.getOwner(ctx, object)
		}
		row, found := workloadkind.Find(object.Kind)
		if !found {
			return nil, fmt.Errorf("%s is not a workload", object)
		}
		into := row.New()
		if err := s.cluster.Get(ctx, object, into); err != nil {
			return nil, err
		}
		workload, err := s.Summarise(ctx, into)
		switch {
		case err != nil:
			return nil, err
		case !s.read.take(object.Namespace, reading{object.Kind, workload.UID}, workload.size):
			return nil, errShareTaken
		}
		return workload, nil
	})
}

// Summarise is NewWorkload for any workload. For one with a workloadRef it reads that Deployment too.
func (s *Snapshot) Summarise(ctx context.Context, object runtime.Object) (*Workload, error) {
	row, fields := workloadkind.Read(object)
	if fields.Err != nil {
		return nil, fields.Err
	}
	if fields.TemplateFrom == "" {
		return s.WithSelection(newWorkload(row, fields)), nil
	}
	from := checks.Object{Kind: checks.Deployment, Namespace: fields.Meta.Namespace, Name: fields.TemplateFrom}
	deployment, err := checks.Get[appsv1.Deployment](ctx, s.cluster, from)
	if apierrors.IsNotFound(err) {
		// This must not pass for the workload itself being gone.
		return nil, fmt.Errorf("%s, which its workloadRef names, does not exist", from)
	}
	if err != nil {
		return nil, err
	}
	// Charts put the opt-in on the Deployment, which is all that they know of.
	meta := *fields.Meta
	meta.Labels = labels.Merge(deployment.Labels, meta.Labels)
	meta.Annotations = labels.Merge(deployment.Annotations, meta.Annotations)
	fields.Meta = &meta
	fields.Template = &deployment.Spec.Template
	fields.Selector = cmp.Or(fields.Selector, deployment.Spec.Selector)
	workload := newWorkload(row, fields)
	workload.TemplateFrom = from
	return s.WithSelection(workload), nil
}

// RolloutOf reads one workload and its rollout. That takes three requests: for
// the workload, and for the pods and the revisions that its selector matches.
// After dozens of calls about one namespace, it lists that namespace once instead.
func (s *Snapshot) RolloutOf(ctx context.Context, object checks.Object) (Rollout, error) {
	workload, err := s.Get(ctx, object)
	if err != nil {
		return Rollout{}, err
	}
	return s.Rollout(ctx, workload)
}

// Rollout sorts the workload's pods by the template that they run. All callers get the same slices.
func (s *Snapshot) Rollout(ctx context.Context, workload *Workload) (Rollout, error) {
	return s.rollouts.Get(workload.id(), func() (rollout Rollout, err error) {
		if workload.Kind.IsOwner() {
			rollout = ownerRollout(workload)
		} else if read, found := s.kept.Peek(workload.id()); found {
			rollout, err = read(ctx)
		} else {
			rollout, err = s.readRollout(ctx, workload)
		}
		switch {
		case err != nil:
			return Rollout{}, err
		case !s.take(&s.shares.rollouts, workload.Object, rollout.size()):
			return Rollout{}, errShareTaken
		}
		return rollout, nil
	})
}

// readRollout reads the pods first, so that each pod's ReplicaSet is in the later list.
func (s *Snapshot) readRollout(ctx context.Context, workload *Workload) (Rollout, error) {
	query := historyQuery(workload)
	namespace := s.listings.Value(query, func() *listing {
		return &listing{read: once(func(ctx context.Context) (rolloutParts, error) { return s.readNamespace(ctx, query) })}
	})
	if namespace.singleReads.Add(1) > maxSingleReads {
		// A namespace that is too large to be read whole may well be so through pods that are not ours to judge.
		if parts, err := namespace.read(ctx); err == nil {
			return parts.rolloutOf(workload)
		} else if !errors.Is(err, errShareTaken) {
			return Rollout{}, err
		}
	}
	selections, err := s.Select(ctx, []*Workload{workload})
	if err := cmp.Or(err, selections[0].Err); err != nil {
		return Rollout{}, err
	}
	history, err := s.listHistory(ctx, []*Workload{workload})
	if err != nil {
		return Rollout{}, err
	}
	return rolloutParts{indexPods(selections[0].Pods), history}.rolloutOf(workload)
}

func (s *Snapshot) readNamespace(ctx context.Context, query checks.Query) (rolloutParts, error) {
	pods, err := s.listAllPods(ctx, query.Namespace)
	if err != nil {
		return rolloutParts{}, err
	}
	history, err := s.listAllHistory(ctx, query)
	return rolloutParts{indexPods(pods), history}, err
}

// Keep adds workloads whose pods have been read. Their revisions are listed together, when the first of their
// rollouts is asked for.
func (s *Snapshot) Keep(selections []Selection) {
	alike := map[checks.Query][]*Workload{}
	for _, selection := range selections {
		if workload := selection.Workload; !workload.Kind.IsOwner() {
			alike[historyQuery(workload)] = append(alike[historyQuery(workload)], workload)
		}
	}
	histories := map[checks.Query]reader[*historyReader]{}
	for query, workloads := range alike {
		histories[query] = once(func(ctx context.Context) (*historyReader, error) { return s.listHistory(ctx, workloads) })
	}
	for _, selection := range selections {
		workload := selection.Workload
		s.workloads.Offer(workload.Object, workload)
		s.kept.Offer(workload.id(), func(ctx context.Context) (Rollout, error) {
			history, err := histories[historyQuery(workload)](ctx)
			if err != nil {
				return Rollout{}, err
			}
			return rolloutParts{indexPods(selection.Pods), history}.rolloutOf(workload)
		})
	}
}

// Owner returns the workload that controls a pod, if one does.
func (s *Snapshot) Owner(ctx context.Context, pod *corev1.Pod) (workload *Workload, found bool, err error) {
	at := checks.Object{Namespace: pod.Namespace}
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner != nil && checks.Kind(owner.Kind) == checks.ReplicaSet {
		set, err := checks.Get[appsv1.ReplicaSet](ctx, s.cluster, at.Sibling(checks.ReplicaSet, owner.Name))
		if err != nil || set.UID != owner.UID {
			return nil, false, err
		}
		owner = metav1.GetControllerOfNoCopy(set)
	}
	if owner == nil || !slices.Contains(checks.WorkloadKinds(), checks.Kind(owner.Kind)) ||
		groupOf(*owner) != checks.Kind(owner.Kind).Resource().Group && owner.APIVersion != "" {
		return nil, false, nil
	}
	workload, err = s.Get(ctx, at.Sibling(checks.Kind(owner.Kind), owner.Name))
	return workload, err == nil && workload.UID == owner.UID, err
}
