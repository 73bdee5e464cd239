package runner

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/tests/inmemory"
)

// This file models Secrets, and Deployments as their controller and kubelets run them.

const (
	modelLabel = checks.LabelPrefix + "secret"
	// A slow crash comes after the pod has been ready, and within the soak. A late one comes after that.
	crashAfter, slowCrashAfter, lateCrashAfter = 4 * time.Second, 40 * time.Second, 2 * time.Minute
)

// fault is what a value does to the pods that start with it.
type fault int

const (
	good fault = iota
	crashes
	staysUnready
	crashesSlowly
	crashesLate
)

// showsInTheCanary reports whether the first workload to take a value can keep it from all others.
func (f fault) showsInTheCanary() bool { return f != good && f != crashesLate }

// value is one content of a Secret, and of its copies.
type value struct {
	id    int
	fault fault
	// rolled holds the workloads that were rolled for it while they could start pods.
	rolled                 []checks.Object
	firstRolled, corrected time.Time
	// needlessOutages says which workloads went down with it although another would have gone on serving.
	needlessOutages []string
	// blamed is set once a failure was reported of a workload that had it.
	blamed bool
}

type secret struct {
	checks.Object
	value   *value
	version int
	changed time.Time
	users   []*app
	// copies holds the Secrets that share its canary, and itself.
	copies *[]*secret
}

// app is a Deployment with a readiness probe, which replaces one pod at a time.
type app struct {
	checks.Object
	secret  *secret
	startup time.Duration
	// recreates is set if its one pod goes before the next is made.
	recreates bool
	// No new pod is scheduled before blockedUntil.
	blockedUntil time.Time
	// label is on its template, and patches counts how often each was set.
	label   string
	patches map[string]int
	// pods have been ready, and starting is the one that has not.
	pods     []*pod
	starting *pod
	// moved is when its rollout last made progress.
	moved time.Time
	// serial names pods.
	serial int
	// published holds its pods as the API server has them.
	published []*corev1.Pod
}

type pod struct {
	name, label             string
	created, started, ready time.Time
	value                   *value
}

func (a *app) isOld(p *pod) bool { return p.label != a.label }
func (a *app) isRolling() bool   { return slices.ContainsFunc(a.pods, a.isOld) }

func (a *app) allPods() []*pod {
	if a.starting == nil {
		return a.pods
	}
	if a.recreates {
		return []*pod{a.starting}
	}
	return append(slices.Clip(a.pods), a.starting)
}

func (a *app) isStale(p *pod) bool { return p.value != nil && p.value != a.secret.value }

// wantsRoll is the revision check's rule: old pods are being replaced anyway.
func (a *app) wantsRoll() bool {
	return slices.ContainsFunc(a.allPods(), func(p *pod) bool { return !a.isOld(p) && a.isStale(p) })
}

func (a *app) patch(label string, now time.Time) {
	if v := a.secret.value; a.recreates && v.fault.showsInTheCanary() && !a.wasHurt() {
		if safer := a.saferCanary(now); safer != nil {
			v.needlessOutages = append(v.needlessOutages, fmt.Sprint(a, " before ", safer))
		}
	}
	a.label, a.starting, a.moved = label, nil, now
	a.patches[label]++
	a.serial++
	if !a.blockedUntil.After(now) {
		v := a.secret.value
		v.rolled = append(v.rolled, a.Object)
		v.firstRolled = cmp.Or(v.firstRolled, now)
	}
}

// wasHurt reports whether it has taken an earlier bad value, or is in the middle of a rollout.
func (a *app) wasHurt() bool {
	return a.isRolling() || slices.ContainsFunc(a.pods, func(p *pod) bool { return p.value.fault != good })
}

// saferCanary returns a workload that could try the same value now, and would go on serving.
func (a *app) saferCanary(now time.Time) *app {
	for _, s := range *a.secret.copies {
		for _, other := range s.users {
			couldRoll := other.wantsRoll() && !other.blockedUntil.After(now)
			if s.value == a.secret.value && !other.recreates && !other.wasHurt() && couldRoll {
				return other
			}
		}
	}
	return nil
}

// advance plays the rollout up to now, and returns when it next changes by itself, or zero.
func (a *app) advance(now time.Time) (next time.Time) {
	next = a.roll(now)
	for _, p := range a.pods {
		after, crashes := map[fault]time.Duration{crashesSlowly: slowCrashAfter, crashesLate: lateCrashAfter}[p.value.fault]
		if at := p.ready.Add(after); crashes && at.After(now) && (next.IsZero() || at.Before(next)) {
			next = at
		}
	}
	return next
}

func (a *app) roll(now time.Time) (next time.Time) {
	for a.isRolling() {
		if a.starting == nil {
			a.serial++
			a.starting = &pod{name: a.Name + "-" + strconv.Itoa(a.serial), label: a.label, created: a.moved}
		}
		p := a.starting
		if p.value == nil {
			if a.blockedUntil.After(now) {
				return a.blockedUntil
			}
			p.started = slices.MaxFunc([]time.Time{p.created, a.blockedUntil}, time.Time.Compare)
			p.value = a.secret.value
			a.moved = p.started
		}
		switch ready := p.started.Add(a.startup); {
		case p.value.fault == crashes && now.Before(p.started.Add(crashAfter)):
			return p.started.Add(crashAfter)
		case p.value.fault == crashes, p.value.fault == staysUnready:
			return time.Time{}
		case ready.After(now):
			return ready
		default:
			p.ready, a.moved, a.starting = ready, ready, nil
			a.pods[slices.IndexFunc(a.pods, a.isOld)] = p
		}
	}
	return time.Time{}
}

func (p *pod) crashing(now time.Time) bool {
	return p.value != nil && (p.value.fault == crashes && now.Sub(p.started) >= crashAfter ||
		p.value.fault == crashesSlowly && !p.ready.IsZero() && now.Sub(p.ready) >= slowCrashAfter ||
		p.value.fault == crashesLate && !p.ready.IsZero() && now.Sub(p.ready) >= lateCrashAfter)
}

func (a *app) uid() types.UID { return types.UID(a.String()) }

func (a *app) labels(label string) map[string]string {
	return map[string]string{"app": a.Name, modelLabel: label}
}

func (a *app) deployment() *appsv1.Deployment {
	var strategy appsv1.DeploymentStrategy
	if a.recreates {
		strategy.Type = appsv1.RecreateDeploymentStrategyType
	}
	spec := corev1.PodSpec{Containers: []corev1.Container{{Name: "app", ReadinessProbe: &corev1.Probe{}}}}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: a.Namespace, Name: a.Name, UID: a.uid()},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(len(a.pods))), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": a.Name}},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: a.labels(a.label)}, Spec: spec},
			Strategy: strategy,
		},
	}
}

// object dates what a kubelet would by its own clock, which is off by skew.
func (a *app) object(p *pod, now time.Time, skew time.Duration) *corev1.Pod {
	byNode := func(t time.Time) metav1.Time { return metav1.NewTime(t.Add(skew)).Rfc3339Copy() }
	object := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: a.Namespace, Name: p.name, UID: types.UID(p.name), Labels: a.labels(p.label),
		CreationTimestamp: metav1.NewTime(p.created).Rfc3339Copy(),
		OwnerReferences:   []metav1.OwnerReference{{Kind: "Deployment", Name: a.Name, UID: a.uid(), Controller: new(true)}},
	}}
	if p.value == nil {
		object.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: "Unschedulable"},
		}
		return object
	}
	ready := corev1.PodCondition{
		Type: corev1.PodReady, Status: corev1.ConditionFalse, Reason: "ContainersNotReady",
		LastTransitionTime: byNode(p.started),
	}
	container := corev1.ContainerStatus{
		Name: "app", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: byNode(p.started)}},
	}
	if p.crashing(now) {
		container.RestartCount = 2
		container.State = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	} else if !p.ready.IsZero() {
		ready.Status, ready.LastTransitionTime = corev1.ConditionTrue, byNode(p.ready)
	}
	object.Status = corev1.PodStatus{
		Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{ready},
		ContainerStatuses: []corev1.ContainerStatus{container},
	}
	return object
}

// publish brings its pods in the API server up to date.
func (a *app) publish(cluster *inmemory.Cluster, skew time.Duration) {
	var pods []*corev1.Pod
	for _, p := range a.allPods() {
		pods = append(pods, a.object(p, time.Now(), skew))
	}
	if reflect.DeepEqual(pods, a.published) {
		return
	}
	for _, pod := range a.published {
		cluster.Delete(pod)
	}
	for _, pod := range pods {
		cluster.Put(pod.DeepCopy())
	}
	a.published = pods
}
