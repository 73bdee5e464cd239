package revision

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
	"github.com/driftmend/driftmend/checks/internal/source"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/checks/prose"
)

// worstShown is how many of the workloads that are behind get named.
const worstShown = 3

// lag is a workload with a pod that started before the last write to a source.
type lag struct {
	workload, source checks.Object
	written          time.Time
}

// countUntracked returns one finding, if any workload that is not among judged may be behind a source.
// Only a ledger could tell whether that write changed a value, so this is a hint and no verdict.
func countUntracked(ctx context.Context, env checks.Env, judged *sync.Map) []checks.Finding {
	// A large cluster must not make a first run slow.
	ctx, cancel := context.WithTimeout(ctx, untrackedTime(ctx))
	defer cancel()
	starts, err := oldestStarts(ctx, env, judged)
	type reading struct {
		lags []lag
		err  error
	}
	worst := map[checks.Object]lag{}
	objects := slices.SortedFunc(maps.Keys(starts), checks.Object.Compare)
	for _, r := range parallel.Map(objects, func(object checks.Object) (r reading) {
		read, err := source.Read(ctx, env.Cluster, object)
		for workload, started := range starts[object] {
			// Servers commonly reload a certificate, and some, like Gatekeeper, write their own once they run.
			if _, isCertificate := read.Data[corev1.TLSCertKey]; read.DataTime.After(started) && !isCertificate {
				r.lags = append(r.lags, lag{workload, object, read.DataTime})
			}
		}
		r.err = err
		return r
	}) {
		err = cmp.Or(err, r.err)
		for _, l := range r.lags {
			if known, found := worst[l.workload]; !found || l.written.Before(known.written) {
				worst[l.workload] = l
			}
		}
	}
	return describeLags(slices.Collect(maps.Values(worst)), err)
}

func untrackedTime(ctx context.Context) time.Duration {
	const longest = 15 * time.Second
	if deadline, bounded := ctx.Deadline(); bounded {
		return min(longest, time.Until(deadline)/4)
	}
	return longest
}

// oldestStarts returns, by source and workload, the earliest start of a running container in the pods that use it.
func oldestStarts(
	ctx context.Context, env checks.Env, judged *sync.Map,
) (map[checks.Object]map[checks.Object]time.Time, error) {
	starts := map[checks.Object]map[checks.Object]time.Time{}
	// maxCounted bounds the pairs of a workload and a source in one namespace.
	const maxCounted = 4096
	counted := map[string]int{}
	var failure error
	for _, namespace := range env.Scope.Searched() {
		query := checks.Query{Kind: checks.Pod, Namespace: namespace}
		failure = cmp.Or(failure, checks.List(ctx, env.Cluster, query, func(pod *corev1.Pod) {
			workload, owned := apps.LikelyWorkload(pod)
			started := firstRunning(pod)
			_, tracked := judged.Load(workload)
			if tracked || !owned || started.IsZero() || pod.DeletionTimestamp != nil || !env.Scope.Searches(pod.Namespace) {
				return
			}
			sources := podinfo.Sources(&pod.Spec)
			for _, used := range sources[:min(len(sources), max(maxCounted-counted[pod.Namespace], 0))] {
				object := workload.Sibling(used.Kind, used.Name)
				if object.Kind == checks.ProviderClass {
					continue
				}
				if starts[object] == nil {
					starts[object] = map[checks.Object]time.Time{}
				}
				known, found := starts[object][workload]
				if !found {
					counted[pod.Namespace]++
				}
				if !found || started.Before(known) {
					starts[object][workload] = started
				}
			}
		}))
	}
	return starts, failure
}

func firstRunning(pod *corev1.Pod) (first time.Time) {
	for _, status := range pod.Status.ContainerStatuses {
		if running := status.State.Running; running != nil && (first.IsZero() || running.StartedAt.Time.Before(first)) {
			first = running.StartedAt.Time
		}
	}
	return first
}

func describeLags(lags []lag, unread error) []checks.Finding {
	finding := checks.Finding{Object: checks.Object{Kind: checks.Pod}}
	if len(lags) == 0 && unread == nil {
		return nil
	}
	if len(lags) == 0 {
		finding = finding.Unobserved(unread)
		finding.Status = checks.Skipped
		finding.Message = "whether pods are older than their sources was not seen: " + finding.Message
		return []checks.Finding{finding}
	}
	slices.SortFunc(lags, func(a, b lag) int {
		return cmp.Or(a.written.Compare(b.written), a.workload.Compare(b.workload))
	})
	var longest []string
	for _, l := range lags[:min(len(lags), worstShown)] {
		longest = append(longest, fmt.Sprintf("%s (%s, written at %s)", l.workload, l.source, prose.Time(l.written)))
	}
	first := lags[0].workload
	message := fmt.Sprintf(
		"pods of %s started before the last write to a Secret or ConfigMap that they use, and may run on old values; "+
			"behind for longest: %s",
		prose.Count(len(lags), "untracked workload"), prose.List(longest),
	)
	hint := fmt.Sprintf("restart those that do not reload. To have driftmend do it from now on: "+
		"kubectl annotate %s %s --namespace %s %s=true",
		first.Kind.Lower(), first.Name, first.Namespace, OptInAnnotation)
	finding = finding.With(checks.Skipped, ReasonOlderThanSource, message).WithHint(hint)
	if unread != nil {
		finding.Evidence = "there may be more: " + unread.Error()
	}
	return []checks.Finding{finding}
}
