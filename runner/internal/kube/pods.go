package kube

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"

	"github.com/driftmend/driftmend/checks"
)

const (
	// maxOutput bounds what a probe may return. A source is at most 1 MiB, and a
	// system CA bundle a quarter of that.
	maxOutput = 4 << 20
	// maxLog is above the size at which the kubelet rotates a log.
	maxLog = 64 << 20
	// podTimeout bounds a probe or a repair in a pod.
	podTimeout = 8 * time.Second
)

// inPod runs do within a time limit, once a stream is free.
func (c *Client) inPod(ctx context.Context, limit time.Duration, do func(context.Context) error) error {
	if err := c.credentials.check(ctx); err != nil {
		return err
	}
	return c.withSlot(ctx, c.streams, limit, do)
}

// withSlot runs do within a time limit, which begins when one of slots is free.
func (c *Client) withSlot(
	ctx context.Context, slots chan struct{}, limit time.Duration, do func(context.Context) error,
) error {
	select {
	case slots <- struct{}{}:
		defer func() { <-slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	limit = min(limit, c.Timeout)
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := do(bounded)
	if err != nil && bounded.Err() != nil && ctx.Err() == nil {
		return fmt.Errorf("no answer in %s: %w", limit, context.DeadlineExceeded)
	}
	return err
}

// Exec implements checks.Cluster.
func (c *Client) Exec(ctx context.Context, command checks.Exec) (reply checks.Reply, err error) {
	options := &corev1.PodExecOptions{Container: command.Container, Command: command.Command, Stdout: true, Stderr: true}
	url := c.request(http.MethodPost, command.Pod).SubResource("exec").VersionedParams(options, c.params).URL()
	err = c.inPod(ctx, podTimeout, func(ctx context.Context) error {
		ctx, abort := context.WithCancelCause(ctx)
		defer abort(nil)
		stdout, stderr := &capture{abort: abort}, &capture{abort: abort}
		streams := remotecommand.StreamOptions{Stdout: stdout, Stderr: stderr}
		err := abandonable(ctx, func() error {
			return upgrade(command.Pod, "exec",
				func() error { return c.execOverWebSocket(ctx, url, streams) },
				func() error { return c.execOverSPDY(ctx, url, streams) })
		})
		var exit exec.CodeExitError
		if errors.As(err, &exit) {
			reply.Code, err = exit.Code, nil
		}
		if errors.Is(context.Cause(ctx), checks.ErrTooLarge) {
			return checks.ErrTooLarge
		}
		reply.Body, reply.Stderr = stdout.bytes(), stderr.bytes()
		return err
	})
	return reply, failed("create", command.Pod, "exec", err)
}

func (c *Client) execOverWebSocket(ctx context.Context, url *url.URL, streams remotecommand.StreamOptions) error {
	executor, err := remotecommand.NewWebSocketExecutor(c.config, http.MethodGet, url.String())
	if err != nil {
		return err
	}
	return executor.StreamWithContext(ctx, streams)
}

func (c *Client) execOverSPDY(ctx context.Context, url *url.URL, streams remotecommand.StreamOptions) error {
	transport, upgrader, err := c.upgrading()
	if err != nil {
		return err
	}
	ending := &endWatcher{Upgrader: upgrader}
	executor, err := remotecommand.NewSPDYExecutorForTransports(transport, ending, http.MethodPost, url)
	if err != nil {
		return err
	}
	err = executor.StreamWithContext(ctx, streams)
	if err == nil && !ending.heard.Load() {
		return errCutShort
	}
	return err
}

// abandonable returns when ctx ends, even if do does not: client-go waits for
// the answer to an upgrade with no regard for the context.
func abandonable(ctx context.Context, do func() error) error {
	done := make(chan error, 1)
	go func() { done <- do() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// capture is a bounded buffer. It is locked because an abandoned stream may go
// on writing.
type capture struct {
	mu     sync.Mutex
	buffer bytes.Buffer
	abort  context.CancelCauseFunc
}

func (c *capture) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.buffer.Len()+len(data) > maxOutput {
		c.abort(checks.ErrTooLarge)
		return 0, checks.ErrTooLarge
	}
	return c.buffer.Write(data)
}

func (c *capture) bytes() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return bytes.Clone(c.buffer.Bytes())
}

// errNotHTTP replaces the parser's errors, which quote what the pod sent.
var errNotHTTP = errors.New("the connection ended without a whole HTTP response")

// Call implements checks.Cluster. It always forwards a port, since admin ports
// tend to be bound to loopback. It follows no redirect.
func (c *Client) Call(ctx context.Context, call checks.Call) (reply checks.Reply, err error) {
	err = c.inPod(ctx, podTimeout, func(ctx context.Context) error {
		url := "http://" + net.JoinHostPort("localhost", strconv.Itoa(int(call.Port))) + call.Path
		request, err := http.NewRequestWithContext(ctx, call.Method, url, http.NoBody)
		if err != nil {
			return err
		}
		request.Close = true
		request.Header.Set("User-Agent", c.config.UserAgent)
		return c.forward(ctx, call.Pod, call.Port, func(conn net.Conn) error {
			if err := request.Write(conn); err != nil {
				return err
			}
			//nolint:bodyclose // Closing it would drain it; forward closes the connection.
			response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, 2*maxOutput)), request)
			if err != nil {
				return errNotHTTP
			}
			body, err := io.ReadAll(io.LimitReader(response.Body, maxOutput+1))
			switch {
			case len(body) > maxOutput:
				return checks.ErrTooLarge
			case err != nil:
				return errNotHTTP
			}
			reply = checks.Reply{Code: response.StatusCode, Body: body}
			return nil
		})
	})
	return reply, err
}

// Log implements checks.Cluster.
func (c *Client) Log(
	ctx context.Context, pod checks.Object, container string, since time.Time, each func(time.Time, []byte) bool,
) error {
	options := &corev1.PodLogOptions{Container: container, Timestamps: true}
	if !since.IsZero() {
		options.SinceTime = &metav1.Time{Time: since}
	}
	return failed("get", pod, "log", c.inPod(ctx, podTimeout, func(ctx context.Context) (err error) {
		stream, err := c.request(http.MethodGet, pod).SubResource("log").VersionedParams(options, c.params).Stream(ctx)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, stream.Close()) }()
		lines := bufio.NewScanner(stream)
		lines.Buffer(nil, maxOutput)
		for read := 0; lines.Scan(); {
			stamp, line, _ := bytes.Cut(lines.Bytes(), []byte(" "))
			at, err := time.Parse(time.RFC3339Nano, string(stamp))
			if err != nil {
				return errors.New("the kubelet could not serve the log")
			}
			if read += len(lines.Bytes()); read > maxLog {
				return checks.ErrTooLarge
			}
			if !each(at, line) {
				return nil
			}
		}
		return lines.Err()
	}))
}
