package workloads

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/driftmend/driftmend/tests/internal/audit"
	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/objects"
	"github.com/driftmend/driftmend/tests/internal/scenario"
)

var selected = objects.PodLabeled("made-by", "operator")

func selecting(s *scenario.Scenario, restarts string) string {
	return limits(s, restarts) + "\nrevisions: {podSelector: made-by=operator}"
}

// broker is a workload of an operator's own kind. The cluster has no CRD for it, so nothing can read it.
type broker struct {
	metav1.PartialObjectMetadata
	s    *scenario.Scenario
	t    *testing.T
	size int
	// stopOperator ends the making of pods.
	stopOperator func() int
	// mostDown is the most pods that were ever missing or unready together, since all were first ready.
	mostDown atomic.Int32
}

// newBroker runs an operator that keeps one pod for each tweak.
func newBroker(t *testing.T, s *scenario.Scenario, name string, pods ...objects.Tweak) *broker {
	t.Helper()
	b := &broker{s: s, t: t, size: len(pods)}
	b.Kind, b.Namespace, b.Name = "Broker.example.com", s.Namespace, name
	wasWhole := false
	b.stopOperator = s.Meanwhile(100*time.Millisecond, func(ctx context.Context, client objects.Client) error {
		existing, err := b.list(ctx)
		if err != nil {
			return err
		}
		down := int32(b.size - len(slices.DeleteFunc(slices.Clone(existing), isDown)))
		if wasWhole = wasWhole || down == 0; wasWhole {
			b.mostDown.Store(max(b.mostDown.Load(), down))
		}
		for i, tweak := range pods {
			pod := objects.Pod(fmt.Sprint(name, "-", i), tweak, selected, objects.PodLabeled("broker", name))
			pod.OwnerReferences = []metav1.OwnerReference{
				{APIVersion: "example.com/v1", Kind: "Broker", Name: name, UID: "1", Controller: new(true)},
			}
			if !slices.ContainsFunc(existing, func(other *corev1.Pod) bool { return other.Name == pod.Name }) {
				if err := client.Create(ctx, pod); err != nil && !apierrors.IsAlreadyExists(err) {
					return err
				}
			}
		}
		return nil
	})
	b.awaitReady()
	return b
}

func isDown(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func (b *broker) list(ctx context.Context) (pods []*corev1.Pod, err error) {
	list, err := b.s.Cluster.Kube.CoreV1().Pods(b.Namespace).List(ctx,
		metav1.ListOptions{LabelSelector: "broker=" + b.Name})
	for i := range list.Items {
		pods = append(pods, &list.Items[i])
	}
	return pods, err
}

func (b *broker) pods() []*corev1.Pod {
	b.t.Helper()
	pods, err := b.list(b.t.Context())
	require.NoError(b.t, err)
	return pods
}

func (b *broker) awaitReady() {
	b.t.Helper()
	b.s.Eventually(b.Name+" is ready", func() bool { return len(slices.DeleteFunc(b.pods(), isDown)) == b.size })
}

func hollowOn(secret string, more ...objects.Tweak) objects.Tweak {
	return func(w *objects.Workload) {
		for _, tweak := range append(more, objects.Hollow(), objects.EnvFromSecret(secret)) {
			tweak(w)
		}
	}
}

func threeOnDB(t *testing.T, s *scenario.Scenario, name string, more ...objects.Tweak) *broker {
	t.Helper()
	setPassword(s, "first")
	return newBroker(t, s, name, slices.Repeat([]objects.Tweak{hollowOn("db", more...)}, 3)...)
}

func TestPodsOfAnyOwnerAreEvictedInTurnWithNoRoleOnItsKind(t *testing.T) {
	t.Parallel()
	s := scenario.NewWithPods(t)
	setPassword(s, "first")
	bus, config := newBroker(t, s, "bus", onDB, onDB, onDB), selecting(s, "")
	baseline(s, config)
	setPassword(s, "second")

	fix := s.RunWith(s.LeastPrivileged(config), config, "fix").Exits(0)

	fix.Expect(revision, bus, fixed)
	assert.Len(t, evictions(fix), 3)
	assert.Len(t, fix.Landed(), 3, "nothing but evictions")
	assert.Empty(t, fix.Requests.Forbidden().Strings())
	assert.EqualValues(t, 1, bus.mostDown.Load())
	for _, pod := range bus.pods() {
		assert.Equal(t, "second", passwordIn(s, pod))
	}
	s.Run(config, "fix").Exits(0).WritesNothing()
	assert.Contains(t, s.Run(config, "status", "-n", s.Namespace, "broker.example.com/bus").Exits(0).Stdout, "done")
}

func TestOwnerThatMakesNoSuccessorLosesOnePod(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	bus, config := threeOnDB(t, s, "bus"), selecting(s, "deadline: 3s")
	baseline(s, config)
	bus.stopOperator()
	setPassword(s, "second")

	first := s.Run(config, "fix").Exits(1)

	assert.Len(t, evictions(first), 1)
	assert.Contains(t, first.Expect(revision, bus, "drifted/RolloutBlocked").Message, "successor")
	setPassword(s, "third")
	second := s.Run(config, "fix", "--timeout=30s").Exits(1).RepairsNothing()
	second.Expect(revision, bus, "drifted/RolloutBlocked")
	assert.Len(t, bus.pods(), 2)
}

func TestOperatorThatIsDownCostsOnePodInAllUntilTheResume(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	first, second := newBroker(t, s, "a", hollowOn("db")), newBroker(t, s, "b", hollowOn("db"))
	config := selecting(s, "deadline: 1s")
	baseline(s, config)
	first.stopOperator()
	second.stopOperator()
	setPassword(s, "second")

	assert.Len(t, evictions(s.Run(config, "fix").Exits(1)), 1)

	for range 3 {
		s.NextSecond() // Time alone does not end it.
	}
	later := s.Run(config, "fix").Exits(1).RepairsNothing()
	later.Expect(revision, first, "drifted/RolloutBlocked")
	later.Expect(revision, second, "pending/AwaitingCanary")
	s.Run(config, "resume", "-n", s.Namespace, "broker/a").Exits(0)
	assert.Empty(t, s.Run(config, "check").Findings(revision, first))
}

func TestOwnersFirstSuccessorIsSoakedBeforeAnotherPodGoes(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	bus, config := threeOnDB(t, s, "bus"), selecting(s, "soak: 1m")
	baseline(s, config)
	old := bus.pods()
	setPassword(s, "bad")

	run := s.Start(config, "fix")
	s.Eventually("a successor has come", func() bool { return !slices.Equal(uidsOf(old), uidsOf(bus.pods())) })
	bus.awaitReady()
	for range 4 {
		s.NextSecond() // The value fails only after some seconds.
	}
	newPodsAre(s, hollow.CrashLooping, old)

	fix := run.Wait().Exits(1)
	fix.Expect(revision, bus, "failed/RolloutFailed")
	assert.Len(t, evictions(fix), 1)
}

func TestOwnerOfOnePodIsFollowedWhileItHasNone(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	bus, config := newBroker(t, s, "bus", hollowOn("db")), selecting(s, "")
	baseline(s, config)
	setPassword(s, "second")

	fix := s.Run(config, "fix").Exits(0)

	fix.Expect(revision, bus, fixed)
	assert.Len(t, evictions(fix), 1)
}

func TestOnlyThePodThatReadsASourceIsEvictedForIt(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	s.Secret("other", objects.Data{"K": "first"})
	bus, config := newBroker(t, s, "bus", hollowOn("other"), hollowOn("db"), hollowOn("other")), selecting(s, "")
	baseline(s, config)
	setPassword(s, "second")

	fix := s.Run(config, "fix").Exits(0)

	fix.Expect(revision, bus, fixed)
	require.Len(t, evictions(fix), 1)
	assert.Equal(t, "bus-1", evictions(fix)[0].Name)
}

func TestOwnerThatFailsAsTheCanaryHaltsTheOthersUntilTheCorrection(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	bus, config := threeOnDB(t, s, "bus", objects.Annotated("driftmend.io/canary", "true")), selecting(s, "")
	web := s.Deploy("web", hollowOn("db"), optIn)
	baseline(s, config)
	newPodsAre(s, hollow.CrashLooping, append(bus.pods(), s.Pod(web)))
	setPassword(s, "bad")

	halt := s.Run(config, "fix").Exits(1)

	halt.Expect(revision, bus, "failed/RolloutFailed")
	halt.Expect(revision, web, "failed/Halted")
	assert.Len(t, halt.Landed(), 1)

	s.SetHollowBehavior(nil)
	s.NextSecond()
	setPassword(s, "second")
	corrected := s.Run(config, "fix").Exits(0)
	corrected.Expect(revision, bus, fixed)
	corrected.Expect(revision, web, fixed)
}

func TestWindowsPausesAndDisruptionBudgetsHoldBackAnOwner(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	closed := fmt.Sprintf(`[{start: "0 %d * * *", duration: 1h}]`, time.Now().UTC().Add(12*time.Hour).Hour())
	paused := threeOnDB(t, s, "paused", objects.Annotated("driftmend.io/paused", "true"))
	nightly := threeOnDB(t, s, "nightly", objects.Annotated("driftmend.io/windows", closed))
	guarded, config := threeOnDB(t, s, "guarded"), selecting(s, "deadline: 3s")
	s.Create(&policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "all"},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: new(intstr.FromInt32(3)),
			Selector:     &metav1.LabelSelector{MatchLabels: map[string]string{"broker": "guarded"}},
		},
	})
	baseline(s, config)
	setPassword(s, "second")

	fix := s.Run(config, "fix")

	assert.Empty(t, fix.Landed())
	fix.Expect(revision, paused, "pending/Paused")
	fix.Expect(revision, nightly, "pending/OutsideWindow")
	assert.Equal(t, "RolloutBlocked", fix.Finding(revision, guarded).Reason)
	explained := s.Run(config, "explain", "-n", s.Namespace, "broker/paused").Exits(0).Stdout
	for _, text := range []string{"podSelector", "paused-0", "driftmend.io/paused"} {
		assert.Contains(t, explained, text)
	}
}

func TestWatcherFindsANewOwnerAndRestartsIt(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	config := selecting(s, "")
	w := s.Watch(s.LeastPrivileged(config, "--watch"), config)
	bus := threeOnDB(t, s, "bus")
	s.Eventually("the owner is tracked", func() bool {
		reports := w.Reports()
		return len(reports[len(reports)-1].Findings(revision, bus)) > 0
	})
	s.NextSecond()

	setPassword(s, "second")

	w.Await(revision, bus, fixed)
	assert.Equal(t, 1, w.Passes())
	assert.Len(t, evictions(w.Stop()), 3)
	assert.EqualValues(t, 1, bus.mostDown.Load())
}

func TestSelectedPodsThatNothingWouldMakeAgainAreNeverEvicted(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	bare, ofJob := objects.Pod("bare", hollowOn("db"), selected), objects.Pod("task", hollowOn("db"), selected)
	ofJob.Spec.RestartPolicy = corev1.RestartPolicyNever
	ofJob.OwnerReferences = []metav1.OwnerReference{
		{APIVersion: "example.com/v1", Kind: "Task", Name: "task", UID: "1", Controller: new(true)},
	}
	s.Create(bare, ofJob)
	web, config := s.Deploy("web", hollowOn("db"), selected), selecting(s, "")
	baseline(s, config)
	setPassword(s, "second")

	fix := s.Run(config, "fix").Exits(0)

	fix.Expect(revision, web, fixed)
	assert.Empty(t, evictions(fix), "a Deployment is rolled as ever")
	assert.Contains(t, fix.Stdout, "never evicted: bare")
}

func TestPodSelectorThatMatchesNothingOrCannotBeParsed(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)

	findings := s.Run(selecting(s, ""), "fix").Exits(0).Report.Findings

	require.Len(t, findings, 1)
	assert.Equal(t, "warning/NothingSelected", findings[0].Verdict())
	invalid := s.Run(strings.Replace(selecting(s, ""), "made-by=operator", `"a in ("`, 1), "fix").Exits(2)
	assert.Contains(t, invalid.Stderr, "revisions.podSelector")
	assert.Empty(t, invalid.Requests)
}

func TestPassWithNoOwnersAndNoClassesAsksAboutNeither(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	s.Deploy("web", hollowOn("db"), optIn)
	baseline(s, limits(s, ""))

	requests := s.Run(limits(s, ""), "fix").Exits(0).Requests

	assert.Len(t, requests.Where(func(e audit.Event) bool { return e.Resource == "pods" }), 1)
	assert.Empty(t, requests.Where(func(e audit.Event) bool { return e.Group == csiGroup }))
}

func TestReloadersRestartStrategyEvicts(t *testing.T) {
	t.Parallel()
	s := scenario.New(t)
	setPassword(s, "first")
	web := s.Deploy("web", hollowOn("db"), objects.Annotated("reloader.stakater.com/auto", "true"),
		objects.Annotated("reloader.stakater.com/rollout-strategy", "restart"))
	config := limits(s, "") + "\ncompat: {reloader: true}"
	baseline(s, config)
	setPassword(s, "second")

	fix := s.Run(config, "fix").Exits(0)

	assert.Len(t, evictions(fix), 1)
	assert.Equal(t, 1, s.ReplicaSets(web))
}
