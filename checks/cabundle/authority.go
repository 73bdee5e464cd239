package cabundle

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/diagnosis"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/internal/memo"
	"github.com/driftmend/driftmend/checks/internal/source"
	"github.com/driftmend/driftmend/checks/prose"
)

// authority is a source of trust, read for one Service: a Secret, a CA, or the
// workload named by servedBy.
type authority struct {
	Bundle
	material
	// changed is when the serving Secret, or with none the CA, was last written.
	changed time.Time
	// unread is the verdict on every entry that it covers, if it could not be read.
	unread *checks.Finding
	// issuance is set if driftmend keeps the Secret.
	issuance *issuance
}

// speaksFor reports whether the authority may be the one of a Service.
func (a authority) speaksFor(s backend.Service) bool {
	if a.ServedBy != nil {
		return s.Namespace == a.ServedBy.Namespace
	}
	if a.issuance != nil {
		return slices.Contains(a.issuance.hosts, s.Host())
	}
	return a.covers(s.Host())
}

// authorityKey is all that an authority depends on. Many entries share one.
type authorityKey struct {
	source, ca                     checks.Object
	key, host                      string
	restartStale, optional, issued bool
}

func (b Bundle) keyFor(s backend.Service) authorityKey {
	return authorityKey{b.source(), b.caSource(), b.Key, s.Host(), b.RestartStale, b.Optional, b.Issue != nil}
}

// authorities reads the sources of trust of one observation.
type authorities struct {
	*reader
	byKey     memo.Cache[authorityKey, authority]
	issuances memo.Cache[checks.Object, issued]
}

// mismatch returns a finding if one of a holder's sources has nothing to do with it.
func (as *authorities) mismatch(
	ctx context.Context, whole checks.Finding, h holder.Holder, bundles []Bundle,
) (checks.Finding, bool) {
	dialled := slices.DeleteFunc(slices.Clone(h.Entries), func(e holder.Entry) bool { return e.Inapplicable != "" })
	var hosts []string
	for _, e := range dialled {
		hosts = append(hosts, e.Service.Host())
	}
	for _, bundle := range bundles {
		speaksFor := func(e holder.Entry) bool { return as.authority(ctx, bundle, e.Service).speaksFor(e.Service) }
		if len(dialled) == 0 || slices.ContainsFunc(dialled, speaksFor) {
			continue
		}
		names, hint := prose.List(slices.Compact(hosts)), "name the source that belongs to this backend"
		message := fmt.Sprintf("%s is in another namespace than %s", bundle.source(), names)
		if a := as.authority(ctx, bundle, dialled[0].Service); a.issuance != nil {
			message = fmt.Sprintf("%s is issued for %s, and this calls %s", bundle.source(), prose.List(a.issuance.hosts), names)
			hint = "correct issue.services"
		} else if leaf := a.leaf; leaf != nil {
			found := diagnosis.OfName(leaf[0], dialled[0].Service.Host())
			message = fmt.Sprintf("%s: %s; it must name %s, and names [%s]",
				bundle.source(), found.Cause, names, prose.List(leaf[0].DNSNames))
			hint += ", or " + found.Cure
		}
		return whole.With(checks.Failed, ReasonNameMismatch, message).WithHint(hint), true
	}
	return whole, false
}

// authorityFor chooses an entry's source of trust. A source with no leaf names no
// Service, so among several it is the one that the backend turns out to use.
func (as *authorities) authorityFor(ctx context.Context, e holder.Entry, bundles []Bundle) (authority, bool) {
	// An issued Secret comes first, even if another's leaf names the Service too: its
	// renewal waits until this bundle has the new CA.
	for _, bundle := range bundles {
		if a := as.authority(ctx, bundle, e.Service); a.issuance != nil && a.speaksFor(e.Service) {
			return a, true
		}
	}
	var covering []authority
	for _, bundle := range bundles {
		switch a := as.authority(ctx, bundle, e.Service); {
		case !a.speaksFor(e.Service):
		case a.leaf != nil:
			return a, true
		default:
			covering = append(covering, a)
		}
	}
	switch len(covering) {
	case 0:
		return authority{}, false
	case 1:
		return covering[0], true
	}
	i := slices.IndexFunc(covering, func(a authority) bool {
		b := as.backendOf(ctx, e.Service, a.ServedBy)
		if len(a.cas) == 0 {
			return slices.ContainsFunc(b.Seen, func(h backend.Handshake) bool { return h.Owned })
		}
		_, inUse := evaluate(e.Bundle, b, time.Now()).caOf(a.material)
		return inUse
	})
	if i < 0 {
		// It may be the one that could not be read.
		i = slices.IndexFunc(covering, func(a authority) bool { return a.unread != nil || a.fault != nil })
	}
	return covering[max(i, 0)], true
}

func (as *authorities) authority(ctx context.Context, bundle Bundle, s backend.Service) authority {
	return as.byKey.Value(bundle.keyFor(s), func() authority { return as.readAuthority(ctx, bundle, s.Host()) })
}

func (as *authorities) readAuthority(ctx context.Context, bundle Bundle, host string) authority {
	a := authority{Bundle: bundle}
	if bundle.ServedBy != nil {
		if _, err := apps.In(as.env).Get(ctx, bundle.source()); err != nil {
			a.unread = new(checks.Finding{}.Unread(bundle.source(), err, bundle.Optional))
		}
		return a
	}
	if a.issuance = as.issuanceOf(ctx, bundle); a.issuance != nil {
		if a.material = a.issuance.live.material; a.leaf != nil {
			a.changed = a.issuance.changed()
		}
		return a
	}
	var read [2]source.Source
	for i, object := range []checks.Object{bundle.source(), bundle.caSource()} {
		var err error
		switch read[i], err = as.source(ctx, object); {
		case err != nil:
			a.unread = new(checks.Finding{}.Unobserved(err))
		case read[i].Exists:
			continue
		case bundle.Optional:
			a.unread = new(checks.Finding{}.With(checks.Skipped, checks.ReasonSourceMissing,
				object.String()+" does not exist, and is optional"))
		default:
			a.fault = &sourceFault{
				checks.ReasonSourceMissing,
				object.String() + " does not exist",
				"have its issuer create it, or correct the name in the config",
			}
		}
		return a
	}
	serving, ca := read[0], read[1]
	if bundle.onlyCA() {
		serving.Data = nil
	}
	a.material, a.changed = readMaterial(serving.Data, ca.Data, bundle.Key, host, time.Now()), serving.DataTime
	if a.fault != nil {
		where := ca.Object
		if a.leaf == nil && a.stored == nil && bundle.Secret != nil {
			where = serving.Object
		}
		a.fault.message = where.String() + ": " + a.fault.message
	}
	return a
}
