package revision

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/memo"
	"github.com/driftmend/driftmend/checks/prose"
)

// namespace is what a search found in one namespace.
type namespace struct {
	name    string
	tracked []trackedWorkload
	// findings are about workloads that opted in, and are ignored or misconfigured.
	findings []checks.Finding
	// referenced holds the keys of recorded sources that any workload refers to,
	// opted in or not, since a run with another config may be tracking that workload.
	referenced keysBySource
	// lenders holds the Deployments that a workloadRef names.
	lenders sets.Set[checks.Object]
	// after holds the predecessors of each workload that names any.
	after map[checks.Object][]checks.Object
	// complete is set if every workload was seen, so that what is not in
	// referenced may be forgotten.
	complete bool
	// searchedWhole is set if the search tried to see them all. needsAllUsers is set by an observation
	// that did not, and has met a source whose fallback is out of date.
	searchedWhole, needsAllUsers bool
	// ofOwners holds the sources that owners of pods use.
	ofOwners sets.Set[checks.Object]
	// annotations are those of the Namespace.
	annotations map[string]string
	// mounts holds the statuses of the CSI driver by their class, once a workload has needed them.
	mounts *memo.Cache[struct{}, mountsByClass]
	// leftOut counts the workloads that its share had no room for, and firstLeftOut is about the first by name.
	leftOut      int
	firstLeftOut checks.Finding
	// recordGrowth is what this observation adds to the ledger.
	recordGrowth *atomic.Int64
}

func newNamespace(name string) *namespace {
	return &namespace{
		ofOwners: sets.New[checks.Object](), mounts: &memo.Cache[struct{}, mountsByClass]{},
		name: name, referenced: keysBySource{}, lenders: sets.New[checks.Object](),
		after: map[checks.Object][]checks.Object{}, recordGrowth: &atomic.Int64{},
	}
}

func (n *namespace) leaveOut(workload checks.Finding) {
	if n.leftOut++; n.leftOut == 1 || workload.Object.Compare(n.firstLeftOut.Object) < 0 {
		n.firstLeftOut = workload
	}
}

// trackedWorkload is a workload that has opted in.
type trackedWorkload struct {
	workload *apps.Workload
	uses     []use
	after    []checks.Object
	// reloads are what sidecar entries do for it. reloaded holds the uses that are left
	// to them, and that they would not notice every change of.
	reloads  map[checks.Object][]apps.Reload
	reloaded []use
	// reloadedInTemplate counts the first of those, which its template names.
	reloadedInTemplate int
	// injected is set once the workload's pods have been read. So is usesOfPod,
	// for each pod that uses other sources than the template names.
	injected  []use
	usesOfPod map[types.UID][]use
	// lendsTemplate is set if a Rollout's workloadRef names it. A label on its template would start an update of that.
	lendsTemplate bool
}

// inTemplate returns what the template's containers read. A workload is tracked only if that is within the limits.
func (w trackedWorkload) inTemplate() []use {
	uses, _ := podUses(w.workload.Namespace, w.workload.Template.Spec())
	return uses
}

func (w trackedWorkload) finding() checks.Finding {
	return checks.Finding{Object: w.workload.Object, UID: w.workload.UID}
}

type keysBySource map[checks.Object]sets.Set[string]

func (k keysBySource) add(u use) {
	if k[u.source] == nil {
		k[u.source] = sets.New[string]()
	}
	k[u.source].Insert(u.key)
}

// add notes what a workload refers to, and tracks it if it has opted in.
func (o *observer) add(n *namespace, w foundWorkload) {
	if w.TemplateFrom.Name != "" {
		n.lenders.Insert(w.TemplateFrom)
	}
	o.consider(n, w)
	records := o.records[n.name]
	if len(records) == 0 {
		return
	}
	isRecorded := func(u use) bool { return records[u.source] != nil }
	uses := annotatedUses(w.Workload)
	// Mounts are followed only where a record's keys depend on them.
	if slices.ContainsFunc(declaredUses(w.Namespace, w.spec), isRecorded) {
		uses = append(uses, usesInPod(w.Namespace, w.spec)...)
	}
	for _, u := range uses {
		if isRecorded(u) {
			n.referenced.add(u)
		}
	}
}

// consider keeps what there is to say about a workload, if the namespace's share has room for that.
func (o *observer) consider(n *namespace, w foundWorkload) {
	var findings []checks.Finding
	if !w.Deleting && !checks.Ignored(w.Annotations) {
		findings = o.unheeded(checks.Finding{Object: w.Object, UID: w.UID}, w)
	}
	after, afterErr := predecessors(w.Workload)
	uses, isTracked, refusal := o.admit(w, afterErr)
	if refusal != nil {
		findings = append(findings, *refusal)
	}

	bytes := 0
	if isTracked {
		bytes = cost(w.size, uses)
	} else if len(findings)+len(after) > 0 {
		bytes = bytesPerWorkload
	}
	if !o.snapshot.Track(w.Object, bytes) {
		n.leaveOut(checks.Finding{Object: w.Object, UID: w.UID})
		return
	}
	n.findings = append(n.findings, findings...)
	if len(after) > 0 {
		n.after[w.Object] = after
	}
	if isTracked {
		n.tracked = append(n.tracked, trackedWorkload{workload: w.summarise(), uses: uses, after: after})
	}
	if w.Kind.IsOwner() {
		n.ofOwners = n.ofOwners.Insert(sourcesOf(uses).UnsortedList()...)
	}
}

// admit returns the uses by which a workload is tracked. If it has opted in and is not, refusal says why.
func (o *observer) admit(w foundWorkload, afterErr error) (uses []use, isTracked bool, refusal *checks.Finding) {
	finding := checks.Finding{Object: w.Object, UID: w.UID}
	_, err := o.optInOf(w.Workload)
	// The opt-in may be on a Deployment that could not be read.
	mayHaveOptedIn := errors.As(w.err, new(*checks.RequestError)) && !optedOut(w.Workload)
	switch {
	case errors.Is(err, errNotOptedIn) && !mayHaveOptedIn, w.Deleting:
		return nil, false, nil
	case checks.Ignored(w.Annotations):
		return nil, false, new(finding.Ignoring(w.Object, w.Annotations))
	case w.size > apps.MaxWorkloadBytes:
		return nil, false, new(finding.Unobserved(apps.ErrTooLarge))
	case w.err != nil:
		return nil, false, new(unreadable(finding, w.err))
	}
	inPods, err := podUses(w.Namespace, w.spec)
	if err != nil {
		return nil, false, new(finding.Unobserved(err))
	}
	uses, err = o.track(w.Workload, inPods)
	if invalid := cmp.Or(err, afterErr, checkRestartBy(w.Workload)); invalid != nil {
		return nil, false, new(invalidAnnotation(finding, invalid))
	}
	if count := sourcesOf(uses).Len(); count > maxSources {
		return nil, false, new(tooManySources(finding, count))
	}
	return uses, true, nil
}

// heedNamespace applies the annotations of the Namespace itself to what was found in it.
func (o *observer) heedNamespace(ctx context.Context, n *namespace) {
	if len(n.tracked)+len(n.findings) == 0 && (!o.Fallback.Enabled || len(o.records[n.name]) == 0) {
		return
	}
	switch meta, err := o.readNamespace(ctx, n.name); {
	case err != nil:
		// Without the pods, the keys of injected sources would seem unused, and be dropped.
		n.findings, n.tracked, n.complete = append(n.findings, unobserved(n.tracked, err)...), nil, false
	case checks.Ignored(meta.Annotations):
		n.findings = slices.DeleteFunc(n.findings, func(f checks.Finding) bool { return f.Part != "" })
		for _, w := range n.tracked {
			n.findings = append(n.findings, w.finding())
		}
		for i, finding := range n.findings {
			n.findings[i] = finding.Ignoring(meta.Object, meta.Annotations)
		}
		n.tracked = nil
	default:
		n.annotations = meta.Annotations
		n.findings = append(n.findings,
			unknownAnnotations(checks.Finding{Object: meta.Object}, meta.Annotations, namespaceAnnotations)...)
	}
}

// readNamespace reads a Namespace's annotations. A pass over the whole cluster lists all Namespaces
// once, instead of sending a request for each.
func (o *observer) readNamespace(ctx context.Context, name string) (apps.Namespace, error) {
	namespaces := o.snapshot.Namespaces
	if scope := o.env.Scope; scope.IsClusterWide() && scope.Focus == nil {
		if _, err := namespaces.List(ctx, scope.Selector); apierrors.IsForbidden(err) {
			// Each get would be refused too. The gate still tries one before it restarts anything.
			return apps.Namespace{}, nil
		}
	}
	// This makes up for a list that failed, and reports the error if it lasts.
	return namespaces.Get(ctx, name)
}

// unreadable is the verdict on a workload whose template could not be had.
func unreadable(finding checks.Finding, err error) checks.Finding {
	if errors.As(err, new(*checks.RequestError)) || errors.As(err, new(*checks.LimitError)) {
		return finding.Unobserved(err)
	}
	return finding.With(checks.Failed, ReasonInvalidTemplate, err.Error()).
		WithHint("give it a template, or a workloadRef to a Deployment that exists")
}

func invalidAnnotation(finding checks.Finding, err error) checks.Finding {
	return finding.With(checks.Failed, ReasonInvalidAnnotation, prose.Quote(err.Error())).
		WithHint("correct the annotation; nothing is rolled until then")
}

func sourcesOf(uses []use) sets.Set[checks.Object] {
	sources := sets.New[checks.Object]()
	for _, u := range uses {
		sources.Insert(u.source)
	}
	return sources
}

func (n *namespace) workloads() []*apps.Workload {
	workloads := make([]*apps.Workload, len(n.tracked))
	for i, w := range n.tracked {
		workloads[i] = w.workload
	}
	return workloads
}
