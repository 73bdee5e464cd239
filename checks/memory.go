package checks

import (
	"context"
	"time"
)

// Memory is what earlier runs recorded.
type Memory interface {
	// Sources returns the records, which must not be modified. Call it before
	// reading any source: a record that is newer than the content it is
	// compared with would look like a change. Its error is a *LedgerError.
	Sources(context.Context) (map[Object]SourceRecord, error)
	// Keeps reports whether this run stores what it is asked to remember.
	Keeps() bool
}

// A LazyMemory is a Memory that can leave each record encoded until it is needed.
// Decoded, the records of a large fleet would be a third of a run's heap.
type LazyMemory interface {
	Memory
	// LazySources is Sources without the decoding.
	LazySources(context.Context) (map[Object]LazyRecord, error)
}

// A LazyRecord is a SourceRecord that may still be encoded.
type LazyRecord interface {
	// Load returns the record, which must not be modified.
	Load() SourceRecord
}

// WholeSource is the key under which a source's content as a whole is recorded.
// No real key can have this name.
const WholeSource = "*"

// SourceRecord is what is remembered of one Secret or ConfigMap.
type SourceRecord struct {
	Source Object `json:"source"`
	// Salt keys the digests of this record.
	Salt []byte `json:"salt"`
	// Latest marks the last change to any key or, before any, when the source was first read.
	Latest Mark `json:"latest"`
	// DataTime is the last write to the source's data, by its managedFields, as
	// of the record's last change.
	DataTime time.Time `json:"dataTime,omitzero"`
	// Version is the source's resourceVersion as of the record's last change.
	Version string `json:"version,omitempty"`
	// Keys holds the keys that workloads use.
	Keys map[string]KeyRecord `json:"keys"`
	// Wide is set if they use more keys than a record may list. WholeSource then
	// stands for those that are left out.
	Wide bool `json:"wide,omitempty"`
	// Revisions holds the last few changes, the oldest first.
	Revisions []SourceRevision `json:"revisions,omitempty"`
	// Immutable is set if the source was immutable when it was last seen.
	Immutable bool `json:"immutable,omitempty"`
	// Remade is set while kubelets may still hand out the content that an immutable
	// source had before it was deleted and made again.
	Remade *Remade `json:"remade,omitempty"`
	// Snapshot is zero in a record that no release with that field has written.
	Snapshot Snapshot `json:"snapshot,omitzero"`
}

// Snapshot is all of a source as of its record's last change, in salted digests. A later
// write that leaves both the same has put back something that was changed in between.
type Snapshot struct {
	At       time.Time `json:"at"`
	Data     []byte    `json:"data"`
	Metadata []byte    `json:"metadata"`
	// Appliers are the managers that wrote it by server-side apply.
	Appliers []string `json:"appliers,omitempty"`
}

// Load implements LazyRecord.
func (r SourceRecord) Load() SourceRecord { return r }

// SourceRevision is one change of a source.
type SourceRevision struct {
	// Writer is the field manager that made it, if that is known.
	Writer string `json:"writer,omitempty"`
	// Digest is the salted digest of the source's data afterwards.
	Digest []byte `json:"digest,omitempty"`
}

// Remade says when an immutable source was made again, and where its earlier content may live on.
type Remade struct {
	At    time.Time `json:"at"`
	Nodes []string  `json:"nodes,omitempty"`
	// AnyNode is set in place of Nodes if they are too many to list.
	AnyNode bool `json:"anyNode,omitempty"`
}

// KeyRecord is what is remembered of one key. Value and presence are dated
// separately: if a required key is deleted and comes back with the same value,
// the running pods still have that value, and need no restart.
type KeyRecord struct {
	// Digest is the salted digest of the last value seen, if there was one.
	Digest []byte `json:"digest,omitempty"`
	Value  Mark   `json:"value"`
	Absent bool   `json:"absent,omitempty"`
	// Presence dates the last time that the key appeared or vanished.
	Presence Mark `json:"presence,omitzero"`
	// Past holds its last few states, the oldest first. If one comes back, the pods that started with it are current again.
	Past []PastValue `json:"past,omitempty"`
}

// PastValue is what a key held for a while.
type PastValue struct {
	// Digest is nil if the key was absent.
	Digest []byte    `json:"digest,omitempty"`
	Since  Mark      `json:"since"`
	Until  time.Time `json:"until"`
}

// A Mark dates a state of a source.
type Mark struct {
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

// LedgerError says why the ledger cannot be used.
type LedgerError struct {
	Err  error
	Cure string
}

func (e *LedgerError) Error() string { return "the ledger cannot be used: " + e.Err.Error() }

func (e *LedgerError) Unwrap() error { return e.Err }
