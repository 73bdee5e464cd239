package sidecar

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/internal/memo"
	"github.com/driftmend/driftmend/checks/internal/source"
	"github.com/driftmend/driftmend/checks/parallel"
)

// maxInFlight is how many pods one observation probes at once, and how many other
// reads it makes. A whole pod is held in memory only while it is probed.
const maxInFlight = 2 * parallel.Limit

// observer is one observation by the check. It reads each source, list and owner once.
type observer struct {
	sidecars []Sidecar
	env      checks.Env
	deliver  func(checks.Result)
	// Probes of pods and other reads have separate limits, so that probes which hang do not hold up the
	// reading of other workloads.
	pods, reads *parallel.Slots

	sources memo.Cache[checks.Object, source.Source]
	lists   memo.Cache[checks.Query, map[checks.Object]listedPod]
	// owners goes by the UID of a pod's controller.
	owners memo.Cache[types.UID, *apps.Workload]
	// webhooks caches the list of mutating webhooks. injections caches, for each
	// workload and config entry, whether a new pod would get the sidecar.
	webhooks   memo.Cache[checks.Kind, []holder.Holder]
	injections memo.Cache[injectionKey, injection]
	// claimed holds the objects that have been taken up, since several entries may lead to one.
	claimed sync.Map
}

func newObserver(sidecars []Sidecar, env checks.Env, deliver func(checks.Result)) *observer {
	return &observer{
		sidecars: sidecars, env: env, deliver: deliver,
		pods: parallel.NewSlots(maxInFlight), reads: parallel.NewSlots(maxInFlight),
	}
}

// run observes the workloads that are known by name, while the selectors search for others.
func (o *observer) run(ctx context.Context) {
	parallel.Do(
		func() {
			byNamespaces(o.knownWorkloads(), func(workload checks.Object) { o.observeObject(ctx, workload) })
		},
		func() {
			results := parallel.Map(o.searches(), func(namespace string) searchResult { return o.search(ctx, namespace) })
			o.report(o.unmatched(results))
		},
	)
}

// knownWorkloads returns those that an entry names, and those that the engine waits for.
func (o *observer) knownWorkloads() (workloads []checks.Object) {
	for _, s := range o.sidecars {
		if s.namesWorkloadIn(o.env.Scope) {
			workloads = append(workloads, checks.Object(s.Workload))
		}
	}
	for object, wanted := range o.env.Scope.Focus {
		if wanted && object.Name != "" && slices.Contains(checks.WorkloadKinds(), object.Kind) {
			workloads = append(workloads, object)
		}
	}
	return workloads
}

func (s Sidecar) namesWorkloadIn(scope checks.Scope) bool {
	return s.Selector == "" && scope.Allows(s.Workload.Namespace) && scope.Wants(checks.Object(s.Workload))
}

// mayCover reports whether the entry names the object, or has a selector that searches its namespace.
func (s Sidecar) mayCover(object checks.Object, scope checks.Scope) bool {
	if s.Selector != "" {
		return scope.Searches(object.Namespace)
	}
	return checks.Object(s.Workload) == object && scope.Allows(object.Namespace)
}

// observeObject delivers what all the entries find about a workload, or about a pod that has none.
func (o *observer) observeObject(ctx context.Context, object checks.Object) {
	if _, taken := o.claimed.LoadOrStore(object, true); taken {
		return
	}
	var subjects []subject
	for i, s := range o.sidecars {
		if s.mayCover(object, o.env.Scope) {
			subjects = append(subjects, subject{Sidecar: s, entry: strconv.Itoa(i), object: object})
		}
	}
	o.report(slices.Concat(parallel.Map(subjects, func(s subject) []checks.Finding { return o.observe(ctx, s) })...))
}

func (o *observer) report(findings []checks.Finding) {
	if len(findings) > 0 {
		o.deliver(checks.Result{Findings: findings})
	}
}

// byNamespaces is parallel.Each with workers for each namespace, so that one whose probes hang holds up no other.
func byNamespaces(objects []checks.Object, do func(checks.Object)) {
	byNamespace := map[string][]checks.Object{}
	for _, object := range objects {
		byNamespace[object.Namespace] = append(byNamespace[object.Namespace], object)
	}
	parallel.Each(slices.Collect(maps.Values(byNamespace)), func(some []checks.Object) { parallel.Each(some, do) })
}

func (o *observer) read(ctx context.Context, object checks.Object) (source.Source, error) {
	return o.sources.Get(object, func() (source.Source, error) { return source.Read(ctx, o.env.Cluster, object) })
}

// readFirst returns the first of the sources that exists, or else the last.
func (o *observer) readFirst(ctx context.Context, objects []checks.Object) (content source.Source, err error) {
	for _, object := range objects {
		if content, err = o.read(ctx, object); err != nil || content.Exists {
			break
		}
	}
	return content, err
}
