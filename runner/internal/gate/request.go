package gate

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// Request is all that the checks want of one workload.
type Request struct {
	Workload *checks.Workload
	// Labels are the revision labels, if they cause the restart.
	Labels map[string]string
	// Evict is set if evicting this pod is all that is asked.
	Evict  *checks.Replica
	Causes []ledger.Cause
	// Summary is the message of the first finding.
	Summary string
	// Recheck names the checks that asked without labels.
	Recheck []string
	// StalePods is nil if every pod must be replaced.
	StalePods []*checks.Replica
	// StaleSince, Mounted, Readers, After, Contents and Flapping are as in checks.Restart.
	StaleSince time.Time
	Mounted    []checks.Object
	Readers    []string
	After      []checks.Object
	Contents   map[checks.Object][]byte
	Flapping   *checks.Flapping
	// Stale is set if the workload has not been observed since an earlier plan had it wait.
	Stale bool
}

// Merge adds a finding's restart. A rollout replaces every pod, and so makes
// any eviction needless; of several evictions, the first goes now.
func (r Request) Merge(finding checks.Finding, restart checks.Restart) Request {
	if r.Workload == nil {
		r.Workload, r.Evict, r.Summary, r.Readers = restart.Workload, restart.Evict, finding.Message, restart.Readers
		r.StalePods = restart.Stale
	} else {
		// Each check has its own containers and pods in mind, so all of them count.
		r.Readers, r.StalePods = nil, nil
	}
	r.After, r.Flapping = slices.Concat(r.After, restart.After), cmp.Or(r.Flapping, restart.Flapping)
	r.Mounted, r.StaleSince = slices.Concat(r.Mounted, restart.Mounted), cmp.Or(r.StaleSince, restart.StaleSince)
	if restart.Evict == nil {
		r.Evict = nil
	}
	if len(restart.Labels) > 0 {
		r.Workload, r.Labels, r.Summary, r.Contents = restart.Workload, restart.Labels, finding.Message, restart.Contents
	} else if !slices.Contains(r.Recheck, finding.Check) {
		r.Recheck = append(r.Recheck, finding.Check)
	}
	for _, input := range restart.Causes {
		cause := ledger.Cause{Check: finding.Check, Input: input}
		if !slices.ContainsFunc(r.Causes, func(c ledger.Cause) bool { return sourceKeyOf(c) == sourceKeyOf(cause) }) {
			r.Causes = append(r.Causes, cause)
		}
	}
	return r
}

// LabelsAt returns the labels for a rollout that begins now. An eviction has none.
func (r Request) LabelsAt(now time.Time) map[string]string {
	switch {
	case r.Evict != nil:
		return nil
	case len(r.Labels) > 0:
		return r.Labels
	}
	return map[string]string{checks.RestartLabel: now.UTC().Format("20060102T150405Z")}
}

// LabelChanges returns the template labels that a rollout with labels sets, and
// as nil those that it removes: the labels of sources that are no longer used.
func (r Request) LabelChanges(labels map[string]string) map[string]*string {
	changes := map[string]*string{}
	for key := range r.Workload.Template.Labels {
		if _, kept := labels[key]; !kept && len(r.Labels) > 0 && key != checks.RestartLabel && strings.HasPrefix(key, checks.LabelPrefix) {
			changes[key] = nil
		}
	}
	for key, value := range labels {
		if r.Workload.Template.Labels[key] != value {
			changes[key] = &value
		}
	}
	return changes
}

// Preview returns the first write of a restart that began now, for a dry run.
func (r Request) Preview(now time.Time) Start {
	start := Start{Request: r, Attempt: &ledger.Attempt{Labels: r.LabelsAt(now), ByAge: r.byAgeAt(checks.Rollout{}, now)}}
	if evictsAll(*start.Attempt) && len(r.StalePods) > 0 {
		start.Evict = r.StalePods[len(r.StalePods)-1]
	}
	return start
}
