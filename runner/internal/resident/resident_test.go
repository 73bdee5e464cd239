package resident

import (
	"context"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/metrics"
)

func TestScheduleNamesTheNextRun(t *testing.T) {
	now := time.Date(2030, time.March, 4, 10, 1, 30, 0, time.UTC)
	for text, want := range map[string]time.Duration{
		"@every 10s": 10 * time.Second, "*/5 * * * *": 210 * time.Second, " @hourly ": 58*time.Minute + 30*time.Second,
	} {
		schedule, err := ParseSchedule(text)
		require.NoError(t, err)
		assert.Equal(t, want, schedule.Next(now).Sub(now), text)
	}
	for _, text := range []string{"", "10s", "@every", "@every 0s", "@every -1h", "@every 10", "0 0 30 2 *", "TZ=UTC"} {
		_, err := ParseSchedule(text)
		assert.Error(t, err, text)
	}
}

func TestStuckRunFailsHealthAndIsNotOvertaken(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	health := func() int {
		response, err := http.Get("http://" + listener.Addr().String() + "/healthz")
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		return response.StatusCode
	}
	began := make(chan struct{}, 1000)
	loop := Loop{Schedule: pause(time.Millisecond), StuckAfter: 100 * time.Millisecond, Run: func(ctx context.Context, _ <-chan checks.Object) metrics.Gauges {
		began <- struct{}{}
		<-ctx.Done()
		return metrics.Of(metrics.Run{})
	}}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	served := make(chan error)
	go func() { served <- loop.Serve(ctx, listener) }()

	require.Eventually(t, func() bool { return health() == http.StatusServiceUnavailable }, time.Minute, 10*time.Millisecond)
	stop()
	require.NoError(t, <-served)
	assert.Len(t, began, 1, "a hundred ticks have passed")
}
