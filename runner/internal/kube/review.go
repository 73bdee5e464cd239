package kube

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/driftmend/driftmend/checks"
)

// Review implements checks.Cluster. It goes straight to the pod, since the right
// to post through the service proxy would be the right to post to every Service.
func (c *Client) Review(ctx context.Context, review checks.Review) (code int, err error) {
	host := net.JoinHostPort(review.Host, strconv.Itoa(int(review.Port)))
	target := url.URL{Scheme: "https", Host: host, Path: review.Path}
	err = c.connect(ctx, Route(review.Route), review.Endpoint, func(ctx context.Context, conn net.Conn) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(review.Body))
		if err != nil {
			return err
		}
		request.Close = true
		request.Header.Set("Content-Type", runtime.ContentTypeJSON)
		request.Header.Set("User-Agent", c.config.UserAgent)
		client := tls.Client(conn, &tls.Config{
			ServerName: review.Host, InsecureSkipVerify: true, //nolint:gosec // The review holds nothing secret.
			// For the same reason it does without the post-quantum key exchange, which is most of a handshake's work.
			CurvePreferences: []tls.CurveID{tls.X25519, tls.CurveP256, tls.CurveP384},
		})
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		if err := request.Write(client); err != nil {
			return err
		}
		response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(client, maxOutput)), request)
		if err != nil {
			return errNotHTTP
		}
		code = response.StatusCode
		// A server logs an error if its answer is not read to the end.
		_, err = io.Copy(io.Discard, response.Body)
		return errors.Join(err, response.Body.Close())
	})
	return code, err
}
