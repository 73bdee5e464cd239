package cabundle

import (
	"crypto/x509"
	"fmt"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/backend"
	"github.com/driftmend/driftmend/checks/internal/certs"
	"github.com/driftmend/driftmend/checks/prose"
)

const hintRestartStale = "restart these pods, or set restartStale: true"

// staleAmong returns the endpoints that would serve another leaf after a restart.
// With no leaf in the Secret nothing says that they would; nor if what we took
// for the leaf turns out to be the CA of theirs.
func (m material) staleAmong(endpoints backend.Handshakes) backend.Handshakes {
	return endpoints.Where(func(h backend.Handshake) bool {
		served := h.Chain[0]
		return m.leaf != nil && !m.stored.Has(served) && (certs.SelfSigned(served) || !certs.Issued(m.leaf[0], served))
	})
}

// working judges a bundle that verifies all that was seen, and the source's leaf
// if there is one. What is left to ask is whether that will last.
func (e evaluation) working(a authority) verdict {
	var relied certs.List
	for _, chain := range e.chains(a.leaf) {
		if path, err := e.bundle.Verify(chain, e.backend.Service.Host(), e.now); err == nil {
			relied = append(relied, path...)
		}
	}
	if len(relied) == 0 {
		relied = certs.List{}.With(e.now, e.bundle...)
	}
	ending := relied.Where(e.nearItsEnd)
	v := e.outlook(a, ending)
	v.expiring = len(ending) > 0
	if len(relied) > 0 {
		v.expires = relied.FirstToExpire().NotAfter
	}
	return v
}

// nearItsEnd leaves an add-on that renews late a quarter of its margin to do so.
func (e evaluation) nearItsEnd(cert *x509.Certificate) bool {
	return certs.NearItsEnd(cert, e.now) && (e.renewsWithin == 0 || cert.NotAfter.Sub(e.now) < e.renewsWithin*3/4)
}

// outlook takes the certificates in use that are near their end.
func (e evaluation) outlook(a authority, ending certs.List) verdict {
	if fault := e.backend.Fault(); fault != nil {
		return backendVerdict(*fault)
	}
	behind := a.staleAmong(e.backend.Seen)
	// A server that reloads by itself must first wait for the kubelet to update its mount.
	mayReload := e.now.Sub(a.changed) < apps.KubeletRefresh
	switch {
	case len(behind) > 0 && !mayReload:
		return e.stalePods(behind, a)
	case len(ending) > 0:
		first, hint := ending.FirstToExpire(), "have it renewed, and see that the pods load the new one"
		if len(behind) > 0 && !a.stored.Has(first) {
			hint = "the Secret has just got a new one, and the pods may yet load it: look again in two minutes"
		}
		message := fmt.Sprintf("the certificate %s expires at %s", certs.Name(first), prose.Time(first.NotAfter))
		return newVerdict(checks.Warning, ReasonExpiresSoon, message, hint)
	case !e.backend.Complete():
		return newVerdict(checks.Warning, ReasonNotSeenLive,
			"caBundle matches its source, but what is served was not seen live", hintReach)
	case a.leaf == nil && len(a.cas) > 0 && !mayReload:
		if _, inUse := e.caOf(a.material); !inUse {
			return newVerdict(checks.Warning, checks.ReasonSourceInvalid,
				"caBundle works, but its source could not repair it: that CA signed nothing that is served",
				"name the CA "+certs.Issuer(e.backend.Seen[0].Chain[0])+", or finish the rotation to this one")
		}
	}
	return newVerdict(checks.OK, checks.ReasonHealthy, "caBundle verifies every endpoint", "")
}

// stalePods describes endpoints that work today, on a certificate that nothing will renew.
func (e evaluation) stalePods(stale backend.Handshakes, a authority) verdict {
	var served certs.List
	for _, h := range stale {
		served = append(served, h.Chain[0])
	}
	v := newVerdict(checks.Warning, ReasonStalePods,
		fmt.Sprintf("the Secret got a new certificate at %s, and an older one, which expires at %s, is still served by %s",
			prose.Time(a.changed), prose.Time(served.FirstToExpire().NotAfter), stale), hintRestartStale)
	if len(served.Where(e.nearItsEnd)) > 0 {
		v.status = checks.Drifted
	}
	v.stale = stale
	return v
}
