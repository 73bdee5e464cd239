package backend

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/internal/diagnosis"
	"github.com/driftmend/driftmend/checks/prose"
)

// View is what happened when the API server itself dialled a webhook's Service.
// With neither Err nor Fault, it reached the backend.
type View struct {
	// Err is why the API server's view could not be had.
	Err      error
	Fault    *Fault
	Evidence string
	// hungUp is set if the connection was closed with no answer.
	hungUp bool
}

// View sends one GET through the API server's service proxy. A handshake from
// where we run says nothing about a firewall in front of the control plane.
func (o *Observer) View(ctx context.Context, s Service) View {
	return o.views.Value(s, func() View {
		reply, err := o.cluster.Proxy(ctx, s.Object, s.Port)
		switch {
		case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
			// The API server has just answered for the Service, so it is the backend that is silent.
			return failedView(ReasonUnreachable, diagnosis.Unreachable, "no answer in time")
		case err != nil:
			return noView(err)
		}
		view := explainProxy(reply)
		if view.Fault == nil && !view.hungUp {
			return view
		}
		return o.withInterception(ctx, view, o.Backend(ctx, s))
	})
}

// withInterception blames a proxy if the API server's request failed in a way that our own handshakes did not.
func (o *Observer) withInterception(ctx context.Context, view View, b Backend) View {
	if !b.Complete() || slices.ContainsFunc(b.Seen, func(h Handshake) bool { return h.NeedsClientCertificate }) {
		return view
	}
	switch first := b.Seen[0]; {
	case view.hungUp:
		// Under TLS 1.3, a demand for a client certificate often shows only as a closed connection. But a healthy
		// server may close on a GET too. So a mesh must intercept the port, and our handshake must have bypassed it.
		pod, err := o.AnyPod(ctx, b.Service)
		if err == nil && pod != nil && first.Route == checks.ByPortForward && meshHolds(pod, first.Port) {
			sign := "it hangs up on the API server, and not on a handshake by " + first.Route
			return View{Evidence: view.Evidence, Fault: o.Interception(ctx, first.Endpoint, sign)}
		}
	case view.Fault.Reason == ReasonClientCertificate:
		sign := "the API server is asked for a client certificate, and a handshake by " + first.Route + " is not"
		view.Fault = o.Interception(ctx, first.Endpoint, sign)
	case view.Fault.Reason == ReasonNotTLS:
		sign := "the API server is answered in plain text, and a handshake by " + first.Route + " with TLS"
		view.Fault = o.Interception(ctx, first.Endpoint, sign)
	}
	return view
}

func noView(err error) View {
	return View{Err: err, Evidence: "whether the API server can reach it was not seen: " + prose.Quote(err.Error())}
}

func failedView(reason checks.Reason, found diagnosis.Diagnosis, words string) View {
	return View{
		Fault: &Fault{reason, found.Cause, found.Cure}, Evidence: "the API server's service proxy got " + prose.Quote(words),
	}
}

func explainProxy(reply checks.Reply) View {
	reached := View{Evidence: "the API server reached it through the service proxy"}
	message := diagnosis.Message(reply.Body)
	if isProxysOwn(reply) {
		return noView(errors.New("the service proxy says: " + message))
	}
	if reply.Code != http.StatusServiceUnavailable {
		return reached
	}
	words, dialFailed := strings.CutPrefix(message, "error trying to reach service: ")
	switch found := diagnosis.Of(words); {
	case found.Layer == diagnosis.Routing:
		// The proxy leads only to pods, where a webhook call goes to any endpoint.
		return noView(errors.New("the service proxy says: " + message))
	case !dialFailed:
		// The 503 is the backend's own.
		return reached
	case found.Layer == diagnosis.Network:
		return failedView(ReasonUnreachable, found, words)
	case found.Layer == diagnosis.PlainText:
		return failedView(ReasonNotTLS, found, words)
	case found.Layer == diagnosis.ClientCertificate:
		return failedView(ReasonClientCertificate, found, words)
	case found.Layer == diagnosis.Handshake:
		// The proxy sends no server name, so a working server may refuse it. But it was reached.
		return reached
	}
	// A server may hang up on a GET and still answer admission reviews.
	view := noView(errors.New("the service proxy says: " + words))
	view.hungUp = diagnosis.Of(words).Layer == diagnosis.Hangup
	return view
}

// isProxysOwn reports whether the proxy gave up before it dialled, as it does for
// a Service that has EndpointSlices and no Endpoints. A backend that is an API
// server answers with a Status too, but names no object, and does not fail.
func isProxysOwn(reply checks.Reply) bool {
	var status metav1.Status
	if json.Unmarshal(reply.Body, &status) != nil || status.Kind != "Status" {
		return false
	}
	return status.Details != nil && status.Details.Kind != "" ||
		reply.Code == http.StatusBadRequest || reply.Code == http.StatusInternalServerError
}

// ClientCertificateDemand returns a fault if our handshake or the API server's
// view shows that the server turns away callers with no certificate.
func (b Backend) ClientCertificateDemand(view View) *Fault {
	insisting := b.Seen.Where(func(h Handshake) bool { return h.NeedsClientCertificate })
	if len(insisting) == 0 && (view.Fault == nil || view.Fault.Reason != ReasonClientCertificate) {
		return nil
	}
	return &Fault{
		ReasonClientCertificate,
		"the webhook insists on a client certificate, and an API server sends one only if it was set up to",
		"let the server accept callers without one; or, if the API server has one, " +
			"list the webhook under webhooks with a probe, which proves it",
	}
}
