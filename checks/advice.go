package checks

import (
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// Advice is what a finding tells the engine, and no report shows. A simple check needs none.
type Advice struct {
	// Entry tells apart config entries that judge the same object and part.
	Entry string
	// Inputs are the sources that the verdict rests on. A halt on one of them ends when its version changes.
	Inputs []Input

	// Await is how long a repairing run should keep observing before it takes this verdict as final.
	Await time.Duration
	// RecheckAt, if set, is when the verdict may change with no event to show it. A run that stays observes it then.
	RecheckAt time.Time
	// Advisory marks a warning that is unrelated to a repair just made, so that the repair still counts as fixed.
	Advisory bool
	// Outage marks a warning about a backend that does not answer. The checked
	// object is not at fault, but a deploy that waits for it must not go ahead.
	Outage bool

	// Unstartable, if set, is why new pods of Object could not start, or would be worse than the old.
	// No check may then restart it.
	Unstartable Reason
	// Behind names the sources of which pods of Object have old values.
	Behind []Object
	// UnwellWith names the sources with whose last change a pod of Object has started, and is not well.
	UnwellWith []Object
	// Redirected names the sources in whose place new pods of Object get the last good copy, and OnCopy counts
	// the pods that have.
	Redirected []Object
	OnCopy     []PodsOnCopy
	// Rescue, if set, is a pod that is down on a halted value, and whose successor would get the copy.
	Rescue *Rescue
	// NoCrash is set if the check has read the pods of Object, and none is crash-looping. The engine then need
	// not read them while the workload is on probation.
	NoCrash bool

	// CallsFail is set if the API server cannot call this webhook or aggregated API, and says what becomes of requests.
	CallsFail FailureMode
	// Expiring is set if a certificate that is in use is near its end.
	Expiring bool
}

// PodsOnCopy counts the pods of a workload that run on the last good copy of a source.
type PodsOnCopy struct {
	Source Object
	Count  int
	// Since is when the oldest of them was created.
	Since time.Time
}

// Rescue is a pod to evict for as long as Source is halted.
type Rescue struct {
	Source Object
	Pod    types.UID
}

// FailureMode is what becomes of a request for which a backend cannot be called.
type FailureMode string

// The failure modes.
const (
	FailsClosed FailureMode = "closed" // it is refused
	FailsOpen   FailureMode = "open"   // it passes unchecked
)

// An Input is one version of a source's content.
type Input struct {
	Source Object `json:"source"`
	// Version changes when the content does, and reveals nothing of it.
	Version string `json:"version"`
	// Changed is when the content last changed, if that is known.
	Changed time.Time `json:"changed,omitzero"`
	// Writer is the field manager that made that change, if that is known.
	Writer string `json:"writer,omitempty"`
	// Seen is when driftmend first saw that change, by its own clock, if the check remembers it.
	Seen time.Time `json:"seen,omitzero"`
}
