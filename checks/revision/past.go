package revision

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/checks/internal/source"
)

// keptValues is how many past values of a key a record holds.
const keptValues = 4

// presentDigest is nil for a key that is absent.
func presentDigest(key keyRecord) []byte {
	if key.Absent {
		return nil
	}
	return key.Digest
}

// withPresentValue returns a key's past values, with the one that it held until a time as the newest.
func withPresentValue(key keyRecord, until time.Time) []pastValue {
	since := markFor(key, false)
	since.Seen, since.Previous = time.Time{}, ""
	earlier := key.Past[max(len(key.Past)-keptValues+1, 0):]
	return append(slices.Clone(earlier), pastValue{Digest: presentDigest(key), Since: since, Until: until})
}

// heldAt returns the mark of an earlier time in which a key had its present value, if
// a container that started then, or before, can have got it.
func heldAt(key keyRecord, started time.Time) (since sourceMark, found bool) {
	for _, past := range key.Past {
		if started.Before(past.Until) && bytes.Equal(past.Digest, presentDigest(key)) {
			return past.Since, true
		}
	}
	return since, false
}

func snapshotOf(salt []byte, content source.Source, now time.Time) sourceSnapshot {
	mac := hmac.New(sha256.New, salt)
	mac.Write(content.Metadata)
	return sourceSnapshot{
		At: now, Data: digest(salt, content, apps.WholeSource),
		Metadata: mac.Sum(nil)[:digestSize:digestSize], Appliers: content.Appliers,
	}
}

// wasPutBack reports whether a source has changed and changed back since its record was made.
// A write that changes nothing moves no time in managedFields, unless it is a manager's first apply.
func wasPutBack(old sourceRecord, present sourceSnapshot, content source.Source) bool {
	firstApply := slices.Contains(present.Appliers, content.DataWriter) &&
		!slices.Contains(old.Snapshot.Appliers, content.DataWriter)
	return content.Exists && !firstApply && content.DataTime.After(old.DataTime) && content.Immutable == old.Immutable &&
		bytes.Equal(old.Snapshot.Data, present.Data) && bytes.Equal(old.Snapshot.Metadata, present.Metadata)
}

// wasLastPutBack reports whether a source's last change left every tracked key as it was.
func wasLastPutBack(record sourceRecord) bool {
	changed := false
	for _, key := range record.Keys {
		if markFor(key, false).Serial != record.Latest.Serial {
			continue
		}
		if changed = true; len(key.Past) == 0 || !bytes.Equal(key.Past[len(key.Past)-1].Digest, presentDigest(key)) {
			return false
		}
	}
	return changed
}
