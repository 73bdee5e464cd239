package restart

import (
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// Status is what a report needs from the coordinator.
type Status struct {
	// Ledger is nil until it has been read. It is new if it was then.
	Ledger *ledger.Summary
	// Err is why the ledger or the Lease last failed, unless they have worked since. Serious is set if that
	// has kept a repairing run from anything, or needs a person.
	Err     error
	Serious bool
	// Unstored holds the sources whose records the ledger lacks because of Err.
	Unstored sets.Set[gate.SourceKey]
	// NamespacesForbidden is set if the annotations of a Namespace were not heeded, since it may not be read.
	NamespacesForbidden error
	// LimitsUnheeded is set if those of an installation could not be had.
	LimitsUnheeded error
	// Decided is set once the gate has been heard.
	Decided bool
	// Awaiting is set while the run should go on for the sake of a restart, or of the ledger.
	Awaiting bool
}

// Status may be called from any goroutine.
func (c *Coordinator) Status() Status { return *c.status.Load() }

func (c *Coordinator) publish() {
	k := c.keeper
	status := Status{
		Err: k.err, Serious: k.isMissed() || isUnusable(k.err),
		NamespacesForbidden: c.gatherer.namespacesForbidden, LimitsUnheeded: c.gatherer.installed.unheeded,
		Decided: c.poller.decisions != nil, Awaiting: k.willRetry() || !k.mustRead && !c.poller.pollAt.IsZero(),
	}
	if k.err != nil {
		_, status.Unstored = k.records.changes()
	}
	if k.wasRead {
		status.Ledger = new(k.ledger.Summary())
		status.Ledger.New = k.wasNew
	}
	c.status.Store(&status)
}
