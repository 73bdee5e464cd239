package gate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWindows(t *testing.T) {
	for name, test := range map[string]struct {
		start, zone string
		duration    time.Duration
		now, opens  string
	}{
		"at its first second":    {"0 2 * * *", "UTC", time.Hour, "2030-06-03T02:00:00Z", ""},
		"at its last second":     {"0 2 * * *", "UTC", time.Hour, "2030-06-03T02:59:59Z", ""},
		"at its end":             {"0 2 * * *", "UTC", time.Hour, "2030-06-03T03:00:00Z", "2030-06-04T02:00:00Z"},
		"over midnight":          {"0 23 * * FRI", "UTC", 4 * time.Hour, "2030-06-08T01:00:00Z", ""},
		"on a weekend":           {"0 2 * * 1-5", "UTC", time.Hour, "2030-06-08T02:30:00Z", "2030-06-10T02:00:00Z"},
		"in summer time":         {"0 2 * * *", "Europe/Berlin", time.Hour, "2030-06-03T00:30:00Z", ""},
		"in winter time":         {"0 2 * * *", "Europe/Berlin", time.Hour, "2030-01-03T00:30:00Z", "2030-01-03T01:00:00Z"},
		"in an hour that is cut": {"30 2 * * *", "Europe/Berlin", time.Hour, "2030-03-31T01:45:00Z", "2030-04-01T00:30:00Z"},
	} {
		t.Run(name, func(t *testing.T) {
			window := Window{Duration: test.duration}
			require.NoError(t, window.Start.UnmarshalText([]byte(test.start)))
			require.NoError(t, window.TimeZone.UnmarshalText([]byte(test.zone)))
			at, err := time.Parse(time.RFC3339, test.now)
			require.NoError(t, err)

			opens := ""
			if next := newCalendar([]Window{window}).closedUntil(at); !next.IsZero() {
				opens = next.UTC().Format(time.RFC3339)
			}
			assert.Equal(t, test.opens, opens)
		})
	}
}

func TestSchedulesThatAreRefused(t *testing.T) {
	for expression, cause := range map[string]string{
		"TZ=UTC": "time zone", "0 0 30 2 *": "never comes", "0 0 * * 7": "write Sunday as 0", "": "not a cron expression",
		"* * * * * *": "5 fields",
	} {
		assert.ErrorContains(t, new(Schedule).UnmarshalText([]byte(expression)), cause)
	}
}
