package checks

import (
	"context"
	"encoding/json"
)

// Memory is what earlier runs recorded about Secrets and ConfigMaps.
type Memory interface {
	// Records returns those of a namespace, or of all if that is empty. Call it before reading any source:
	// a record that is newer than the content it is compared with would look like a change. Its error is
	// a *LedgerError.
	Records(ctx context.Context, namespace string) (Records, error)
	// Keeps reports whether this run stores what it is asked to remember.
	Keeps() bool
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
