package turns

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOneThatNeverStopsGetsATenthOfTheTime(t *testing.T) {
	for _, length := range []time.Duration{10 * time.Millisecond, 300 * time.Millisecond, 2 * time.Second} {
		var (
			r      Rests[string]
			worked time.Duration
		)
		began := time.Now()
		now := began
		for ; now.Sub(began) < time.Hour; worked += length {
			now = now.Add(r.Left("busy", now) + length)
			r.Worked("busy", length, now)
			assert.Zero(t, r.Left("quiet", now))
		}

		assert.InDelta(t, 0.1, worked.Seconds()/now.Sub(began).Seconds(), 0.005, length)
		assert.Empty(t, r.Resting(now.Add(longestRest)))
	}
}

func TestWorkNowAndThenNeedsNoRest(t *testing.T) {
	var r Rests[string]
	for now, i := time.Now(), 0; i < 100; now, i = now.Add(20*time.Second), i+1 {
		r.Worked("team", credit, now)
		assert.Empty(t, r.Resting(now))
	}
}
