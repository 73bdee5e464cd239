package revision

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/workloadkind"
	"github.com/driftmend/driftmend/checks/parallel"
)

// search is the requests that find the workloads of one namespace, or of the
// whole cluster if namespace is empty.
type search struct {
	namespace string
	// targets are workloads to get. One with no name is a kind to list.
	targets []checks.Object
	// isWhole is set if it finds every workload of its namespace.
	isWhole bool
}

// allWorkloads returns the kinds to list in a namespace.
func allWorkloads(scope checks.Scope, namespace string) (targets []checks.Object) {
	for _, kind := range checks.WorkloadKinds() {
		targets = append(targets, checks.Object{Kind: kind, Namespace: namespace})
	}
	if scope.Pods != "" {
		targets = append(targets, checks.Object{Kind: checks.AnyOwner, Namespace: namespace})
	}
	return targets
}

// widened adds to a focus the namespace of each source in it, since any workload there may use that. So it does for a
// workload that may have been left out, since one finding speaks for all of those.
func widened(scope checks.Scope, snapshot *apps.Snapshot) checks.Scope {
	focus := maps.Clone(scope.Focus)
	for object := range scope.Focus {
		if object.Kind.IsSource() || object.Kind.IsWorkload() && object.Name != "" && snapshot.MayBeLeftOut(object) {
			for _, target := range allWorkloads(scope, object.Namespace) {
				focus[target] = true
			}
		}
	}
	scope.Focus = focus
	return scope
}

// maxGets is the number of workloads of one kind in one namespace up to which
// getting each is cheaper than listing them all.
const maxGets = 64

func searches(scope checks.Scope) (all []search) {
	if scope.Focus != nil {
		return focusedSearches(scope)
	}
	for _, namespace := range scope.Searched() {
		all = append(all, search{namespace, allWorkloads(scope, namespace), true})
	}
	return all
}

func focusedSearches(scope checks.Scope) (all []search) {
	byKind := map[checks.Object][]checks.Object{}
	for object, wanted := range scope.Focus {
		if object.Kind.IsOwner() {
			// One list of pods finds them all.
			object = object.Sibling(checks.AnyOwner, "")
		}
		if (object.Kind.IsWorkload() || object.Kind == checks.AnyOwner) && wanted && scope.Searches(object.Namespace) {
			kind := object.Sibling(object.Kind, "")
			byKind[kind] = append(byKind[kind], object)
		}
	}
	byNamespace := map[string][]checks.Object{}
	for kind, targets := range byKind {
		if len(targets) > maxGets || scope.Focus[kind] || kind.Kind == checks.AnyOwner {
			targets = []checks.Object{kind}
		}
		byNamespace[kind.Namespace] = append(byNamespace[kind.Namespace], targets...)
	}
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		isLeftOut := func(kind checks.Object) bool { return !scope.Focus[kind] }
		isWhole := !slices.ContainsFunc(allWorkloads(scope, namespace), isLeftOut)
		all = append(all, search{namespace, byNamespace[namespace], isWhole})
	}
	return all
}

// find runs a search. It returns the namespaces that have workloads or records,
// and findings about what is no workload, or could not be read.
func (o *observer) find(ctx context.Context, s search) (namespaces []*namespace, others []checks.Finding) {
	var mu sync.Mutex
	// leftOut holds the namespaces that have workloads, and that the scope leaves out. Their records may be another run's.
	byName, leftOut := map[string]*namespace{}, sets.New[string]()
	named := func(name string) *namespace {
		if byName[name] == nil {
			byName[name] = newNamespace(name)
		}
		return byName[name]
	}
	complete := s.isWhole
	for i, err := range inSlots(o.slots, s.namespace, s.targets, func(target checks.Object) error {
		return o.readTarget(ctx, target, func(w foundWorkload) {
			mu.Lock()
			defer mu.Unlock()
			if o.env.Scope.Searches(w.Namespace) {
				o.add(named(w.Namespace), w)
			} else {
				leftOut.Insert(w.Namespace)
			}
		})
	}) {
		switch target := s.targets[i]; {
		case err == nil:
		case target.Name == "" && target.Kind.Custom() && apierrors.IsForbidden(err):
			// A run with newer roles may share the ledger, and keep records for workloads of this kind.
			others, complete = append(others, notLookedAt(target.Kind, err)), false
		case target.Name != "":
			others = append(others, unreadable(checks.Finding{Object: target}, err))
		default:
			others, complete = append(others, checks.Finding{Object: target}.Unobserved(err)), false
		}
	}
	if o.Reloader && o.env.Scope.Focus == nil {
		others = append(others, slices.DeleteFunc(ReloadedJobs(ctx, o.env.Cluster, s.namespace), func(f checks.Finding) bool {
			// Neither of these findings is a fault, so those that a namespace has no room for can go.
			return f.Object.Name != "" &&
				(!o.env.Scope.Searches(f.Object.Namespace) || !o.snapshot.Track(f.Object, bytesPerWorkload))
		})...)
	}
	others = append(others, o.unowned(ctx, s)...)
	// A namespace whose last workload is gone still has records to forget, and perhaps a redirect to end.
	for _, name := range slices.AppendSeq(o.redirectedNamespaces(), maps.Keys(o.records)) {
		if (s.namespace == "" || s.namespace == name) && !leftOut.Has(name) {
			named(name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		n := byName[name]
		n.complete, n.searchedWhole, namespaces = complete, s.isWhole, append(namespaces, n)
	}
	return namespaces, others
}

// notLookedAt returns the finding for a kind that may not be listed, as under the roles of an earlier
// release. It names no namespace, so that all searches give the same finding.
func notLookedAt(kind checks.Kind, err error) checks.Finding {
	finding := checks.Finding{Object: checks.Object{Kind: kind}}
	message := "driftmend may not list " + finding.Object.String() + ", so any that exist are not looked at"
	return finding.With(checks.Skipped, checks.ReasonForbidden, message).
		WithHint(finding.Unobserved(err).Hint)
}

// foundWorkload is a workload that may not have opted in. Most have not, and
// summarising one is costly because its template is encoded.
type foundWorkload struct {
	// Workload need hold only the metadata, its own and its template's.
	*apps.Workload
	spec *corev1.PodSpec
	// size is as from apps.SizeOf.
	size      int
	summarise func() *apps.Workload
	// err is why it has no template.
	err error
}

func summarised(workload *apps.Workload) foundWorkload {
	return foundWorkload{
		Workload: workload, spec: workload.Template.Spec(), size: workload.Size(),
		summarise: func() *apps.Workload { return workload },
	}
}

func (o *observer) readTarget(ctx context.Context, target checks.Object, each func(foundWorkload)) error {
	if target.Kind == checks.AnyOwner {
		return o.readOwners(ctx, target.Namespace, each)
	}
	// A workloadRef takes another read, which is put off until the list has ended. Only the name is kept until then.
	var referring []checks.Object
	err := o.getOrList(ctx, target, func(item runtime.Object) {
		switch found := o.found(item); {
		case !o.env.Scope.Wants(found.Object):
		case found.TemplateFrom.Name == "":
			each(found)
		case target.Name == "":
			referring = append(referring, found.Object)
		default:
			var workload *apps.Workload
			if workload, found.err = o.snapshot.Summarise(ctx, item); found.err == nil {
				found = summarised(workload)
			}
			each(found)
		}
	})
	return cmp.Or(err, cmp.Or(parallel.Map(referring, func(workload checks.Object) error {
		return o.readTarget(ctx, workload, each)
	})...))
}

func (o *observer) found(item runtime.Object) foundWorkload {
	row, fields := workloadkind.Read(item)
	meta, template := fields.Meta, fields.Template
	object := checks.Object{Kind: checks.Kind(row.Kind), Namespace: meta.Namespace, Name: meta.Name}
	metadata := &apps.Workload{
		Object: object, UID: meta.UID, Labels: meta.Labels,
		Annotations: apps.WithTemplateAnnotations(meta.Annotations, template.Annotations),
		Selected:    o.snapshot.Selects(template.Labels),
		Deleting:    meta.DeletionTimestamp != nil,
		Template:    apps.Template{Labels: template.Labels, Annotations: template.Annotations},
	}
	if fields.TemplateFrom != "" {
		metadata.TemplateFrom = object.Sibling(checks.Deployment, fields.TemplateFrom)
	}
	summarise := func() *apps.Workload { return o.snapshot.WithSelection(apps.NewWorkload(item)) }
	return foundWorkload{metadata, &template.Spec, apps.SizeOf(fields), summarise, fields.Err}
}

// getOrList goes around the snapshot, which would keep the workloads that have not opted in too.
func (o *observer) getOrList(ctx context.Context, target checks.Object, each func(runtime.Object)) error {
	if target.Name == "" {
		return o.env.Cluster.List(ctx, checks.Query{Kind: target.Kind, Namespace: target.Namespace}, each)
	}
	row, _ := workloadkind.Find(target.Kind)
	item := row.New()
	err := o.env.Cluster.Get(ctx, target, item)
	if err == nil {
		each(item)
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}
