package revision

import (
	"fmt"
	"slices"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/prose"
)

var (
	onBoth = []string{checks.IgnoreAnnotation, apps.PausedAnnotation, apps.WindowsAnnotation}
	// namespaceAnnotations are all of driftmend's that mean something on a Namespace.
	namespaceAnnotations = append([]string{checks.FallbackAnnotation}, onBoth...)
	// workloadAnnotations are those that do on a workload or its pod template.
	workloadAnnotations = append([]string{
		OptInAnnotation, ExtraSourcesAnnotation, IgnoreSourcesAnnotation,
		AfterAnnotation, apps.RestartByAnnotation, apps.ResumeAnnotation,
		apps.CanaryAnnotation,
	}, onBoth...)
)

// unheeded warns of what a workload asks for, and will not get. That is so whether or not it has
// opted in, since the opt-in may be what is misspelt.
func (o *observer) unheeded(finding checks.Finding, w foundWorkload) []checks.Finding {
	warnings := unknownAnnotations(finding, w.Annotations, workloadAnnotations)
	warn := func(tool string, gaps []string) {
		const shown = 3
		if finding.Part = strings.ToLower(tool); len(gaps) > 0 && !optedOut(w.Workload) {
			warnings = append(warnings,
				finding.With(checks.Warning, ReasonNotCarriedOver, "not all that "+tool+" does for it carries over").
					WithHint(prose.Clauses(gaps[:min(len(gaps), shown)]...)))
		}
	}
	if o.Reloader {
		warn("Reloader", reloaderGaps(w.Workload, w.spec, o.reloadsAll(w.Workload)))
	}
	if o.Wave {
		warn("Wave", WaveGaps(w.Workload))
	}
	return warnings
}

// unknownAnnotations returns one warning, if any of driftmend's annotations on an object are not among known.
func unknownAnnotations(finding checks.Finding, annotations map[string]string, known []string) []checks.Finding {
	var unknown, meant, misplaced []string
	for key := range annotations {
		if strings.HasPrefix(key, checks.AnnotationPrefix) && !slices.Contains(known, key) {
			unknown = append(unknown, key)
		}
	}
	if len(unknown) == 0 {
		return nil
	}
	slices.Sort(unknown)
	for _, key := range unknown {
		if slices.Contains(workloadAnnotations, key) {
			misplaced = append(misplaced, key)
		}
		meant = append(meant, prose.Nearest(key, known))
	}
	finding.Part = "annotations"
	finding = finding.With(checks.Warning, ReasonUnknownAnnotation, "driftmend knows no annotation "+prose.List(unknown)).
		WithHint("did you mean " + prose.List(meant) + "?")
	if len(misplaced) > 0 {
		finding.Message, finding.Hint = finding.Message+" on a Namespace", "put "+prose.List(misplaced)+" on the workload"
	}
	if slices.Contains(unknown, checks.FallbackAnnotation) {
		finding.Hint = "put " + checks.FallbackAnnotation + " on the Secret or ConfigMap, or on the Namespace"
	}
	return []checks.Finding{finding}
}

func checkRestartBy(workload *apps.Workload) error {
	value, set := workload.Annotations[apps.RestartByAnnotation]
	if set && apps.RestartMethod(strings.TrimSpace(value)) != apps.ByEviction {
		return fmt.Errorf("annotation %s: %.60q is not %q; leave it out for an ordinary roll",
			apps.RestartByAnnotation, value, apps.ByEviction)
	}
	return nil
}
