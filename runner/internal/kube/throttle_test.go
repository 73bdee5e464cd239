package kube

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// shortOfSeats is an API server that serves a few requests at once, and rejects the others.
type shortOfSeats struct {
	seats           int32
	taken, rejected atomic.Int32
}

const serviceTime = 10 * time.Millisecond

func (s *shortOfSeats) RoundTrip(*http.Request) (*http.Response, error) {
	if s.taken.Add(1) > s.seats {
		s.taken.Add(-1)
		s.rejected.Add(1)
		<-time.After(serviceTime / 10)
		return &http.Response{StatusCode: http.StatusTooManyRequests}, nil
	}
	<-time.After(serviceTime)
	s.taken.Add(-1)
	return &http.Response{StatusCode: http.StatusOK}, nil
}

// get asks until it is served.
func get(ctx context.Context, through http.RoundTripper, path string) {
	for {
		//nolint:bodyclose // It has none.
		response, err := through.RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil))
		if err != nil || response.StatusCode == http.StatusOK {
			return
		}
	}
}

func TestThrottleBacksOffAndLetsUrgentRequestsGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const requests = 2000
		server := &shortOfSeats{seats: 4}
		limiter := newThrottle()
		client := limiter.guard(server)
		var all sync.WaitGroup
		for range requests {
			all.Go(func() { get(t.Context(), client, "/pods") })
		}
		<-time.After(time.Second)

		asked := time.Now()
		get(Urgent(t.Context()), client, "/apiservices")
		assert.Less(t, time.Since(asked), 5*serviceTime, "more than a thousand others are waiting")
		all.Wait()
		assert.Less(t, server.rejected.Load(), int32(requests/10))

		<-time.After(time.Minute)
		get(t.Context(), client, "/pods")
		assert.Equal(t, maxInFlight, limiter.limit, "the next run of a process starts afresh")
	})
}

func TestThrottleIgnoresARefusedEvictionAndARequestThatGaveUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := newThrottle()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var all sync.WaitGroup
		for range 2 * maxInFlight {
			all.Go(func() { get(ctx, limiter.guard(&shortOfSeats{}), "/pods/a/eviction") })
		}
		all.Wait()

		assert.Equal(t, maxInFlight, limiter.limit)
		assert.Zero(t, limiter.inFlight)
		assert.Empty(t, limiter.waiting)
	})
}

func TestTheNamespaceWithTheFewestRequestsInFlightGoesFirst(t *testing.T) {
	throttle := newThrottle()
	add := func(namespace string) *waiter {
		w := &waiter{namespace: namespace, admitted: make(chan struct{})}
		throttle.update(func() { throttle.waiting = append(throttle.waiting, w) })
		return w
	}
	first := add("noisy")
	for range 2 * maxInFlight {
		add("noisy")
	}
	quiet := add("quiet")

	throttle.update(func() { throttle.leave(first, nil, nil) })

	assert.NotContains(t, throttle.waiting, quiet)
	assert.Len(t, throttle.waiting, maxInFlight+1)
}

func TestAMeterCountsRequestsAndTheBytesThatAreRead(t *testing.T) {
	var meter Meter
	transport := metering(roundTripperFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{Body: io.NopCloser(strings.NewReader(strings.Repeat("x", 1000)))}, nil
	}))

	response, err := transport.RoundTrip(httptest.NewRequestWithContext(Metered(t.Context(), &meter), "", "/?limit=1",
		nil))
	require.NoError(t, err)
	_, err = io.Copy(io.Discard, response.Body)

	require.NoError(t, errors.Join(err, response.Body.Close()))
	assert.Equal(t, perRequest+perList+1000*perByte, meter.Cost())
}
