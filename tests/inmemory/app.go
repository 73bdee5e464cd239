package inmemory

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/driftmend/driftmend/checks"
)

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
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "app", EnvFrom: []corev1.EnvFromSource{
				{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}},
			}}},
		},
	}
	podLabels := map[string]string{"app": name, appsv1.DefaultDeploymentUniqueLabelKey: "1"}
	app := App{
		Object: checks.Object{Kind: checks.Deployment, Namespace: namespace, Name: name},
		Secret: &corev1.Secret{ObjectMeta: meta(name, nil), Data: map[string][]byte{"password": []byte("first")}},
		Deployment: &appsv1.Deployment{
			ObjectMeta: meta(name, nil),
			Spec: appsv1.DeploymentSpec{
				Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}, Template: template,
			},
			Status: appsv1.DeploymentStatus{ObservedGeneration: 1, Replicas: 1},
		},
		ReplicaSet: &appsv1.ReplicaSet{
			ObjectMeta: meta(name+"-1", podLabels), Spec: appsv1.ReplicaSetSpec{Template: template},
		},
		Pod: &corev1.Pod{ObjectMeta: meta(name+"-1-pod", podLabels), Status: corev1.PodStatus{
			Phase: corev1.PodRunning,
			ContainerStatuses: []corev1.ContainerStatus{
				{Name: "app", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}}},
			},
		}},
	}
	app.ReplicaSet.OwnerReferences = []metav1.OwnerReference{
		*metav1.NewControllerRef(app.Deployment, appsv1.SchemeGroupVersion.WithKind("Deployment")),
	}
	app.Pod.OwnerReferences = []metav1.OwnerReference{
		*metav1.NewControllerRef(app.ReplicaSet, appsv1.SchemeGroupVersion.WithKind("ReplicaSet")),
	}
	c.Add(app.Secret, app.Deployment, app.ReplicaSet, app.Pod)
	return app
}
