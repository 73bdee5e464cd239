package cabundle

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/certs"
)

// evaluation is one bundle, and all that is known of what it must verify.
type evaluation struct {
	raw     []byte
	bundle  certs.List
	backend backend.Backend
	now     time.Time
	// failing holds the endpoints that bundle does not verify.
	failing backend.Handshakes
	// renewsWithin, unless 0, is how late the add-on that owns the bundle renews its certificates.
	renewsWithin time.Duration
}

func evaluate(raw []byte, b backend.Backend, now time.Time) evaluation {
	bundle := certs.Parse(raw)
	return evaluation{raw: raw, bundle: bundle, backend: b, now: now, failing: b.Rejected(bundle, now)}
}

// callsFail is false for a bundle that only lacks the next CA, and for stale pods that it verifies.
func (e evaluation) callsFail() bool {
	return len(e.bundle) == 0 || len(e.failing) > 0 || e.backend.Fault() != nil
}

// verdict is the outcome of an evaluation.
type verdict struct {
	status checks.Status
	backend.Fault
	expires time.Time
	// expiring is set if a certificate that is in use is near its end.
	expiring bool
	// write, unless empty, is the bundle to write.
	write certs.List
	// stale endpoints serve a certificate that the Secret has left behind.
	stale backend.Handshakes
}

func newVerdict(status checks.Status, reason checks.Reason, message, hint string) verdict {
	return verdict{status: status, Fault: backend.Fault{Reason: reason, Message: message, Hint: hint}}
}

func drifted(fault backend.Fault) verdict { return verdict{status: checks.Drifted, Fault: fault} }

// backendVerdict is only a warning for a backend that is absent, since a hook
// may well run before it has started. No deploy gate passes over it.
func backendVerdict(fault backend.Fault) verdict {
	if fault.Absent() {
		return verdict{status: checks.Warning, Fault: fault}
	}
	return drifted(fault)
}

func (e evaluation) verifies(anchors, chain certs.List) bool {
	return anchors.Verifies(chain, e.backend.Service.Host(), e.now)
}

// chains returns what is served, and what will be once the pods have loaded leaf.
func (e evaluation) chains(leaf certs.List) (chains []certs.List) {
	for _, h := range e.backend.Seen {
		chains = append(chains, h.Chain)
	}
	// A server may put its chain together from several keys, so what it sends counts.
	if leaf != nil && !slices.ContainsFunc(chains, func(chain certs.List) bool { return chain[0].Equal(leaf[0]) }) {
		chains = append(chains, leaf)
	}
	return chains
}

// withOldAnchors adds to trusted each old anchor that is part of one of chains, or
// signed a part. It stays even if trusted verifies that chain today, as it may be
// the one that verifies its successor. With an endpoint unseen, every valid one stays.
func (e evaluation) withOldAnchors(trusted certs.List, chains []certs.List) certs.List {
	inUse := slices.Concat(slices.Concat(chains...), trusted)
	return certs.List{}.With(e.now, trusted...).With(e.now, e.bundle.Where(func(anchor *x509.Certificate) bool {
		return !e.backend.Complete() || inUse.Has(anchor) || issuesAny(anchor, inUse)
	})...)
}

// caOf chooses among the keys of a source that has no leaf to choose by: the CA
// that signed what is served, else the one that the bundle holds.
func (e evaluation) caOf(m material) (ca caKey, inUse bool) {
	for _, ca := range m.cas {
		verified := func(h backend.Handshake) bool { return e.verifies(ca.roots, slices.Concat(h.Chain, m.intermediates)) }
		if slices.ContainsFunc(e.backend.Seen, verified) {
			return ca, true
		}
	}
	for _, ca := range m.cas {
		if slices.ContainsFunc(ca.roots, e.bundle.Has) {
			return ca, len(e.backend.Seen) == 0
		}
	}
	return m.cas[0], false
}

// trusts reports whether the bundle is ready for what the source will have the pods serve.
func (e evaluation) trusts(m material) bool {
	if m.leaf != nil {
		return slices.ContainsFunc(e.chains(m.leaf), func(chain certs.List) bool {
			return chain[0].Equal(m.leaf[0]) && e.verifies(e.bundle, chain)
		})
	}
	ca, _ := e.caOf(m)
	return !slices.ContainsFunc(ca.roots, func(root *x509.Certificate) bool {
		return !e.bundle.Verifies(certs.List{root}, "", e.now) &&
			!e.bundle.Has(root) && !issuesAny(root, m.intermediates.Where(e.bundle.Has))
	})
}

// anchorsFrom returns the source's CA, and those of its intermediates that a
// server does not send, or that one we cannot see may not.
func (e evaluation) anchorsFrom(m material) certs.List {
	ca, _ := e.caOf(m)
	anchors := ca.roots
	vouched := m.intermediates.Where(func(cert *x509.Certificate) bool {
		return ca.roots.Verifies(slices.Concat(certs.List{cert}, m.intermediates), "", e.now)
	})
	if m.leaf == nil && !e.backend.Complete() {
		return anchors.With(e.now, vouched...)
	}
	for _, chain := range e.chains(m.leaf) {
		if path, err := vouched.Verify(chain, e.backend.Service.Host(), e.now); err == nil && !e.verifies(anchors, chain) {
			anchors = anchors.With(e.now, path[len(path)-1])
		}
	}
	return anchors
}

// bySource judges the bundle against a Secret or a CA, and against the endpoints.
func (e evaluation) bySource(a authority) verdict {
	trustsSource := e.trusts(a.material)
	if trustsSource && len(e.failing) == 0 {
		return e.working(a)
	}

	next := e.withOldAnchors(e.anchorsFrom(a.material), e.chains(a.leaf))
	beyond := e.backend.Rejected(next, e.now)
	stale := a.staleAmong(beyond)
	if len(beyond) == 0 || len(beyond) < len(e.failing) || a.RestartStale && len(stale) > 0 && !trustsSource {
		fixable := e.failing.Where(func(h backend.Handshake) bool { return e.verifies(next, h.Chain) })
		v := drifted(backend.WrongBundle(e.raw, fixable, e.now))
		v.write = next
		return v
	}
	if len(stale) == 0 {
		return e.unfixable(beyond, next, "the source's CA does not verify it either: "+
			"name the Secret that these pods serve, or have them send their intermediates")
	}
	v := e.unfixable(stale, next, "")
	if v.Reason != ReasonServedInvalid {
		v.Reason = ReasonStalePods
		v.Message = fmt.Sprintf(
			"the certificate of %s is not the Secret's, and caBundle does not verify it: it is signed by %s",
			stale, certs.Issuer(stale[0].Chain[0]))
	}
	v.Hint, v.stale = hintRestartStale, stale
	return v
}

// byUnusableSource leaves a bundle that works alone, and says what its source lacks.
func (e evaluation) byUnusableSource(a authority) verdict {
	refusal := newVerdict(checks.Failed, a.fault.reason, a.fault.message, a.fault.hint)
	works := len(e.failing) == 0 && e.backend.Complete()
	if a.leaf != nil {
		works = len(e.failing) == 0 && e.trusts(a.material)
	}
	// A source that does not exist at all is most often a mistake in the config.
	if !works || a.fault.reason == checks.ReasonSourceMissing {
		if seen := e.byEndpoints(); seen.status == checks.Drifted || seen.Absent() {
			refusal.Message += "; " + seen.Message
			// With the backend gone too, the source is the lesser news.
			if seen.Reason == ReasonBackendMissing {
				refusal.Hint = seen.Hint
			}
		}
		return refusal
	}
	v := e.working(a)
	if v.status == checks.OK || v.Reason == ReasonNotSeenLive {
		v.status, v.Fault = checks.Warning, refusal.Fault
		v.Message = "caBundle works, but its source could not repair it: " + v.Message
	}
	return v
}

// byServed judges the bundle against the pods that servedBy names.
func (e evaluation) byServed() verdict {
	var trusted certs.List
	isOwned := func(h backend.Handshake) bool { return h.Owned }
	owned := e.backend.Seen.Where(isOwned)
	for _, h := range owned {
		if h.Chain.Unusable(e.backend.Service.Host(), e.now) == nil {
			trusted = append(trusted, h.Chain...)
		}
	}
	ours := e.failing.Where(isOwned)
	curable := ours.Where(func(h backend.Handshake) bool { return trusted.Has(h.Chain[0]) })
	switch fault := e.backend.Fault(); {
	case len(curable) > 0:
		v := drifted(backend.WrongBundle(e.raw, curable, e.now))
		v.write = e.withOldAnchors(trusted, e.chains(nil))
		return v
	case len(ours) > 0:
		return e.unfixable(ours, e.bundle, "")
	case len(e.failing) > 0:
		return newVerdict(checks.Drifted, ReasonForeignEndpoint,
			fmt.Sprintf("caBundle does not verify %s, which the workload does not own, so its certificate is not trusted",
				e.failing),
			"take it out of "+e.backend.Service.String()+": it receives a share of the requests")
	case fault != nil && fault.Reason == ReasonNoEndpoints:
		return newVerdict(checks.Unknown, ReasonNotSeenLive, "there is no Secret to judge by, and "+fault.Message, fault.Hint)
	case fault != nil:
		return drifted(*fault)
	case len(owned) == 0 || !e.backend.Complete():
		return newVerdict(checks.Unknown, ReasonNotSeenLive,
			"there is no Secret to judge by, and not every pod of the workload could be seen serving", hintReach)
	}
	v := e.working(authority{})
	if pinned := owned.Where(e.isPinned); v.status == checks.OK && len(pinned) > 0 {
		v.status, v.Fault = checks.Warning, backend.Fault{
			Reason: ReasonPinnedCertificate,
			Message: fmt.Sprintf(
				"caBundle holds the certificate of %s and not its CA, %s, so every call will fail when that is renewed",
				pinned, certs.Issuer(pinned[0].Chain[0])),
			Hint: "in place of servedBy, name the Secret that the pods serve with secret, and its CA with ca",
		}
	}
	return v
}

// isPinned reports whether the bundle trusts a leaf that someone else signed only for being that very leaf.
func (e evaluation) isPinned(h backend.Handshake) bool {
	leaf := h.Chain[0]
	otherAnchors := e.bundle.Where(func(anchor *x509.Certificate) bool { return !anchor.Equal(leaf) })
	return !bytes.Equal(leaf.RawIssuer, leaf.RawSubject) && !e.verifies(otherAnchors, h.Chain)
}

// byEndpoints judges a bundle that has no source of trust.
func (e evaluation) byEndpoints() verdict {
	if distrust := e.backend.Distrust(e.raw, e.now); distrust != nil && !e.backend.Missing() {
		return drifted(*distrust)
	}
	if fault := e.backend.Fault(); fault != nil {
		return backendVerdict(*fault)
	}
	if !e.backend.Complete() {
		return newVerdict(checks.Skipped, ReasonNotSeenLive, "not every endpoint could be seen", hintReach)
	}
	return e.working(authority{})
}

const hintReach = "let driftmend reach the pods' port, or grant get and create on pods/portforward"

// unfixable describes endpoints that anchors, the best bundle to be had, do not verify.
func (e evaluation) unfixable(endpoints backend.Handshakes, anchors certs.List, hint string) verdict {
	if fault := e.backend.InvalidChain(endpoints, anchors, e.now); fault != nil {
		return drifted(*fault)
	}
	v := drifted(backend.WrongBundle(e.raw, endpoints, e.now))
	v.Hint = hint
	return v
}
