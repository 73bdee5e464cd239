package revision

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/prose"
)

var errTooManyAncestors = fmt.Errorf("annotation %s: it follows more than %d workloads, with those that they follow",
	AfterAnnotation, maxAncestors)

// predecessors parses an annotation such as "deployment/redis, statefulset/db".
func predecessors(workload *apps.Workload) (all []checks.Object, err error) {
	items, err := listIn(workload.Annotations, AfterAnnotation, maxPredecessors)
	for _, item := range items {
		predecessor, invalid := conf.ParseWorkload(workload.Namespace + "/" + item)
		if invalid != nil {
			return nil, fmt.Errorf("annotation %s: %.60q is not a workload of this namespace, such as deployment/redis",
				AfterAnnotation, item)
		}
		all = append(all, predecessor)
	}
	return all, err
}

// rejectCycles moves the workloads that would wait for themselves from a namespace's
// tracked ones to its findings.
func (o *observer) rejectCycles(ctx context.Context, n *namespace) {
	for _, w := range n.tracked {
		for i, predecessor := range w.after {
			if !predecessor.Kind.IsOwner() {
				continue
			}
			// Its kind may be in lower case. One that cannot be read is met again on the way to a cycle.
			if owner, err := o.snapshot.Get(ctx, predecessor); err == nil {
				w.after[i] = owner.Object
			}
		}
	}
	n.tracked = slices.DeleteFunc(n.tracked, func(w trackedWorkload) bool {
		switch cycle, err := o.pathTo(ctx, n, w.workload.Object, w.after, sets.New[checks.Object]()); {
		case errors.Is(err, errTooManyAncestors):
			n.findings = append(n.findings, invalidAnnotation(w.finding(), err))
		case err != nil:
			n.findings = append(n.findings, w.finding().Unobserved(err))
		case cycle != nil:
			circular := fmt.Errorf("annotation %s: it would wait for itself, by way of %s", AfterAnnotation, prose.List(cycle))
			n.findings = append(n.findings, invalidAnnotation(w.finding(), circular))
		default:
			return false
		}
		return true
	})
}

// pathTo returns a chain of predecessors that starts at one of from and ends at goal, or nil.
func (o *observer) pathTo(
	ctx context.Context, n *namespace, goal checks.Object, from []checks.Object, visited sets.Set[checks.Object],
) ([]string, error) {
	for _, workload := range from {
		if visited.Has(workload) {
			continue
		}
		if visited.Insert(workload); visited.Len() > maxAncestors {
			return nil, errTooManyAncestors
		}
		step := []string{workload.Kind.Lower() + "/" + workload.Name}
		if workload == goal {
			return step, nil
		}
		next, err := o.predecessorsOf(ctx, n, workload)
		if err != nil {
			return nil, err
		}
		if rest, err := o.pathTo(ctx, n, goal, next, visited); err != nil {
			return nil, err
		} else if rest != nil {
			return append(step, rest...), nil
		}
	}
	return nil, nil
}

// predecessorsOf reads a workload only if the search did not cover the whole namespace.
func (o *observer) predecessorsOf(ctx context.Context, n *namespace, object checks.Object) ([]checks.Object, error) {
	if n.complete {
		return n.after[object], nil
	}
	workload, err := o.snapshot.Get(ctx, object)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	// An annotation that does not parse is reported with its own workload.
	after, _ := predecessors(workload)
	return after, nil
}
