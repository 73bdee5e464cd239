package apps

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestWhatABadValueWouldCost(t *testing.T) {
	probed := corev1.PodTemplateSpec{
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", ReadinessProbe: &corev1.Probe{}}, {Name: "proxy"}}},
	}
	deployment := func(replicas int32, strategy appsv1.DeploymentStrategy) *appsv1.Deployment {
		return &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: &replicas, Strategy: strategy, Template: probed}}
	}
	rolling := func(surge, unavailable string) appsv1.DeploymentStrategy {
		return appsv1.DeploymentStrategy{
			RollingUpdate: &appsv1.RollingUpdateDeployment{
				MaxSurge: new(intstr.Parse(surge)), MaxUnavailable: new(intstr.Parse(unavailable)),
			},
		}
	}
	statefulSet := func(replicas int32) *appsv1.StatefulSet {
		return &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Replicas: &replicas, Template: probed}}
	}
	usual := rolling("25%", "25%")
	evicted := deployment(1, usual)
	evicted.Annotations = map[string]string{RestartByAnnotation: "evict"}

	for name, test := range map[string]struct {
		object runtime.Object
		reader string
		want   Loss
	}{
		"a surge and a probe":           {deployment(1, usual), "app", LosesNothing},
		"the reader has no probe":       {deployment(1, usual), "proxy", GoesDown},
		"nor have its several replicas": {deployment(3, usual), "proxy", MayLoseAllPods},
		"no surge":                      {deployment(3, rolling("0", "1")), "app", LosesSomePods},
		"its one pod may go first":      {deployment(1, rolling("1", "1")), "app", GoesDown},
		"Recreate": {
			deployment(3, appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}), "app", GoesDown,
		},
		"an eviction has no surge": {evicted, "app", GoesDown},
		"a database of one pod":    {statefulSet(1), "app", GoesDown},
		"a database of three":      {statefulSet(3), "app", LosesSomePods},
	} {
		assert.Equal(t, test.want, NewWorkload(test.object).Loss([]string{test.reader}, false), name)
	}
}

func TestAnInitContainerGuardsOnlyWhatItAloneReads(t *testing.T) {
	workload := NewWorkload(&appsv1.Deployment{Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(1)),
		Strategy: appsv1.DeploymentStrategy{
			RollingUpdate: &appsv1.RollingUpdateDeployment{
				MaxSurge: new(intstr.FromInt(1)), MaxUnavailable: new(intstr.FromInt(0)),
			},
		},
		Template: corev1.PodTemplateSpec{
			Spec: corev1.PodSpec{
				InitContainers: []corev1.Container{{Name: "migrate"}}, Containers: []corev1.Container{{Name: "app"}},
			},
		},
	}})

	assert.Equal(t, LosesNothing, workload.Loss([]string{"migrate"}, false))
	assert.Equal(t, GoesDown, workload.Loss([]string{"app", "migrate"}, false))
	assert.Equal(t, GoesDown, workload.Loss(nil, false))
}
