// Package repair keeps a run's findings and the progress of their repairs. It
// says what to repair and what to look at next, and what each finding's final
// status is. It does no I/O, and is told the time.
package repair

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
)

// Tracker holds the latest findings about every object. It is for one goroutine.
type Tracker struct {
	limits   Limits
	subjects map[Subject]*subject
	// checks names those that have subjects.
	checks sets.Set[string]
	// serial counts observations. It orders them against writes, as times could tie.
	serial int
	// changes holds, for what was written or may have changed, the serial of the
	// last observation that began before that.
	changes map[checks.Object]int
	// changesPending is set if changes has entries that subjects have not been compared with.
	changesPending bool
	versions       map[gate.SourceKey]*versions
	// writing holds the harmless repairs in flight, and touched when each object was last touched.
	writing map[orderKey]Stage
	touched map[checks.Object]time.Time
	// blockedByPDB holds the workloads whose eviction a PodDisruptionBudget refused.
	blockedByPDB sets.Set[checks.Object]
	// only is zero unless the run is about one workload or source.
	only gate.Target
	// resident is nil unless the run never ends.
	*resident
}

// Limits is how much time a run has.
type Limits struct {
	Timeout  time.Duration
	Deadline time.Time
}

// Patience is how long a step gets to take effect. It shrinks with the timeout,
// so that a short run still gets to its later steps.
func (l Limits) Patience() time.Duration { return min(10*time.Second, l.Timeout/6) }

// Subject is one object as one check sees it. It is the unit that is observed.
type Subject struct {
	Check  string
	Object checks.Object
}

// Observation is one look at the cluster, by one check or several.
type Observation struct {
	Serial int
	Began  time.Time
	// Workloads is what the checks read of workloads, so that the gate sees the same.
	Workloads *checks.Workloads
	// emptied is a copy of the observation that holds no workloads or pods. The subjects that have dropped
	// their view share it, and it is nil until the first does.
	emptied *Observation
}

type subject struct {
	findings findingsByPart
	// observed made the findings, which arrived at posted.
	observed *Observation
	posted   time.Time
	// writes counts our writes about it that are in flight. written is the serial
	// of the last observation that began before one of them ended.
	writes, written int
	look            lookState
	// requested is the serial of the latest observation that was asked to look at it.
	requested int
	retry     retry
}

// lookState says whether a subject's findings can be acted on.
type lookState int

const (
	current lookState = iota
	// outdated findings may have been overtaken by a change, and are to be observed again.
	outdated
	// observing findings are being observed again.
	observing
	// abandoned findings are outdated, and this run will not look again.
	abandoned
)

// trackedFinding is one finding through a run.
type trackedFinding struct {
	part    part
	finding checks.Finding
	// since is when the finding took its present reason, and affectedAt when a write
	// or a rollout of ours last gave it cause to change.
	since, affectedAt time.Time
	// gone is set if the latest observation had nothing to say of it.
	gone bool
	// wasSeen is set once an observation has given it a verdict other than Unknown.
	wasSeen bool
	// eventAt is when the event arrived that showed a fault, until a write has answered it.
	eventAt time.Time
	// repairState is nil until a repair is tried.
	*repairState
	dryRun *dryRun
}

// versions is those of one source that a run has seen, and the observation that saw the last.
type versions struct {
	seen   []string
	serial int
	// changed is when the last was first seen.
	changed time.Time
}

// NewTracker returns one with no findings.
func NewTracker(limits Limits) *Tracker {
	return &Tracker{
		limits: limits, subjects: map[Subject]*subject{}, checks: sets.New[string](), changes: map[checks.Object]int{}, versions: map[gate.SourceKey]*versions{},
		writing: map[orderKey]Stage{}, touched: map[checks.Object]time.Time{}, blockedByPDB: sets.New[checks.Object](),
	}
}

// Len returns the number of subjects.
func (t *Tracker) Len() int { return len(t.subjects) }

// Knows reports whether a subject has findings.
func (t *Tracker) Knows(key Subject) bool { return t.subjects[key] != nil }

// IsCurrent reports whether a subject has findings, and is neither outdated nor being observed.
func (t *Tracker) IsCurrent(key Subject) bool { return t.Knows(key) && t.subjects[key].look == current }

// Serial returns that of the latest observation.
func (t *Tracker) Serial() int { return t.serial }

// NewObservation begins one.
func (t *Tracker) NewObservation(now time.Time, workloads *checks.Workloads) *Observation {
	t.serial++
	return &Observation{Serial: t.serial, Began: now, Workloads: workloads}
}

// Post takes findings of one check, which must be all that it has about their objects.
func (t *Tracker) Post(o *Observation, findings []checks.Finding, now time.Time) {
	byObject := map[Subject][]checks.Finding{}
	for _, finding := range findings {
		key := Subject{finding.Check, finding.Object}
		byObject[key] = append(byObject[key], finding)
	}
	for key, findings := range byObject {
		if t.subjects[key] == nil {
			t.subjects[key] = &subject{observed: &Observation{}}
			t.checks.Insert(key.Check)
		}
		if s := t.subjects[key]; s.accepts(o) {
			t.replace(key, o, findings, unseenBecause(findings), now)
		}
	}
}

// accepts is false for an observation that is older than the subject's findings,
// or than a write of ours about it: it would show a repair as undone.
func (s *subject) accepts(o *Observation) bool {
	return s.writes == 0 && o.Serial > max(s.observed.Serial, s.written)
}

// Finish ends a check's part in an observation of focus, or of everything if that
// is nil. What it has not posted is gone, unless one of failures, the findings
// about whole kinds, says that it could not be seen.
func (t *Tracker) Finish(o *Observation, check string, focus map[checks.Object]bool, failures []checks.Finding, now time.Time) {
	for key, s := range t.subjects {
		if key.Check != check || focus != nil && !focus[key.Object] || !s.accepts(o) {
			continue
		}
		var cause *checks.Finding
		if i := slices.IndexFunc(failures, func(f checks.Finding) bool {
			// Where Namespaces could not be read, nothing was searched.
			return f.Object.Kind == checks.Namespace || f.Object.Kind == key.Object.Kind && (f.Object.Namespace == "" || f.Object.Namespace == key.Object.Namespace)
		}); i >= 0 {
			cause = &failures[i]
		}
		if cause != nil && focus != nil {
			// The report has no finding about the kind, so each object must say it.
			var unseen []checks.Finding
			for _, f := range s.findings {
				unseen = append(unseen, asUnseen(f.finding, *cause))
			}
			t.replace(key, o, unseen, nil, now)
		} else {
			t.replace(key, o, nil, cause, now)
		}
	}
}

// unseenBecause returns the finding that says an object's parts could not be judged.
func unseenBecause(findings []checks.Finding) *checks.Finding {
	for i, f := range findings {
		if f.Part == "" && (f.Status == checks.Unknown || f.Status == checks.Failed) {
			return &findings[i]
		}
	}
	return nil
}

func asUnseen(finding, cause checks.Finding) checks.Finding {
	return finding.With(checks.Unknown, cause.Reason, cause.Message).WithHint(cause.Hint)
}

// replace keeps a finding that has vanished only if a repair was tried for it, which the report must tell.
func (t *Tracker) replace(key Subject, o *Observation, findings []checks.Finding, unseen *checks.Finding, now time.Time) {
	s, earlier := t.subjects[key], t.subjects[key].findings
	before := s.observed.Began
	s.findings, s.observed, s.posted = make(findingsByPart, 0, len(findings)), o, now
	for _, finding := range findings {
		p := part{finding.Part, finding.Entry}
		f := cmp.Or(earlier.get(p), &trackedFinding{part: p})
		s.findings.put(f)
		if t.resident != nil {
			finding = t.receive(s, f, finding, before, now)
		}
		f.update(withCauses(finding), o.Began)
		t.noteVersions(o, finding)
	}
	for _, f := range earlier {
		switch {
		case s.findings.get(f.part) != nil || f.repairState == nil:
			continue
		case unseen != nil:
			f.update(asUnseen(f.finding, *unseen), o.Began)
		case len(f.applied) > 0:
			f.update(f.finding.With(checks.Skipped, checks.ReasonNotFound, "it went away while it was being repaired"), o.Began)
			f.gone = true
		default:
			continue
		}
		s.findings.put(f)
	}
	switch {
	case len(s.findings) == 0:
		delete(t.subjects, key)
	case o.Serial < s.requested && s.look == observing:
	case t.changedSince(s):
		s.look = outdated
	default:
		s.look = current
	}
}

func (f *trackedFinding) update(finding checks.Finding, observed time.Time) {
	if finding.Reason != f.finding.Reason {
		f.since = observed
	}
	f.finding, f.gone, f.wasSeen = finding, false, f.wasSeen || finding.Status != checks.Unknown
	if f.repairState != nil {
		f.observedAfterWrite(finding, observed)
	}
}

// withCauses blames the workload itself for a restart that names no cause. The
// gate's canaries and halts, and the ledger, go by causes.
func withCauses(finding checks.Finding) checks.Finding {
	for i, repair := range finding.Repairs {
		if restart, is := repair.Action.(checks.Restart); is && len(restart.Causes) == 0 {
			restart.Causes = []checks.Input{{Source: restart.Workload.Object, Version: string(restart.Workload.UID)}}
			finding.Repairs = slices.Clone(finding.Repairs)
			finding.Repairs[i].Action = restart
		}
	}
	return finding
}

func (t *Tracker) noteVersions(o *Observation, finding checks.Finding) {
	for _, input := range finding.Inputs {
		key := gate.SourceKey{Check: finding.Check, Source: input.Source}
		v := cmp.Or(t.versions[key], &versions{})
		if o.Serial >= v.serial && (len(v.seen) == 0 || v.seen[len(v.seen)-1] != input.Version) {
			// Whatever was judged earlier was judged against an old version. One that comes
			// back does not count, or two findings that disagree would outdate each other for ever.
			if len(v.seen) > 0 && !slices.Contains(v.seen, input.Version) {
				t.changes[input.Source], t.changesPending = max(t.changes[input.Source], o.Serial-1), true
			}
			v.seen, v.changed = append(v.seen, input.Version), o.Began
		}
		v.serial, t.versions[key] = max(v.serial, o.Serial), v
	}
}

// Versions returns the versions of each source that this run has seen, in order.
func (t *Tracker) Versions() map[gate.SourceKey][]string {
	all := make(map[gate.SourceKey][]string, len(t.versions))
	for key, v := range t.versions {
		all[key] = v.seen
	}
	return all
}
