package gate

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/method"
)

// waves is how far each change has spread. Its maps go by trialOf.
type waves struct {
	// done holds when each restart began that has ended well, and taking the workloads that are restarting or
	// are about to.
	done   map[version][]time.Time
	taking map[version]sets.Set[checks.Object]
	// wanting holds the workloads that ask for a restart, and bestComing the best canary given to waitFor.
	wanting    map[version]sets.Set[checks.Object]
	bestComing map[version]stake
}

func newWaves() waves {
	return waves{
		done: map[version][]time.Time{}, taking: map[version]sets.Set[checks.Object]{},
		wanting: map[version]sets.Set[checks.Object]{}, bestComing: map[version]stake{},
	}
}

// stake is what a workload's own settings say about its trying a change first.
type stake struct {
	volunteers checks.Answer
	loss       apps.Loss
}

func stakeOf(request Request) stake {
	// An annotation that cannot be read holds the restart back, by another rule.
	volunteers, _ := checks.AnswerOf(request.AsRead.Annotations, apps.CanaryAnnotation)
	return stake{volunteers, request.AsRead.Loss(request.Readers, request.Evict != nil)}
}

func (s stake) goesBefore(other stake) bool {
	return cmp.Or(cmp.Compare(other.volunteers, s.volunteers), cmp.Compare(s.loss, other.loss)) < 0
}

func (t *trials) addTo(all map[version]sets.Set[checks.Object], workload checks.Object, causes []ledger.Cause) {
	for _, cause := range causes {
		if trial := t.trialOf(cause); all[trial] == nil {
			all[trial] = sets.New(workload)
		} else {
			all[trial].Insert(workload)
		}
	}
}

func (t *trials) joinWave(workload checks.Object, causes []ledger.Cause) {
	t.addTo(t.taking, workload, causes)
}

// countDemand notes who waits for each change.
func (t *trials) countDemand() {
	for workload, state := range t.Workloads {
		if state.Request != nil {
			t.addTo(t.wanting, workload, state.Request.Causes)
		}
	}
	for _, request := range t.Outdated {
		t.addTo(t.wanting, request.Workload, request.Causes)
		if last := t.last(request.Workload); !last.State.Open() && last.State != ledger.Halting {
			t.waitFor(request)
		}
	}
}

// waitFor keeps worse canaries from overtaking a request that will be decided in a moment.
func (t *trials) waitFor(request Request) {
	for _, cause := range request.Causes {
		if best, found := t.bestComing[t.trialOf(cause)]; !found || stakeOf(request).goesBefore(best) {
			t.bestComing[t.trialOf(cause)] = stakeOf(request)
		}
	}
}

// isWaitedFor reports whether another restart is to follow a workload's last attempt with one of its causes.
// After the eviction of one pod, that may be the eviction of the next.
func (t *trials) isWaitedFor(workload checks.Object) bool {
	attempt := t.last(workload)
	onePod := method.Of(workload, attempt).Extent() == method.OnePod
	return slices.ContainsFunc(attempt.Causes, func(cause ledger.Cause) bool {
		wanting := t.wanting[t.trialOf(cause)]
		return countOthers(wanting, workload) > 0 || onePod && wanting.Has(workload)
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
func (t *trials) passedWith(cause ledger.Cause) int {
	trial := t.trialOf(cause)
	if since := t.passed[t.Reach(cause.Source)].attempt.At; !since.IsZero() {
		t.done[trial] = slices.DeleteFunc(t.done[trial], since.After)
	}
	return len(t.done[trial])
}

// inWave lets no more workloads take a change at once than have passed with it, and at least one: the canary.
// A request that it lets through takes its place in the wave.
func (t *trials) inWave(request Request) Decision {
	workload := request.Workload
	for _, cause := range request.Causes {
		trial, proven := t.trialOf(cause), t.isProven(request, cause)
		canary, trying := t.canaries[trial]
		better, isComing := t.bestComing[trial]
		switch {
		case !proven && trying && canary != workload:
			return pending(ReasonAwaitingCanary, "it waits for the canary, "+canary.String())
		case !t.Canary || t.retrying.Has(workload) || t.repeats(request):
		case proven && countOthers(t.taking[trial], workload) >= max(t.passedWith(cause), 1):
			return pending(ReasonAwaitingCanary,
				"it waits for a later wave: no more workloads take a change at once than have passed with it")
		case isComing && better.goesBefore(stakeOf(request)):
			return briefly(ReasonAwaitingCanary, "it waits for a workload that is to go first, and is being looked at")
		}
	}
	t.joinWave(workload, request.Causes)
	if t.isCanary(request) {
		t.appoint(workload, request.Causes)
	}
	return Decision{}
}
