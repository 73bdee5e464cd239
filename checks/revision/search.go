package revision

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
)

// fleet is the workloads in scope.
type fleet struct {
	members  []member
	findings []checks.Finding
	// referenced holds the keys that any workload refers to, opted in or not,
	// since a run with another config may be tracking it.
	referenced map[checks.Object]sets.Set[string]
	// whole is set if every workload in scope was seen.
	whole bool
}

// member is a workload that has opted in.
type member struct {
	workload *checks.Workload
	uses     []use
}

func (m member) finding() checks.Finding {
	return checks.Finding{Object: m.workload.Object, UID: m.workload.UID}
}

// fewEnoughToGet is the number of workloads up to which reading each is cheaper
// than listing a fleet.
const fewEnoughToGet = 4 * checks.Parallelism

func (c check) survey(ctx context.Context, env checks.Env) *fleet {
	var targets []checks.Object
	for object := range env.Scope.Focus {
		if slices.Contains(checks.WorkloadKinds(), object.Kind) && env.Scope.Searches(object.Namespace) {
			targets = append(targets, object)
		}
	}
	if env.Scope.Focus == nil || len(targets) > fewEnoughToGet {
		targets = nil
		for _, namespace := range env.Scope.Searched() {
			for _, kind := range checks.WorkloadKinds() {
				targets = append(targets, checks.Object{Kind: kind, Namespace: namespace})
			}
		}
	}

	all := &fleet{referenced: map[checks.Object]sets.Set[string]{}, whole: env.Scope.Focus == nil}
	for _, part := range checks.InParallel(targets, func(target checks.Object) *fleet { return c.surveyOne(ctx, env, target) }) {
		all.members, all.findings = append(all.members, part.members...), append(all.findings, part.findings...)
		all.whole = all.whole && part.whole
		for object, keys := range part.referenced {
			all.referenced[object] = keys.Union(all.referenced[object])
		}
	}
	return all
}

// surveyOne reads one workload, or all of a kind if target has no name.
func (c check) surveyOne(ctx context.Context, env checks.Env, target checks.Object) *fleet {
	f := &fleet{referenced: map[checks.Object]sets.Set[string]{}, whole: true}
	var err error
	if target.Name == "" {
		err = env.Cluster.List(ctx, checks.Query{Kind: target.Kind, Namespace: target.Namespace}, func(object runtime.Object) {
			f.admit(c.Options, env, checks.NewWorkload(object))
		})
	} else if workload, getErr := env.Workloads.Get(ctx, target); getErr == nil {
		f.admit(c.Options, env, workload)
	} else if !apierrors.IsNotFound(getErr) {
		err = getErr
	}
	if err != nil {
		f.whole, f.findings = false, append(f.findings, checks.Finding{Object: target}.Unobserved(err))
	}
	return f
}

func (f *fleet) admit(options Options, env checks.Env, workload *checks.Workload) {
	if !env.Scope.Wants(workload.Object) {
		return
	}
	inPods := podUses(workload)
	addKeys(f.referenced, inPods)
	addKeys(f.referenced, annotatedUses(workload))

	m := member{workload: workload}
	var err error
	switch m.uses, err = options.track(workload, inPods); {
	case errors.Is(err, errNotOptedIn) || workload.Deleting:
	case checks.Ignored(workload.Annotations):
		f.findings = append(f.findings, m.finding().Ignoring(workload.Object))
	case err != nil:
		f.findings = append(f.findings, m.finding().With(checks.Failed, ReasonInvalidAnnotation, err.Error()).
			WithHint("correct the annotation; nothing is rolled until then"))
	default:
		env.Workloads.Keep(workload)
		f.members = append(f.members, m)
	}
}

func addKeys(keys map[checks.Object]sets.Set[string], uses []use) {
	for _, u := range uses {
		if keys[u.source] == nil {
			keys[u.source] = sets.New[string]()
		}
		keys[u.source].Insert(u.key)
	}
}
