package gate

import (
	"context"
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
	s := &scene{began: began}
	s.history = s.history.With(ledger.Attempt{
		At: began, State: ledger.Rolling, UID: "uid", Causes: []ledger.Cause{password}, Labels: labels, Pods: 2, Canary: true,
		Readers: []string{"app"},
	})
	s.Workload = &apps.Workload{
		Object: failedWorkload, UID: "uid", Desired: 2, Surges: true, Template: apps.Template{Labels: labels},
	}
	s.Old = []*apps.Pod{{Object: failedWorkload.Sibling(checks.Pod, "old"), Node: "n1", Ready: true}}
	return s
}

// newPod adds one that was created so long after the attempt began. Its containers started then too.
func (s *scene) newPod(after time.Duration, containers ...string) *apps.Pod {
	at := s.began.Add(after)
	pod := &apps.Pod{Object: failedWorkload.Sibling(checks.Pod, "new"), UID: "new", Node: "n2", Created: at, Since: at}
	for _, name := range containers {
		pod.Containers = append(pod.Containers, apps.Container{Name: name, Started: at})
	}
	s.Current = append(s.Current, pod)
	return pod
}

func (s *scene) allReady() {
	s.Old, s.newPod(0, "app").Ready, s.newPod(0, "app").Ready = nil, true, true
}

func (s *scene) asStatefulSet() {
	s.Workload.Kind, s.Workload.Ordered, s.Workload.Surges = checks.StatefulSet, true, false
}

func (s *scene) at(after time.Duration) Decision { return s.plan(after).Decisions[failedWorkload] }

// plan decides so long after the attempt began, and stores the result.
func (s *scene) plan(after time.Duration) Plan {
	next := &apps.Workload{Object: failedWorkload.Sibling(checks.Deployment, "next")}
	plan := Decide(DefaultPolicy(), Input{
		Now: s.began.Add(after), Until: s.began.Add(after), Checks: []string{"sidecar"},
		// Another workload waits for this one.
		Outdated: []Request{
			{Restart: checks.Restart{Workload: next.Object}, AsRead: next, Causes: []ledger.Cause{password}},
		},
		Histories: map[checks.Object]ledger.History{failedWorkload: s.history},
		Workloads: map[checks.Object]WorkloadState{failedWorkload: s.WorkloadState},
	})
	if history, changed := plan.Histories[failedWorkload]; changed {
		s.history = history
	}
	return plan
}

func TestBlameNeedsEvidence(t *testing.T) {
	const (
		minute, late     = time.Minute, 11 * time.Minute
		rolling, blocked = "pending/RollingOut", "pending/RolloutBlocked"
		stuck, failed    = "drifted/RolloutBlocked", "failed/RolloutFailed"
	)
	unschedulable := func(s *scene) {
		s.newPod(0).Stuck = &apps.Stuck{Reason: "Unschedulable", Message: "Insufficient cpu"}
	}
	warned := func(s *scene, uid types.UID, reason string, after time.Duration) {
		s.Clues.Warnings = map[types.UID]Warning{uid: {Reason: reason, Message: "its own words", At: s.began.Add(after)}}
	}
	for name, test := range map[string]struct {
		stage      func(*scene)
		after      time.Duration
		want, says string
	}{
		"a started pod is unready":  {func(s *scene) { s.newPod(0, "app") }, 9 * minute, rolling, ""},
		"unready past the deadline": {func(s *scene) { s.newPod(0, "app") }, late, failed, "stays unready"},
		"the deadline counts from progress": {func(s *scene) {
			s.newPod(0, "app").Ready = true
			s.newPod(8*minute, "app")
		}, late, rolling, ""},
		"unschedulable": {
			unschedulable, minute, blocked, "the new pod new cannot be scheduled: Unschedulable: Insufficient cpu",
		},
		"unschedulable for too long": {unschedulable, late, stuck, ""},
		"unschedulable because of its predecessor": {func(s *scene) {
			s.newPod(0).Stuck = &apps.Stuck{Reason: "Unschedulable", Message: "1 node(s) didn't match pod anti-affinity rules"}
		}, minute, blocked, "its predecessor old holds node n1"},
		"scheduled at last": {func(s *scene) {
			unschedulable(s)
			s.at(time.Hour)
			s.Current = nil
			s.newPod(0, "app")
		}, 2 * time.Hour, rolling, ""},
		"a second image is missing": {
			func(s *scene) { s.newPod(0, "app").Stuck = &apps.Stuck{Reason: "ErrImagePull"} },
			late, stuck, "cannot pull its image",
		},
		"a large image":           {func(s *scene) { s.newPod(0) }, 4 * minute, rolling, ""},
		"a pod that never starts": {func(s *scene) { s.newPod(0) }, 6 * minute, blocked, "has not started on node n2"},
		"a volume": {func(s *scene) {
			s.newPod(0)
			warned(s, "new", "FailedMount", 0)
		}, minute, blocked, "cannot mount a volume: FailedMount: its own words"},
		"a quota": {
			func(s *scene) { s.Workload.CreateFailure = "exceeded quota" }, minute, blocked, "exceeded quota",
		},
		"a quota, and a pod starting": {func(s *scene) {
			s.Workload.CreateFailure = "exceeded quota"
			s.newPod(0, "app")
		}, minute, rolling, ""},
		"an Event about creation": {
			func(s *scene) { warned(s, "uid", "FailedCreate", 0) }, minute, blocked, "its own words",
		},
		"an Event from before": {
			func(s *scene) { warned(s, "uid", "FailedCreate", -minute) }, minute, blocked, "no new pod has been made",
		},
		"an init container that reads nothing crashes": {
			func(s *scene) { s.newPod(0, "init").Containers[0].CrashLooping = true }, late, stuck,
			"before any container has read the change",
		},
		"a sidecar crashes beside the reader": {
			func(s *scene) { s.newPod(0, "proxy", "app").Containers[0].CrashLooping = true }, minute, failed, "container proxy",
		},
		"the runtime rejects the value": {
			func(s *scene) { s.newPod(0).Containers = []apps.Container{{Name: "app", CrashLooping: true}} }, minute, failed, "",
		},
		"the runtime will not create the container": {
			func(s *scene) { s.newPod(0).Containers = []apps.Container{{Name: "app", Refused: true}} },
			late, failed, "cannot be created with its values",
		},
		"a refused container is waited for until the deadline": {
			func(s *scene) { s.newPod(0).Containers = []apps.Container{{Name: "app", Refused: true}} },
			minute, rolling, "cannot be created",
		},
		"a container that reads nothing is refused": {
			func(s *scene) { s.newPod(0).Containers = []apps.Container{{Name: "init", Refused: true}} },
			late, stuck, "container init",
		},
		"nothing follows minReadySeconds": {
			func(s *scene) { s.Workload.MinReady, s.newPod(0, "app").Ready = time.Hour, true },
			65 * minute, blocked, "no new pod",
		},
		"the new pod's node dies": {func(s *scene) {
			s.newPod(0, "app")
			s.Clues.Nodes = map[string]string{"n2": "no heartbeat"}
		}, late, stuck, "node n2"},
		"only the pod shows that its node died": {
			func(s *scene) { s.newPod(0, "app").NodeLost = true }, late, stuck, "node n2",
		},
		"its node is well after all": {func(s *scene) {
			s.newPod(0, "app").NodeLost = true
			s.Clues.Nodes = map[string]string{"n2": ""}
		}, late, failed, ""},
		"a StatefulSet waits for a pod": {func(s *scene) {
			s.asStatefulSet()
			s.Old[0].Ready = false
		}, minute, blocked, "pod old is not ready"},
		"a StatefulSet waits for a pod of a roll that was corrected in time": {func(s *scene) {
			s.asStatefulSet()
			s.Old[0].Ready, s.Old[0].Labels = false, map[string]string{label: "1"}
			s.history.Attempts = append([]ledger.Attempt{{Labels: s.Old[0].Labels, State: ledger.Rolling}}, s.history.Last())
		}, 6 * minute, blocked, "pod old of the roll that failed"},
		"the pod that a StatefulSet waits for cannot be evicted": {func(s *scene) {
			s.asStatefulSet()
			s.Old[0].Ready, s.Old[0].Labels, s.EvictionErr = false, map[string]string{label: "1"}, errors.New("forbidden")
			s.history.Attempts = append([]ledger.Attempt{
				{Labels: s.Old[0].Labels, Failure: &ledger.Failure{}},
			}, s.history.Last())
		}, minute, blocked, "could not be evicted: forbidden"},
		"a pod that flaps makes no progress": {func(s *scene) {
			s.newPod(0, "app")
			flapping := s.newPod(0, "app")
			flapping.Ready = true
			for since := 3 * minute; since < 13*minute; since += minute {
				flapping.Since = s.began.Add(since)
				s.at(since)
			}
		}, 14 * minute, failed, ""},
		"a soak starts when we see it": {(*scene).allReady, time.Hour, rolling, "as the canary"},
		"a soak ends by our clock":     {func(s *scene) { s.allReady(); s.at(minute) }, 2 * minute, "fixed/", ""},
		"a restart starts the soak anew": {func(s *scene) {
			s.allReady()
			s.at(minute)
			s.Current[0].Since = s.began.Add(time.Second)
		}, 2 * minute, rolling, ""},
		"an added pod does not prolong the soak": {func(s *scene) {
			s.allReady()
			s.at(minute)
			s.newPod(minute, "app").Ready = true
		}, 2 * minute, "fixed/", ""},
		"a soak from the future is now": {func(s *scene) {
			s.allReady()
			s.at(9 * time.Hour)
			s.at(minute)
		}, 2 * minute, "fixed/", ""},
		"a check still faults the canary": {func(s *scene) {
			s.allReady()
			s.history.Attempts[0].Recheck, s.Unhealthy = []string{"sidecar"}, []UnhealthyFinding{{Check: "sidecar"}}
		}, late, "failed/RestartIneffective", "still not healthy"},
		"a crash on probation": {func(s *scene) {
			s.allReady()
			s.at(0)
			s.at(minute)
			s.Current[0].Containers[0].CrashLooping = true
		}, 10 * minute, failed, "after it had been ready"},
		"a crash after probation": {func(s *scene) {
			s.allReady()
			s.at(0)
			s.at(minute)
			s.Current[0].Containers[0].CrashLooping = true
		}, 12 * minute, "/", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			test.stage(s)

			decision := s.at(test.after)

			assert.Equal(t, test.want, string(decision.Status)+"/"+string(decision.Reason), decision.Message)
			assert.Contains(t, decision.Message, test.says)
			assert.Equal(t, decision.Status == checks.Failed, s.history.Last().State == ledger.Halting)
		})
	}
}

func TestWaitingOutMinReadySecondsMeetsNoDeadlineButYieldsTheSlot(t *testing.T) {
	s := newScene()
	s.Workload.MinReady, s.newPod(0, "app").Ready = time.Hour, true

	assert.Equal(t, ReasonRollingOut, s.at(50*time.Minute).Reason)
	assert.Equal(t, &ledger.Standstill{Since: s.began}, s.history.Last().Standstill)
}

func TestARolloutThatItsTeamMakesUnreadableYieldsItsSlot(t *testing.T) {
	for err, yields := range map[error]bool{apps.ErrTooLarge: true,
		&checks.RequestError{Err: context.DeadlineExceeded}: false} {
		f := newFixture(1, DefaultPolicy())
		f.run()
		workload := f.members[0].Object
		f.adjust = func(input *Input) { input.Workloads[workload] = WorkloadState{Err: err} }

		f.run()
		assert.Nil(t, f.histories[workload].Last().Standstill)
		f.now = f.now.Add(yieldAfter)
		f.run()
		assert.Equal(t, yields, f.histories[workload].Last().Standstill != nil, err)
	}
}
