package objects

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/tests/internal/hollow"
	"github.com/driftmend/driftmend/tests/internal/images"
)

// Hollow puts the pods on the simulated node.
func Hollow() Tweak {
	return func(w *Workload) {
		w.Template.Spec.NodeName = hollow.NodeName
		w.Template.Spec.Tolerations = []corev1.Toleration{{Key: hollow.Key, Operator: corev1.TolerationOpExists}}
	}
}

// Replicas sets the number of pods.
func Replicas(n int32) Tweak {
	return func(w *Workload) { w.Replicas = n }
}

// Annotated annotates the workload, not its pods.
func Annotated(key, value string) Tweak {
	return func(w *Workload) { metav1.SetMetaDataAnnotation(&w.Meta, key, value) }
}

// Labeled labels the workload, not its pods.
func Labeled(key, value string) Tweak {
	return func(w *Workload) { metav1.SetMetaDataLabel(&w.Meta, key, value) }
}

// PodLabeled labels the pods.
func PodLabeled(key, value string) Tweak {
	return func(w *Workload) { w.Template.Labels[key] = value }
}

// GracePeriod sets how long a pod may take to terminate.
func GracePeriod(seconds int64) Tweak {
	return func(w *Workload) { w.Template.Spec.TerminationGracePeriodSeconds = &seconds }
}

// LingerOnExit keeps a terminating pod serving until its clients have moved on.
func LingerOnExit(seconds int64) Tweak {
	return func(w *Workload) {
		GracePeriod(seconds + 1)(w)
		w.last().Lifecycle = &corev1.Lifecycle{
			PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: seconds}},
		}
	}
}

// RunAs gives the pods the token of a ServiceAccount.
func RunAs(serviceAccount string) Tweak {
	return func(w *Workload) {
		w.Template.Spec.ServiceAccountName = serviceAccount
		w.Template.Spec.AutomountServiceAccountToken = nil
	}
}

// Sidecar adds a container that runs the fixture with args. The tweaks below
// change the container that was added last.
func Sidecar(name string, args ...string) Tweak {
	return func(w *Workload) {
		w.Template.Spec.Containers = append(w.Template.Spec.Containers, Container(name, args...))
	}
}

// Native turns the last container into a native sidecar. Later tweaks change
// the one before it.
func Native() Tweak {
	return func(w *Workload) {
		spec := &w.Template.Spec
		w.last().RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
		spec.InitContainers = append(spec.InitContainers, *w.last())
		spec.Containers = spec.Containers[:len(spec.Containers)-1]
	}
}

// Args sets the fixture's role and flags.
func Args(args ...string) Tweak {
	return func(w *Workload) { w.last().Args = args }
}

// Shell runs a script instead of the fixture.
func Shell(script string) Tweak {
	return func(w *Workload) { w.last().Command, w.last().Args = []string{"sh", "-c", script}, nil }
}

// Bare switches to the image that has no shell and no cat.
func Bare() Tweak {
	return func(w *Workload) { w.last().Image = images.BareFixture }
}

// EnvFromSecret takes every key of a Secret as a variable.
func EnvFromSecret(name string) Tweak {
	return envFrom(corev1.EnvFromSource{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: local(name)}})
}

// EnvFromConfigMap takes every key of a ConfigMap as a variable.
func EnvFromConfigMap(name string) Tweak {
	return envFrom(corev1.EnvFromSource{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: local(name)}})
}

// EnvFromSecretKey takes one key of a Secret as the variable of the same name.
func EnvFromSecretKey(name, key string) Tweak {
	return func(w *Workload) {
		w.last().Env = append(w.last().Env, corev1.EnvVar{Name: key, ValueFrom: &corev1.EnvVarSource{
			SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: local(name), Key: key},
		}})
	}
}

// MountSecret mounts a Secret at dir.
func MountSecret(name, dir string) Tweak {
	return Mount(corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}, dir)
}

// MountConfigMap mounts a ConfigMap at dir.
func MountConfigMap(name, dir string) Tweak {
	return Mount(corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: local(name)}}, dir)
}

// Mount adds a volume and mounts it at dir.
func Mount(source corev1.VolumeSource, dir string) Tweak {
	return func(w *Workload) {
		name := "volume-" + strconv.Itoa(len(w.Template.Spec.Volumes))
		w.Template.Spec.Volumes = append(w.Template.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		w.last().VolumeMounts = append(w.last().VolumeMounts, corev1.VolumeMount{Name: name, MountPath: dir})
	}
}

func envFrom(source corev1.EnvFromSource) Tweak {
	return func(w *Workload) { w.last().EnvFrom = append(w.last().EnvFrom, source) }
}

func (w *Workload) last() *corev1.Container {
	return &w.Template.Spec.Containers[len(w.Template.Spec.Containers)-1]
}

func local(name string) corev1.LocalObjectReference {
	return corev1.LocalObjectReference{Name: name}
}
