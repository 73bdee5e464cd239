// Package backend looks at what stands behind a Service: its endpoints, the
// certificates that they serve, and whether the API server can reach them.
package backend

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/certs"
	"github.com/driftmend/driftmend/checks/prose"
)

// Service is a port of a Service.
type Service struct {
	checks.Object
	Port int32
}

// NewService takes the fields of a client config.
func NewService(namespace, name string, port *int32) Service {
	return Service{checks.Object{Kind: checks.Service, Namespace: namespace, Name: name}, ptr.Deref(port, 443)}
}

// Host is the name that the API server expects in the certificate.
func (s Service) Host() string { return s.Name + "." + s.Namespace + ".svc" }

// Backend is what a Service's ready endpoints served.
type Backend struct {
	Service Service
	// Unrouted is set if the Service leads to no ready endpoint.
	Unrouted *Fault
	// Intercepted is set if a mesh's proxy answered in a pod's place. That handshake is not among Seen.
	Intercepted *Fault
	Seen        Handshakes
	// Broken holds the endpoints that were reached, and failed the handshake.
	Broken []BrokenEndpoint
	// Unreachable holds the reasons why there may be endpoints beyond those.
	Unreachable []error
	// Ready holds the endpoints that get requests, whether or not they were reached.
	Ready []checks.Endpoint
	// Unready names the endpoints that get no requests now, and may again or may
	// still be answering some: those that are not ready, and have not shut down.
	Unready []string
	// Starting is set if there is no ready endpoint, and a pod of the workload that the caller named may soon be one.
	Starting bool
}

// BrokenEndpoint is an endpoint that would fail the API server as it failed us.
type BrokenEndpoint struct {
	checks.Endpoint
	Err *checks.HandshakeError
}

// Handshake is one completed handshake.
type Handshake struct {
	checks.Endpoint
	Chain certs.List
	Route string
	// NeedsClientCertificate is set if the server turns away a caller that has none.
	NeedsClientCertificate bool
	// Owned is set for a pod of the workload that the caller named.
	Owned bool
}

// Handshakes are those with several endpoints.
type Handshakes []Handshake

// Where returns the handshakes that keep accepts.
func (all Handshakes) Where(keep func(Handshake) bool) Handshakes {
	return slices.DeleteFunc(slices.Clone(all), func(h Handshake) bool { return !keep(h) })
}

// String names the first few endpoints.
func (all Handshakes) String() string {
	names := make([]string, len(all))
	for i, h := range all {
		names[i] = h.String()
	}
	return prose.List(names)
}

// Complete reports whether there are endpoints, and every one showed its certificate.
func (b Backend) Complete() bool {
	return len(b.Seen) > 0 && len(b.Broken)+len(b.Unreachable) == 0 && b.Intercepted == nil
}

// Missing reports whether the Service does not exist.
func (b Backend) Missing() bool { return b.Unrouted != nil && b.Unrouted.Reason == ReasonMissing }

// MissingRule returns the cure if RBAC kept us from finding the endpoints at all.
func (b Backend) MissingRule() string {
	var request *checks.RequestError
	if errors.As(errors.Join(b.Unreachable...), &request) && request.Denied() && request.Access.Object.Kind != checks.Pod {
		return request.Cure()
	}
	return ""
}

// Evidence says what a verdict about the backend rests on.
func (b Backend) Evidence() string {
	if b.Unrouted != nil {
		return "no handshake was tried, since " + b.Service.String() + " leads to no ready endpoint"
	}
	var routes []string
	for _, h := range b.Seen {
		routes = append(routes, h.Route)
	}
	slices.Sort(routes)
	var seen, broken, unseen string
	if len(b.Seen) > 0 {
		seen = fmt.Sprintf("handshake with %s by %s",
			prose.Count(len(b.Seen), "endpoint"), prose.List(slices.Compact(routes)))
	}
	if len(b.Broken) > 0 {
		broken = fmt.Sprintf("the handshake with %s failed %s", b.Broken[0].Endpoint, prose.Quote(b.Broken[0].Err.Error()))
	}
	switch {
	case len(b.Unreachable) == 0:
	case len(b.Seen)+len(b.Broken) == 0:
		unseen = "not seen live: " + b.Unreachable[0].Error()
	default:
		unseen = fmt.Sprintf("%d more not seen live: %v", len(b.Unreachable), b.Unreachable[0])
	}
	return prose.Clauses(seen, broken, unseen)
}
