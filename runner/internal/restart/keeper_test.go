package restart

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/findings"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

func TestRecordsOfARestingNamespaceArePutOffUnlessAnAttemptRestsOnThem(t *testing.T) {
	steps := 0
	k := newKeeper(nil, "ops", findings.NewStore(findings.Options{Enqueue: func(findings.Key, time.Duration) { steps++ }}))
	k.records.take(nil, nil)
	noisy, quiet := checks.Object{Kind: checks.Secret, Namespace: "noisy"},
		checks.Object{Kind: checks.Secret, Namespace: "quiet"}
	for _, source := range []checks.Object{noisy, quiet} {
		k.records.set(source, json.RawMessage("{}"))
		k.records.unstored[source] = "revision"
	}
	k.restsUntil["noisy"], k.restsUntil["quiet"] = time.Now().Add(time.Hour), time.Now().Add(-time.Second)

	assert.Equal(t, []checks.Object{quiet}, slices.Collect(maps.Keys(k.dueRecords(nil))))
	assert.Equal(t, 1, steps, "a later step is to store the other")
	assert.Len(t, k.dueRecords(map[checks.Object]ledger.History{noisy.Sibling(checks.Deployment, "web"): {}}), 2)
}
