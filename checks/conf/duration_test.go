package conf

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestADurationMayHaveDays(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"365d": 365 * day, "1d12h": 36 * time.Hour, "0.5d": day / 2, "0d": 0, "90m": 90 * time.Minute,
	} {
		got, err := ParseDuration(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "d", "1dd", "1d1", "1d-1h", "1h1d", "1 d", "999999999d"} {
		_, err := ParseDuration(text)
		assert.Error(t, err, text)
	}
}
