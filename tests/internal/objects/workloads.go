// Package objects builds the Kubernetes objects of scenarios, the demo and the
// benchmark, and sends them to a cluster. A builder leaves the namespace of its
// object empty, for Client to fill in.
package objects

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/driftmend/driftmend/tests/internal/images"
)

const (
	// App is the name of a workload's first container.
	App = "app"
	// AppLabel selects the pods of a workload. Its value is the workload's name.
	AppLabel = "app"
)

// Object is any typed or unstructured Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Workload is what the kinds of workload have in common.
type Workload struct {
	Meta     metav1.ObjectMeta
	Replicas int32 // ignored by a DaemonSet
	Template corev1.PodTemplateSpec
}

// Tweak changes a workload while it is built. Without any, a workload has one
// real pod whose container App idles.
type Tweak func(*Workload)

// Deployment builds a Deployment.
func Deployment(name string, tweaks ...Tweak) *appsv1.Deployment {
	w := newWorkload(name, tweaks)
	return &appsv1.Deployment{
		ObjectMeta: w.Meta,
		Spec:       appsv1.DeploymentSpec{Replicas: &w.Replicas, Selector: selector(name), Template: w.Template},
	}
}

// StatefulSet builds a StatefulSet.
func StatefulSet(name string, tweaks ...Tweak) *appsv1.StatefulSet {
	w := newWorkload(name, tweaks)
	return &appsv1.StatefulSet{
		ObjectMeta: w.Meta,
		Spec:       appsv1.StatefulSetSpec{Replicas: &w.Replicas, Selector: selector(name), Template: w.Template},
	}
}

// DaemonSet builds a DaemonSet. It has one pod, real or hollow.
func DaemonSet(name string, tweaks ...Tweak) *appsv1.DaemonSet {
	w := newWorkload(name, tweaks)
	return &appsv1.DaemonSet{
		ObjectMeta: w.Meta, Spec: appsv1.DaemonSetSpec{Selector: selector(name), Template: w.Template},
	}
}

// Pod builds a pod that no workload owns.
func Pod(name string, tweaks ...Tweak) *corev1.Pod {
	w := newWorkload(name, tweaks)
	w.Meta.Labels = w.Template.Labels
	return &corev1.Pod{ObjectMeta: w.Meta, Spec: w.Template.Spec}
}

// Container builds a container that runs the fixture in a role.
func Container(name string, args ...string) corev1.Container {
	return corev1.Container{Name: name, Image: images.Fixture, Args: args}
}

func newWorkload(name string, tweaks []Tweak) *Workload {
	w := &Workload{
		Meta:     metav1.ObjectMeta{Name: name},
		Replicas: 1,
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: selector(name).MatchLabels},
			Spec: corev1.PodSpec{
				Containers:                    []corev1.Container{Container(App, "idle")},
				TerminationGracePeriodSeconds: new(int64(1)),
				AutomountServiceAccountToken:  new(false),
				// There is no cluster DNS, and the kubelet complains of that per pod.
				DNSPolicy: corev1.DNSDefault,
			},
		},
	}
	for _, tweak := range tweaks {
		tweak(w)
	}
	return w
}

func selector(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{AppLabel: name}}
}
