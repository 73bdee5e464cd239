// Package revision rolls a workload when a Secret or ConfigMap value that it
// uses has changed, and a live pod started before the change.
package revision

import (
	"context"
	"time"

	"github.com/driftmend/driftmend/checks"
)

// Name is the check's name.
const Name = "revision"

// The reasons of this check's findings.
const (
	ReasonSourceChanged     checks.Reason = "SourceChanged"
	ReasonSuspectedStale    checks.Reason = "SuspectedStale"
	ReasonNoBaseline        checks.Reason = "NoBaseline"
	ReasonRolloutStuck      checks.Reason = "RolloutStuck"
	ReasonPartitioned       checks.Reason = "Partitioned"
	ReasonNoPods            checks.Reason = "NoPods"
	ReasonInvalidAnnotation checks.Reason = "InvalidAnnotation"
)

// New returns the check.
func New(options Options) checks.Check { return check{options} }

type check struct{ Options }

func (check) Name() string { return Name }

func (c check) Observe(ctx context.Context, env checks.Env) checks.Result {
	fleet := c.survey(ctx, env)
	result := checks.Result{Findings: fleet.findings}
	records, err := env.Memory.Sources(ctx)
	if err != nil {
		for _, member := range fleet.members {
			result.Findings = append(result.Findings, member.finding().Unobserved(err))
		}
		return result
	}

	// Pods are listed while sources are read. A pod that starts in between is
	// missed or fresh, and neither causes a roll.
	type read struct {
		rollout checks.Rollout
		err     error
	}
	rollouts := make(chan []read, 1)
	go func() {
		rollouts <- checks.InParallel(fleet.members, func(m member) read {
			rollout, err := env.Workloads.Rollout(ctx, m.workload)
			return read{rollout, err}
		})
	}()
	views := fleet.readSources(ctx, env.Cluster, records)
	for _, v := range views {
		if v.updated {
			result.Remember = append(result.Remember, v.record)
		}
	}
	for object := range records {
		if fleet.whole && env.Scope.Searches(object.Namespace) && fleet.referenced[object] == nil {
			result.Forget = append(result.Forget, object)
		}
	}

	j := judge{Options: c.Options, views: views, remembers: env.Memory.Keeps()}
	for i, r := range <-rollouts {
		if r.err != nil {
			result.Findings = append(result.Findings, fleet.members[i].finding().Unobserved(r.err))
			continue
		}
		result.Findings = append(result.Findings, j.verdict(fleet.members[i], r.rollout, time.Now()))
	}
	return result
}
