package apps

import (
	"maps"
	"strings"

	"github.com/driftmend/driftmend/checks"
)

// RestartByAnnotation has a workload restarted ByEviction if its value is evict.
const RestartByAnnotation = checks.AnnotationPrefix + "restart-by"

// ReloaderStrategy is "restart" on a workload that is to be restarted with no change of its template.
const ReloaderStrategy = "reloader.stakater.com/rollout-strategy"

// The annotations by which a team steers its own restarts. Like IgnoreAnnotation, the
// first two count on a workload and on its Namespace.
const (
	// PausedAnnotation holds restarts back while it says yes.
	PausedAnnotation = checks.AnnotationPrefix + "paused"
	// WindowsAnnotation narrows the times at which restarts may begin.
	WindowsAnnotation = checks.AnnotationPrefix + "windows"
	// ResumeAnnotation lifts the halt that a workload has caused, whenever it gets a new value.
	ResumeAnnotation = checks.AnnotationPrefix + "resume"
)

// CanaryAnnotation has a workload try a change before the others if it says yes, and after them if it says no.
const CanaryAnnotation = checks.AnnotationPrefix + "canary"

// RestartMethod is how all the pods of a workload are replaced.
type RestartMethod string

const (
	// ByLabel changes the pod template, which has its controller roll it.
	ByLabel RestartMethod = ""
	// ByRestartAt sets spec.restartAt, which has Argo's controller evict the older pods.
	ByRestartAt RestartMethod = "restartAt"
	// ByEviction evicts one pod after another, and leaves the workload as it is.
	ByEviction RestartMethod = "evict"
)

// WithTemplateAnnotations returns a workload's annotations, and those of driftmend's
// that only its pod template has. Many charts offer no other place for them.
func WithTemplateAnnotations(workload, template map[string]string) map[string]string {
	merged, cloned := workload, false
	for key, value := range template {
		if _, own := workload[key]; own || !strings.HasPrefix(key, checks.AnnotationPrefix) {
			continue
		}
		if !cloned {
			merged, cloned = make(map[string]string, len(workload)+1), true
			maps.Copy(merged, workload)
		}
		merged[key] = value
	}
	return merged
}
