package repair

import (
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
)

// Changed has every finding that is about an object, or rests on it, observed again.
// A Namespace stands for all that is in it.
func (t *Tracker) Changed(object checks.Object) { t.changes[object], t.changesPending = t.serial, true }

// PodsChanged is Changed for a workload whose pods were replaced. They may stand
// behind any Service of their namespace.
func (t *Tracker) PodsChanged(workload checks.Object) {
	t.Changed(workload)
	t.ServicesChanged(workload.Namespace)
}

// ServicesChanged is Changed for every Service of a namespace.
func (t *Tracker) ServicesChanged(namespace string) {
	t.Changed(checks.Object{Kind: checks.Service, Namespace: namespace})
}

// changedSince reports whether something that a subject rests on has changed since it was observed.
func (t *Tracker) changedSince(s *subject) bool {
	changed := func(object checks.Object) bool {
		return t.changes[object] >= s.observed.Serial || t.changes[checks.NamespaceObject(object.Namespace)] >= s.observed.Serial ||
			object.Kind == checks.Service && t.changes[object.Sibling(checks.Service, "")] >= s.observed.Serial
	}
	for _, f := range s.findings {
		if changed(f.finding.Object) || changed(f.workload()) || slices.ContainsFunc(f.finding.DependsOn, changed) ||
			slices.ContainsFunc(f.finding.Inputs, func(input checks.Input) bool { return changed(input.Source) }) {
			return true
		}
	}
	return false
}

// markChanges compares subjects with changes once for many, since each takes a pass over all.
func (t *Tracker) markChanges(now time.Time) {
	if !t.changesPending {
		return
	}
	t.changesPending = false
	for _, s := range t.subjects {
		// One that is being written for will be observed anyway.
		if s.writes == 0 && s.look != abandoned && t.changedSince(s) {
			for _, f := range s.findings {
				f.affectedAt = now
			}
			// An observation under way is compared with the changes when it is posted.
			if s.look == current {
				s.look = outdated
			}
		}
	}
}

// Outdated returns the subjects that are to be observed now.
func (t *Tracker) Outdated(now time.Time) (keys []Subject) {
	t.markChanges(now)
	for key, s := range t.subjects {
		if s.look == outdated && s.writes == 0 {
			keys = append(keys, key)
		}
	}
	return keys
}

// Observing notes that an observation will look at subjects.
func (t *Tracker) Observing(o *Observation, keys []Subject) {
	for _, key := range keys {
		if s := t.subjects[key]; s != nil {
			s.look, s.requested = observing, o.Serial
		}
	}
}

// LookAgain marks as outdated the findings that bear on the restart of any of
// workloads, or that name one as what they depend on.
func (t *Tracker) LookAgain(workloads map[checks.Object]bool) {
	if len(workloads) == 0 {
		return
	}
	for _, s := range t.subjects {
		for _, f := range s.findings {
			if s.look == current && (workloads[f.workload()] || slices.ContainsFunc(f.finding.DependsOn, func(o checks.Object) bool { return workloads[o] })) {
				s.look = outdated
			}
		}
	}
}

// Outdate has all findings of a check observed again.
func (t *Tracker) Outdate(check string) {
	for key, s := range t.subjects {
		if key.Check == check && s.look == current {
			s.look = outdated
		}
	}
}

// fresh is how long a verdict may be reported without another look.
const fresh = time.Second

// OutdateUnhealthy has the findings observed again that are not healthy, and that are older than a
// write or no longer fresh. It reports whether there are any for which there is still time.
func (t *Tracker) OutdateUnhealthy(wrote, now time.Time) (found bool) {
	for _, s := range t.subjects {
		old, took := s.observed.Began.Before(wrote) || now.Sub(s.posted) > fresh, s.posted.Sub(s.observed.Began)
		if s.look == current && old && now.Add(2*took).Before(t.limits.Deadline) && slices.ContainsFunc(s.findings, func(f *trackedFinding) bool {
			return t.attendsTo(f) && (!f.finding.Status.Healthy() || f.finding.Outage)
		}) {
			s.look, found = outdated, true
		}
	}
	return found
}

// Poll marks as outdated the findings that time alone could change.
func (t *Tracker) Poll() {
	for _, s := range t.subjects {
		if s.look == current && t.waitOf(s) != gate.NoWait {
			s.look = outdated
		}
	}
}

// Wait returns the strongest reason that any finding gives to go on looking.
func (t *Tracker) Wait() (wait gate.Wait) {
	for _, s := range t.subjects {
		if s.look == current {
			wait = max(wait, t.waitOf(s))
		}
	}
	return wait
}

func (t *Tracker) waitOf(s *subject) (wait gate.Wait) {
	for _, f := range s.findings {
		if t.attendsTo(f) {
			wait = max(wait, f.wait(t.limits, s.observed.Began))
		}
	}
	return wait
}

// unseenPatience is how long an object that was seen or repaired may stay out of sight.
const unseenPatience = 30 * time.Second

// wait says whether a finding could change by being observed again.
func (f *trackedFinding) wait(limits Limits, observed time.Time) gate.Wait {
	_, phase := f.nextRepair(limits, observed)
	switch {
	case phase == retrying:
		return gate.Briefly
	case phase == verifying, f.finding.Await > 0 && (observed.Sub(f.since) < f.finding.Await || observed.Sub(f.affectedAt) < f.finding.Await):
		return gate.ForRollout
	case f.repairState != nil && !f.confirmed && f.finding.Status.Healthy():
		return gate.ForRollout
	case f.finding.Status == checks.Unknown && (f.wasSeen || f.repairState != nil) &&
		f.finding.Reason != checks.ReasonForbidden && len(f.finding.Repairs) == 0 && observed.Sub(f.since) < unseenPatience:
		return gate.ForRollout
	}
	return gate.NoWait
}
