package repair

import (
	"cmp"
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
)

// Workload returns the workload whose restart bears on the finding, or else its object.
func (p *Progress) Workload() checks.Object {
	if request, found := requestOf(p.Finding); found {
		return request.Workload
	}
	if p.tries != nil && p.tries.restarted.Name != "" {
		return p.tries.restarted
	}
	return p.Finding.Object
}

// requestOf returns the first restart among a finding's repairs, whether or not it is due.
func requestOf(finding checks.Finding) (gate.Request, bool) {
	for _, repair := range finding.Repairs {
		if request, is := repair.Action.(gate.Request); is {
			return request, true
		}
	}
	return gate.Request{}, false
}

// Request returns the restart that the finding has come to, if it has.
func (p *Progress) Request() (request gate.Request, due bool) {
	repair, phase := p.Next()
	request, is := repair.Action.(gate.Request)
	return request, is && phase == Due
}

// Restarted reports whether a restart of Workload has begun for the finding, and whether that has ended well.
func (p *Progress) Restarted() (begun, done bool) {
	begun = p.tries != nil && p.tries.restarted == p.Workload()
	return begun, begun && p.tries.restartDone
}

// RestartDone notes that the restart of Workload has ended well.
func (p *Progress) RestartDone() {
	if begun, _ := p.Restarted(); begun {
		p.tries.restartDone = true
	}
}

// AddTo tells the gate what the finding says about restarting Workload, but for its Request.
func (p *Progress) AddTo(merged *gate.RestartFindings) {
	finding := p.Finding
	aboutWorkload := finding.Object == p.Workload()
	if aboutWorkload {
		merged.Unstartable = cmp.Or(merged.Unstartable, finding.Unstartable)
		merged.UnwellWith = append(merged.UnwellWith, finding.UnwellWith...)
		merged.Redirected = append(merged.Redirected, finding.Redirected...)
		merged.Rescue = cmp.Or(merged.Rescue, finding.Rescue)
		if p.heldByRefusal() {
			merged.Unstartable = cmp.Or(merged.Unstartable, ReasonConfigRefused)
		}
		for _, source := range finding.Behind {
			merged.Behind = append(merged.Behind, gate.SourceKey{Check: finding.Check, Source: source})
		}
		if finding.Status == checks.Unknown {
			merged.Behind = append(merged.Behind, gate.SourceKey{Check: finding.Check})
		}
	}
	if finding.Status.Healthy() && len(finding.Repairs) == 0 {
		return
	}
	repair, phase := p.Next()
	restarts := StageOf(repair) == Restarts
	unhealthy := gate.UnhealthyFinding{Check: finding.Check, Restart: restarts && phase == Due}
	if aboutWorkload {
		unhealthy.Pod = finding.Part
		merged.Reloading = merged.Reloading || IsReload(repair) && !insists(finding)
	}
	merged.Unhealthy = append(merged.Unhealthy, unhealthy)
	merged.RetryPending = merged.RetryPending || restarts && phase == Retrying
}

// heldByRefusal reports whether no pod may be replaced, for whichever check, since one has refused its config.
func (p *Progress) heldByRefusal() bool {
	return p.tries.refused(p.Finding.Repairs) && !insists(p.Finding)
}

func insists(finding checks.Finding) bool {
	return slices.ContainsFunc(finding.Repairs, func(repair checks.Repair) bool { return repair.AfterRefusal })
}

// IsReload reports whether a repair goes to a server in a pod, which may answer with a Refusal.
func IsReload(repair checks.Repair) bool {
	switch repair.Action.(type) {
	case checks.Exec, checks.Call:
		return true
	}
	return false
}
