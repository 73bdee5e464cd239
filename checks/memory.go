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
	// Keys holds the keys that workloads use.
	Keys map[string]KeyRecord `json:"keys"`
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
}

// LedgerError says why the ledger cannot be used.
type LedgerError struct {
	Err  error
	Cure string
}

func (e *LedgerError) Error() string { return "the ledger cannot be used: " + e.Err.Error() }

func (e *LedgerError) Unwrap() error { return e.Err }
