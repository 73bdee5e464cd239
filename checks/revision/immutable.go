package revision

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/prose"
)

// A kubelet stops watching a source that is immutable, and keeps its copy until no
// pod on its node refers to that name. If the source is deleted and made again, a
// pod that joins an older user on a node gets the old content, and passes it on in turn.

// maxRemadeNodes is how many nodes with the old content a record lists.
const maxRemadeNodes = 100

// remadeAgain records that a source was deleted and made again. It keeps the nodes that were noted
// when that last happened, since their copy is older still.
func remadeAgain(earlier *remaking, at time.Time) *remaking {
	if earlier == nil {
		return &remaking{At: at}
	}
	return &remaking{At: at, Nodes: earlier.Nodes, AnyNode: earlier.AnyNode}
}

// followRemade updates the nodes on which a source's old content may live on. users
// are the workloads that use it, and are all of them if complete is set.
func (v *sourceState) followRemade(users []apps.Selection, complete bool) {
	was := *v.record.Remade
	isOlder := func(pod *apps.Pod) bool {
		return !pod.Created.After(was.At) && pod.Labels[LabelKey(v.record.Source)] != v.record.Latest.Version
	}
	podsOn := map[string]int{}
	for _, user := range users {
		for _, pod := range user.Pods {
			podsOn[pod.Node]++
		}
	}
	delete(podsOn, "")

	nodes, olderRuns := sets.New(was.Nodes...), false
	for _, user := range users {
		hasOlder := slices.ContainsFunc(user.Pods, isOlder)
		olderRuns = olderRuns || hasOlder
		// A deploy has replaced its pods before this first observation, so nobody saw where the older ones ran.
		replacedUnseen := !hasOlder && user.Workload.Surges && v.record.Latest.Serial > v.storedSerial
		for _, pod := range user.Pods {
			if pod.Node != "" && (replacedUnseen || isOlder(pod) && (user.Workload.Surges || podsOn[pod.Node] > 1)) {
				nodes.Insert(pod.Node)
			}
		}
	}
	if complete {
		nodes = nodes.Intersection(sets.KeySet(podsOn))
	}

	now := &remaking{At: was.At, Nodes: sets.List(nodes)}
	switch {
	case nodes.Len() > maxRemadeNodes || was.AnyNode && (!complete || len(podsOn) > 0):
		now.Nodes, now.AnyNode = nil, true
	case complete && nodes.Len() == 0 && !olderRuns:
		now = nil
	}
	if now == nil || now.AnyNode != was.AnyNode || !slices.Equal(now.Nodes, was.Nodes) {
		v.record.Remade, v.updated = now, true
	}
}

// cachedByKubelet returns a warning if one of pods may have been handed an immutable source's old content.
func cachedByKubelet(finding checks.Finding, pods []*apps.Pod, all []dependency) (warning checks.Finding, found bool) {
	for _, d := range all {
		remade := d.record.Remade
		if remade == nil || !d.newest.Witnessed {
			continue
		}
		var doubtful []string
		for _, pod := range pods {
			if pod.Node != "" && (remade.AnyNode || slices.Contains(remade.Nodes, pod.Node)) {
				doubtful = append(doubtful, pod.Name+" on node "+pod.Node)
			}
		}
		if len(doubtful) > 0 {
			finding.Evidence = "a kubelet keeps its copy of an immutable source for as long as any pod on its node uses it: " +
				prose.List(doubtful)
			message := d.source.String() + " was immutable and has been made again, so its new pods may still get the old values"
			return finding.With(checks.Warning, ReasonImmutableSource, message).
				WithHint("create it under a new name, and refer to that; or scale all that use it to zero, run driftmend fix, " +
					"and scale them up again"), true
		}
	}
	return finding, false
}
