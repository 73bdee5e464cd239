// Package clustertest is a checks.Cluster in memory, for tests that count or
// hold up reads.
package clustertest

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
)

// Cluster answers Get and List. Its other methods panic.
type Cluster struct {
	checks.Cluster
	Objects []runtime.Object
	// Before, if set, is called with each request, and may block or fail it.
	Before func(request string) error

	mu       sync.Mutex
	requests []string
}

// Requests returns those since the last call, such as "list pods in shop app=web".
func (c *Cluster) Requests() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	requests := c.requests
	c.requests = nil
	return requests
}

func (c *Cluster) begin(request string) error {
	c.mu.Lock()
	c.requests = append(c.requests, request)
	c.mu.Unlock()
	if c.Before == nil {
		return nil
	}
	return c.Before(request)
}

// Get implements checks.Cluster.
func (c *Cluster) Get(_ context.Context, object checks.Object, into runtime.Object) error {
	if err := c.begin("get " + object.String()); err != nil {
		return err
	}
	i := slices.IndexFunc(c.Objects, func(item runtime.Object) bool { return nameOf(item) == object })
	if i < 0 {
		return apierrors.NewNotFound(object.Kind.Resource().GroupResource(), object.Name)
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(c.Objects[i].DeepCopyObject()).Elem())
	return nil
}

// List implements checks.Cluster.
func (c *Cluster) List(_ context.Context, query checks.Query, each func(runtime.Object)) error {
	if err := c.begin(strings.TrimSpace(fmt.Sprint("list ", checks.Object{Kind: query.Kind, Namespace: query.Namespace}, " ", query.Labels))); err != nil {
		return err
	}
	selector, err := labels.Parse(query.Labels)
	if err != nil {
		return err
	}
	for _, item := range c.Objects {
		name := nameOf(item)
		if name.Kind == query.Kind && (query.Namespace == "" || query.Namespace == name.Namespace) &&
			selector.Matches(labels.Set(item.(metav1.Object).GetLabels())) {
			each(item.DeepCopyObject())
		}
	}
	return nil
}

func nameOf(item runtime.Object) checks.Object {
	meta := item.(metav1.Object)
	return checks.Object{Kind: checks.Kind(reflect.TypeOf(item).Elem().Name()), Namespace: meta.GetNamespace(), Name: meta.GetName()}
}

// App is a Deployment that is rolled out, and whose one pod reads its Secret.
type App struct {
	checks.Object
	Deployment *appsv1.Deployment
	ReplicaSet *appsv1.ReplicaSet
	Pod        *corev1.Pod
	Secret     *corev1.Secret
}

// AddApp adds an App with the selector app=name. Its pod started an hour ago,
// and its Secret is older.
func (c *Cluster) AddApp(namespace, name string) App {
	started := metav1.NewTime(time.Now().Add(-time.Hour))
	meta := func(name string, podLabels map[string]string) metav1.ObjectMeta {
		return metav1.ObjectMeta{
			Namespace: namespace, Name: name, UID: types.UID(namespace + "/" + name), ResourceVersion: "1", Labels: podLabels,
			CreationTimestamp: metav1.NewTime(started.Add(-time.Hour)),
		}
	}
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}}, Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "app", EnvFrom: []corev1.EnvFromSource{
			{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}},
		}}},
	}}
	podLabels := map[string]string{"app": name, appsv1.DefaultDeploymentUniqueLabelKey: "1"}
	app := App{
		Object: checks.Object{Kind: checks.Deployment, Namespace: namespace, Name: name},
		Secret: &corev1.Secret{ObjectMeta: meta(name, nil), Data: map[string][]byte{"password": []byte("first")}},
		Deployment: &appsv1.Deployment{
			ObjectMeta: meta(name, nil),
			Spec:       appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}, Template: template},
			Status:     appsv1.DeploymentStatus{ObservedGeneration: 1, Replicas: 1},
		},
		ReplicaSet: &appsv1.ReplicaSet{ObjectMeta: meta(name+"-1", podLabels), Spec: appsv1.ReplicaSetSpec{Template: template}},
		Pod: &corev1.Pod{ObjectMeta: meta(name+"-1-pod", podLabels), Status: corev1.PodStatus{
			Phase:             corev1.PodRunning,
			ContainerStatuses: []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}}}},
		}},
	}
	app.ReplicaSet.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(app.Deployment, appsv1.SchemeGroupVersion.WithKind("Deployment"))}
	app.Pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(app.ReplicaSet, appsv1.SchemeGroupVersion.WithKind("ReplicaSet"))}
	c.Objects = append(c.Objects, app.Secret, app.Deployment, app.ReplicaSet, app.Pod)
	return app
}
