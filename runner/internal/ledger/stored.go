package ledger

import "time"

// The types of this file are the ledger as it is stored: the names and the order of
// their fields are the bytes in users' clusters. They use no type from outside
// this file, so that no change to the types that the code works with can alter
// those bytes. convert.go converts between the two.
//
// Format 2 added optional fields and changed none, so a record of format 1 is read
// as one of format 2 that lacks them. A field that is marked as a hint needs no new
// format: a release that does not know it may drop it, and all rules work without it.

// storedRecord is one line of a shard.
type storedRecord struct {
	Source  *storedSource  `json:"source,omitempty"`
	History *storedHistory `json:"history,omitempty"`
}

type storedObject struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

type storedSource struct {
	Source   storedObject         `json:"source"`
	Salt     []byte               `json:"salt"`
	Latest   storedMark           `json:"latest"`
	DataTime time.Time            `json:"dataTime,omitzero"`
	Keys     map[string]storedKey `json:"keys"`

	// Since format 2.
	Version   string           `json:"version,omitempty"`
	Wide      bool             `json:"wide,omitempty"`
	Revisions []storedRevision `json:"revisions,omitempty"`
	Immutable bool             `json:"immutable,omitempty"`
	Remade    *storedRemade    `json:"remade,omitempty"`
	// A hint.
	Snapshot storedSnapshot `json:"snapshot,omitzero"`
}

type storedSnapshot struct {
	At       time.Time `json:"at"`
	Data     []byte    `json:"data"`
	Metadata []byte    `json:"metadata"`
	Appliers []string  `json:"appliers,omitempty"`
}

type storedRevision struct {
	Writer string `json:"writer,omitempty"`
	Digest []byte `json:"digest,omitempty"`
}

type storedRemade struct {
	At      time.Time `json:"at"`
	Nodes   []string  `json:"nodes,omitempty"`
	AnyNode bool      `json:"anyNode,omitempty"`
}

type storedKey struct {
	Digest   []byte     `json:"digest,omitempty"`
	Value    storedMark `json:"value"`
	Absent   bool       `json:"absent,omitempty"`
	Presence storedMark `json:"presence,omitzero"`
	// A hint.
	Past []storedPast `json:"past,omitempty"`
}

type storedPast struct {
	Digest []byte     `json:"digest,omitempty"`
	Since  storedMark `json:"since"`
	Until  time.Time  `json:"until"`
}

type storedMark struct {
	Serial    int       `json:"serial"`
	Version   string    `json:"version"`
	At        time.Time `json:"at,omitzero"`
	Witnessed bool      `json:"witnessed,omitempty"`

	// Since format 2.
	Seen     time.Time `json:"seen,omitzero"`
	Previous string    `json:"previous,omitempty"`
}

type storedHistory struct {
	Workload storedObject    `json:"workload"`
	Attempts []storedAttempt `json:"attempts"`
}

type storedAttempt struct {
	At          time.Time         `json:"at"`
	State       string            `json:"state"`
	UID         string            `json:"uid"`
	Summary     string            `json:"summary"`
	Causes      []storedCause     `json:"causes"`
	Labels      map[string]string `json:"labels,omitempty"`
	Eviction    *storedEviction   `json:"eviction,omitempty"`
	Pods        int               `json:"pods"`
	Canary      bool              `json:"canary,omitempty"`
	WasCrashing bool              `json:"wasCrashing,omitempty"`
	Recheck     []string          `json:"recheck,omitempty"`
	Failure     *storedFailure    `json:"failure,omitempty"`

	// Since format 2.
	Readers    []string          `json:"readers,omitempty"`
	Progress   storedProgress    `json:"progress,omitzero"`
	Standstill *storedStandstill `json:"standstill,omitempty"`
	Steady     storedSteady      `json:"steady,omitzero"`
	Ended      time.Time         `json:"ended,omitzero"`
	Breaker    string            `json:"breaker,omitempty"`
	ByAge      *storedByAge      `json:"byAge,omitempty"`
	Resume     string            `json:"resume,omitempty"`
	// A hint.
	CappedUntil time.Time `json:"cappedUntil,omitzero"`
}

type storedByAge struct {
	Method   string    `json:"method"`
	Cutoff   time.Time `json:"cutoff"`
	Template string    `json:"template"`
}

type storedProgress struct {
	At    time.Time `json:"at"`
	Ready int       `json:"ready"`
}

type storedStandstill struct {
	Since    time.Time `json:"since"`
	Obstacle string    `json:"obstacle,omitempty"`
	Cure     string    `json:"cure,omitempty"`
}

type storedSteady struct {
	Seen       time.Time `json:"seen"`
	ReadySince time.Time `json:"readySince"`
}

type storedCause struct {
	Check   string       `json:"check"`
	Source  storedObject `json:"source"`
	Version string       `json:"version"`
	Changed time.Time    `json:"changed,omitzero"`

	// Since format 2.
	Seen        time.Time `json:"seen,omitzero"`
	Fingerprint []byte    `json:"fingerprint,omitempty"`
}

type storedEviction struct {
	Pod      string    `json:"pod"`
	UID      string    `json:"uid"`
	Youngest time.Time `json:"youngest"`
}

type storedFailure struct {
	At      time.Time `json:"at"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
}
