package revision

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/source"
)

// maxKeys is how many keys of one source a record lists. A ConfigMap can have
// tens of thousands, and a record of them all would not fit the ledger's Secret.
const maxKeys = 256

// trackedKeys returns the keys that a record is to list: those in used, and those
// that it listed before and that are still in referenced, or all if that is nil.
// wide is set if that leaves some out.
func trackedKeys(
	old sourceRecord, content source.Source, used, referenced sets.Set[string],
) (keys sets.Set[string], wide bool) {
	keys = used.Clone()
	for key := range old.Keys {
		if referenced == nil || referenced.HasAny(key, apps.WholeSource) {
			keys.Insert(key)
		}
	}
	if keys.Has(apps.WholeSource) {
		keys.Insert(slices.Collect(maps.Keys(content.Data))...)
	}
	if old.Wide {
		// The record of the whole source holds the dates of the keys that were left out. Keep it, so that a
		// key which is listed from now on can take those dates over.
		keys.Insert(apps.WholeSource)
	}
	named := keys.Len()
	if keys.Has(apps.WholeSource) {
		named--
	}
	// Only a pass over every workload can show that a source is no longer wide.
	if named <= maxKeys && (!old.Wide || referenced != nil) {
		return keys, false
	}

	// Keys that workloads name keep their own dates while there is room, so that one
	// workload which reads everything does not make the others roll on any change.
	listed := sets.KeySet(old.Keys)
	if referenced != nil {
		listed = listed.Intersection(referenced)
	}
	byPriority := slices.Concat(sets.List(listed), sets.List(used.Difference(listed)))
	byPriority = slices.DeleteFunc(byPriority, func(key string) bool { return key == apps.WholeSource })
	return sets.New(byPriority[:min(len(byPriority), maxKeys)]...).Insert(apps.WholeSource), true
}

// datedAsWhole is the first record of a key that a wide record had left out. It
// keeps the dates of the whole source, so that a restart which is due stays due.
func datedAsWhole(whole keyRecord, digest []byte) keyRecord {
	if digest == nil {
		return keyRecord{Absent: true, Presence: markFor(whole, false)}
	}
	return keyRecord{Digest: digest, Value: whole.Value, Presence: whole.Presence}
}
