package revision

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/source"
)

const (
	digestSize = 16
	// absent stands in for the resourceVersion of a source that does not exist.
	absent = "absent"
	// clockSlack is how far the API server's clock may be ahead of ours before its dates are doubted.
	clockSlack = 10 * time.Second
)

// remember brings a source's record up to date, and reports whether it changed.
// It tracks the keys in used, and those it tracked before. Unless referenced is
// nil, it drops keys that are not in it.
func remember(
	old sourceRecord, content source.Source, used, referenced sets.Set[string], now time.Time,
) (sourceRecord, bool) {
	seen := now.UTC()
	now = seen.Truncate(time.Second)
	record := old
	record.Source, record.Keys = content.Object, map[string]keyRecord{}
	if old.Salt == nil {
		record.Salt = make([]byte, digestSize)
		rand.Read(record.Salt)
	}
	var keys sets.Set[string]
	keys, record.Wide = trackedKeys(old, content, used, referenced)
	digests := map[string][]byte{}
	vanished := false
	for key := range keys {
		digests[key] = digest(record.Salt, content, key)
		was, known := old.Keys[key]
		vanished = vanished || known && !was.Absent && digests[key] == nil
	}

	// A key that is read for the first time is marked firstRead, and one whose
	// content differs from the record is marked change.
	firstRead := sourceMark{Serial: lastSerial(old) + 1, Version: content.ResourceVersion, At: writtenAt(content, now)}
	change := sourceMark{
		Serial: firstRead.Serial, Version: firstRead.Version, At: now,
		Witnessed: true, Seen: seen, Previous: highestVersion(old),
	}
	if !content.Exists {
		firstRead.Version, change.Version = absent, absent+"-"+strconv.FormatInt(now.Unix(), 10)
	}
	// managedFields date the change only if their time has advanced. Deleting a
	// key leaves no time there, so that counts from now.
	dated := !vanished && content.DataTime.After(old.DataTime)
	if dated {
		change.At = firstRead.At
	}

	record.Snapshot = snapshotOf(record.Salt, content, seen)
	// Nobody knows which keys were changed and put back, so that is a change of each.
	putBack, heldUntil := wasPutBack(old, record.Snapshot, content), change.At
	if (putBack || !dated) && old.Snapshot.At.Before(heldUntil) {
		// The values may have gone at any time since they were last seen.
		heldUntil = old.Snapshot.At
	}

	_, knewEveryKey := old.Keys[apps.WholeSource]
	changed, added := false, false
	for key, sum := range digests {
		was, known := old.Keys[key]
		if !known && old.Wide {
			continue
		}
		if !known && knewEveryKey {
			was, known = keyRecord{Absent: true}, sum != nil
		}
		switch {
		case !known && sum == nil:
			was, added = keyRecord{Absent: true, Presence: sourceMark{Serial: firstRead.Serial, Version: absent, At: now}}, true
		case !known:
			was, added = keyRecord{Digest: sum, Value: firstRead}, true
		case was.Absent != (sum == nil) || sum != nil && (putBack || !bytes.Equal(sum, was.Digest)):
			was.Past, changed = withPresentValue(was, heldUntil), true
			if was.Absent != (sum == nil) {
				was.Absent, was.Presence = sum == nil, change
			}
			if sum != nil && (putBack || !bytes.Equal(sum, was.Digest)) {
				was.Digest, was.Value = sum, change
			}
			// Beside the whole source, a key that no workload names is listed only to say what has changed.
			if referenced != nil && !referenced.Has(key) && !used.Has(key) {
				was.Past = nil
			}
		}
		record.Keys[key] = was
	}
	for key, sum := range digests {
		if _, listed := record.Keys[key]; !listed {
			record.Keys[key], added = datedAsWhole(record.Keys[apps.WholeSource], sum), true
		}
	}
	if content.Exists {
		record.Immutable = content.Immutable
	}

	switch {
	case changed:
		record.Latest, record.Revisions = change, withRevision(record, content)
		if old.Immutable && content.Exists && valueChangedAt(record, change) {
			record.Remade = remadeAgain(old.Remade, change.At)
		}
		// A deleted key is kept so that a report can name it, until the next change.
		maps.DeleteFunc(record.Keys, func(key string, k keyRecord) bool {
			return content.Exists && k.Absent && k.Presence.Serial < change.Serial && referenced != nil && !referenced.Has(key)
		})
	case old.Salt == nil:
		record.Latest = firstRead
	case !added && len(record.Keys) == len(old.Keys) && record.Wide == old.Wide && record.Immutable == old.Immutable:
		if old.Snapshot.Data == nil || bytes.Equal(old.Snapshot.Data, record.Snapshot.Data) {
			return old, false
		}
		// A change of a key that nobody uses is noted, or its undoing would look like a change that was never seen.
		record.DataTime = content.DataTime
		return record, true
	}
	if content.Exists {
		record.DataTime, record.Version = content.DataTime, content.ResourceVersion
	}
	return record, true
}

// writtenAt dates the last write to a source's data. A date in the future, from a
// wrong clock or a restored backup, counts as now.
func writtenAt(content source.Source, now time.Time) time.Time {
	if content.DataTime.After(now.Add(clockSlack)) {
		return now
	}
	return content.DataTime
}

func valueChangedAt(record sourceRecord, change sourceMark) bool {
	for _, key := range record.Keys {
		if key.Value.Serial == change.Serial && key.Value.Witnessed {
			return true
		}
	}
	return false
}

// digest returns nil for a key or a source that does not exist.
func digest(salt []byte, content source.Source, key string) []byte {
	keys := []string{key}
	if key == apps.WholeSource && content.Exists {
		keys = slices.Sorted(maps.Keys(content.Data))
	} else if _, present := content.Data[key]; !present {
		return nil
	}
	mac := hmac.New(sha256.New, salt)
	for _, name := range keys {
		for _, field := range [][]byte{[]byte(name), content.Data[name]} {
			mac.Write(binary.BigEndian.AppendUint64(nil, uint64(len(field))))
			mac.Write(field)
		}
	}
	return mac.Sum(nil)[:digestSize:digestSize]
}

func lastSerial(record sourceRecord) int {
	last := record.Latest.Serial
	for _, key := range record.Keys {
		last = max(last, key.Value.Serial, key.Presence.Serial)
	}
	return last
}

// markFor dates what a pod gets from a key. A pod that requires the key cannot
// start while it is absent, so only a new value matters. With an optional key the
// pod may have started without it, so its appearance is a change too.
func markFor(key keyRecord, needed bool) sourceMark {
	if key.Absent || !needed && key.Presence.Serial > key.Value.Serial {
		return key.Presence
	}
	return key.Value
}
