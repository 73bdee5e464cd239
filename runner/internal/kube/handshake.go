package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/driftmend/driftmend/checks"
)

// Route is a way to reach an endpoint.
type Route string

// The routes.
const (
	ByAddress     Route = "address"
	ByPortForward Route = checks.ByPortForward
)

const (
	dialTimeout    = 3 * time.Second
	forwardTimeout = 5 * time.Second
	// verdictTimeout is how long a server gets to turn away a caller with no certificate.
	verdictTimeout = time.Second
)

// Handshake implements checks.Cluster. Its error wraps a *checks.HandshakeError
// for each route by which the endpoint itself was reached.
func (c *Client) Handshake(ctx context.Context, endpoint checks.Endpoint, serverName string) (checks.Served, error) {
	var failures error
	for _, route := range c.Routes {
		served, err := c.handshakeBy(ctx, route, endpoint, serverName)
		if err == nil {
			return served, nil
		}
		if failure := new(checks.HandshakeError); errors.As(err, &failure) && failure.Failure == checks.TLSFailed {
			// The server has answered, and would answer the same by any route.
			return checks.Served{}, err
		}
		if failures != nil {
			err = fmt.Errorf("%w; %w", failures, err)
		}
		failures = err
	}
	return checks.Served{}, failures
}

func (c *Client) handshakeBy(
	ctx context.Context, route Route, endpoint checks.Endpoint, serverName string,
) (served checks.Served, err error) {
	connected := false
	err = c.connect(ctx, route, endpoint, func(ctx context.Context, conn net.Conn) (err error) {
		connected = true
		served, err = servedOn(ctx, conn, serverName)
		return err
	})

	failure := &checks.HandshakeError{Route: string(route), Err: err}
	switch timedOut := errors.Is(err, context.DeadlineExceeded); {
	case err == nil:
		served.Route = string(route)
		return served, nil
	case errors.Is(err, checks.ErrNotListening), route == ByAddress && utilnet.IsConnectionRefused(err):
		failure.Failure = checks.Refused
	case !connected, ctx.Err() != nil, timedOut && route == ByPortForward:
		// A port-forward that is silent may be stuck anywhere between us and the pod.
		return served, fmt.Errorf("by %s: %w", route, err)
	case timedOut:
		failure.Failure = checks.Silent
	case isTLSFailure(err):
		failure.Failure = checks.TLSFailed
	default:
		failure.Failure = checks.HungUp
	}
	return served, failure
}

// connect calls use with a connection to an endpoint, and a context that bounds its time.
func (c *Client) connect(
	ctx context.Context, route Route, endpoint checks.Endpoint, use func(context.Context, net.Conn) error,
) error {
	switch {
	case route == ByAddress:
		return c.withSlot(ctx, c.dials, dialTimeout, func(ctx context.Context) error {
			address := net.JoinHostPort(endpoint.Address, strconv.Itoa(int(endpoint.Port)))
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
			if err != nil {
				return err
			}
			defer func() { _ = conn.Close() }()
			return use(ctx, conn)
		})
	case endpoint.Pod.Name == "":
		return errors.New("it is not a pod")
	}
	return c.inPod(ctx, forwardTimeout, func(ctx context.Context) error {
		return c.forward(ctx, endpoint.Pod, endpoint.Port, func(conn net.Conn) error { return use(ctx, conn) })
	})
}

// isTLSFailure reports whether the server sent something that ended the
// handshake. crypto/tls has no one type for that, but starts each text the same way.
func isTLSFailure(err error) bool {
	text := strings.TrimPrefix(err.Error(), "remote error: ")
	text = strings.TrimPrefix(text, "local error: ")
	return strings.HasPrefix(text, "tls: ")
}

func servedOn(ctx context.Context, conn net.Conn, serverName string) (served checks.Served, err error) {
	asked := false
	client := tls.Client(conn, &tls.Config{
		ServerName:         serverName,
		InsecureSkipVerify: true, //nolint:gosec // The chain is what we came for; the caller verifies it.
		VerifyConnection: func(state tls.ConnectionState) error {
			served.Chain = state.PeerCertificates
			return nil
		},
		// This is called only once the server has proved that it holds the leaf's
		// key, so the chain stands even if it then turns us away.
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			asked = true
			return &tls.Certificate{}, nil
		},
	})
	err = client.HandshakeContext(ctx)
	if !asked {
		return served, err
	}
	// Under TLS 1.3 our side of the handshake ends first. A server that merely asks
	// for a certificate then answers our goodbye, and one that insists sends an alert.
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, verdictTimeout)
		defer cancel()
		err = abandonable(ctx, func() error {
			goodbyeErr := client.CloseWrite()
			_, readErr := client.Read(make([]byte, 1))
			return cmp.Or(readErr, goodbyeErr)
		})
	}
	served.NeedsClientCertificate = err != nil && isTLSFailure(err)
	return served, nil
}
