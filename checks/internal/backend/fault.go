package backend

import (
	"cmp"
	"fmt"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/certs"
	"github.com/driftmend/driftmend/checks/internal/diagnosis"
	"github.com/driftmend/driftmend/checks/prose"
)

// The reasons why the API server cannot call a backend.
const (
	ReasonMissing           checks.Reason = "BackendMissing"
	ReasonPortMissing       checks.Reason = "ServicePortMissing"
	ReasonNoEndpoints       checks.Reason = "NoEndpoints"
	ReasonEndpointDown      checks.Reason = "EndpointDown"
	ReasonNotTLS            checks.Reason = "NotTLS"
	ReasonHandshakeFailed   checks.Reason = "HandshakeFailed"
	ReasonUnreachable       checks.Reason = "WebhookUnreachable"
	ReasonClientCertificate checks.Reason = "ClientCertificateRequired"
	ReasonServedInvalid     checks.Reason = "ServedCertificateInvalid"
	ReasonCAExpired         checks.Reason = "CAExpired"
	ReasonIntercepted       checks.Reason = "PortIntercepted"
	ReasonPathUnknown       checks.Reason = "PathUnknown"
	ReasonEmptyBundle       checks.Reason = "EmptyBundle"
	ReasonInvalidBundle     checks.Reason = "InvalidBundle"
	ReasonUnknownAuthority  checks.Reason = "UnknownAuthority"
)

// Fault is why calls to a backend fail. Every check words it the same way.
type Fault struct {
	Reason checks.Reason
	// Hint is empty if the caBundle is at fault, since the cure then depends on who writes it.
	Message, Hint string
}

// Absent reports whether the backend is merely not there, as during an install
// or an outage of the network, and nothing is wrong with how it is set up.
func (f Fault) Absent() bool {
	return f.Reason == ReasonMissing || f.Reason == ReasonNoEndpoints || f.Reason == ReasonUnreachable
}

// Fault returns what was seen to fail whatever the caBundle holds, or nil.
func (b Backend) Fault() *Fault {
	if len(b.Broken) == 0 {
		return cmp.Or(b.Unrouted, b.Intercepted)
	}
	first := b.Broken[0]
	var alike []string
	for _, broken := range b.Broken {
		if broken.Err.Failure == first.Err.Failure {
			alike = append(alike, broken.String())
		}
	}
	where := fmt.Sprintf("port %d of %s", first.Port, prose.List(alike))
	if first.Err.Failure != checks.TLSFailed {
		return &Fault{
			ReasonEndpointDown,
			fmt.Sprintf("%s %s, while the other endpoints answer; it is marked ready, so it gets a share of the requests",
				where, first.Err.Failure),
			"restart that pod, and give it a readiness probe that fails when this port does",
		}
	}
	found := diagnosis.Of(first.Err.Err.Error())
	reason, _ := HandshakeReason(found.Layer)
	return &Fault{
		reason, where + ": " + cmp.Or(found.Cause, "the TLS handshake fails"), cmp.Or(found.Cure, "read the pod's log"),
	}
}

// HandshakeReason returns the reason for a failure in TLS, and whether layer is one.
func HandshakeReason(layer diagnosis.Layer) (reason checks.Reason, inTLS bool) {
	switch layer {
	case diagnosis.PlainText:
		return ReasonNotTLS, true
	case diagnosis.Certificate:
		return ReasonServedInvalid, true
	}
	return ReasonHandshakeFailed, layer == diagnosis.Handshake
}

// Rejected returns the endpoints that anchors do not verify.
func (b Backend) Rejected(anchors certs.List, now time.Time) Handshakes {
	return b.Seen.Where(func(h Handshake) bool { return !anchors.Verifies(h.Chain, b.Service.Host(), now) })
}

// Distrust returns why a caBundle fails the endpoints that were seen, or could
// verify none at all. It is nil if neither is so.
func (b Backend) Distrust(raw []byte, now time.Time) *Fault {
	bundle := certs.Parse(raw)
	rejected := b.Rejected(bundle, now)
	if fault := cmp.Or(expiredCA(rejected, bundle, now), b.InvalidChain(rejected, bundle, now)); fault != nil {
		return fault
	}
	if len(rejected) == 0 && len(certs.List{}.With(now, bundle...)) > 0 {
		return nil
	}
	return new(WrongBundle(raw, rejected, now))
}

// expiredCA returns the fault of the first of endpoints whose CA has run out.
func expiredCA(endpoints Handshakes, bundle certs.List, now time.Time) *Fault {
	for _, h := range endpoints {
		signers := h.Chain.Signers(bundle)
		if ca := signers[len(signers)-1]; len(signers) > 1 && now.After(ca.NotAfter) {
			return &Fault{
				ReasonCAExpired,
				fmt.Sprintf("the CA %s, which signed what %s serves, expired at %s", certs.Name(ca), h, prose.Time(ca.NotAfter)),
				"make a new CA, have the pods serve a certificate from it, and put it in caBundle",
			}
		}
	}
	return nil
}

// InvalidChain returns the fault of the first of endpoints whose chain the API
// server rejects for what it is, and not for want of its CA among anchors.
func (b Backend) InvalidChain(endpoints Handshakes, anchors certs.List, now time.Time) *Fault {
	for _, h := range endpoints {
		// An expired anchor is the bundle's fault, so it is left out here.
		if found, err := diagnosis.OfChain(h.Chain, certs.List{}.With(now, anchors...), b.Service.Host(), now); err != nil {
			detail := prose.Quote(err.Error())
			if leaf := h.Chain[0]; now.After(leaf.NotAfter) {
				detail = "it expired at " + prose.Time(leaf.NotAfter)
			}
			return &Fault{
				ReasonServedInvalid,
				fmt.Sprintf("the API server rejects what %s serves: %s (%s)", h, found.Cause, detail), found.Cure,
			}
		}
	}
	return nil
}

// WrongBundle describes a caBundle that lacks the CA of the rejected endpoints
// or, with none, the CA that its source holds.
func WrongBundle(raw []byte, rejected Handshakes, now time.Time) Fault {
	switch bundle := certs.Parse(raw); {
	case len(raw) == 0:
		return Fault{Reason: ReasonEmptyBundle, Message: "caBundle is empty"}
	case len(bundle) == 0:
		return Fault{Reason: ReasonInvalidBundle, Message: "caBundle holds no certificate"}
	case len(certs.List{}.With(now, bundle...)) == 0:
		return Fault{Reason: ReasonInvalidBundle, Message: "every certificate in caBundle has expired"}
	case len(rejected) == 0:
		return Fault{Reason: ReasonUnknownAuthority, Message: "caBundle lacks the CA that its source holds"}
	}
	return Fault{
		Reason:  ReasonUnknownAuthority,
		Message: fmt.Sprintf("caBundle does not verify %s, signed by %s", rejected, certs.Issuer(rejected[0].Chain[0])),
	}
}
