package restart

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/gate"
)

func TestDecisionThatFellDueWhileItsPlanWasStoredGetsAnotherStep(t *testing.T) {
	decided := time.Now().Add(-time.Second)
	due := decided.Add(time.Millisecond)
	p := poller{
		store:     findings.NewStore(findings.Options{Repairs: true}),
		decisions: map[checks.Object]gate.Decision{{Name: "due"}: {Due: due}, {Name: "over"}: {Due: decided}},
	}

	p.setTimes(decided)

	assert.Equal(t, due, p.dueAt)
}
