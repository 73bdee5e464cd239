package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/runner/internal/findings"
)

func TestOnlyAUnitThatNeverStopsHasToRest(t *testing.T) {
	for gap, want := range map[time.Duration]time.Duration{0: busyRest, 2 * lull: 0} {
		var r rests
		key, now := findings.Key{Check: "busy"}, time.Now()
		for range 50 {
			began := now.Add(gap + r.left(key, now))
			now = began.Add(100 * time.Millisecond)
			r.worked(key, began, now)
		}

		assert.Equal(t, want, r.left(key, now))
		assert.Zero(t, r.left(findings.Key{Check: "quiet"}, now))
		later := now.Add(time.Minute)
		r.worked(key, later, later)
		assert.Zero(t, r.left(key, later), "it has been quiet since")
	}
}
