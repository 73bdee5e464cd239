package gate

import (
	"cmp"
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// Request is what the checks want of one workload. The engine makes one of each checks.Restart, and
// puts it in the place of that action.
type Request struct {
	checks.Restart
	// AsRead is the workload as the check read it.
	AsRead *apps.Workload
	// Causes are the Inputs, each with the check that counts its versions.
	Causes []ledger.Cause
	// Summary is the message of the finding that asks.
	Summary string
	// Recheck names the checks that asked without labels. They must find the new pods healthy.
	Recheck []string
	// Stale is set if the workload has not been observed since an earlier plan had it wait.
	Stale bool
}

// NewRequest returns the request of one finding.
func NewRequest(finding checks.Finding, restart checks.Restart, workload *apps.Workload) Request {
	if len(restart.Inputs) == 0 {
		// Canaries, halts and the ledger go by causes, so the workload itself has to stand for one.
		restart.Inputs = []checks.Input{{Source: workload.Object, Version: string(workload.UID)}}
	}
	request := Request{Restart: restart, AsRead: workload, Summary: finding.Message}
	for _, input := range restart.Inputs {
		request.addCause(ledger.Cause{Check: finding.Check, Input: input})
	}
	if len(restart.Labels) == 0 {
		request.Recheck = []string{finding.Check}
	}
	return request
}

func (r *Request) addCause(cause ledger.Cause) {
	if !slices.ContainsFunc(r.Causes, func(c ledger.Cause) bool { return KeyOf(c) == KeyOf(cause) }) {
		r.Causes = append(slices.Clip(r.Causes), cause)
	}
}

// Merge returns one request for both. A rollout replaces every pod, and so makes
// any eviction needless; of several evictions, the first goes now.
func (r Request) Merge(other Request) Request {
	// Each check has its own containers and pods in mind, so all of them count.
	r.Readers, r.YoungestStale, r.Spared = nil, nil, nil
	r.Inputs = slices.Concat(r.Inputs, other.Inputs)
	r.After = slices.Concat(r.After, other.After)
	r.Mounted = slices.Concat(r.Mounted, other.Mounted)
	r.Flapping = cmp.Or(r.Flapping, other.Flapping)
	r.StaleSince = cmp.Or(r.StaleSince, other.StaleSince)
	r.Recheck = slices.Compact(slices.Concat(r.Recheck, other.Recheck))
	if other.Evict == nil {
		r.Evict = nil
	}
	if len(other.Labels) > 0 {
		r.AsRead, r.Labels, r.Summary, r.Contents = other.AsRead, other.Labels, other.Summary, other.Contents
	}
	for _, cause := range other.Causes {
		r.addCause(cause)
	}
	return r
}
