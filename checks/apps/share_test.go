package apps

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAShareCountsEachTakerOnce(t *testing.T) {
	s := share[string]{limit: 10}

	assert.True(t, s.take("shop", "web", 6))
	assert.True(t, s.take("shop", "web", 7), "in the place of what it had")
	assert.False(t, s.take("shop", "api", 4))
	assert.True(t, s.take("other", "api", 10))
	assert.False(t, s.take("shop", "web", 11))
	assert.True(t, s.take("shop", "api", 10), "one that has outgrown the share has nothing")
}

func TestOnlyATakerThatHasAPartMayGrowIntoTheSlack(t *testing.T) {
	s := share[string]{limit: 10, slack: 2}

	assert.True(t, s.take("shop", "web", 10))
	assert.False(t, s.take("shop", "api", 1))
	assert.True(t, s.take("shop", "web", 12))
	assert.True(t, s.take("shop", "api", 0))
}
