package tenant

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/tests/internal/objects"
)

// PodSelector selects the pods of the excess "owners".
const PodSelector = "operated"

// An Excess is too much of one thing that a team can write.
type Excess struct {
	Name string
	// Reason is that of a finding which the team gets for it, once Shared has changed.
	Reason  string
	Objects func(namespace string) []objects.Object
}

// Excesses are all of them.
var Excesses = []Excess{
	{"workloads", "TooManyWorkloads", func(namespace string) []objects.Object { return Apps(namespace, 6200, nil) }},
	{"templates", "TooManyWorkloads", func(namespace string) (all []objects.Object) {
		for i := range 100 {
			app := NewApp(namespace, fmt.Sprint("large-", i), nil)
			app.Deployment.Spec.Template.Spec.Containers = []corev1.Container{*app.Pod.Spec.Containers[0].DeepCopy()}
			withBytes(500 << 10)(app.Deployment)
			all = append(all, app.Objects()...)
		}
		return all
	}},
	{"predecessors", "TooLarge", func(namespace string) (all []objects.Object) {
		for i := range 2 {
			var names []string
			for j := range 32 {
				huge := NewApp(namespace, fmt.Sprintf("huge-%d-%d", i, j), withBytes(1<<20)).Deployment
				delete(huge.Annotations, optIn)
				all, names = append(all, huge), append(names, "deployment/"+huge.Name)
			}
			all = append(all, NewApp(namespace, fmt.Sprint("last-", i), func(d *appsv1.Deployment) {
				d.Annotations["driftmend.io/after"] = strings.Join(names, ",")
			}).Objects()...)
		}
		return append(all, NewApp(namespace, "huge", withBytes(1<<20)).Deployment)
	}},
	{"sources of each", "TooManyWorkloads", func(namespace string) []objects.Object {
		return Apps(namespace, 400, func(d *appsv1.Deployment, _ int) {
			for i := range 250 {
				read(&d.Spec.Template.Spec, fmt.Sprint("absent-", i))
			}
		})
	}},
	{"records", "TooLarge", func(namespace string) (all []objects.Object) {
		all = Apps(namespace, 20, func(d *appsv1.Deployment, i int) {
			for j := range 50 {
				read(&d.Spec.Template.Spec, fmt.Sprint("wide-", 50*i+j))
			}
		})
		for i := range 1000 {
			all = append([]objects.Object{NewSecret(namespace, fmt.Sprint("wide-", i), 250, "x")}, all...)
		}
		return all
	}},
	{"bytes of sources", "Paused", func(namespace string) (all []objects.Object) {
		for i := range 64 {
			all = append(all, NewSecret(namespace, fmt.Sprint("blob-", i), 1, strings.Repeat("x", 1000<<10)))
		}
		return append(all, Apps(namespace, 1, func(d *appsv1.Deployment, _ int) {
			for i := range 64 {
				read(&d.Spec.Template.Spec, fmt.Sprint("blob-", i))
			}
		})...)
	}},
	{"labels of pods", "TooLarge", func(namespace string) (all []objects.Object) {
		app := NewApp(namespace, "app", nil)
		for i := range 40 {
			pod := copyOf(app.Pod, fmt.Sprint("pod-", i))
			all = append(all, withLabels(pod))
		}
		return append(all, app.Objects()...)
	}},
	{"mounts of pods", "TooLarge", func(namespace string) (all []objects.Object) {
		app, files := NewApp(namespace, "app", nil), &corev1.SecretVolumeSource{SecretName: "files"}
		model := app.Pod.DeepCopy()
		model.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{Secret: files}}}
		for i := range 60 {
			files.Items = append(files.Items, corev1.KeyToPath{Key: fmt.Sprint(i), Path: fmt.Sprint(i)})
			model.Spec.Containers[0].VolumeMounts = append(model.Spec.Containers[0].VolumeMounts,
				corev1.VolumeMount{Name: "v", MountPath: fmt.Sprint("/", i)})
		}
		for i := range 1000 {
			pod := copyOf(model, fmt.Sprint("pod-", i))
			pod.Labels[appsv1.ControllerRevisionHashLabelKey] = pod.Name
			all = append(all, pod)
		}
		return append(all, app.Objects()...)
	}},
	{"ReplicaSets", "TooLarge", func(namespace string) (all []objects.Object) {
		app := NewApp(namespace, "app", nil)
		for i := range 40 {
			all = append(all, withLabels(copyOf(app.ReplicaSet, fmt.Sprint("set-", i))))
		}
		return append(all, app.Objects()...)
	}},
	{"windows", "TooLarge", func(namespace string) []objects.Object {
		return Apps(namespace, 2000, func(d *appsv1.Deployment, i int) {
			delete(d.Annotations, Paused)
			window := fmt.Sprintf(`{start: "%d 3 29 2 *", duration: %ds, timeZone: Asia/Tokyo}`, i%60, i+1)
			d.Annotations["driftmend.io/windows"] = "[" + strings.Repeat(window+", ", 7) + window + "]"
		})
	}},
	{"owners", "TooManyWorkloads", func(namespace string) (all []objects.Object) {
		model := NewApp(namespace, "app", nil).Pod
		model.Labels, model.Annotations = map[string]string{PodSelector: "true"}, map[string]string{Paused: "true"}
		for i := range 8000 {
			pod := copyOf(model, fmt.Sprint("pod-", i))
			pod.OwnerReferences = []metav1.OwnerReference{
				{APIVersion: "example.com/v1", Kind: "Thing", Name: pod.Name, UID: pod.UID + "-owner", Controller: new(true)},
			}
			all = append(all, pod)
		}
		return all
	}},
}

// Apps returns the objects of so many. edit may be nil.
func Apps(namespace string, count int, edit func(d *appsv1.Deployment, i int)) (all []objects.Object) {
	for i := range count {
		all = append(all, NewApp(namespace, fmt.Sprint("many-", i), func(d *appsv1.Deployment) {
			if edit != nil {
				edit(d, i)
			}
		}).Objects()...)
	}
	return all
}

func withBytes(size int) func(*appsv1.Deployment) {
	return func(d *appsv1.Deployment) {
		d.Spec.Template.Spec.Containers[0].Args = []string{strings.Repeat("x", size)}
	}
}

// withLabels adds most of a megabyte of those that driftmend keeps.
func withLabels(object objects.Object) objects.Object {
	for i := range 8000 {
		object.GetLabels()[fmt.Sprint(checks.LabelPrefix, i)] = strings.Repeat("x", 63)
	}
	return object
}
