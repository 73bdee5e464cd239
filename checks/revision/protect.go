package revision

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/fallback"
	"github.com/driftmend/driftmend/checks/internal/source"
	"github.com/driftmend/driftmend/checks/prose"
)

// This file tells package fallback who uses a source, and tells the gate which pods are on a copy.

// offCopyLabel rolls a workload whose template has the labels of its sources already, while its pods have the copies.
const offCopyLabel = checks.LabelPrefix + "off-copy"

// protection is what is known of a source's fallback.
type protection struct {
	fallback.Source
	redirect fallback.Redirect
	// invalid is set if the annotation that asks for it cannot be read.
	invalid error
}

// readProtection reads the copy of a source that asks for one, or has had one.
func (o *observer) readProtection(ctx context.Context, n *namespace, v *sourceState, content source.Source) {
	own, ownErr := checks.AnswerOf(content.Annotations, checks.FallbackAnnotation)
	all, namespaceErr := checks.AnswerOf(n.annotations, checks.FallbackAnnotation)
	p := &protection{invalid: cmp.Or(ownErr, namespaceErr), Source: fallback.Source{
		Object: content.Object, UID: content.UID, Exists: content.Exists, Immutable: content.Immutable,
		Wanted: cmp.Or(own, all) == checks.Yes && content.Exists && !v.ignored, Changed: v.record.Latest.At,
	}}
	// A change of a key that nobody uses leaves no mark in the record.
	if v.dataTime.After(p.Changed) {
		p.Changed = v.dataTime
	}
	if !p.Wanted && p.invalid == nil && !v.record.Protected {
		return
	}
	v.protection = p
	p.Copy, v.err = fallback.ReadCopy(ctx, o.env.Cluster, content)
	// A tool that replaces the source drops the annotation just as it brings new content, which is when the copy is
	// needed. So only a "false" opts out while the two differ.
	if cmp.Or(own, all) == checks.Unset && content.Exists && !v.ignored && p.Copy.Exists && p.Copy.Differing.Len() > 0 {
		p.Wanted = true
	}
	if p.Wanted && o.Fallback.Enabled && !v.record.Protected && v.err == nil {
		v.record.Protected, v.updated, v.isNewlyProtected = true, true, true
	}
}

// redirectedNamespaces returns those with a redirect, which may have outlived the ledger's records.
func (o *observer) redirectedNamespaces() (names []string) {
	if !o.Fallback.Enabled || o.env.Scope.Focus != nil || o.ledgerErr != nil {
		return nil
	}
	// Each protected source reports the error.
	redirects, _ := o.fallback.Redirects()
	for original := range redirects {
		if o.env.Scope.Searches(original.Namespace) {
			names = append(names, original.Namespace)
		}
	}
	return names
}

// addFormerlyProtected reads the sources that may have a copy or a redirect, and that no tracked workload has led to.
func (o *observer) addFormerlyProtected(ctx context.Context, n *namespace, sources map[checks.Object]*sourceState) {
	candidates := sets.KeySet(o.records[n.name])
	var redirects map[checks.Object]fallback.Redirect
	if o.Fallback.Enabled {
		redirects, _ = o.fallback.Redirects() // Each protected source reports the error.
		candidates = candidates.Union(sets.KeySet(redirects))
	}
	for object := range candidates {
		_, isRedirected := redirects[object]
		if v := sources[object]; object.Namespace != n.name || v != nil && (v.protection != nil || !isRedirected) {
			continue
		}
		record, err := decodeRecord(o.records[n.name][object])
		if err != nil || !record.Protected && !isRedirected {
			continue
		}
		content, err := source.Read(ctx, o.env.Cluster, object)
		v := cmp.Or(sources[object], &sourceState{record: record})
		v.err = cmp.Or(v.err, err)
		if sources[object], v.record.Protected = v, true; err == nil {
			o.readProtection(ctx, n, v, content)
			// Nothing is kept for a source that nothing refers to.
			v.protection.Wanted = v.protection.Wanted && (n.referenced[object] != nil || o.mayHaveUnseenUsers(record))
		}
	}
}

// protect finds out which sources are halted and redirected. If it has all workloads of the namespace, it also
// returns the findings about those sources.
func (o *observer) protect(
	ctx context.Context, e evaluator, n *namespace, selections []apps.Selection,
) (findings []checks.Finding) {
	if n.complete {
		o.addFormerlyProtected(ctx, n, e.sources)
	}
	protected := maps.Clone(e.sources)
	maps.DeleteFunc(protected, func(_ checks.Object, v *sourceState) bool {
		return !v.record.Protected && v.protection == nil
	})
	if len(protected) == 0 {
		return nil
	}
	e.addUsers(n.tracked, selections, time.Now())
	redirects, err := o.fallback.Redirects()
	for object, v := range protected {
		if v.err = cmp.Or(v.err, err); v.err != nil {
			findings = append(findings, checks.Finding{Object: object}.Unobserved(v.err))
			continue
		}
		p, input := v.protection, e.input(dependency{sourceState: v, source: object})
		p.redirect, p.Standing = redirects[object], o.env.Memory.Standing(input, v.content)
		p.Standing.Halted = p.Standing.Halted && !slices.ContainsFunc(p.Standing.With, e.hasChanged)
		switch {
		case !n.complete:
			isLeftOut := func(workload checks.Object) bool { return !p.redirect.Covers(workload) }
			isDue := v.isNewlyProtected || slices.ContainsFunc(p.Rescuable(), isLeftOut)
			n.needsAllUsers = n.needsAllUsers || isDue && o.Fallback.Enabled && !n.searchedWhole
		// A redirect that has outlived its halt ends whatever the annotation says.
		case p.invalid != nil && (p.Standing.Halted || p.redirect == fallback.Redirect{}):
			message := fmt.Sprintf("the annotation %s on it or on its Namespace cannot be read: %s",
				checks.FallbackAnnotation, prose.Quote(p.invalid.Error()))
			findings = append(findings, checks.Finding{Object: object, UID: p.UID}.
				With(checks.Failed, ReasonInvalidAnnotation, message).WithHint("correct the annotation"))
		default:
			verdict := o.fallback.Judge(ctx, p.Source, time.Now())
			if verdict.Released && v.record.Protected && v.record.Salt != nil {
				v.record.Protected, v.updated = false, true
			}
			if verdict.Finding.Status != "" {
				findings = append(findings, verdict.Finding)
			}
		}
	}
	return findings
}

// hasChanged reports whether a source is known to have another version by now.
func (e evaluator) hasChanged(input checks.Input) bool {
	v := e.sources[input.Source]
	return v != nil && v.err == nil && e.input(dependency{sourceState: v, source: input.Source}).Version != input.Version
}

// addUsers says of each workload how it fares on its protected sources.
func (e evaluator) addUsers(tracked []trackedWorkload, selections []apps.Selection, now time.Time) {
	for i, w := range tracked {
		for _, d := range dependencies(w.uses, e.sources) {
			if d.protection != nil && d.err == nil {
				d.protection.Users = append(d.protection.Users, e.about(w).asUser(w, d, selections[i].Pods, now))
			}
		}
	}
}

func (e evaluator) asUser(w trackedWorkload, d dependency, pods []*apps.Pod, now time.Time) fallback.User {
	user := fallback.User{Workload: w.workload.Object}
	for _, u := range d.uses {
		if u.needsKey && u.key != apps.WholeSource {
			user.Needs = append(user.Needs, u.key)
		}
	}
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *apps.Pod) bool {
		return pod.Terminating || !d.isReadBy(e.usesOfPod[pod.UID])
	})
	for _, pod := range pods {
		if pod.Ready && (user.ReadySince.IsZero() || pod.Since.Before(user.ReadySince)) {
			user.ReadySince = pod.Since
		}
	}
	lacking, _ := d.missing()
	switch behind := e.stalenessOf(pods, []dependency{d}, now); {
	case lacking != "":
		user.Doubt = "could not start a pod, since " + lacking + " does not exist"
	case len(behind.causes)+len(behind.suspects) > 0:
		user.Doubt = "has pods from before its last change"
	case slices.ContainsFunc(pods, func(pod *apps.Pod) bool { return pod.CrashLooping() || d.isDownIn(pod, now) }):
		user.Doubt = "has a pod that is not well"
	case len(pods) > 0 && user.ReadySince.IsZero():
		user.Doubt = "has no ready pod"
	}
	return user
}

// isDownIn reports whether a pod has started with the source's last change, and serves nothing.
func (d dependency) isDownIn(pod *apps.Pod, now time.Time) bool {
	return !pod.Ready && !pod.Terminating && d.ailsIn(pod, now)
}

// freshnessOnCopy judges a pod by the content of the copy that it has got.
func (d dependency) freshnessOnCopy() (result freshness, keys []string) {
	if d.protection == nil || !d.protection.Copy.Exists {
		// The ledger that knew of the copy is lost, or the copy itself is.
		return staleIfWitnessed(d.newest), nil
	}
	differing := d.protection.Copy.Differing
	for _, u := range d.uses {
		if u.key == apps.WholeSource {
			keys = append(keys, differing.UnsortedList()...)
		} else if differing.Has(u.key) {
			keys = append(keys, u.key)
		}
	}
	if len(keys) == 0 {
		return fresh, nil
	}
	return staleIfWitnessed(d.newest), keys
}

// staleIfWitnessed keeps the loss of the ledger from restarting anything.
func staleIfWitnessed(mark sourceMark) freshness {
	if mark.Witnessed {
		return stale
	}
	return suspect
}

// offCopyValue returns the value of offCopyLabel. It is new whenever the current template has made
// another pod on a copy.
func offCopyValue(rollout apps.Rollout, behind staleness) string {
	var youngest time.Time
	for _, pod := range rollout.Current {
		if len(pod.OnCopyOf) > 0 && slices.Contains(behind.pods, pod) && pod.Created.After(youngest) {
			youngest = pod.Created
		}
	}
	if youngest.IsZero() || rollout.Workload.RestartBy != apps.ByLabel {
		return ""
	}
	return youngest.UTC().Format("20060102T150405Z")
}

// withFallback adds to a workload's verdict which of its pods are on a copy, and which should be.
func (e evaluator) withFallback(
	finding checks.Finding, w trackedWorkload, pods []*apps.Pod, now time.Time,
) checks.Finding {
	if !slices.ContainsFunc(w.uses, func(u use) bool { return e.sources[u.source].protection != nil }) {
		return finding
	}
	for _, d := range dependencies(w.uses, e.sources) {
		p := d.protection
		if p == nil || d.err != nil {
			continue
		}
		finding.DependsOn = append(slices.Clip(finding.DependsOn), p.Copy.Object, e.Fallback.RedirectOf(d.source))
		isRedirected := p.redirect.Covers(w.workload.Object)
		if isRedirected {
			finding.Redirected = append(finding.Redirected, d.source)
		}
		onCopy, remark := checks.PodsOnCopy{Source: d.source}, ""
		for _, pod := range pods {
			switch {
			case pod.Terminating:
			case pod.IsOnCopyOf(d.source):
				if onCopy.Count++; onCopy.Since.IsZero() || pod.Created.Before(onCopy.Since) {
					onCopy.Since = pod.Created
				}
				if !p.Copy.Exists {
					remark = "someone has deleted the copy, so delete pod " + pod.Name + ", which cannot start a container without it"
				} else if pod.CrashLooping() {
					remark = "pod " + pod.Name + " crashes on the copy too"
				}
			case !isRedirected || !p.Standing.Halted || !d.isReadBy(w.usesOfPod[pod.UID]) || !d.isDownIn(pod, now):
			case p.redirect.CameAfter(pod):
				finding.Rescue = &checks.Rescue{Source: d.source, Pod: pod.UID}
			default:
				remark = "the admission policy has not redirected pod " + pod.Name
			}
		}
		finding.Evidence = prose.Clauses(finding.Evidence, remark)
		if onCopy.Count > 0 {
			finding.OnCopy = append(finding.OnCopy, onCopy)
			finding.Message = prose.Clauses(finding.Message, fmt.Sprintf("it has %s on %s, since %s",
				prose.Count(onCopy.Count, "pod"), p.Copy, prose.Time(onCopy.Since)))
		}
	}
	return finding
}
