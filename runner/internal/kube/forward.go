package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/driftmend/driftmend/checks"
)

// forward calls use with a connection to a port of a pod. It opens the streams
// itself, since client-go's forwarder needs a local listener, which any other
// process could use, and only logs why a connection failed.
func (c *Client) forward(ctx context.Context, pod checks.Object, port int32, use func(net.Conn) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var data, errorStream httpstream.Stream
	if err := abandonable(ctx, func() (err error) {
		data, errorStream, err = c.openStreams(ctx, pod, port)
		return err
	}); err != nil {
		return failed("create", pod, "portforward", err)
	}
	kubeletError := make(chan string, 1)
	go func() {
		text, _ := io.ReadAll(io.LimitReader(errorStream, 4096))
		kubeletError <- string(text)
	}()

	err := use(streamConn{Stream: data})
	if err == nil || errors.Is(err, checks.ErrTooLarge) || isTLSFailure(err) {
		return err
	}
	// The kubelet's account of a failure says more than our end of the stream.
	select {
	case text := <-kubeletError:
		if strings.Contains(text, "connection refused") {
			return fmt.Errorf("%w %d", checks.ErrNotListening, port)
		}
	case <-time.After(time.Second):
	case <-ctx.Done():
	}
	return err
}

// openStreams returns streams that are closed when ctx ends.
func (c *Client) openStreams(
	ctx context.Context, pod checks.Object, port int32,
) (data, errorStream httpstream.Stream, err error) {
	var connection httpstream.Connection
	url := c.request(http.MethodPost, pod).SubResource("portforward").URL()
	if err := upgrade(pod, "portforward",
		func() (err error) { connection, err = c.tunnelOverWebSocket(url); return err },
		func() (err error) { connection, err = c.tunnelOverSPDY(ctx, url); return err },
	); err != nil {
		return nil, nil, err
	}
	context.AfterFunc(ctx, func() { _ = connection.Close() })

	open := func(streamType string) (httpstream.Stream, error) {
		headers := http.Header{}
		headers.Set(corev1.StreamType, streamType)
		headers.Set(corev1.PortHeader, strconv.Itoa(int(port)))
		headers.Set(corev1.PortForwardRequestIDHeader, "0")
		return connection.CreateStream(headers)
	}
	if errorStream, err = open(corev1.StreamTypeError); err != nil {
		return nil, nil, err
	}
	data, err = open(corev1.StreamTypeData)
	return data, errorStream, err
}

func (c *Client) tunnelOverWebSocket(url *url.URL) (httpstream.Connection, error) {
	dialer, err := portforward.NewSPDYOverWebsocketDialerForStreaming(url, c.config)
	if err != nil {
		return nil, err
	}
	connection, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
	return connection, err
}

func (c *Client) tunnelOverSPDY(ctx context.Context, url *url.URL) (httpstream.Connection, error) {
	transport, upgrader, err := c.upgrading()
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url.String(), http.NoBody)
	if err != nil {
		return nil, err
	}
	client := &http.Client{Transport: transport}
	connection, _, err := spdy.NegotiateStreaming(upgrader, client, request, portforward.PortForwardProtocolV1Name)
	return connection, err
}

// streamConn is a stream as a net.Conn. Its context sets its deadline.
type streamConn struct{ httpstream.Stream }

func (streamConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (streamConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (streamConn) SetDeadline(time.Time) error      { return nil }
func (streamConn) SetReadDeadline(time.Time) error  { return nil }
func (streamConn) SetWriteDeadline(time.Time) error { return nil }
