package scenario

import (
	"context"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/tests/internal/objects"
)

// Meanwhile plays another client: it calls act at every interval until stop is
// called, which returns the number of calls. An error fails the test.
func (s *Scenario) Meanwhile(
	interval time.Duration, act func(context.Context, objects.Client) error,
) (stop func() int) {
	stopping, calls := make(chan struct{}), make(chan int)
	go func() {
		ticker, n := time.NewTicker(interval), 0
		defer func() { ticker.Stop(); calls <- n }()
		for {
			// A call in flight is finished, so that none fails by being cancelled.
			if n++; !assert.NoError(s.t, act(context.WithoutCancel(s.t.Context()), s.client)) {
				return
			}
			select {
			case <-stopping:
				return
			case <-ticker.C:
			}
		}
	}()
	stop = sync.OnceValue(func() int {
		close(stopping)
		return <-calls
	})
	s.t.Cleanup(func() { stop() })
	return stop
}
