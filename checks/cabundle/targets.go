package cabundle

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/parallel"
)

// target is a holder to judge, and where its trust comes from.
type target struct {
	holder.Holder
	// bundles are the config entries that name it. With none, injected tells
	// whether cert-manager's annotations name a source.
	bundles  []Bundle
	injected bool
}

func (t target) audited() bool { return len(t.bundles) == 0 && !t.injected }

// finder finds the holders that an observation is about.
type finder struct{ *reader }

// listed returns the configured bundles in scope, by holder.
func (f *finder) listed() map[checks.Object][]Bundle {
	listed := map[checks.Object][]Bundle{}
	for _, bundle := range f.Bundles {
		target := checks.Object(bundle.Target)
		if bundle.mayBeIn(f.env.Scope) && f.env.Scope.Wants(target) {
			listed[target] = append(listed[target], bundle)
		}
	}
	return listed
}

// inScope reports whether a configured holder's source or backend lies in an allowed namespace.
func (f *finder) inScope(t target) bool {
	return slices.ContainsFunc(t.bundles, func(b Bundle) bool { return f.env.Scope.Allows(b.namespace()) }) ||
		slices.ContainsFunc(t.Entries, func(e holder.Entry) bool { return f.env.Scope.Allows(e.Service.Namespace) })
}

// Up to these numbers, holders are read one by one, and beyond them from a list
// of their kind. A configured holder gains more by not waiting for that list.
const fewListed, fewInFocus = 64, 8

// findTargets reads the objects to judge, and hands them to found in batches, from
// several goroutines, with findings for those that it cannot read.
func (f *finder) findTargets(ctx context.Context, found func([]target, []checks.Finding)) {
	listed, searches := f.listed(), f.Audit || f.CertManager
	var tasks []func()
	for _, kind := range checks.HolderKinds() {
		configured := maps.Clone(listed)
		maps.DeleteFunc(configured, func(object checks.Object, _ []Bundle) bool { return object.Kind != kind })
		if searches && len(configured) > fewListed {
			tasks = append(tasks, func() {
				targets, unlisted := f.search(ctx, checks.Query{Kind: kind}, configured)
				for _, t := range targets {
					delete(configured, t.Object)
				}
				rest, unread := f.readEach(ctx, configured)
				found(append(targets, rest...), append(unlisted, unread...))
			})
			continue
		}
		tasks = append(tasks, func() { found(f.readEach(ctx, configured)) })
		if searches {
			tasks = append(tasks, func() {
				parallel.Each(f.queriesFor(kind, configured), func(query checks.Query) {
					targets, unlisted := f.search(ctx, query, configured)
					found(slices.DeleteFunc(targets, func(t target) bool { return len(t.bundles) > 0 }), unlisted)
				})
			})
		}
	}
	parallel.Do(tasks...)
}

// queriesFor returns the lists that find the holders of a kind which are wanted and not configured.
func (f *finder) queriesFor(kind checks.Kind, configured map[checks.Object][]Bundle) (queries []checks.Query) {
	for object := range f.env.Scope.Focus {
		if object.Kind == kind && configured[object] == nil {
			queries = append(queries, checks.Query{Kind: kind, Name: object.Name})
		}
	}
	if f.env.Scope.Focus == nil || len(queries) > fewInFocus || slices.Contains(queries, checks.Query{Kind: kind}) {
		return []checks.Query{{Kind: kind}}
	}
	return queries
}

func (f *finder) search(
	ctx context.Context, query checks.Query, configured map[checks.Object][]Bundle,
) (targets []target, unlisted []checks.Finding) {
	holders, err := f.list(ctx, query)
	for _, h := range holders {
		if t := (target{Holder: h, bundles: configured[h.Object]}); len(t.bundles) > 0 || f.adopts(&t) {
			targets = append(targets, t)
		}
	}
	if err != nil {
		unlisted = append(unlisted, f.unlistable(query.Kind, err))
	}
	return targets, unlisted
}

func (f *finder) readEach(
	ctx context.Context, configured map[checks.Object][]Bundle,
) (targets []target, unread []checks.Finding) {
	var mu sync.Mutex
	parallel.Each(slices.Collect(maps.Keys(configured)), func(object checks.Object) {
		h, err := f.holder(ctx, object)
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			required := slices.ContainsFunc(configured[object], func(b Bundle) bool { return !b.Optional })
			unread = append(unread, checks.Finding{Object: object}.Unread(object, err, !required))
			return
		}
		targets = append(targets, target{Holder: h, bundles: configured[object]})
	})
	return targets, unread
}

// adopts narrows a holder that the config does not list to its entries in
// scope, and reports whether there is anything to judge.
func (f *finder) adopts(h *target) bool {
	h.Entries = slices.DeleteFunc(slices.Clone(h.Entries), func(e holder.Entry) bool {
		return !f.env.Scope.Searches(e.Service.Namespace)
	})
	h.injected = f.CertManager && asksForInjection(h.Annotations)
	return (f.Audit || h.injected) && f.env.Scope.Wants(h.Object) && len(h.Entries) > 0
}

func (f *finder) unlistable(kind checks.Kind, err error) checks.Finding {
	finding := checks.Finding{Object: checks.Object{Kind: kind}}.Unobserved(err)
	if !f.CertManager && !f.StrictAudit {
		finding.Status = checks.Skipped
	}
	return finding
}
