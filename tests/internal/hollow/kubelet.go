// Package hollow simulates a kubelet. Pods bound to its node go through a
// pod's life in the API and run nothing, so they are cheap and need no root.
package hollow

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"
)

const (
	// NodeName is the name of the simulated node.
	NodeName = "hollow"
	// Key is both a label of the node, with the value "true", and the taint
	// that keeps real pods away from it.
	Key = "test.driftmend.io/hollow"

	// SkewAnnotation holds the duration by which the clock of a pod's node is off.
	SkewAnnotation = "test.driftmend.io/clock-skew"

	workers            = 16
	reconsiderInterval = 200 * time.Millisecond
)

// State is what a simulated pod does.
type State int

const (
	// Ready pods run and pass their probes.
	Ready State = iota
	// Unready pods run and fail their readiness probe.
	Unready
	// CrashLooping pods have containers in CrashLoopBackOff.
	CrashLooping
	// Creating pods have yet to start a container.
	Creating
	// PullBackOff pods cannot pull their image.
	PullBackOff
)

// Behavior decides the state of a pod. It is asked again several times a
// second, from several goroutines, and must not modify the pod.
type Behavior func(*corev1.Pod) State

// Kubelet reports the status of the pods on the simulated node.
type Kubelet struct {
	client kubernetes.Interface
	pods   cache.Indexer
	queue  workqueue.TypedRateLimitingInterface[cache.ObjectName]
	podIPs netip.Prefix

	mu        sync.Mutex
	behaviors map[string]Behavior // by namespace
	lastIP    netip.Addr
}

// Start registers the node and serves it until ctx ends. The node sends no
// heartbeat, so the cluster must run without the node lifecycle controller.
func Start(ctx context.Context, client kubernetes.Interface, podIPs netip.Prefix) (*Kubelet, error) {
	if _, err := client.CoreV1().Nodes().Create(ctx, node(), metav1.CreateOptions{}); err != nil {
		return nil, fmt.Errorf("register node %s: %w", NodeName, err)
	}
	informer := cache.NewSharedIndexInformer(
		cache.NewListWatchFromClient(client.CoreV1().RESTClient(), "pods", metav1.NamespaceAll,
			fields.OneTermEqualSelector("spec.nodeName", NodeName)),
		&corev1.Pod{}, 0, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	k := &Kubelet{
		client: client,
		pods:   informer.GetIndexer(),
		queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[cache.ObjectName](10*time.Millisecond, time.Second)),
		podIPs:    podIPs,
		behaviors: map[string]Behavior{},
		lastIP:    podIPs.Addr(),
	}
	enqueue := func(object any) {
		if pod, ok := object.(*corev1.Pod); ok {
			k.queue.Add(cache.MetaObjectToName(pod))
		}
	}
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    enqueue,
		UpdateFunc: func(_, object any) { enqueue(object) },
	}); err != nil {
		return nil, err
	}
	go informer.RunWithContext(ctx)
	for range workers {
		go k.work(ctx)
	}
	context.AfterFunc(ctx, k.queue.ShutDown)
	return k, nil
}

// SetBehavior decides the state of every simulated pod in a namespace, present
// and future. With nil they are all Ready again.
func (k *Kubelet) SetBehavior(namespace string, behavior Behavior) {
	k.mu.Lock()
	k.behaviors[namespace] = behavior
	k.mu.Unlock()
	for _, object := range k.pods.List() {
		if pod, ok := object.(*corev1.Pod); ok && pod.Namespace == namespace {
			k.queue.Add(cache.MetaObjectToName(pod))
		}
	}
}

// RestartContainer reports that a running container exited and started again.
func (k *Kubelet) RestartContainer(ctx context.Context, namespace, podName, container string) error {
	pods := k.client.CoreV1().Pods(namespace)
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		pod, err := pods.Get(ctx, podName, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if err := restart(pod, container, now()); err != nil {
			return err
		}
		_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return err
	})
}

func (k *Kubelet) work(ctx context.Context) {
	for {
		name, stopped := k.queue.Get()
		if stopped {
			return
		}
		// After a conflict, the informer brings the newer pod by itself.
		if err := k.sync(ctx, name); err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
			k.queue.Forget(name)
		} else {
			if k.queue.NumRequeues(name) == 0 {
				log.Printf("hollow kubelet: pod %s: %v; retrying", name, err)
			}
			k.queue.AddRateLimited(name)
		}
		k.queue.Done(name)
	}
}

func (k *Kubelet) sync(ctx context.Context, name cache.ObjectName) error {
	pod, err := corelisters.NewPodLister(k.pods).Pods(name.Namespace).Get(name.Name)
	if err != nil {
		return err
	}
	pods := k.client.CoreV1().Pods(pod.Namespace)
	if pod.DeletionTimestamp != nil {
		return pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: new(int64(0)),
			Preconditions:      metav1.NewUIDPreconditions(string(pod.UID)),
		})
	}
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil
	}

	state := Ready
	if behavior := k.behavior(pod.Namespace); behavior != nil {
		state = behavior(pod)
		k.queue.AddAfter(name, reconsiderInterval)
	}
	updated := pod.DeepCopy()
	if updated.Status.PodIP == "" {
		updated.Status.PodIP = k.nextIP().String()
		updated.Status.PodIPs = []corev1.PodIP{{IP: updated.Status.PodIP}}
	}
	skew, err := time.ParseDuration(cmp.Or(pod.Annotations[SkewAnnotation], "0s"))
	if err != nil {
		return err
	}
	setStatus(updated, state, metav1.NewTime(now().Add(skew)))
	if equality.Semantic.DeepEqual(pod.Status, updated.Status) {
		return nil
	}
	_, err = pods.UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	return err
}

func (k *Kubelet) behavior(namespace string) Behavior {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.behaviors[namespace]
}

func (k *Kubelet) nextIP() netip.Addr {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.lastIP = k.lastIP.Next(); !k.podIPs.Contains(k.lastIP.Next()) {
		k.lastIP = k.podIPs.Addr().Next()
	}
	return k.lastIP
}

func node() *corev1.Node {
	capacity := corev1.ResourceList{
		corev1.ResourcePods:   resource.MustParse("50000"),
		corev1.ResourceCPU:    resource.MustParse("50000"),
		corev1.ResourceMemory: resource.MustParse("100Ti"),
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: NodeName, Labels: map[string]string{Key: "true"}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: Key, Effect: corev1.TaintEffectNoSchedule}}},
		Status: corev1.NodeStatus{
			Capacity:    capacity,
			Allocatable: capacity,
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

// now is the time as the API stores it, in whole seconds.
func now() metav1.Time {
	return metav1.Now().Rfc3339Copy()
}
