// Package outbound sends requests to services outside the cluster's API, such as a
// chat or a Pushgateway.
package outbound

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"golang.org/x/crypto/x509roots/fallback/bundle"
)

// maxBody is enough of an answer to explain a refusal.
const maxBody = 256

// Answer is the start of a response.
type Answer struct {
	Code   int
	Header http.Header
	Body   []byte
}

// Accepted reports whether the status is one of success.
func (a Answer) Accepted() bool { return a.Code/100 == 2 }

// Post sends one request, on a connection of its own. Its error may quote the URL.
func Post(ctx context.Context, to *url.URL, contentType string, body []byte) (Answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.String(), bytes.NewReader(body))
	if err != nil {
		return Answer{}, err
	}
	request.Header.Set("Content-Type", contentType)
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	if to.Scheme == "https" {
		pool, err := roots()
		if err != nil {
			return Answer{}, err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: pool, MinVersion: tls.VersionTLS12}
	}
	// Following a redirect, as to a login page, would turn the POST into a GET that succeeds.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := http.Client{Transport: transport, CheckRedirect: stay}
	response, err := client.Do(request)
	if err != nil {
		return Answer{}, err
	}
	said, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	answer := Answer{Code: response.StatusCode, Header: response.Header, Body: bytes.TrimSpace(said)}
	return answer, errors.Join(err, response.Body.Close())
}

// roots returns the system's CAs together with Mozilla's, which the image lacks.
//
// Importing x509roots/fallback itself would parse them at every start, and would
// drop them all as soon as one private CA is mounted under /etc/ssl/certs.
func roots() (*x509.CertPool, error) {
	pool, err := x509.SystemCertPool()
	if err != nil {
		return nil, fmt.Errorf("read the system's CA certificates: %w", err)
	}
	for root := range bundle.Roots() {
		cert, err := x509.ParseCertificate(root.Certificate)
		if err != nil {
			return nil, fmt.Errorf("read the built-in CA certificates: %w", err)
		}
		pool.AddCertWithConstraint(cert, root.Constraint)
	}
	return pool, nil
}
