package cabundle

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/holder"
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

// listed returns the configured bundles in scope, by holder.
func (o *observer) listed() map[checks.Object][]Bundle {
	listed := map[checks.Object][]Bundle{}
	for _, bundle := range o.Bundles {
		target := checks.Object(bundle.Target)
		if o.env.Scope.Allows(bundle.namespace()) && o.env.Scope.Wants(target) {
			listed[target] = append(listed[target], bundle)
		}
	}
	return listed
}

// targets reads the objects to judge, and returns findings for those it cannot.
func (o *observer) targets(ctx context.Context) (holders []target, findings []checks.Finding) {
	listed := o.listed()
	type listing struct {
		holders []target
		failure []checks.Finding
	}
	for _, found := range checks.InParallel(o.kindsToList(), func(kind checks.Kind) (l listing) {
		err := o.env.Cluster.List(ctx, checks.Query{Kind: kind}, func(object runtime.Object) {
			h := target{Holder: holder.New(object)}
			if h.bundles = listed[h.Object]; len(h.bundles) > 0 || o.adopts(&h) {
				l.holders = append(l.holders, h)
			}
		})
		if err != nil {
			l.failure = append(l.failure, o.unlistable(kind, err))
		}
		return l
	}) {
		holders, findings = append(holders, found.holders...), append(findings, found.failure...)
	}
	for _, h := range holders {
		delete(listed, h.Object)
	}

	for _, found := range checks.InParallel(slices.Collect(maps.Keys(listed)), func(object checks.Object) listing {
		h, err := holder.Read(ctx, o.env.Cluster, object)
		if err != nil {
			required := slices.ContainsFunc(listed[object], func(b Bundle) bool { return !b.Optional })
			return listing{failure: []checks.Finding{checks.Finding{Object: object}.Unread(object, err, !required)}}
		}
		return listing{holders: []target{{Holder: h, bundles: listed[object]}}}
	}) {
		holders, findings = append(holders, found.holders...), append(findings, found.failure...)
	}
	return holders, findings
}

func (o *observer) kindsToList() []checks.Kind {
	kinds := checks.HolderKinds()
	switch {
	case !o.Audit && !o.CertManager:
		return nil
	case o.env.Scope.Focus == nil:
		return kinds
	}
	wanted := map[checks.Kind]bool{}
	for object := range o.env.Scope.Focus {
		wanted[object.Kind] = true
	}
	return slices.DeleteFunc(kinds, func(kind checks.Kind) bool { return !wanted[kind] })
}

// adopts narrows a holder that the config does not list to its entries in
// scope, and reports whether there is anything to judge.
func (o *observer) adopts(h *target) bool {
	h.Entries = slices.DeleteFunc(h.Entries, func(e holder.Entry) bool { return !o.env.Scope.Searches(e.Service.Namespace) })
	h.injected = o.CertManager && asksForInjection(h.Annotations)
	return (o.Audit || h.injected) && o.env.Scope.Wants(h.Object) && len(h.Entries) > 0
}

func (o *observer) unlistable(kind checks.Kind, err error) checks.Finding {
	finding := checks.Finding{Object: checks.Object{Kind: kind}}.Unobserved(err)
	if !o.CertManager && !o.StrictAudit {
		finding.Status = checks.Skipped
	}
	return finding
}
