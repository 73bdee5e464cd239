package revision

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
)

// The ledger stores a record as it is given, so only this package can lose a field of one.
func TestTheRecordsOfEveryReleasedFormatOpenWhole(t *testing.T) {
	samples, err := filepath.Glob("../../runner/internal/ledger/testdata/format-*.jsonl")
	require.NoError(t, err)
	require.NotEmpty(t, samples)
	for _, sample := range samples {
		text, err := os.ReadFile(sample)
		require.NoError(t, err)
		opened := 0
		for line := range bytes.Lines(text) {
			var stored struct{ Source json.RawMessage }
			require.NoError(t, json.Unmarshal(line, &stored))
			if stored.Source == nil {
				continue
			}
			record, err := decodeRecord(stored.Source)
			require.NoError(t, err)
			again, err := json.Marshal(record)
			require.NoError(t, err)
			assert.Equal(t, string(stored.Source), string(again))
			opened++
		}
		assert.Positive(t, opened, sample)
	}
}

func TestADamagedRecordStopsOnlyTheUsersOfItsSource(t *testing.T) {
	for _, damaged := range []string{`{"keys":{}}`, `{"salt":"AA==","keys":7}`} {
		c := &testCluster{}
		web := c.optIn("shop", "web")
		c.optIn("shop", "other")
		c.baseline(t.Context())
		c.records[secretOf(web)] = json.RawMessage(damaged)

		result := New(Options{}).Observe(t.Context(), c.env(checks.Scope{}))

		assert.Equal(t, []string{"other ok/Healthy", "web unknown/LedgerUnavailable"}, verdictsOf(result))
		assert.Empty(t, result.Remember)
	}
}
