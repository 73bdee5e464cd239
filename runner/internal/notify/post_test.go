package notify

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const token = "very_secret"

func endpointAt(t *testing.T, format Format, address string) Endpoint {
	t.Helper()
	endpoints, _, err := Resolve([]Destination{{Format: format, URLEnv: "URL"}}, func(string) string {
		return strings.Replace(address, "//", "//"+token+":"+token+"@", 1) + "/" + token + "?key=" + token + "\n"
	})
	require.NoError(t, err)
	return endpoints[0]
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func answering(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/"+token)
		w.Header().Set("Retry-After", "90")
		http.Error(w, body, code)
	}
}

func TestAFailureNamesItsCauseAndNoPartOfTheURL(t *testing.T) {
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	defer untrusted.Close()
	raw := func(reply string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			_, err := io.Copy(io.Discard, r.Body)
			assert.NoError(t, err)
			connection, _, err := http.NewResponseController(w).Hijack()
			if assert.NoError(t, err) {
				_, err = io.WriteString(connection, reply)
				assert.NoError(t, err)
				assert.NoError(t, connection.Close())
			}
		}
	}
	const connectorFailure = "Webhook message delivery failed with error: " +
		"Microsoft Teams endpoint returned HTTP error 429"
	archived := serve(t, answering(http.StatusGone, "channel_is_archived"))
	cases := map[string]string{
		"410 Gone (channel_is_archived): see that the URL is whole": archived,

		"404 Not Found: see":            serve(t, answering(http.StatusNotFound, "Cannot POST /"+token)),
		"403 Forbidden: see":            serve(t, answering(http.StatusForbidden, token)),
		"redirects are not followed":    serve(t, answering(http.StatusTemporaryRedirect, "")),
		"could not pass it on to Teams": serve(t, answering(http.StatusOK, connectorFailure)),
		"an unknown authority":          untrusted.URL,
		"does not speak TLS":            strings.Replace(serve(t, answering(http.StatusOK, "")), "http", "https", 1),
		"without an answer":             serve(t, raw("")),
		"was not HTTP":                  serve(t, raw("unknown "+token+"\r\n\r\n")),
	}
	// It comes last, so that no other server takes its port.
	closed := httptest.NewServer(nil)
	closed.Close()
	cases["connection refused"] = closed.URL

	for want, address := range cases {
		err := post(t.Context(), endpointAt(t, Teams, address), message{})
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), token)
		assert.NotContains(t, err.Error(), "127.0.0.1")
	}
	for want, cause := range map[string]error{
		"name is not known":    &net.DNSError{Name: token, IsNotFound: true},
		"may reach DNS":        &net.DNSError{Name: token},
		"no answer within 10s": context.DeadlineExceeded,
	} {
		described := describeFailure(&url.Error{Op: "Post", URL: token, Err: cause})
		assert.Contains(t, described, want)
		assert.NotContains(t, described, token)
	}
}

func TestAMessageIsPostedAsJSON(t *testing.T) {
	requests := make(chan string, 1)
	address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		user, _, _ := r.BasicAuth()
		requests <- fmt.Sprintln(r.Method, r.URL, r.Header.Get("Content-Type"), user)
		w.WriteHeader(http.StatusAccepted)
	})
	require.NoError(t, post(t.Context(), endpointAt(t, Slack, address), message{}))
	assert.Equal(t, "POST /very_secret?key=very_secret application/json; charset=utf-8 very_secret\n", <-requests)

	busy := endpointAt(t, Slack, serve(t, answering(http.StatusTooManyRequests, "")))
	assert.Equal(t, 90*time.Second, retryAfter(post(t.Context(), busy, message{})))
}

func TestABadURLIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, bad := range []string{
		token, "ftp://" + token, "https:///" + token, "https://example.com/%" + token,
		"https://example.com:" + token, `"https://` + token + `"`,
	} {
		_, _, err := Resolve([]Destination{{URLEnv: "CHAT_URL"}}, func(string) string { return bad })
		require.ErrorContains(t, err, "CHAT_URL does not hold a URL", bad)
		assert.NotContains(t, err.Error(), token)
	}
}
