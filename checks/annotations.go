package checks

import (
	"fmt"
	"maps"
	"strings"
)

// AnnotationPrefix starts every annotation that driftmend reads or writes.
const AnnotationPrefix = "driftmend.io/"

// RestartByAnnotation has a workload restarted ByEviction if its value is evict.
const RestartByAnnotation = AnnotationPrefix + "restart-by"

// The annotations by which a team steers its own restarts. Like IgnoreAnnotation, the
// first two count on a workload and on its Namespace.
const (
	// PausedAnnotation holds restarts back while it says yes.
	PausedAnnotation = AnnotationPrefix + "paused"
	// WindowsAnnotation narrows the times at which restarts may begin.
	WindowsAnnotation = AnnotationPrefix + "windows"
	// ResumeAnnotation lifts the halt that a workload has caused, whenever it gets a new value.
	ResumeAnnotation = AnnotationPrefix + "resume"
)

// CanaryAnnotation has a workload try a change before the others if it says yes, and after them if it says no.
const CanaryAnnotation = AnnotationPrefix + "canary"

// IgnoreAnnotation makes driftmend leave alone any object on which it says yes.
const IgnoreAnnotation = AnnotationPrefix + "ignore"

// Answer is what a yes-or-no annotation says.
type Answer int

// The answers, in rising order.
const (
	No Answer = iota - 1
	Unset
	Yes
)

// AnswerOf reads a yes-or-no annotation of driftmend's. It takes the spellings of YAML and of Go, in any case.
// A value that is none of them is Unset, with an error.
func AnswerOf(annotations map[string]string, key string) (Answer, error) {
	value, set := annotations[key]
	if !set {
		return Unset, nil
	}
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "true", "t", "yes", "y", "on", "1":
		return Yes, nil
	case "false", "f", "no", "n", "off", "0":
		return No, nil
	}
	return Unset, fmt.Errorf(`%.60q is neither "true" nor "false"`, value)
}

// Ignored reports whether an object is to be left alone. An annotation that cannot be
// read may have meant that, so it counts too, and Finding.Ignoring reports it.
func Ignored(annotations map[string]string) bool {
	answer, err := AnswerOf(annotations, IgnoreAnnotation)
	return answer == Yes || err != nil
}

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
		if _, own := workload[key]; own || !strings.HasPrefix(key, AnnotationPrefix) {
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
