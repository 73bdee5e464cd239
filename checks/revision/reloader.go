package revision

import (
	"cmp"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/memo"
	"github.com/driftmend/driftmend/checks/internal/podinfo"
	"github.com/driftmend/driftmend/checks/prose"
)

const (
	reloaderAuto   = "reloader.stakater.com/auto"
	reloaderSearch = "reloader.stakater.com/search"
	reloaderMatch  = "reloader.stakater.com/match"
	reloaderIgnore = "reloader.stakater.com/ignore"
	reloaderPause  = "deployment.reloader.stakater.com/pause-period"
)

// reloaderRule is what Reloader's annotations say about one kind of source.
type reloaderRule struct {
	auto, search bool
	named        []string
	excluded     sets.Set[string]
	// err is why named could not be read.
	err error
}

// reloaderRuleFor reads the pod template's annotations only if the workload has
// none of them, as Reloader does. autoAll holds where they give auto no value.
func reloaderRuleFor(workload *apps.Workload, kind checks.Kind, autoAll bool) reloaderRule {
	typedAuto, named := kind.Lower()+"."+reloaderAuto, kind.Lower()+".reloader.stakater.com/reload"
	annotations := workload.Template.Annotations
	for _, key := range []string{reloaderAuto, reloaderSearch, typedAuto, named} {
		if _, set := workload.Annotations[key]; set {
			annotations = workload.Annotations
		}
	}
	isTrue := func(key string) bool {
		value, err := strconv.ParseBool(annotations[key])
		return err == nil && value
	}
	plural := kind.Resource().Resource
	patterns, err := listIn(annotations, named, maxSources)
	if err == nil && isTooComplex(patterns) {
		patterns = nil
		err = fmt.Errorf("annotation %s: its patterns are too long, repeat too much, or are not ASCII", named)
	}
	return reloaderRule{
		auto: isTrue(reloaderAuto) || isTrue(typedAuto) ||
			autoAll && annotations[reloaderAuto]+annotations[typedAuto] == "",
		search: annotations[reloaderSearch] == "true",
		named:  patterns, err: err,
		excluded: sets.New(splitList(workload.Annotations[plural+".exclude.reloader.stakater.com/reload"])...),
	}
}

// beyondASCII matches what no name can hold. A class of such characters takes milliseconds to parse.
var beyondASCII = regexp.MustCompile(`[^[:ascii:]]|\\[pP]|\\x\{`)

// isTooComplex reports whether patterns would cost too much to compile and to match. A plain name costs nothing.
func isTooComplex(patterns []string) bool {
	total, length := 0, 0
	for _, text := range patterns {
		if isName(text) {
			continue
		}
		if length += len(text); length > maxPatternSteps || beyondASCII.MatchString(text) {
			return true
		}
		if parsed, err := syntax.Parse("^"+text+"$", syntax.Perl); err == nil {
			total += steps(parsed)
		}
		if total > maxPatternSteps {
			return true
		}
	}
	return false
}

// steps cannot overflow, since the parser refuses repetitions that multiply to more than 1,000.
func steps(pattern *syntax.Regexp) int {
	count := 1
	if pattern.Op == syntax.OpLiteral {
		count = len(pattern.Rune)
	}
	for _, sub := range pattern.Sub {
		count += steps(sub)
	}
	return count * max(pattern.Min, pattern.Max, 1)
}

func (r reloaderRule) asksForAny() bool {
	return r.auto || r.search || len(r.named) > 0 || r.err != nil
}

// reloaderPattern adds anchors and no group, as Reloader does. So *-secret is valid
// and matches every name that ends so, and a|b matches abc.
func reloaderPattern(text string) (*regexp.Regexp, error) { return regexp.Compile("^" + text + "$") }

// chooser returns whether the rule takes a source by its name. A pattern that does not compile matches nothing.
func (r reloaderRule) chooser() func(name string) bool {
	var patterns []*regexp.Regexp
	for _, text := range r.named {
		if pattern, err := reloaderPattern(text); err == nil {
			patterns = append(patterns, pattern)
		}
	}
	var chosen memo.Cache[string, bool]
	return func(name string) bool {
		return r.auto || chosen.Value(name, func() bool {
			return slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(name) })
		})
	}
}

// UsesReloader reports whether a workload has opted in to Reloader.
func UsesReloader(workload *apps.Workload) bool { return usesReloader(workload, false) }

// ReloadsClasses reports whether Reloader's annotations opt in a SecretProviderClass that a workload mounts.
func ReloadsClasses(workload *apps.Workload, autoAll bool) bool {
	// An annotation that cannot be read is reported by the check.
	uses, _ := reloaderUses(workload, declaredUses(workload.Namespace, workload.Template.Spec()), autoAll)
	return slices.ContainsFunc(uses, func(u use) bool { return u.source.Kind == checks.ProviderClass })
}

func usesReloader(workload *apps.Workload, autoAll bool) bool {
	return slices.ContainsFunc(sourceKinds, func(kind checks.Kind) bool {
		return reloaderRuleFor(workload, kind, autoAll).asksForAny()
	})
}

// reloaderUses matches name patterns only against what the pods refer to, since
// driftmend never lists Secrets.
func reloaderUses(workload *apps.Workload, inPods []use, autoAll bool) (uses []use, err error) {
	for _, kind := range sourceKinds {
		rule := reloaderRuleFor(workload, kind, autoAll)
		err = cmp.Or(err, rule.err)
		candidates := slices.DeleteFunc(slices.Clone(inPods), func(u use) bool { return u.source.Kind != kind })
		for _, name := range rule.named {
			if source := workload.Sibling(kind, name); isName(name) && !usesSource(candidates, source) {
				candidates = append(candidates, use{source: source, key: apps.WholeSource})
			}
		}
		chooses := rule.chooser()
		for _, u := range candidates {
			if chosen := chooses(u.source.Name); (chosen || rule.search) && !rule.excluded.Has(u.source.Name) {
				u.byReloader, u.bySearch = true, !chosen
				uses = append(uses, u)
			}
		}
	}
	return uses, err
}

// ReloaderGaps says what Reloader would do for a workload, and driftmend does not.
func ReloaderGaps(workload *apps.Workload) []string {
	gaps := reloaderGaps(workload, workload.Template.Spec(), false)
	// What follows is worth saying before the move, and would be noise in every run.
	for _, kind := range sourceKinds {
		if patterns := slices.DeleteFunc(reloaderRuleFor(workload, kind, false).named, isName); len(patterns) > 0 {
			gaps = append(gaps, fmt.Sprintf("a %s that matches %s restarts it only if its pods refer to it: "+
				"name any other in full", kind, prose.Quote(prose.List(patterns))))
		}
	}
	if _, asked := workload.Annotations[apps.ReloaderStrategy]; !asked && updatedByReloader(workload, false) {
		gaps = append(gaps, gapNoUpdate)
	}
	return gaps
}

const gapNoUpdate = "a change evicts its pods, and goes through no canary or blue-green update: " +
	"to accept that, annotate it " + apps.ReloaderStrategy + "=restart"

func updatedByReloader(workload *apps.Workload, autoAll bool) bool {
	return workload.Kind == checks.ArgoRollout &&
		workload.Annotations[apps.ReloaderStrategy] != "restart" && usesReloader(workload, autoAll)
}

func reloaderGaps(workload *apps.Workload, spec *corev1.PodSpec, autoAll bool) (gaps []string) {
	sources := sync.OnceValue(func() []checks.Object { return podinfo.Sources(spec) })
	for _, kind := range sourceKinds {
		for _, text := range reloaderRuleFor(workload, kind, false).named {
			if isName(text) {
				continue
			}
			matchesUse := func(pattern *regexp.Regexp) bool {
				return slices.ContainsFunc(sources(), func(source checks.Object) bool {
					return source.Kind == kind && pattern.MatchString(source.Name)
				})
			}
			if pattern, err := reloaderPattern(text); err != nil {
				gaps = append(gaps,
					fmt.Sprintf("the pattern %.60q is no regular expression, and matches nothing: correct it", text))
			} else if !matchesUse(pattern) {
				gaps = append(gaps, fmt.Sprintf("the pattern %.60q matches no %s that its pods refer to, "+
					"and driftmend lists no others: name them in full", text, kind))
			}
		}
	}
	_, pauses := workload.Annotations[reloaderPause]
	if pauses && workload.Kind == checks.Deployment && usesReloader(workload, autoAll) {
		gaps = append(gaps, "its pause-period is not kept: restarts.settle merges changes that come together")
	}
	if _, asked := workload.Annotations[apps.ReloaderStrategy]; asked && updatedByReloader(workload, autoAll) {
		gaps = append(gaps, gapNoUpdate)
	}
	return gaps
}
