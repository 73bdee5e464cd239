package kube

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/driftmend/driftmend/checks"
)

// pluginPause is how long a failed credential plugin is left alone. A long-running
// process must try it again some time.
const pluginPause = time.Minute

// credentials runs a kubeconfig's credential plugin ahead of each request.
// client-go remembers a plugin's token and forgets its failure, so every request
// would start it again, and each start may open a browser or ask for a password.
type credentials struct {
	// fetch has client-go obtain credentials, and sends nothing. It is nil if there is no plugin.
	fetch http.RoundTripper

	mu       sync.Mutex
	failure  error
	failedAt time.Time
}

type roundTripperFunc func(*http.Request) (*http.Response, error)

func (f roundTripperFunc) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func newCredentials(config *rest.Config) (*credentials, error) {
	if config.ExecProvider == nil && config.AuthProvider == nil {
		return &credentials{}, nil
	}
	fetch, err := rest.HTTPWrappersForConfig(config, roundTripperFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	}))
	return &credentials{fetch: fetch}, err
}

// check returns an error that wraps checks.ErrCredentials if there are none to be had.
func (c *credentials) check(ctx context.Context) error {
	if c.fetch == nil {
		return nil
	}
	// client-go cannot cancel a plugin, and one that waits for a login may never end.
	return abandonable(ctx, func() error {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.failure != nil && time.Since(c.failedAt) < pluginPause {
			return c.failure
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "/", http.NoBody)
		if err != nil {
			return err
		}
		response, err := c.fetch.RoundTrip(request)
		if err != nil {
			c.failure, c.failedAt = fmt.Errorf("%w: %w", checks.ErrCredentials, err), time.Now()
			return c.failure
		}
		return response.Body.Close()
	})
}

// guard sends a request only once there are credentials for it.
func (c *credentials) guard(next http.RoundTripper) http.RoundTripper {
	return roundTripperFunc(func(request *http.Request) (*http.Response, error) {
		if err := c.check(request.Context()); err != nil {
			return nil, err
		}
		return next.RoundTrip(request)
	})
}
