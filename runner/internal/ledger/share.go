package ledger

import (
	"maps"
	"slices"

	"github.com/driftmend/driftmend/checks"
)

// HistoryShare is how many bytes the histories of one namespace may have. The check that makes the records of
// sources has a share for those.
const HistoryShare = 8 << 20

// HistoryBytes returns how much of its HistoryShare a namespace has taken.
func (l *Ledger) HistoryBytes(namespace string) int { return l.historyBytes[namespace] }

// SizeOf returns the bytes of a workload's history.
func (l *Ledger) SizeOf(workload checks.Object) int { return l.historySizes[workload] }

// Batch returns as many of some sources' records as it takes about one write to store. It starts from any of
// them, so that none waits for ever behind others that keep changing.
func (l *Ledger) Batch(sources checks.Records) checks.Records {
	var chosen *shard
	for source := range sources {
		chosen = l.shards.holding(source)
		break
	}
	batch, size := checks.Records{}, 0
	for _, source := range slices.SortedFunc(maps.Keys(sources), checks.Object.Compare) {
		if size < shardTarget && l.shards.holding(source) == chosen {
			batch[source], size = sources[source], size+len(sources[source])
		}
	}
	return batch
}
