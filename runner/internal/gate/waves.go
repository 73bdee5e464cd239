package gate

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/ledger"
)

// waves is how far each change has spread. Its maps go by trialOf.
type waves struct {
	// done holds when each restart began that has ended well, and taking the workloads that are restarting or are about to.
	done   map[version][]time.Time
	taking map[version]sets.Set[checks.Object]
	// wanting holds the workloads that ask for a restart, and bestOutdated the best canary among Input.Outdated.
	wanting      map[version]sets.Set[checks.Object]
	bestOutdated map[version]stake
}

func newWaves() waves {
	return waves{
		done: map[version][]time.Time{}, taking: map[version]sets.Set[checks.Object]{},
		wanting: map[version]sets.Set[checks.Object]{}, bestOutdated: map[version]stake{},
	}
}

// stake is what a workload's own settings say about its trying a change first.
type stake struct {
	volunteers checks.Answer
	loss       checks.Loss
}

func stakeOf(request Request) stake {
	// An annotation that cannot be read holds the restart back, by another rule.
	volunteers, _ := checks.AnswerOf(request.Workload.Annotations, checks.CanaryAnnotation)
	return stake{volunteers, request.Workload.Loss(request.Readers, request.Evict != nil)}
}

func (s stake) goesBefore(other stake) bool {
	return cmp.Or(cmp.Compare(other.volunteers, s.volunteers), cmp.Compare(s.loss, other.loss)) < 0
}

func (p *planner) addTo(all map[version]sets.Set[checks.Object], workload checks.Object, causes []ledger.Cause) {
	for _, cause := range causes {
		if trial := p.trialOf(cause); all[trial] == nil {
			all[trial] = sets.New(workload)
		} else {
			all[trial].Insert(workload)
		}
	}
}

func (p *planner) joinWave(workload checks.Object, causes []ledger.Cause) {
	p.addTo(p.taking, workload, causes)
}

// countDemand notes who waits for each change.
func (p *planner) countDemand() {
	for workload, state := range p.Workloads {
		if state.Request != nil {
			p.addTo(p.wanting, workload, state.Request.Causes)
		}
	}
	for _, request := range p.Outdated {
		p.addTo(p.wanting, request.Workload.Object, request.Causes)
		if last := p.history(request.Workload.Object).Last(); last.State.Open() || last.State == ledger.Halting {
			continue
		}
		for _, cause := range request.Causes {
			if best, found := p.bestOutdated[p.trialOf(cause)]; !found || stakeOf(request).goesBefore(best) {
				p.bestOutdated[p.trialOf(cause)] = stakeOf(request)
			}
		}
	}
}

// isWaitedFor reports whether another restart is to follow an attempt with one of its causes.
// After the eviction of one pod, that may be the eviction of the next.
func (p *planner) isWaitedFor(workload checks.Object, attempt ledger.Attempt) bool {
	return slices.ContainsFunc(attempt.Causes, func(cause ledger.Cause) bool {
		wanting := p.wanting[p.trialOf(cause)]
		return countOthers(wanting, workload) > 0 || attempt.Eviction != nil && wanting.Has(workload)
	})
}

func countOthers(workloads sets.Set[checks.Object], workload checks.Object) int {
	if workloads.Has(workload) {
		return workloads.Len() - 1
	}
	return workloads.Len()
}

// passedWith counts the restarts that have ended well with a cause. For a shared source, those
// are the ones since its latest canary.
func (p *planner) passedWith(cause ledger.Cause) int {
	trial := p.trialOf(cause)
	if since := p.passed[p.Reach(cause.Source)].attempt.At; !since.IsZero() {
		p.done[trial] = slices.DeleteFunc(p.done[trial], since.After)
	}
	return len(p.done[trial])
}

// inWave lets no more workloads take a change at once than have passed with it, and at least one: the canary.
// A request that it lets through takes its place in the wave.
func (p *planner) inWave(request Request) Decision {
	workload := request.Workload.Object
	for _, cause := range request.Causes {
		trial, proven := p.trialOf(cause), p.isProven(request, cause)
		canary, trying := p.canaries[trial]
		better, outdated := p.bestOutdated[trial]
		switch {
		case !proven && trying && canary != workload:
			return pending(ReasonAwaitingCanary, "it waits for the canary, "+canary.String())
		case !p.Canary || p.retrying.Has(workload) || p.repeats(request):
		case proven && countOthers(p.taking[trial], workload) >= max(p.passedWith(cause), 1):
			return pending(ReasonAwaitingCanary, "it waits for a later wave: no more workloads take a change at once than have passed with it")
		case outdated && better.goesBefore(stakeOf(request)):
			decision := pending(ReasonAwaitingCanary, "it waits for a workload that is to go first, and is being looked at")
			decision.Wait = Briefly
			return decision
		}
	}
	if p.joinWave(workload, request.Causes); p.isCanary(request) {
		p.appoint(workload, request.Causes)
	}
	return Decision{}
}
