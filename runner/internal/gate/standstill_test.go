package gate

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// scene is a canary with two pods, whose container app reads the source.
type scene struct {
	WorkloadState
	history ledger.History
	began   time.Time
}

func newScene() *scene {
	began, labels := time.Date(2030, time.June, 1, 0, 0, 0, 0, time.UTC), map[string]string{label: "2"}
	l := &scene{began: began}
	l.history = l.history.With(ledger.Attempt{
		At: began, State: ledger.Rolling, UID: "uid", Causes: []ledger.Cause{password}, Labels: labels, Pods: 2, Canary: true, Readers: []string{"app"},
	})
	l.Workload = &apps.Workload{Object: failedWorkload, UID: "uid", Desired: 2, Surges: true, Template: apps.Template{Labels: labels}}
	l.Old = []*apps.Pod{{Object: failedWorkload.Sibling(checks.Pod, "old"), Node: "n1", Ready: true}}
	return l
}

// newPod adds one that was created so long after the attempt began. Its containers started then too.
func (l *scene) newPod(after time.Duration, containers ...string) *apps.Pod {
	at := l.began.Add(after)
	pod := &apps.Pod{Object: failedWorkload.Sibling(checks.Pod, "new"), UID: "new", Node: "n2", Created: at, Since: at}
	for _, name := range containers {
		pod.Containers = append(pod.Containers, apps.Container{Name: name, Started: at})
	}
	l.Current = append(l.Current, pod)
	return pod
}

func (l *scene) allReady() {
	l.Old, l.newPod(0, "app").Ready, l.newPod(0, "app").Ready = nil, true, true
}

func (l *scene) asStatefulSet() {
	l.Workload.Kind, l.Workload.Ordered, l.Workload.Surges = checks.StatefulSet, true, false
}

func (l *scene) at(after time.Duration) Decision { return l.plan(after).Decisions[failedWorkload] }

// plan decides so long after the attempt began, and stores the result.
func (l *scene) plan(after time.Duration) Plan {
	next := &apps.Workload{Object: failedWorkload.Sibling(checks.Deployment, "next")}
	plan := Decide(DefaultPolicy(), Input{
		Now: l.began.Add(after), Until: l.began.Add(after), Checks: []string{"sidecar"},
		// Another workload waits for this one.
		Outdated:  []Request{{Restart: checks.Restart{Workload: next.Object}, AsRead: next, Causes: []ledger.Cause{password}}},
		Histories: map[checks.Object]ledger.History{failedWorkload: l.history}, Workloads: map[checks.Object]WorkloadState{failedWorkload: l.WorkloadState},
	})
	if history, changed := plan.Histories[failedWorkload]; changed {
		l.history = history
	}
	return plan
}

func TestBlameNeedsEvidence(t *testing.T) {
	const (
		minute, late                    = time.Minute, 11 * time.Minute
		rolling, blocked, stuck, failed = "pending/RollingOut", "pending/RolloutBlocked", "drifted/RolloutBlocked", "failed/RolloutFailed"
	)
	unschedulable := func(l *scene) { l.newPod(0).Stuck = &apps.Stuck{Reason: "Unschedulable", Message: "Insufficient cpu"} }
	warned := func(l *scene, uid types.UID, reason string, after time.Duration) {
		l.Clues.Warnings = map[types.UID]Warning{uid: {Reason: reason, Message: "its own words", At: l.began.Add(after)}}
	}
	for name, test := range map[string]struct {
		stage      func(*scene)
		after      time.Duration
		want, says string
	}{
		"a started pod is unready":   {func(l *scene) { l.newPod(0, "app") }, 9 * minute, rolling, ""},
		"until the deadline":         {func(l *scene) { l.newPod(0, "app") }, late, failed, "stays unready"},
		"which counts from progress": {func(l *scene) { l.newPod(0, "app").Ready = true; l.newPod(8*minute, "app") }, late, rolling, ""},
		"unschedulable":              {unschedulable, minute, blocked, "the new pod new cannot be scheduled: Unschedulable: Insufficient cpu"},
		"unschedulable for too long": {unschedulable, late, stuck, ""},
		"by its own predecessor": {func(l *scene) {
			l.newPod(0).Stuck = &apps.Stuck{Reason: "Unschedulable", Message: "1 node(s) didn't match pod anti-affinity rules"}
		}, minute, blocked, "its predecessor old holds node n1"},
		"scheduled at last":           {func(l *scene) { unschedulable(l); l.at(time.Hour); l.Current = nil; l.newPod(0, "app") }, 2 * time.Hour, rolling, ""},
		"a second image is missing":   {func(l *scene) { l.newPod(0, "app").Stuck = &apps.Stuck{Reason: "ErrImagePull"} }, late, stuck, "cannot pull its image"},
		"a large image":               {func(l *scene) { l.newPod(0) }, 4 * minute, rolling, ""},
		"a pod that never starts":     {func(l *scene) { l.newPod(0) }, 6 * minute, blocked, "has not started on node n2"},
		"a volume":                    {func(l *scene) { l.newPod(0); warned(l, "new", "FailedMount", 0) }, minute, blocked, "cannot mount a volume: FailedMount: its own words"},
		"a quota":                     {func(l *scene) { l.Workload.CreateFailure = "exceeded quota" }, minute, blocked, "exceeded quota"},
		"a quota, and a pod starting": {func(l *scene) { l.Workload.CreateFailure = "exceeded quota"; l.newPod(0, "app") }, minute, rolling, ""},
		"an Event about creation":     {func(l *scene) { warned(l, "uid", "FailedCreate", 0) }, minute, blocked, "its own words"},
		"an Event from before":        {func(l *scene) { warned(l, "uid", "FailedCreate", -minute) }, minute, blocked, "no new pod has been made"},
		"an init container that reads nothing crashes": {
			func(l *scene) { l.newPod(0, "init").Containers[0].CrashLooping = true }, late, stuck, "before any container has read the change",
		},
		"a sidecar crashes beside the reader":       {func(l *scene) { l.newPod(0, "proxy", "app").Containers[0].CrashLooping = true }, minute, failed, "container proxy"},
		"the runtime rejects the value":             {func(l *scene) { l.newPod(0).Containers = []apps.Container{{Name: "app", CrashLooping: true}} }, minute, failed, ""},
		"or will not create its container":          {func(l *scene) { l.newPod(0).Containers = []apps.Container{{Name: "app", Refused: true}} }, late, failed, "cannot be created with its values"},
		"which keeps it the canary until then":      {func(l *scene) { l.newPod(0).Containers = []apps.Container{{Name: "app", Refused: true}} }, minute, rolling, "cannot be created"},
		"a container that reads nothing is refused": {func(l *scene) { l.newPod(0).Containers = []apps.Container{{Name: "init", Refused: true}} }, late, stuck, "container init"},
		"nothing follows minReadySeconds":           {func(l *scene) { l.Workload.MinReady, l.newPod(0, "app").Ready = time.Hour, true }, 65 * minute, blocked, "no new pod"},
		"the new pod's node dies":                   {func(l *scene) { l.newPod(0, "app"); l.Clues.Nodes = map[string]string{"n2": "no heartbeat"} }, late, stuck, "node n2"},
		"which only the pod shows":                  {func(l *scene) { l.newPod(0, "app").NodeLost = true }, late, stuck, "node n2"},
		"its node is well after all":                {func(l *scene) { l.newPod(0, "app").NodeLost = true; l.Clues.Nodes = map[string]string{"n2": ""} }, late, failed, ""},
		"a StatefulSet waits for a pod":             {func(l *scene) { l.asStatefulSet(); l.Old[0].Ready = false }, minute, blocked, "pod old is not ready"},
		"which is that of a roll that was corrected in time": {func(l *scene) {
			l.asStatefulSet()
			l.Old[0].Ready, l.Old[0].Labels = false, map[string]string{label: "1"}
			l.history.Attempts = append([]ledger.Attempt{{Labels: l.Old[0].Labels, State: ledger.Rolling}}, l.history.Last())
		}, 6 * minute, blocked, "pod old of the roll that failed"},
		"which could not be evicted": {func(l *scene) {
			l.asStatefulSet()
			l.Old[0].Ready, l.Old[0].Labels, l.EvictionErr = false, map[string]string{label: "1"}, errors.New("forbidden")
			l.history.Attempts = append([]ledger.Attempt{{Labels: l.Old[0].Labels, Failure: &ledger.Failure{}}}, l.history.Last())
		}, minute, blocked, "could not be evicted: forbidden"},
		"a pod that flaps makes no progress": {func(l *scene) {
			l.newPod(0, "app")
			flapping := l.newPod(0, "app")
			flapping.Ready = true
			for since := 3 * minute; since < 13*minute; since += minute {
				flapping.Since = l.began.Add(since)
				l.at(since)
			}
		}, 14 * minute, failed, ""},
		"a soak starts when we see it":  {(*scene).allReady, time.Hour, rolling, "as the canary"},
		"and ends by our clock":         {func(l *scene) { l.allReady(); l.at(minute) }, 2 * minute, "fixed/", ""},
		"a restart starts it anew":      {func(l *scene) { l.allReady(); l.at(minute); l.Current[0].Since = l.began.Add(time.Second) }, 2 * minute, rolling, ""},
		"a pod that is added does not":  {func(l *scene) { l.allReady(); l.at(minute); l.newPod(minute, "app").Ready = true }, 2 * minute, "fixed/", ""},
		"a soak from the future is now": {func(l *scene) { l.allReady(); l.at(9 * time.Hour); l.at(minute) }, 2 * minute, "fixed/", ""},
		"a check still faults the canary": {func(l *scene) {
			l.allReady()
			l.history.Attempts[0].Recheck, l.Unhealthy = []string{"sidecar"}, []UnhealthyFinding{{Check: "sidecar"}}
		}, late, "failed/RestartIneffective", "still not healthy"},
		"a crash on probation":  {func(l *scene) { l.allReady(); l.at(0); l.at(minute); l.Current[0].Containers[0].CrashLooping = true }, 10 * minute, failed, "after it had been ready"},
		"a crash after it ends": {func(l *scene) { l.allReady(); l.at(0); l.at(minute); l.Current[0].Containers[0].CrashLooping = true }, 12 * minute, "/", ""},
	} {
		t.Run(name, func(t *testing.T) {
			l := newScene()
			test.stage(l)

			decision := l.at(test.after)

			assert.Equal(t, test.want, string(decision.Status)+"/"+string(decision.Reason), decision.Message)
			assert.Contains(t, decision.Message, test.says)
			assert.Equal(t, decision.Status == checks.Failed, l.history.Last().State == ledger.Halting)
		})
	}
}

func TestWaitingOutMinReadySecondsMeetsNoDeadlineButYieldsTheSlot(t *testing.T) {
	l := newScene()
	l.Workload.MinReady, l.newPod(0, "app").Ready = time.Hour, true

	assert.Equal(t, ReasonRollingOut, l.at(50*time.Minute).Reason)
	assert.Equal(t, &ledger.Standstill{Since: l.began}, l.history.Last().Standstill)
}
