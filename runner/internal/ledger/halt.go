package ledger

import (
	"github.com/driftmend/driftmend/checks"
)

// A Halt is a failed attempt that holds back other restarts.
type Halt struct {
	Workload checks.Object
	Attempt
}

// Halt returns the latest attempt, if that holds back every restart for its sources.
func (h History) Halt() (halt Halt, found bool) {
	return Halt{h.Workload, h.Last()}, h.Last().State == Halting
}

// Ended returns the attempts that are over. It leaves out a halt that is in force, and
// one that has been replaced by a write which may never land.
func (h History) Ended() []Attempt {
	if h.Last().State == Intended {
		h = h.WithoutLast()
	}
	if h.Last().State == Halting {
		h = h.WithoutLast()
	}
	return h.Attempts
}

// Summary is what a report says of a ledger.
type Summary struct {
	// New is set if nothing has ever been stored.
	New   bool
	Halts []Halt
}

// Summary describes the ledger as it is now.
func (l *Ledger) Summary() Summary {
	summary := Summary{New: len(l.shards) == 0}
	for _, history := range l.Histories {
		if halt, found := history.Halt(); found {
			summary.Halts = append(summary.Halts, halt)
		}
	}
	return summary
}
