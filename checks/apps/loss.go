package apps

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Loss is what a workload loses if it is restarted onto a bad value.
type Loss int

// The losses, in rising order.
const (
	// LosesNothing means that its old pods go on serving.
	LosesNothing Loss = iota
	// LosesSomePods means that the restart stops at the first that fail.
	LosesSomePods
	// MayLoseAllPods means that it has several, and no probe that would stop the restart.
	MayLoseAllPods
	// GoesDown means that no pod is left.
	GoesDown
)

// Loss returns what a bad value would cost. readers names the containers that read it, and is empty for any.
// evictsOne is set if the restart is the eviction of one pod.
func (w *Workload) Loss(readers []string, evictsOne bool) Loss {
	rolls := w.RestartBy == ByLabel && !evictsOne
	isReader := func(name string) bool { return len(readers) == 0 || slices.Contains(readers, name) }
	keepsRunning := func(name string) bool { return !slices.Contains(w.runToEnd, name) }
	guarded := slices.ContainsFunc(w.probed, isReader) ||
		len(readers) > 0 && !slices.ContainsFunc(readers, keepsRunning)
	switch {
	case rolls && w.keepsOld && guarded:
		return LosesNothing
	case rolls && w.allAtOnce || w.Desired < 2:
		return GoesDown
	case guarded || evictsOne:
		return LosesSomePods
	}
	return MayLoseAllPods
}

// guardedContainers returns those that have a probe to pass, and those that must run to their end.
func guardedContainers(spec *corev1.PodSpec) (probed, runToEnd []string) {
	for i, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		switch {
		case c.ReadinessProbe != nil || c.StartupProbe != nil:
			probed = append(probed, c.Name)
		case i < len(spec.InitContainers) && c.RestartPolicy == nil:
			runToEnd = append(runToEnd, c.Name)
		}
	}
	return probed, runToEnd
}
