package cabundle

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/holder"
	"github.com/driftmend/driftmend/checks/internal/memo"
	"github.com/driftmend/driftmend/checks/prose"
)

// adviser works out hints, and the config entries that they suggest.
type adviser struct {
	*reader
	authorities *authorities
	guesses     memo.Cache[guessKey, guess]
}

// advise returns the hint for an audited entry. The cure follows from what is at
// fault, the bundle or the certificate, and from who keeps that.
func (ad *adviser) advise(
	ctx context.Context, finding checks.Finding, h holder.Holder, e holder.Entry, v evaluation,
) string {
	bundleAtFault := finding.Status == checks.Drifted && finding.Hint == ""
	switch {
	case !bundleAtFault &&
		!slices.Contains([]checks.Reason{ReasonCAExpired, ReasonServedInvalid, ReasonExpiresSoon}, finding.Reason):
		return finding.Hint
	case h.Writer != nil && finding.Reason == ReasonCAExpired:
		// The CA may have been renewed with the same key, and only the bundle been left behind.
		if suggestion := ad.suggest(ctx, h, e); suggestion.CertManager {
			return suggestion.hint()
		}
		return h.Writer.Renewal
	case h.Writer != nil &&
		slices.ContainsFunc(v.failing, func(s backend.Handshake) bool { return v.now.After(s.Chain[0].NotAfter) }):
		return "restart the pods, which may have missed a renewal; if that does not help, " + h.Writer.Renewal
	case h.Writer != nil && !bundleAtFault:
		return finding.Hint
	}
	suggestion := ad.suggest(ctx, h, e)
	switch b := suggestion.Bundle; {
	case b.Issue != nil:
		entries := ad.issueEntries(ctx, b, e.Service)
		return fmt.Sprintf("to let fix renew it, add to caBundles: %s (%s)", entries, suggestion.Basis)
	case !bundleAtFault && !b.RestartStale && (finding.Reason != ReasonCAExpired || b.Secret == nil):
		return finding.Hint
	case len(suggestion.Source()) == 0 && !asksForInjection(h.Annotations) && v.replicasDiffer():
		return fmt.Sprintf("the replicas have different CAs. If each makes its own, a restart only moves the fault: "+
			"give them one certificate in a Secret, or scale to one replica and then restart it. "+
			"If they should share one, restart %s", v.failing)
	}
	return suggestion.hint()
}

// replicasDiffer reports whether the endpoints were seen to have more than one signer.
func (e evaluation) replicasDiffer() bool {
	seen := e.backend.Seen
	return len(e.failing) > 0 && (len(e.failing) < len(seen) ||
		slices.ContainsFunc(seen, func(h backend.Handshake) bool {
			return !bytes.Equal(h.Chain[0].AuthorityKeyId, seen[0].Chain[0].AuthorityKeyId)
		}))
}

// adviseOnExpiredSource returns the hint for a listed entry whose Secret or CA has expired.
func (ad *adviser) adviseOnExpiredSource(ctx context.Context, h holder.Holder, e holder.Entry, a authority) string {
	if h.Writer != nil {
		return h.Writer.Renewal
	}
	if a.Secret == nil {
		return hintReissue
	}
	renewed, possible := ad.issueEntry(ctx, a.source(), e.Service)
	if !possible {
		return hintReissue
	}
	renewed.Target = conf.HolderRef(h.Object)
	return hintReissue + ". If nothing renews it, driftmend can: replace the entries of that Secret with " +
		ad.issueEntries(ctx, renewed, e.Service)
}

// issueEntries spells out an entry with issue, and one for each other holder that depends on its Secret.
func (ad *adviser) issueEntries(ctx context.Context, b Bundle, s backend.Service) string {
	secret, err := ad.source(ctx, b.source())
	stored, _ := leafIn(secret.Data, s.Host())
	dependents, listErr := ad.dependents(ctx, b.source(), stored, []string{s.Host()}, []backend.Service{s})
	b.Issue = new(*b.Issue)
	var others []string
	for _, d := range dependents {
		if d.Service.Namespace == b.namespace() && !slices.Contains(b.Issue.Services, d.Service.Name) {
			b.Issue.Services = append(slices.Clip(b.Issue.Services), d.Service.Name)
		}
		other := (Bundle{Target: conf.HolderRef(d.holder), Secret: b.Secret}).entry()
		if d.holder != checks.Object(b.Target) && !slices.Contains(others, other) {
			others = append(others, other)
		}
	}
	entries := strings.Join(append([]string{b.entry()}, others...), ", ")
	if err = cmp.Or(err, listErr); err != nil {
		return prose.Clauses(entries, "other holders may need an entry too: "+err.Error())
	}
	return entries
}
