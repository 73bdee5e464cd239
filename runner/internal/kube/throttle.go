package kube

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/driftmend/driftmend/runner/internal/turns"
)

const (
	// maxInFlight bounds the requests under way, however checks nest their work.
	maxInFlight = 64
	// calm is the time with no 429 after which the limit doubles.
	calm = 3 * time.Second
)

type urgentKey struct{}

// Urgent marks the requests made with the returned context as those that go
// first when the API server is short of seats.
func Urgent(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

// throttle limits the requests in flight. It halves the limit when the API
// server answers 429, and raises it again as time passes. Urgent requests count only
// against one another, and the others get what those leave of the limit. Of the requests that wait, those of the
// namespace with the fewest in flight go first.
type throttle struct {
	mu    sync.Mutex
	limit int
	// limitSince is when the limit was last set.
	limitSince time.Time
	inFlight   struct{ urgent, all int }
	inFlightIn turns.Spent
	// waiting is in order of arrival.
	waiting []*waiter
}

type waiter struct {
	urgent    bool
	namespace string
	admitted  chan struct{}
}

func newThrottle() *throttle { return &throttle{limit: maxInFlight, inFlightIn: turns.Spent{}} }

func (t *throttle) guard(next http.RoundTripper) http.RoundTripper {
	return roundTripperFunc(func(request *http.Request) (response *http.Response, err error) {
		w := &waiter{urgent: request.Context().Value(urgentKey{}) != nil, admitted: make(chan struct{})}
		_, path, _ := strings.Cut(request.URL.Path, "/namespaces/")
		w.namespace, _, _ = strings.Cut(path, "/")
		t.update(func() { t.waiting = append(t.waiting, w) })
		select {
		case <-w.admitted:
			response, err = next.RoundTrip(request)
		case <-request.Context().Done():
			err = request.Context().Err()
		}
		t.update(func() { t.leave(w, request, response) })
		return response, err
	})
}

// update makes a change, and admits whoever may go afterwards.
func (t *throttle) update(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
	t.waiting = slices.DeleteFunc(t.waiting, func(w *waiter) bool { return w.urgent && t.admit(w) })
	if len(t.waiting) == 0 || t.inFlight.all >= t.limit {
		return
	}
	byInFlight := func(a, b *waiter) int { return t.inFlightIn[a.namespace] - t.inFlightIn[b.namespace] }
	for w := range turns.Take(t.waiting, func(w *waiter) string { return w.namespace }, byInFlight) {
		if !t.admit(w) {
			break
		}
		t.waiting = slices.DeleteFunc(t.waiting, func(other *waiter) bool { return other == w })
	}
}

func (t *throttle) admit(w *waiter) bool {
	switch {
	case w.urgent && t.inFlight.urgent < t.limit:
		t.inFlight.urgent++
	case w.urgent || t.inFlight.all >= t.limit:
		return false
	}
	t.inFlight.all++
	t.inFlightIn[w.namespace]++
	close(w.admitted)
	return true
}

func (t *throttle) leave(w *waiter, request *http.Request, response *http.Response) {
	if i := slices.Index(t.waiting, w); i >= 0 {
		t.waiting = slices.Delete(t.waiting, i, i+1)
		return
	}
	switch {
	case response == nil:
	// An eviction that a disruption budget refuses is a 429 too, and says nothing about seats.
	case response.StatusCode == http.StatusTooManyRequests && !strings.HasSuffix(request.URL.Path, "/eviction"):
		t.limit, t.limitSince = max(1, min(t.limit, t.inFlight.all/2)), time.Now()
	default:
		for t.limit < maxInFlight && time.Since(t.limitSince) >= calm {
			t.limit, t.limitSince = min(2*t.limit, maxInFlight), t.limitSince.Add(calm)
		}
	}
	if t.inFlightIn[w.namespace]--; t.inFlightIn[w.namespace] == 0 {
		delete(t.inFlightIn, w.namespace)
	}
	if t.inFlight.all--; w.urgent {
		t.inFlight.urgent--
	}
}
