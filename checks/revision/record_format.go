package revision

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/driftmend/driftmend/checks"
)

// The types of this file are stored in users' clusters, so the names of their JSON fields must stay. Format 2 of
// the ledger added optional fields to format 1. A field that is called a hint needs no new format: a release
// that does not know it may drop it, and every rule works without it.

// sourceRecord is what is remembered of one Secret or ConfigMap.
type sourceRecord struct {
	Source checks.Object `json:"source"`
	// Salt keys the digests of this record.
	Salt []byte `json:"salt"`
	// Latest marks the last change to any key or, before any, when the source was first read.
	Latest sourceMark `json:"latest"`
	// DataTime is the last write to the source's data, by its managedFields, as
	// of the record's last change.
	DataTime time.Time `json:"dataTime,omitzero"`
	// Keys holds the keys that workloads use.
	Keys map[string]keyRecord `json:"keys"`
	// Version is the source's resourceVersion as of the record's last change.
	Version string `json:"version,omitempty"`
	// Wide is set if they use more keys than a record may list. WholeSource then
	// stands for those that are left out.
	Wide bool `json:"wide,omitempty"`
	// Revisions holds the last few changes, the oldest first.
	Revisions []sourceRevision `json:"revisions,omitempty"`
	// Immutable is set if the source was immutable when it was last seen.
	Immutable bool `json:"immutable,omitempty"`
	// Remade is set while kubelets may still hand out the content that an immutable
	// source had before it was deleted and made again.
	Remade *remaking `json:"remade,omitempty"`
	// Protected is a hint. It is set while the source may have a last good copy, or a redirect to that.
	Protected bool `json:"protected,omitempty"`
	// OfOwner is a hint. It is set if an owner of pods uses the source, which a run with no podSelector cannot see.
	OfOwner bool `json:"ofOwner,omitempty"`
	// Snapshot is a hint.
	Snapshot sourceSnapshot `json:"snapshot,omitzero"`
}

// sourceSnapshot is all of a source as of its record's last change, in salted digests. A later
// write that leaves both the same has put back something that was changed in between.
type sourceSnapshot struct {
	At       time.Time `json:"at"`
	Data     []byte    `json:"data"`
	Metadata []byte    `json:"metadata"`
	// Appliers are the managers that wrote it by server-side apply.
	Appliers []string `json:"appliers,omitempty"`
}

// sourceRevision is one change of a source.
type sourceRevision struct {
	// Writer is the field manager that made it, if that is known.
	Writer string `json:"writer,omitempty"`
	// Digest is the salted digest of the source's data afterwards.
	Digest []byte `json:"digest,omitempty"`
}

// remaking says when an immutable source was made again, and where its earlier content may live on.
type remaking struct {
	At    time.Time `json:"at"`
	Nodes []string  `json:"nodes,omitempty"`
	// AnyNode is set in place of Nodes if they are too many to list.
	AnyNode bool `json:"anyNode,omitempty"`
}

// keyRecord is what is remembered of one key. Value and presence are dated
// separately: if a required key is deleted and comes back with the same value,
// the running pods still have that value, and need no restart.
type keyRecord struct {
	// Digest is the salted digest of the last value seen, if there was one.
	Digest []byte     `json:"digest,omitempty"`
	Value  sourceMark `json:"value"`
	Absent bool       `json:"absent,omitempty"`
	// Presence dates the last time that the key appeared or vanished.
	Presence sourceMark `json:"presence,omitzero"`
	// Past is a hint. It holds the last few states, the oldest first. If one comes back, the pods that started
	// with it are current again.
	Past []pastValue `json:"past,omitempty"`
}

// pastValue is what a key held for a while.
type pastValue struct {
	// Digest is nil if the key was absent.
	Digest []byte     `json:"digest,omitempty"`
	Since  sourceMark `json:"since"`
	Until  time.Time  `json:"until"`
}

// sourceMark dates a state of a source.
type sourceMark struct {
	// Serial orders the marks of one record. Their times cannot, since they are
	// whole seconds and come from different clocks.
	Serial int `json:"serial"`
	// Version is the source's resourceVersion when the state was first seen.
	Version string    `json:"version"`
	At      time.Time `json:"at,omitzero"`
	// Witnessed is set if driftmend saw a different state before this one. If not,
	// this is the first state that it read, and At proves no change.
	Witnessed bool `json:"witnessed,omitempty"`
	// Seen is when driftmend witnessed the change, by its own clock. Previous is the highest
	// resourceVersion that the record held until then.
	Seen     time.Time `json:"seen,omitzero"`
	Previous string    `json:"previous,omitempty"`
}

// decodeRecord returns the zero record for a source that has none. Its errors quote nothing, since a record
// holds digests.
func decodeRecord(encoded json.RawMessage) (record sourceRecord, err error) {
	if encoded != nil && (json.Unmarshal(encoded, &record) != nil || len(record.Salt) == 0) {
		return sourceRecord{}, &checks.LedgerError{
			Err:  errors.New("the record of a source is damaged"),
			Cure: "delete the ledger's Secrets: driftmend then records a new baseline, and restarts nothing",
		}
	}
	return record, nil
}
