package turns

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestInterleave(t *testing.T) {
	got := Interleave(strings.Fields("a1 a2 a3 b1 c1 c2"), func(item string) string { return item[:1] })
	assert.Equal(t, strings.Fields("a1 b1 c1 a2 c2 a3"), got)
}

func TestTrustComesFirst(t *testing.T) {
	got := Share(strings.Fields("a1 a2 b1 1 2"), 4, func(item string) string { return item[:len(item)-1] })
	assert.Equal(t, strings.Fields("1 2 a1 b1"), got)
}

func TestAheadCountsOnlyTheTurnsUpToANamespacesOwn(t *testing.T) {
	spent := Spent{"big": 50, "medium": 3, "small": 1}
	for namespace, want := range map[string]int{"big": 54, "medium": 8, "small": 5, "new": 3} {
		assert.Equal(t, want, spent.Ahead(namespace), namespace)
	}
}
