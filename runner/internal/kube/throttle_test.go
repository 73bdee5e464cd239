package kube

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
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
