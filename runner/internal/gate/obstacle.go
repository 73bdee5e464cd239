package gate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/kubectl"
	"github.com/driftmend/driftmend/checks/prose"
)

// obstacle is why a rollout stands still although no new pod has failed on its source.
type obstacle struct {
	what, cure string
	// reported is set if Kubernetes itself says so. Otherwise it is inferred from what does not happen.
	reported bool
	// mayPass is set while some pod is on its way in or out, as when a large image is pulled.
	mayPass bool
}

// findObstacle returns the likeliest reason why a rollout stands still. evicting is a pod that we are
// about to evict, and moved is the time of the last progress.
func findObstacle(rollout apps.Rollout, state WorkloadState, evicting *apps.Pod, moved, now time.Time) obstacle {
	var all []obstacle
	if evicting != nil {
		all = append(all, evictionObstacle(evicting, rollout.Workload, state.EvictionErr))
	}
	if failure := createFailure(rollout.Workload, state.Clues, moved); failure != "" {
		all = append(all, obstacle{
			what: "no new pod can be created: " + prose.Quote(failure), cure: createCure(failure), reported: true,
		})
	}
	for _, pod := range where(rollout.Current, isUnready) {
		all = append(all, cmp.Or(predecessorObstacle(pod, rollout), newPodObstacle(pod, state.Clues)))
	}
	for _, pod := range where(slices.Concat(rollout.Old, rollout.Leaving, rollout.Held), isUnready) {
		if o, blocks := otherPodObstacle(pod, rollout.Workload, state.Clues, now); blocks && pod != evicting {
			all = append(all, o)
		}
	}
	if rollout.Unsorted {
		all = []obstacle{
			{what: "its controller has not acted on the change", cure: "see whether kube-controller-manager is running"},
		}
	}
	if rollout.Workload.RestartBy == apps.ByRestartAt && slices.ContainsFunc(rollout.Old, isLive) {
		// Argo's controller checks a restart only every 30 seconds, so a pause may mean nothing.
		all = append(all, obstacle{
			what: "Argo's controller evicts no further pod", mayPass: len(all) == 0,
			cure: "see whether it is running, whether a PodDisruptionBudget refuses, and whether an old pod is unready",
		})
	}
	if owner := rollout.Workload.Object; owner.Kind.IsOwner() {
		all = append(all, obstacle{
			what: noSuccessor,
			cure: "see whether its operator is running; if it is meant to have fewer pods now, " +
				askOperator + operatorResume(owner),
		})
	}
	all = append(all, obstacle{
		what: "no new pod has been made", cure: kubectl.Command("describe", rollout.Workload.Object) + " shows its Events",
	})

	best := all[0]
	if i := slices.IndexFunc(all, func(o obstacle) bool { return o.reported }); i >= 0 {
		best = all[i]
	}
	best.mayPass = slices.ContainsFunc(all, func(o obstacle) bool { return o.mayPass })
	return best
}

func evictionObstacle(pod *apps.Pod, workload *apps.Workload, err error) obstacle {
	if workload.RestartBy == apps.ByEviction && err != nil {
		cure := "have its PodDisruptionBudget allow one pod to go, by more replicas or a lower minimum; " +
			"driftmend then goes on"
		if request := new(checks.RequestError); errors.As(err, &request) && request.Denied() {
			cure = request.Cure()
		}
		return obstacle{
			what: fmt.Sprintf("pod %s could not be evicted: %s", pod.Name, prose.Quote(err.Error())), cure: cure, reported: true,
		}
	}
	what := fmt.Sprintf("pod %s of the roll that failed is not ready, so its controller replaces nothing", pod.Name)
	if err == nil {
		return obstacle{what: what, cure: "driftmend fix evicts it; or " + deleteCommand(pod), mayPass: true}
	}
	return obstacle{
		what: what + ", and it could not be evicted: " + prose.Quote(err.Error()), cure: deleteCommand(pod), reported: true,
	}
}

// createFailure is in a Deployment's status, and for the other kinds only in an Event.
func createFailure(workload *apps.Workload, clues Clues, moved time.Time) string {
	if warning := clues.Warnings[workload.UID]; warning.Reason == "FailedCreate" && !warning.At.Before(stamp(moved)) {
		return warning.Message
	}
	return workload.CreateFailure
}

func createCure(failure string) string {
	if strings.Contains(failure, "quota") {
		return "raise the ResourceQuota, or free some of it; the rollout then goes on by itself"
	}
	return "have what refuses the pod allow it; the rollout then goes on by itself"
}

// predecessorObstacle is zero unless a new pod finds no node because of a pod that goes only once the new one is ready.
func predecessorObstacle(pod *apps.Pod, rollout apps.Rollout) obstacle {
	old := where(rollout.Old, func(old *apps.Pod) bool { return isLive(old) && old.Node != "" })
	if pod.Stuck == nil || len(old) == 0 {
		return obstacle{}
	}
	surges := rollout.Workload.Surges && rollout.Workload.RestartBy == apps.ByLabel
	conflicts := strings.Contains(pod.Stuck.Message, "anti-affinity") || strings.Contains(pod.Stuck.Message, "free ports")
	if !surges || !conflicts {
		return obstacle{}
	}
	return obstacle{
		what: fmt.Sprintf("the new pod %s cannot be scheduled, "+
			"most likely because its predecessor %s holds node %s until then: %s",
			pod.Name, old[0].Name, old[0].Node, prose.Quote(pod.Stuck.Message)),
		cure: "set maxUnavailable: 1 in its rolling update, so that an old pod goes first; or add a node", reported: true,
	}
}

func newPodObstacle(pod *apps.Pod, clues Clues) obstacle {
	if down := clues.nodeDown(pod); down != "" {
		return nodeObstacle(pod, down)
	}
	warning := clues.Warnings[pod.UID]
	stuck := cmp.Or(pod.Stuck, &apps.Stuck{Reason: warning.Reason, Message: warning.Message})
	cannot := func(what, cure string) obstacle {
		reason := strings.TrimSuffix(stuck.Reason+": "+prose.Quote(stuck.Message), ": ")
		return obstacle{
			what: fmt.Sprintf("the new pod %s cannot %s: %s", pod.Name, what, reason),
			cure: cure + "; the rollout then goes on by itself", reported: true,
		}
	}
	switch {
	case stuck.Reason == "Unschedulable":
		return cannot("be scheduled", "make room on a node that suits it, or add one")
	case stuck.Reason == "SchedulingGated":
		return cannot("be scheduled", "have its scheduling gates removed")
	case strings.Contains(stuck.Reason, "Image") || stuck.Reason == "RegistryUnavailable":
		return cannot("pull its image", "make the image available, or mend the pull secret")
	case pod.Stuck != nil:
		return cannot("start", "mend what "+kubectl.Command("describe", pod.Object)+" names")
	case crashIn([]*apps.Pod{pod}) != "":
		return obstacle{
			what: crashIn([]*apps.Pod{pod}) + ", before any container has read the change", reported: true,
			cure: fmt.Sprintf("mend what kubectl -n %s logs %s --all-containers shows", pod.Namespace, pod.Name),
		}
	case refusalIn(pod) != "":
		return obstacle{what: refusalIn(pod), cure: "mend that; the rollout then goes on by itself", reported: true}
	case slices.ContainsFunc(pod.Containers, gotValues):
	case stuck.Reason == "FailedMount" || stuck.Reason == "FailedAttachVolume":
		return cannot("mount a volume", "create or free the volume")
	case stuck.Reason != "":
		return cannot("start on node "+pod.Node, "mend that node's network or runtime")
	}
	return obstacle{
		what: fmt.Sprintf("the new pod %s has not started %s", pod.Name, whereabouts(pod)),
		cure: kubectl.Command("describe", pod.Object) + " shows what it waits for", mayPass: true,
	}
}

// otherPodObstacle is about a pod that is not ready, and is terminating or runs an earlier template.
func otherPodObstacle(pod *apps.Pod, workload *apps.Workload, clues Clues, now time.Time) (o obstacle, blocks bool) {
	// A Deployment that surges takes no notice of such a pod.
	if workload.Kind == checks.Deployment && workload.RestartBy == apps.ByLabel && (workload.Surges || !pod.Terminating) {
		return obstacle{
			what: "the old pod " + pod.Name + " has not gone yet",
			cure: kubectl.Command("describe", pod.Object) + " shows why", mayPass: true,
		}, pod.Terminating && !overstays(pod, now)
	}
	switch down := clues.nodeDown(pod); {
	case down != "":
		return nodeObstacle(pod, down), true
	case pod.Terminating:
		return obstacle{
			what: fmt.Sprintf("the old pod %s is still terminating %s", pod.Name, whereabouts(pod)),
			cure: fmt.Sprintf("see whether node %s is up, and whether a finalizer holds the pod, with %s",
				pod.Node, kubectl.Command("describe", pod.Object)),
			mayPass: !overstays(pod, now),
		}, true
	}
	return obstacle{
		what: fmt.Sprintf("pod %s is not ready, and a %s replaces nothing until it is", pod.Name, workload.Kind),
		cure: deleteCommand(pod), reported: workload.Ordered,
	}, workload.Kind == checks.StatefulSet || workload.RestartBy == apps.ByRestartAt
}

func nodeObstacle(pod *apps.Pod, down string) obstacle {
	return obstacle{
		what:     fmt.Sprintf("node %s, which has its pod %s, is down: %s", pod.Node, pod.Name, prose.Quote(down)),
		reported: true,
		cure: fmt.Sprintf("bring the node back or, if it is gone for good, run kubectl delete node %s; "+
			"the rollout then goes on by itself", pod.Node),
	}
}

// nodeDown returns why a pod's node is down, or "". Where the node could not be read, the pod itself may show it.
func (c Clues) nodeDown(pod *apps.Pod) string {
	if down, read := c.Nodes[pod.Node]; read || !pod.NodeLost || pod.Node == "" {
		return down
	}
	return "the control plane has marked the pod unready, as its kubelet does not report"
}

func whereabouts(pod *apps.Pod) string {
	if pod.Node == "" {
		return "and has no node"
	}
	return "on node " + pod.Node
}

func deleteCommand(pod *apps.Pod) string {
	return "run " + kubectl.Command("delete", pod.Object) + "; its successor gets the current values"
}
