package backend

import (
	"errors"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/checks"
)

func TestOnlyWhatCouldNotBeReachedIsUnseen(t *testing.T) {
	failed := func(route string, failure checks.HandshakeFailure, text string) attempt {
		return attempt{err: &checks.HandshakeError{Route: route, Failure: failure, Err: errors.New(text)}}
	}
	answered := attempt{Handshake: Handshake{Route: "address"}}
	for name, test := range map[string]struct {
		attempts []attempt
		want     checks.Reason
		says     string
	}{
		"all refuse, as under a NetworkPolicy": {[]attempt{failed("address", checks.Refused, "")}, "", ""},
		"one refuses": {
			[]attempt{answered, failed("address", checks.Refused, "")}, ReasonEndpointDown, "refuses connections",
		},
		"one hangs": {
			[]attempt{answered, failed("address", checks.Silent, "")}, ReasonEndpointDown, "never answers",
		},
		"one refuses by another route": {[]attempt{answered, failed("port-forward", checks.Refused, "")}, "", ""},
		"one is out of reach":          {[]attempt{answered, {err: io.ErrNoProgress}}, "", ""},
		"plain HTTP": {
			[]attempt{failed("address", checks.TLSFailed, "tls: first record does not look like a TLS handshake")},
			ReasonNotTLS, "not with TLS",
		},
		"a malformed certificate": {
			[]attempt{
				failed("address", checks.TLSFailed, "tls: failed to parse certificate from server: x509: negative serial number"),
			},
			ReasonServedInvalid, "malformed",
		},
		"an alert that has no row": {
			[]attempt{failed("address", checks.TLSFailed, "remote error: tls: bad record MAC")},
			ReasonHandshakeFailed, "handshake fails",
		},
	} {
		b := sortAttempts(Service{}, test.attempts)
		if test.want == "" {
			assert.Nil(t, b.Fault(), name)
			assert.Len(t, b.Unreachable, 1, name)
		} else if assert.NotNil(t, b.Fault(), name) {
			assert.Equal(t, test.want, b.Fault().Reason, name)
			assert.Contains(t, b.Fault().Message, test.says, name)
		}
	}
}

func TestWhatTheServiceProxySays(t *testing.T) {
	const reached, unseen, dial = "reached", "unseen", "error trying to reach service: "
	for body, want := range map[string]string{
		"the backend is busy":                         reached,
		dial + "remote error: tls: unrecognized name": reached,
		dial + "EOF": unseen,
		`no endpoints available for service "https:policy:443"`:       unseen,
		dial + "dial tcp 10.0.0.1:8443: i/o timeout":                  string(ReasonUnreachable),
		dial + "dial tcp 10.0.0.1:8443: connection refused":           string(ReasonUnreachable),
		dial + "No agent available":                                   string(ReasonUnreachable),
		dial + "tls: first record does not look like a TLS handshake": string(ReasonNotTLS),
		dial + "remote error: tls: certificate required":              string(ReasonClientCertificate),
	} {
		view, got := explainProxy(checks.Reply{Code: 503, Body: []byte(body)}), reached
		if view.Err != nil {
			got = unseen
		} else if view.Fault != nil {
			got = string(view.Fault.Reason)
		}
		assert.Equal(t, want, got, body)
	}
}
