package cli

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestScheduleNamesTheNextRun(t *testing.T) {
	now := time.Date(2030, time.March, 4, 10, 1, 30, 0, time.UTC)
	for text, want := range map[string]time.Duration{
		"@every 10s":  10 * time.Second,
		"*/5 * * * *": 3*time.Minute + 30*time.Second,
		" @hourly ":   58*time.Minute + 30*time.Second,
	} {
		schedule, err := parseSchedule(text)
		require.NoError(t, err)
		assert.Equal(t, want, schedule.Next(now).Sub(now), text)
	}
	for _, text := range []string{"", "10s", "@every", "@every 0s", "@every -1h", "@every 10", "0 0 30 2 *", "TZ=UTC"} {
		_, err := parseSchedule(text)
		assert.Error(t, err, text)
	}
}

func TestAStuckRunFailsHealthAndIsNotOvertaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loop := scheduleLoop{schedule: interval(time.Second), stuckAfter: time.Minute}
		began, release := make(chan struct{}, 1000), make(chan struct{})
		go loop.run(t.Context(), func(context.Context) {
			began <- struct{}{}
			<-release
		})

		<-time.After(time.Minute)
		require.NoError(t, loop.health())
		<-time.After(time.Second)
		require.ErrorContains(t, loop.health(), "has not ended")

		close(release)
		synctest.Wait()
		require.NoError(t, loop.health())
		assert.Len(t, began, 1, "the times that it missed are not made up for")
	})
}
