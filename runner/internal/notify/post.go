package notify

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/driftmend/driftmend/runner/internal/outbound"
)

const (
	sendTimeout = 10 * time.Second
	// longestRetryAfter bounds the pause that an endpoint can ask for.
	longestRetryAfter = time.Hour
)

// refusal is an answer that is not one of success.
type refusal struct {
	text string
	// retryAfter is the pause that the endpoint asked for, if any.
	retryAfter time.Duration
}

func (r *refusal) Error() string { return r.text }

// retryAfter returns the pause that the endpoint asked for with an error of post, or 0.
func retryAfter(err error) time.Duration {
	var refused *refusal
	if errors.As(err, &refused) {
		return min(refused.retryAfter, longestRetryAfter)
	}
	return 0
}

// post sends one message. Its error holds no part of the URL.
func post(ctx context.Context, to Endpoint, m message) error {
	body, err := to.Format.encode(m)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	answer, err := outbound.Post(ctx, to.url, "application/json; charset=utf-8", body)
	switch {
	case answer.Code == 0:
		return errors.New(describeFailure(err))
	// The connectors that came before workflows answer 200 whatever happens.
	case to.Format == Teams && bytes.Contains(answer.Body, []byte("Microsoft Teams endpoint returned HTTP error")):
		return &refusal{text: "the connector could not pass it on to Teams"}
	case answer.Accepted():
		// An error in the rest of the answer does not undo that, and a retry would double the message.
		return nil
	}
	return newRefusal(answer, to.url)
}

// errorCode matches Slack's answers, such as channel_is_archived.
var errorCode = regexp.MustCompile(`^[a-z]+(_[a-z]+)+$`)

// newRefusal quotes no more of the body than a code, since many servers repeat the path in it.
func newRefusal(answer outbound.Answer, to *url.URL) *refusal {
	status := fmt.Sprintf("%d %s", answer.Code, http.StatusText(answer.Code))
	r := &refusal{text: "the endpoint answered " + strings.TrimSpace(status)}
	if errorCode.Match(answer.Body) && !strings.Contains(to.String(), string(answer.Body)) {
		r.text += " (" + string(answer.Body) + ")"
	}
	if answer.Code/100 == 3 {
		r.text += ": redirects are not followed, so give the final URL"
	}
	switch answer.Code {
	case http.StatusBadRequest:
		r.text += ": see that format suits the service"
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusGone:
		r.text += ": see that the URL is whole, and has not been revoked"
	}
	seconds, err := strconv.ParseUint(answer.Header.Get("Retry-After"), 10, 31)
	if err == nil {
		r.retryAfter = time.Duration(seconds) * time.Second
	}
	return r
}

// describeFailure says in words of its own why there was no answer. Go's errors
// quote the URL or its host, and for some services the host is the secret part.
func describeFailure(err error) string {
	var (
		file    *fs.PathError
		dns     *net.DNSError
		errno   syscall.Errno
		op      *net.OpError
		invalid x509.CertificateInvalidError
	)
	switch {
	case errors.As(err, &file):
		return "the system's CA certificates cannot be read: " + file.Error()
	case errors.As(err, &dns) && dns.IsNotFound:
		return "the host's name is not known: check the URL"
	case errors.As(err, &dns):
		return "the host's name could not be looked up: see that driftmend may reach DNS"
	case errors.Is(err, context.DeadlineExceeded):
		return "there was no answer within " + sendTimeout.String() +
			": see that driftmend may reach the host, or set HTTPS_PROXY"
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return "an unknown authority signed the endpoint's certificate: " +
			"mount its CA under /etc/ssl/certs, or name it in SSL_CERT_FILE"
	case errors.As(err, new(x509.HostnameError)):
		return "the endpoint's certificate does not name the URL's host"
	case errors.As(err, &invalid) && invalid.Reason == x509.Expired:
		return "the endpoint's certificate has expired, or is not valid yet"
	case errors.As(err, new(*tls.CertificateVerificationError)):
		return "the endpoint's certificate is not valid"
	case errors.Is(err, http.ErrSchemeMismatch), errors.As(err, new(tls.RecordHeaderError)):
		return "the endpoint does not speak TLS"
	case errors.As(err, &op) && op.Op == "proxyconnect":
		return "the proxy could not be reached: check HTTPS_PROXY and HTTP_PROXY"
	case errors.As(err, &op) && op.Op == "remote error":
		return "the endpoint ended the handshake: " + op.Err.Error()
	case errors.As(err, &errno):
		return "the connection failed: " + errno.Error()
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the endpoint closed the connection without an answer"
	}
	return "a proxy refused the request, or the answer was not HTTP"
}
