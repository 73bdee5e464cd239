package findings

import (
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/repair"
)

// An Observation takes the findings of one check about some objects, or about everything.
type Observation struct {
	store *Store
	round *round
	check string
	focus map[checks.Object]bool
	// failures are its findings about whole kinds, which say that those could not be listed.
	failures []checks.Finding
}

// Observe begins an observation of focus, or a pass if that is nil. The caller must End it.
func (st *Store) Observe(check string, focus map[checks.Object]bool) *Observation {
	st.mu.Lock()
	defer st.mu.Unlock()
	return &Observation{store: st, round: st.rounds.join(), check: check, focus: focus}
}

// Env returns the cluster and the cache that the check is to read through.
func (o *Observation) Env() checks.Env { return o.round.env }

// Post takes findings, which must be all that the check has about their objects. If they are late,
// because the run has ended, they replace none.
func (o *Observation) Post(findings []checks.Finding, late bool) {
	st := o.store
	st.mu.Lock()
	defer st.mu.Unlock()
	byObject := map[checks.Object][]checks.Finding{}
	for _, finding := range findings {
		if finding.Object.Name == "" {
			o.failures = append(o.failures, finding)
		}
		// Only a pass can speak for a whole kind.
		if finding.Object.Name != "" || o.focus == nil {
			byObject[finding.Object] = append(byObject[finding.Object], finding)
		}
	}
	for object, findings := range byObject {
		key := subjectKey{o.check, object}
		s, known := st.subjects[key]
		if !known {
			s = &subject{subjectKey: key, key: keyOf(o.check, findings[0])}
			st.subjects[key] = s
		}
		if s.accepts(o.round) && (!known || !late) {
			o.replace(s, findings, partsUnseenBecause(findings))
		}
	}
	if o.focus != nil {
		o.withdrawUnmatched(findings)
	}
}

// partsUnseenBecause returns the finding that says an object's parts could not be judged.
func partsUnseenBecause(findings []checks.Finding) *checks.Finding {
	for i, finding := range findings {
		if finding.Part == "" && (finding.Status == checks.Unknown || finding.Status == checks.Failed) {
			return &findings[i]
		}
	}
	return nil
}

// withdrawUnmatched drops the finding that an entry of the config selects no pod, once it has one about a pod.
func (o *Observation) withdrawUnmatched(findings []checks.Finding) {
	s := o.store.subjects[subjectKey{o.check, checks.Object{Kind: checks.Pod}}]
	if s == nil {
		return
	}
	s.findings = slices.DeleteFunc(s.findings, func(p *repair.Progress) bool {
		return p.Finding.Status.Healthy() && slices.ContainsFunc(findings, func(f checks.Finding) bool {
			return f.Entry == p.Finding.Entry && (f.Part != "" || f.Object.Kind == checks.Pod && f.Object.Name != "")
		})
	})
	o.store.reindex(s)
}

// End drops the findings that the check has not made again, if it got to its end. It reports whether a list
// has failed for a cause that may pass.
func (o *Observation) End(complete bool) (listFailed bool) {
	st := o.store
	st.mu.Lock()
	defer st.mu.Unlock()
	defer st.leave(o.round)
	if !complete {
		return false
	}
	for _, s := range o.asked() {
		cause := o.failureFor(s.object)
		switch {
		case !s.accepts(o.round):
		case cause == nil || o.focus == nil:
			o.replace(s, nil, cause)
		default:
			// The report has no finding about the kind, so each object must say it.
			unseen := make([]checks.Finding, len(s.findings))
			for i, p := range s.findings {
				unseen[i] = repair.Unseen(p.Finding, *cause)
			}
			o.replace(s, unseen, nil)
		}
	}
	return slices.ContainsFunc(o.failures, func(f checks.Finding) bool {
		return f.Reason == checks.ReasonUnreachable || f.Reason == checks.ReasonTimeout
	})
}

// leave gives back, once a round is over, what it has taken for workloads that it has made no finding about.
func (st *Store) leave(r *round) {
	if st.rounds.leave(r); r.observations > 0 {
		return
	}
	for _, workload := range apps.In(r.env).Takers() {
		st.releaseIfGone(workload)
	}
}

func (st *Store) releaseIfGone(workload checks.Object) {
	if len(st.index[workload]) == 0 {
		st.rounds.shares.Release(workload)
	}
}

// asked returns the subjects that the observation was about.
func (o *Observation) asked() (subjects []*subject) {
	if o.focus == nil {
		for key, s := range o.store.subjects {
			if key.check == o.check {
				subjects = append(subjects, s)
			}
		}
	}
	for object := range o.focus {
		if s := o.store.subjects[subjectKey{o.check, object}]; s != nil && object.Name != "" {
			subjects = append(subjects, s)
		}
	}
	return subjects
}

// failureFor returns the finding that says why an object could not be found, or nil.
func (o *Observation) failureFor(object checks.Object) *checks.Finding {
	for i, failure := range o.failures {
		// Where Namespaces could not be read, nothing was searched.
		if failure.Object.Kind == checks.Namespace || failure.Object.Covers(object) {
			return &o.failures[i]
		}
	}
	return nil
}

func (o *Observation) replace(s *subject, findings []checks.Finding, unseen *checks.Finding) {
	st, r := o.store, o.round
	s.floor, s.began, s.posted, s.snapshot = r.generation, r.began, time.Now(), apps.In(r.env)
	s.sharesSnapshot, s.heard = true, false
	s.replace(&st.Limits, findings, unseen)
	if !st.reindex(s) {
		return
	}
	for _, finding := range findings {
		for _, input := range finding.Inputs {
			if st.versions.note(o.check, input, r) {
				// Whatever was judged earlier was judged against an old version.
				st.changed(input.Source, r.generation)
			}
		}
	}
	s.state = current
	if r.missedChangeOf(s) {
		s.overtake()
	} else if !s.hasRepairs() {
		s.event = time.Time{}
	}
	st.schedule(s)
	// The end of the observation may be far off, if a backend hangs.
	if o.focus == nil && !s.atRest() {
		st.Enqueue(Restarts, 0)
	}
}

// reindex files a subject anew, and reports whether it still has findings. If not, it is dropped.
func (st *Store) reindex(s *subject) (kept bool) {
	st.index.update(s)
	if len(s.findings) == 0 {
		delete(st.subjects, s.subjectKey)
		st.active.Delete(s)
		st.releaseIfGone(s.object)
	}
	return len(s.findings) > 0
}
