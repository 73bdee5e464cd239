package gate

import (
	"cmp"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// A restart by age changes no template, so nothing marks its new pods but their creation.
// Argo's controller carries one out when it is given restartAt. One by eviction is
// carried out here, a pod at a time, and so goes on only while some run looks at it.

// byAgeAt returns what a restart that begins now must record, or nil if it is by label or of one pod.
func (r Request) byAgeAt(rollout checks.Rollout, now time.Time) *ledger.ByAge {
	if r.Evict != nil || r.Workload.RestartBy == checks.ByLabel {
		return nil
	}
	// An eviction goes by the API server's dates alone. By our clock, a successor could seem as old as the pod it replaced.
	cutoff := r.youngest(rollout).Add(time.Second)
	if r.Workload.RestartBy == checks.ByRestartAt {
		// Its controller ignores a time that it has dealt with before.
		cutoff = latest(cutoff, stamp(now), earliest(r.Workload.RestartedAt, stamp(now)).Add(time.Second))
	}
	return &ledger.ByAge{Method: r.Workload.RestartBy, Cutoff: cutoff.UTC(), Template: r.Workload.Template.Hash()}
}

// youngest returns when the last of the pods to replace was created.
func (r Request) youngest(rollout checks.Rollout) (created time.Time) {
	pods := r.StalePods
	if pods == nil {
		pods = rollout.Live()
	}
	for _, pod := range pods {
		created = latest(created, pod.Created)
	}
	return created
}

// afterThisSecond waits until new pods can be told from old ones, and from the change, in whole seconds.
func (p *planner) afterThisSecond(request Request) Decision {
	if request.Evict != nil || request.Workload.RestartBy == checks.ByLabel {
		return Decision{}
	}
	last := request.youngest(p.Workloads[request.Workload.Object].Rollout)
	for _, cause := range request.Causes {
		last = latest(last, cause.Changed)
	}
	if !stamp(last).Equal(stamp(p.Now)) {
		return Decision{}
	}
	decision := pending(ReasonSettling, "it is restarted in a second")
	decision.Wait, decision.Due = Briefly, stamp(p.Now).Add(time.Second)
	return decision
}

// PodsOf sorts a workload's pods into those that an attempt has made, and those that it has yet to replace.
func PodsOf(attempt ledger.Attempt, rollout checks.Rollout) checks.Rollout {
	switch {
	case attempt.ByAge != nil:
		return rollout.ByAge(attempt.ByAge.Cutoff)
	case attempt.Eviction != nil:
		// An eviction owes nothing to pods of older templates that are staying.
		rollout.Current, rollout.Leaving = rollout.Live(), slices.Concat(rollout.Leaving, slices.DeleteFunc(slices.Clone(rollout.Old), isLive))
		rollout.Held, rollout.Old = nil, nil
	}
	return rollout
}

func evictsAll(attempt ledger.Attempt) bool {
	return attempt.ByAge != nil && attempt.ByAge.Method == checks.ByEviction
}

// shows reports whether the workload bears an attempt's write.
func (s WorkloadState) shows(attempt ledger.Attempt) bool {
	switch {
	case attempt.Eviction != nil:
		return !slices.ContainsFunc(s.Live(), func(pod *checks.Replica) bool { return pod.UID == attempt.Eviction.UID })
	case attempt.ByAge == nil:
		return checks.HasLabels(s.Workload.Template.Labels, attempt.Labels)
	case evictsAll(attempt), s.Workload.RestartAt.Equal(attempt.ByAge.Cutoff):
		return true
	}
	// Someone else's restart, or a deployer that removes the field afterwards, does no harm.
	return !s.Workload.RestartedAt.Before(attempt.ByAge.Cutoff) || !slices.ContainsFunc(PodsOf(attempt, s.Rollout).Old, isLive)
}

// overtaken reports whether someone else's change has come after an attempt, so that
// what happens to the pods from here on says nothing about ours.
func (s WorkloadState) overtaken(attempt ledger.Attempt) bool {
	if attempt.ByAge == nil {
		return s.CarriedBefore(attempt.Labels)
	}
	return s.Workload.Template.Hash() != attempt.ByAge.Template
}

// calledOff reports whether a restart by age will replace no more pods, although old ones are left.
func (s WorkloadState) calledOff(attempt ledger.Attempt) bool {
	if attempt.ByAge == nil || !slices.ContainsFunc(PodsOf(attempt, s.Rollout).Old, isLive) {
		return false
	}
	if evictsAll(attempt) {
		return s.Workload.RestartBy != checks.ByEviction || checks.Ignored(s.Workload.Annotations)
	}
	// Argo's controller also sets restartedAt when it drops a restart.
	return !s.Workload.RestartedAt.Before(attempt.ByAge.Cutoff)
}

// nextToEvict returns the pod that a restart by eviction may take now: none until the
// last one is gone and its successor is available. Unready pods go first.
func (r *review) nextToEvict() *checks.Replica {
	pods := r.awaited()
	old, successors := pods.Old, pods
	successors.Old = nil
	if !evictsAll(r.attempt) || len(old) == 0 || len(where(old, isLive)) < len(old) ||
		len(pods.Live()) < pods.Workload.Desired || successors.Remaining(len(pods.Current), 0, r.Now) != "" {
		return nil
	}
	return slices.MinFunc(old, func(a, b *checks.Replica) int {
		// By falling name, as a StatefulSet's own controller would go.
		return cmp.Or(trueFirst(!a.Ready, !b.Ready), cmp.Compare(len(b.Name), len(a.Name)), cmp.Compare(b.Name, a.Name))
	})
}

// stopEvictions ends each restart by eviction whose next pod would get a value that it
// should not, or whose team has paused it. The rest of its pods then ask for a restart anew, and meet the rules.
func (p *planner) stopEvictions() {
	for workload := range p.plan.Evict {
		last, state := p.history(workload).Last(), p.Workloads[workload]
		halted := slices.ContainsFunc(last.Causes, func(cause ledger.Cause) bool {
			h, found := p.haltOf(cause.Source)
			return found && !h.recovering
		})
		objects := p.teams.objection(state).Status != ""
		if objects || state.NamespaceErr != nil || !p.Only.Includes(workload, last.Causes) {
			delete(p.plan.Evict, workload)
		}
		if evictsAll(last) && (halted || objects || state.Unstartable != "" || state.Request != nil && !p.isAnswered(*state.Request)) {
			p.holdSlot(workload, -1)
			p.mark(workload, ledger.Closed)
			delete(p.plan.Evict, workload)
			delete(p.plan.Decisions, workload)
		}
	}
}
