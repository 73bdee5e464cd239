package repair

import (
	"cmp"
	"math"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
	"github.com/driftmend/driftmend/runner/internal/gate"
)

const (
	// maxReverts is how often the same value is written before we take it that someone undoes it.
	maxReverts = 3
	// standsFor is how long a write must last for earlier reverts to be forgiven.
	standsFor = 10 * time.Minute
)

// revertBackoff gives the pauses between two writes after that.
var revertBackoff = wait.Backoff{Duration: 10 * time.Second, Factor: 2, Cap: 30 * time.Minute, Steps: math.MaxInt}

// reverts keeps a run from fighting another writer. It outlasts a repair, since a
// writer that undoes it every minute lets each write be verified.
type reverts struct {
	// value is what was last written, at that time.
	value string
	at    time.Time
	// count is the number of writes in a row that were undone, and undone is set once the last is among them.
	count  int
	undone bool
	// nextAt is when the value may be written again.
	nextAt  time.Time
	backoff wait.Backoff
}

// revertible returns what a repair writes, if another writer can undo that. No two
// certificates are the same, so an issued one goes by its names.
func revertible(repair checks.Repair) (value string, is bool) {
	switch action := repair.Action.(type) {
	case checks.Patch:
		return action.Value, true
	case checks.Issue:
		return strings.Join(action.DNSNames, ","), true
	}
	return "", false
}

// wrote returns the history after a write that has succeeded. r may be nil.
func (r *reverts) wrote(repair checks.Repair, now time.Time) *reverts {
	value, is := revertible(repair)
	if !is {
		return r
	}
	if r == nil || r.value != value {
		r = &reverts{value: value, backoff: revertBackoff}
	}
	r.at, r.undone = now, false
	return r
}

// undid reports whether a finding asks for the same write again, and must wait for it. r may be nil.
func (r *reverts) undid(finding checks.Finding, observed time.Time) bool {
	if r == nil || len(finding.Repairs) == 0 {
		return false
	}
	switch value, is := revertible(finding.Repairs[0]); {
	case !is || value != r.value:
		return false
	case !r.undone && observed.Sub(r.at) >= standsFor:
		*r = reverts{}
	case !r.undone:
		r.count, r.undone = r.count+1, true
		if r.count >= maxReverts {
			r.nextAt = r.at.Add(r.backoff.Step())
		}
	}
	return observed.Before(r.nextAt)
}

// verdict takes the repair off a finding that has to wait.
func (r *reverts) verdict(finding checks.Finding, willRetry bool) checks.Finding {
	finding = reverted(finding)
	if willRetry {
		finding.Message = prose.Clauses(finding.Message, "it is tried again at "+prose.Time(r.nextAt))
	}
	return finding
}

// reverted returns the verdict on a finding whose repair keeps being undone.
func reverted(finding checks.Finding) checks.Finding {
	what, hint := "another writer keeps removing the certificate that driftmend issues",
		"have its deployer neither render nor prune this Secret"
	if patch, isPatch := firstAction[checks.Patch](finding); isPatch {
		by := cmp.Or(patch.Owner.Manager, "a writer that removes the field")
		if by == checks.FieldManager {
			by = "something that leaves no trace in managedFields, such as an admission webhook"
		}
		what, hint = "the repair was reverted by "+by, patch.Owner.Cure
	}
	return finding.With(checks.Failed, gate.ReasonReverted, prose.Clauses(finding.Message, what)).WithHint(hint)
}
