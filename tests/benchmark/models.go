package main

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/driftmend/driftmend/tests/internal/objects"
)

// These stand in the models for what each copy has of its own.
const (
	modelNamespace = "model-namespace"
	modelName      = "model-name"
	modelRevision  = "modelrevision"
)

const (
	replicas      = 3
	optIn         = "driftmend.io/revisions"
	waveOptIn     = "wave.pusher.com/update-on-config-change"
	meshConfigMap = "mesh"
)

// models holds one object of each kind in a realistic fleet, as the API server
// returned it. So its copies have the defaults and the managedFields of real ones.
type models struct {
	secret     encoded[corev1.Secret, *corev1.Secret]
	configMap  encoded[corev1.ConfigMap, *corev1.ConfigMap]
	deployment encoded[appsv1.Deployment, *appsv1.Deployment]
	replicaSet encoded[appsv1.ReplicaSet, *appsv1.ReplicaSet]
	pod        encoded[corev1.Pod, *corev1.Pod]
}

// encoded is the JSON of one model.
type encoded[T any, P interface {
	*T
	objects.Object
}] string

// copy returns the same object, with the same UID, each time that it is given the same names.
func (m encoded[T, P]) copy(namespace, name, revision string) P {
	object := P(new(T))
	text := strings.NewReplacer(modelNamespace, namespace, modelName, name, modelRevision, revision).Replace(string(m))
	if err := json.Unmarshal([]byte(text), object); err != nil {
		panic(fmt.Sprintf("%T does not decode from its own JSON: %v", object, err))
	}
	object.SetResourceVersion("")
	rename(object, object.GetName())
	return object
}

func (m *encoded[T, P]) set(object P) error {
	text, err := json.Marshal(object)
	*m = encoded[T, P](text)
	return err
}

// rename gives an object a name, and the UID that goes with it.
func rename(object objects.Object, name string) {
	sum := sha256.Sum256(fmt.Appendf(nil, "%T %s %s", object, object.GetNamespace(), name))
	object.SetName(name)
	object.SetUID(types.UID(fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])))
}

// newModels sends the models through the API server, and deletes their Deployment.
func (b *bench) newModels(ctx context.Context) (m models, err error) {
	settings := objects.Data{}
	for i := range 10 {
		settings[fmt.Sprint("OPTION_", i)] = "on"
	}
	value := strings.Repeat("0", 32)
	secret := objects.Secret(modelName, objects.Data{"user": value, "password": value, "token": value})
	configMap := objects.ConfigMap(modelName, settings)
	deployment, err := realisticDeployment()
	if err != nil {
		return m, err
	}
	if err := b.addNamespace(ctx, modelNamespace); err != nil {
		return m, err
	}
	for _, object := range []objects.Object{secret, configMap, deployment} {
		object.SetNamespace(modelNamespace)
		if err := b.create(ctx, object); err != nil {
			return m, err
		}
	}
	set, pod, err := b.addRevision(ctx, deployment, modelRevision, corev1.ConditionTrue)
	if err != nil {
		return m, err
	}
	if err := b.report(ctx, set, appsv1.ReplicaSetStatus{
		ObservedGeneration: 1, Replicas: replicas, FullyLabeledReplicas: replicas,
		ReadyReplicas: replicas, AvailableReplicas: replicas,
	}); err != nil {
		return m, err
	}
	if err := b.report(ctx, deployment, appsv1.DeploymentStatus{
		ObservedGeneration: 1, Replicas: replicas, UpdatedReplicas: replicas,
		ReadyReplicas: replicas, AvailableReplicas: replicas,
	}); err != nil {
		return m, err
	}
	err = errors.Join(m.secret.set(secret), m.configMap.set(configMap),
		m.deployment.set(deployment), m.replicaSet.set(set), m.pod.set(pod))
	if err != nil {
		return m, err
	}
	return m, errors.Join(b.remove(ctx, deployment), b.remove(ctx, set), b.remove(ctx, pod))
}

// realisticDeployment has 40 variables, a sidecar, probes and kubectl's copy of
// itself. It reads a Secret and a ConfigMap of its own, and two of its namespace.
func realisticDeployment() (*appsv1.Deployment, error) {
	probe := &corev1.Probe{
		ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(8080)}},
	}
	configured := func(variables int) objects.Tweak {
		return func(w *objects.Workload) {
			c := &w.Template.Spec.Containers[len(w.Template.Spec.Containers)-1]
			c.Image, c.ReadinessProbe, c.LivenessProbe = "localhost/"+c.Name+":"+modelRevision, probe, probe
			c.Resources = corev1.ResourceRequirements{
				Requests: corev1.ResourceList{
					corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi"),
				},
				Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("512Mi")},
			}
			c.SecurityContext = &corev1.SecurityContext{
				RunAsNonRoot: new(true), ReadOnlyRootFilesystem: new(true),
				Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			}
			for i := range variables {
				c.Env = append(c.Env, corev1.EnvVar{
					Name: fmt.Sprint("APP_SETTING_NUMBER_", i), Value: fmt.Sprintf("https://service-%d.internal.example.com/v1", i),
				})
			}
		}
	}
	deployment := objects.Deployment(modelName, objects.Replicas(replicas),
		objects.Annotated(optIn, "true"), objects.Annotated(waveOptIn, "true"),
		configured(37), objects.EnvFromSecretKey(sharedSecret, "token"), objects.EnvFromConfigMap(modelName),
		objects.EnvFromSecretKey(modelName, "user"), objects.EnvFromSecretKey(modelName, "password"),
		objects.Sidecar("proxy"), configured(8), objects.MountConfigMap(meshConfigMap, "/etc/mesh"))
	applied, err := json.Marshal(deployment)
	deployment.Annotations[corev1.LastAppliedConfigAnnotation] = string(applied)
	return deployment, err
}
