package kube

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/httpstream" //nolint:staticcheck // spdy.Upgrader is declared with its types.
	"k8s.io/client-go/transport/spdy"
	streaming "k8s.io/streaming/pkg/httpstream"

	"github.com/driftmend/driftmend/checks"
)

// maxRefusal bounds the answer to an upgrade that did not happen.
const maxRefusal = 16 << 10

// upgrade opens a stream to a pod as kubectl does: over a WebSocket, which some
// gateways insist on, and else over SPDY, which older API servers and roles with
// only the verb create need. Nothing has run in the pod when an upgrade is refused.
func upgrade(pod checks.Object, subresource string, overWebSocket, overSPDY func() error) error {
	first := overWebSocket()
	var refusal *streaming.UpgradeFailureError
	if !errors.As(first, &refusal) && !streaming.IsHTTPSProxyError(first) {
		return first
	}
	second := overSPDY()
	if refusal != nil && apierrors.IsForbidden(refusal.Cause) && errors.Is(second, errUpgradeRefused) {
		// Only the WebSocket got as far as the API server, so its missing rule is the one to name.
		return failed("get", pod, subresource, refusal.Cause)
	}
	return second
}

var errUpgradeRefused = errors.New("something in front of the API server refused the stream")

// upgrading returns the means to open one SPDY connection to a pod.
func (c *Client) upgrading() (http.RoundTripper, spdy.Upgrader, error) {
	transport, upgrader, err := spdy.RoundTripperFor(c.config)
	return transport, statusUpgrader{upgrader}, err
}

// statusUpgrader keeps the Status of a refusal. client-go reduces it to text, in
// which a missing permission looks like a broken pod.
type statusUpgrader struct{ spdy.Upgrader }

func (u statusUpgrader) NewConnection(response *http.Response) (httpstream.Connection, error) {
	if response.StatusCode == http.StatusSwitchingProtocols {
		return u.Upgrader.NewConnection(response)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxRefusal))
	if err != nil {
		return nil, fmt.Errorf("status %d: %w", response.StatusCode, err)
	}
	var status metav1.Status
	if json.Unmarshal(body, &status) != nil || status.Code == 0 {
		return nil, fmt.Errorf("%w: status %d: %q", errUpgradeRefused, response.StatusCode, body)
	}
	return nil, &apierrors.StatusError{ErrStatus: status}
}

var errCutShort = errors.New("the connection ended before the command did")

// endWatcher notes whether a command's status arrived. client-go takes a
// connection that was cut for an exit code of 0, and part of the output for all.
type endWatcher struct {
	spdy.Upgrader
	heard atomic.Bool
}

func (w *endWatcher) NewConnection(response *http.Response) (httpstream.Connection, error) {
	connection, err := w.Upgrader.NewConnection(response)
	if err != nil {
		return nil, err
	}
	return watchedConnection{connection, &w.heard}, nil
}

type watchedConnection struct {
	httpstream.Connection
	heard *atomic.Bool
}

func (c watchedConnection) CreateStream(headers http.Header) (httpstream.Stream, error) {
	stream, err := c.Connection.CreateStream(headers)
	if err != nil || headers.Get(corev1.StreamType) != corev1.StreamTypeError {
		return stream, err
	}
	return watchedStream{stream, c.heard}, nil
}

type watchedStream struct {
	httpstream.Stream
	heard *atomic.Bool
}

func (s watchedStream) Read(into []byte) (int, error) {
	n, err := s.Stream.Read(into)
	if n > 0 {
		s.heard.Store(true)
	}
	return n, err
}
