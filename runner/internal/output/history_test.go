package output

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
)

func TestHistoryKeepsTheReasonBesideTheFailureAndExplainsItsStates(t *testing.T) {
	restart := func(name, state string) runner.Restart {
		return runner.Restart{
			At:       time.Date(2026, 3, 1, 2, 0, 0, 0, time.UTC),
			Workload: checks.Object{Kind: checks.Deployment, Namespace: "shop", Name: name},
			State:    state, Message: "Secret shop/db changed",
		}
	}
	failed, slow := restart("web", "halting"), restart("cart", "rolling")
	failed.Failure, slow.Standstill = "pod web-1 is\tcrash-looping", "it waits for its new pods"

	var text strings.Builder
	require.NoError(t, Style{}.History(&text, runner.History{
		Restarts: []runner.Restart{failed, slow},
		Ledger:   runner.LedgerInfo{Namespace: "ops", Name: "driftmend-ledger"}, Sources: 1,
	}))

	assert.Equal(t, `BEGAN                 RESTART                          STATE    WHY
2026-03-01T02:00:00Z  rollout of Deployment shop/web   halting  Secret shop/db changed
                                                                it failed: pod web-1 is\tcrash-looping
2026-03-01T02:00:00Z  rollout of Deployment shop/cart  rolling  Secret shop/db changed
                                                                it stands still: it waits for its new pods

rolling: its pods were being replaced when the last run looked
halting: it failed, and holds back every restart for the same sources until a run sees a cure
ledger: ops/driftmend-ledger, sources tracked: 1
`, text.String())
}
