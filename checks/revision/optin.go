package revision

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/conf"
)

// The annotations of a workload.
const (
	// OptInAnnotation is "true" to opt in, and "false" to opt out of a selector.
	OptInAnnotation = "driftmend.io/revisions"
	// ExtraSourcesAnnotation lists sources that the pods read through the API.
	ExtraSourcesAnnotation = "driftmend.io/extra-sources"
	// IgnoreSourcesAnnotation lists sources that the pods reload by themselves.
	IgnoreSourcesAnnotation = "driftmend.io/ignore-sources"
	// AfterAnnotation lists workloads that must take a changed source before this one does.
	AfterAnnotation = "driftmend.io/after"
)

var errNotOptedIn = errors.New("the workload has not opted in")

// optIn says by whose annotations a workload has opted in.
type optIn struct{ ours, wave, reloader bool }

// optInOf needs only a workload's metadata. It returns errNotOptedIn for most.
func (o Options) optInOf(workload *apps.Workload) (by optIn, err error) {
	annotated, err := checks.AnswerOf(workload.Annotations, OptInAnnotation)
	if err != nil {
		return by, fmt.Errorf("annotation %s: %w", OptInAnnotation, err)
	}
	if annotated == checks.No {
		return by, errNotOptedIn
	}
	by = optIn{
		ours: annotated == checks.Yes || workload.Selected || o.Selector.matches(workload.Labels) && !o.Reloader,
		wave: o.Wave && UsesWave(workload), reloader: o.Reloader && usesReloader(workload, o.reloadsAll(workload)),
	}
	if by == (optIn{}) {
		return by, errNotOptedIn
	}
	return by, nil
}

// track returns the uses that count, given those of the workload's pods.
func (o Options) track(workload *apps.Workload, inPods []use) ([]use, error) {
	by, err := o.optInOf(workload)
	if err != nil {
		return nil, err
	}
	uses, extraErr := listedUses(workload, ExtraSourcesAnnotation)
	ignored, ignoreErr := listedUses(workload, IgnoreSourcesAnnotation)
	var reloaderErr error
	if by.ours || by.wave {
		uses = append(uses, inPods...)
	}
	if by.wave {
		uses = append(uses, waveExtras(workload)...)
	}
	if by.reloader {
		var reloaded []use
		reloaded, reloaderErr = reloaderUses(workload, inPods, o.reloadsAll(workload))
		uses = append(uses, reloaded...)
	}
	// Kubernetes does not check the name in a volume, so it may be one that no object can have.
	uses = slices.DeleteFunc(uses, func(u use) bool { return usesSource(ignored, u.source) || !isName(u.source.Name) })
	return uses, cmp.Or(extraErr, ignoreErr, reloaderErr)
}

// OptedIn reports whether a workload's own annotation opts it in.
func OptedIn(workload *apps.Workload) bool {
	answer, err := checks.AnswerOf(workload.Annotations, OptInAnnotation)
	return err == nil && answer == checks.Yes
}

// optedOut reports whether a workload's own annotation overrules all that could opt it in.
func optedOut(workload *apps.Workload) bool {
	answer, err := checks.AnswerOf(workload.Annotations, OptInAnnotation)
	return err == nil && answer == checks.No
}

// reloadsAll reports whether Reloader's --auto-reload-all stands for a workload. Beside
// Reloader's annotations a selector is like that flag, which they can narrow.
func (o Options) reloadsAll(workload *apps.Workload) bool {
	return o.Reloader && (o.ReloaderAutoAll || o.Selector.matches(workload.Labels))
}

// annotatedUses returns every source that an annotation of any tool names. What
// does not parse is left out here, and reported if the workload has opted in.
func annotatedUses(workload *apps.Workload) []use {
	extra, _ := listedUses(workload, ExtraSourcesAnnotation)
	named, _ := reloaderUses(workload, nil, false)
	return slices.Concat(extra, named, waveExtras(workload))
}

// listedUses parses an annotation such as "secret/a, configmap/b".
func listedUses(workload *apps.Workload, annotation string) (uses []use, err error) {
	items, err := listIn(workload.Annotations, annotation, maxSources)
	for _, item := range items {
		ref, refErr := conf.ParseSource(item)
		if refErr != nil {
			err = cmp.Or(err, fmt.Errorf("annotation %s: %w", annotation, refErr))
			continue
		}
		uses = append(uses, use{source: ref.In(workload.Namespace), key: apps.WholeSource})
	}
	return uses, err
}

// listIn splits an annotation, and refuses one that would cost too much to follow or to quote.
func listIn(annotations map[string]string, annotation string, most int) ([]string, error) {
	items := splitList(annotations[annotation])
	if len(items) > most {
		return nil, fmt.Errorf("annotation %s lists %d items, and may list at most %d", annotation, len(items), most)
	}
	if i := slices.IndexFunc(items, func(item string) bool { return len(item) > maxItemLength }); i >= 0 {
		return nil, fmt.Errorf("annotation %s: the item that starts with %.40q is %d bytes long, and may have at most %d",
			annotation, items[i], len(items[i]), maxItemLength)
	}
	return items, nil
}

func splitList(list string) (items []string) {
	for _, item := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == '\n' }) {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func usesSource(uses []use, source checks.Object) bool {
	return slices.ContainsFunc(uses, func(u use) bool { return u.source == source })
}
