package checks

import (
	"context"
	"encoding/json"
	"time"
)

// Memory is what earlier runs recorded about Secrets and ConfigMaps.
type Memory interface {
	// Records returns those of a namespace, or of all if that is empty. Call it before reading any source:
	// a record that is newer than the content it is compared with would look like a change. Its error is
	// a *LedgerError.
	Records(ctx context.Context, namespace string) (Records, error)
	// Keeps reports whether this run stores what it is asked to remember.
	Keeps() bool
	// Standing says what restarts have shown of a version of a source. content is as in Restart.Contents.
	// A finding that rests on the answer must depend on the source's Anywhere.
	Standing(input Input, content []byte) Standing
}

// Standing is what restarts have shown of one version of a source.
type Standing struct {
	// Halted is set if one has failed with it. With holds the other versions that were tried together
	// with it, since a correction of any of them ends the halt.
	Halted bool
	With   []Input
	// UnderWay is set while one is trying it, and Ended is when the last ended well.
	UnderWay bool
	Ended    time.Time
}

// Records holds what a check remembers of each source. A record is a JSON object whose field "source"
// is that Object. The engine reads nothing else of it.
type Records map[Object]json.RawMessage

// LedgerError says why the ledger cannot be used.
type LedgerError struct {
	Err  error
	Cure string
}

func (e *LedgerError) Error() string { return "the ledger cannot be used: " + e.Err.Error() }

func (e *LedgerError) Unwrap() error { return e.Err }
