package sidecar

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
)

// mountsOf returns the directories where a container has files of a source that the kubelet refreshes.
func mountsOf(object checks.Object, spec *corev1.PodSpec, container string) (paths []string) {
	for reference := range podinfo.References(spec) {
		if reference.Container == container && reference.Is(object) && reference.Refreshed() {
			paths = append(paths, strings.TrimSuffix(reference.Mount.MountPath, "/")+"/")
		}
	}
	return paths
}

// readsOnlyAtStart reports whether a container takes some of a source in a way that no reload brings up to date.
func readsOnlyAtStart(object checks.Object, spec *corev1.PodSpec, container string) bool {
	for reference := range podinfo.References(spec) {
		if reference.Container == container && reference.Is(object) && !reference.Refreshed() {
			return true
		}
	}
	return false
}
