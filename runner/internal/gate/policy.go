package gate

import (
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/conf"
	"github.com/driftmend/driftmend/runner/internal/ledger"
	"github.com/driftmend/driftmend/runner/internal/method"
)

// Policy limits restarts.
type Policy struct {
	// MaxConcurrent is the number of workloads that may be rolling at once, across runs. 0 is no limit.
	MaxConcurrent int `json:"maxConcurrent,omitempty"`
	// MaxPerRun is the number of restarts that one run may begin. 0 is no limit.
	MaxPerRun int `json:"maxPerRun,omitempty"`
	// MaxPerWorkloadPerHour caps the rollouts and evictions of one workload, to at most 3 for a source that
	// flaps. 0 is no limit.
	MaxPerWorkloadPerHour int `json:"maxPerWorkloadPerHour,omitempty"`
	// Canary has the workload that would lose least take a changed source first, and the others follow in growing waves.
	Canary bool `json:"canary,omitempty"`
	// Soak is how long the canary must stay Ready, with no restart, before others follow.
	Soak time.Duration `json:"soak,omitempty"`
	// Settle is how long a source must be quiet before anything rolls.
	Settle time.Duration `json:"settle,omitempty"`
	// Deadline is how long a rollout may go without progress.
	Deadline time.Duration `json:"deadline,omitempty"`
	// Probation is how long after a rollout a crash loop halts its sources, and how long a failed workload
	// must stay Ready to lift its halt.
	Probation time.Duration `json:"probation,omitempty"`
	// Fallback has new pods get a copy of the last good content while a source is halted, if the source or its
	// Namespace is annotated driftmend.io/fallback. It needs the chart's admission policy, and widens the roles.
	Fallback bool `json:"fallback,omitempty"`
	// Breaker stops all restarts when rollouts go wrong in many namespaces at once.
	Breaker Breaker `json:"breaker,omitempty"`
	// SharedSources are copies of one another in every namespace, such as secret/db. They have one canary and one halt.
	SharedSources []conf.SourceRef `json:"sharedSources,omitempty"`
	// Windows are the times at which restarts may begin. With none, any time will do.
	Windows []Window `json:"windows,omitempty"`
}

// DefaultPolicy returns the limits that hold unless the config sets others.
func DefaultPolicy() Policy {
	return Policy{
		MaxConcurrent: 5, MaxPerRun: 50, MaxPerWorkloadPerHour: 12,
		Canary: true, Soak: time.Minute, Settle: 10 * time.Second, Deadline: 10 * time.Minute,
		Probation: 10 * time.Minute, Breaker: Breaker{Namespaces: 5, Within: 30 * time.Minute},
	}
}

// Validate implements conf.Validator.
func (p Policy) Validate() []conf.Problem {
	if p.Deadline <= 0 {
		return []conf.Problem{{Key: "deadline", Message: "must be longer than 0s"}}
	}
	return nil
}

// Breaker says how many namespaces' trouble points to a fault of the cluster.
type Breaker struct {
	// Namespaces is how many must get a failed or blocked rollout. 0 turns the breaker off.
	Namespaces int `json:"namespaces,omitempty"`
	// Within is the time in which they must all get it.
	Within time.Duration `json:"within,omitempty"`
}

// Validate implements conf.Validator.
func (b Breaker) Validate() []conf.Problem {
	if b.Namespaces > 0 && b.Within <= 0 {
		return []conf.Problem{{Key: "within", Message: "must be longer than 0s; namespaces: 0 turns the breaker off"}}
	}
	return nil
}

// Reach returns what a source's canary and halt apply to: the source itself or,
// with no namespace, all of its copies.
func (p Policy) Reach(source checks.Object) checks.Object {
	if slices.Contains(p.SharedSources, conf.SourceRef{Kind: source.Kind, Name: source.Name}) {
		source.Namespace = ""
	}
	return source
}

// OnProbation reports whether a crash loop would still be held against an attempt that is done.
func (p Policy) OnProbation(attempt ledger.Attempt, now time.Time) bool {
	return attempt.State == ledger.Done && p.Probation > 0 && now.Sub(attempt.Ended) < p.Probation &&
		method.Of(checks.Object{}, attempt).Extent() != method.OnePod
}
