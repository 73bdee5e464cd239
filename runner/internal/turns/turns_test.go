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
