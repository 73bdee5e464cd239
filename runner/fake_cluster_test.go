package runner

import (
	"context"
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/tests/inmemory"
)

// fakeCluster adds a small Deployment controller to the API server in memory. Each Deployment has one pod. When
// its template changes, a new pod starts, and takes over after rolloutTakes. Tests run it under synctest, so that
// minutes pass in milliseconds.
type fakeCluster struct {
	inmemory.Cluster
	rolloutTakes time.Duration
	// intercept, if set, decides the fate of each request. serve carries it out.
	intercept func(r request, serve func() error) error

	mu sync.Mutex
	// pods holds each Deployment's ready pod, and starting the one that is to take over.
	pods, starting map[checks.Object]*corev1.Pod
}

type request = inmemory.Request

func newFakeCluster() *fakeCluster {
	c := &fakeCluster{
		rolloutTakes: 5 * time.Second, pods: map[checks.Object]*corev1.Pod{}, starting: map[checks.Object]*corev1.Pod{},
	}
	c.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: DefaultStateNamespace}})
	c.Intercept = func(r request, serve func() error) error {
		withController := func() error {
			c.finishRollouts()
			err := serve()
			if err == nil && r.Verb == "patch" && r.Object.Kind == checks.Deployment {
				c.beginRollout(r.Object)
			}
			return err
		}
		if c.intercept != nil {
			return c.intercept(r, withController)
		}
		return withController()
	}
	return c
}

func (c *fakeCluster) deployment(name checks.Object) *appsv1.Deployment {
	return inmemory.Peek[*appsv1.Deployment](&c.Cluster, name)
}

// deploy adds a Deployment whose pod has been ready for an hour.
func (c *fakeCluster) deploy(namespace, name string) checks.Object {
	selected := map[string]string{"app": name}
	deployment := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: selected},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selected}},
		},
	}
	key := c.Put(deployment)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setPod(c.pods, key, readyPod(deployment, time.Now().Add(-time.Hour)))
	return key
}

// setPod replaces a Deployment's entry in pods or starting. A nil pod removes it.
func (c *fakeCluster) setPod(pods map[checks.Object]*corev1.Pod, deployment checks.Object, pod *corev1.Pod) {
	if old := pods[deployment]; old != nil {
		c.Delete(old)
		delete(pods, deployment)
	}
	if pod != nil {
		c.Put(pod)
		pods[deployment] = pod
	}
}

func readyPod(of *appsv1.Deployment, since time.Time) *corev1.Pod {
	name := fmt.Sprintf("%s-%x", of.Name, since.Unix())
	running := &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(since)}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: of.Namespace, Name: name, UID: types.UID(name), Labels: of.Spec.Template.Labels,
			CreationTimestamp: metav1.NewTime(since),
			OwnerReferences: []metav1.OwnerReference{
				*metav1.NewControllerRef(of, appsv1.SchemeGroupVersion.WithKind("Deployment")),
			},
		},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{
			{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(since)},
		}, ContainerStatuses: []corev1.ContainerStatus{
			{Name: "app", State: corev1.ContainerState{Running: running}},
		}},
	}
}

func (c *fakeCluster) beginRollout(deployment checks.Object) {
	pod := readyPod(c.deployment(deployment), time.Now())
	pod.Name += "-starting"
	pod.Status.Conditions[0].Status = corev1.ConditionFalse

	c.mu.Lock()
	defer c.mu.Unlock()
	c.setPod(c.starting, deployment, pod)
}

func (c *fakeCluster) finishRollouts() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for deployment, pod := range c.starting {
		if done := pod.CreationTimestamp.Add(c.rolloutTakes); !time.Now().Before(done) {
			c.setPod(c.pods, deployment, readyPod(c.deployment(deployment), done))
			c.setPod(c.starting, deployment, nil)
		}
	}
}

// podName returns that of a Deployment's ready pod, without counting as a request.
func (c *fakeCluster) podName(deployment checks.Object) string {
	c.finishRollouts()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pods[deployment].Name
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
