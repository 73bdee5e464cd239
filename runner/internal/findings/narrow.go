package findings

import (
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/repair"
)

// attends reports whether a finding is repaired, waited for and reported in a run about a target. The
// gate still learns of the others, since they may have halted its source, or have to go first.
func attends(target gate.Target, x index, p *repair.Progress) bool {
	return (target.Workload.Name == "" || bearsOn(p, target.Workload) || isSourceOf(target.Workload, x, p)) &&
		(target.Source.Name == "" || mayRestOn(p.Finding, target) || clearsTheWay(target, x, p))
}

func bearsOn(p *repair.Progress, workload checks.Object) bool {
	object := p.Finding.Object
	// A list that failed may be why the workload has no finding.
	listFailed := object.Name == "" && p.Finding.Status == checks.Unknown &&
		slices.Contains([]checks.Kind{workload.Kind, checks.AnyOwner, checks.Pod, checks.Namespace}, object.Kind)
	return p.Workload() == workload || object == checks.NamespaceObject(workload.Namespace) || listFailed
}

// isSourceOf reports whether a finding is about a source that a workload uses.
func isSourceOf(workload checks.Object, x index, p *repair.Progress) bool {
	return p.Finding.Object.Kind.IsSource() && slices.ContainsFunc(x[workload], func(s *subject) bool {
		return s.object == workload && slices.Contains(s.names, p.Finding.Object)
	})
}

// mayRestOn also holds where a fault has kept a check from seeing which sources a workload uses.
func mayRestOn(finding checks.Finding, target gate.Target) bool {
	unsure := finding.Status == checks.Unknown ||
		finding.Status == checks.Failed && len(finding.Inputs)+len(finding.DependsOn) == 0
	return RestsOn(finding, target) ||
		unsure && (finding.Object.Name == "" || finding.Object.Kind.IsWorkload())
}

// RestsOn reports whether a finding is about a target's source, or about something that uses it.
func RestsOn(finding checks.Finding, target gate.Target) bool {
	return slices.ContainsFunc(namedBy(finding), target.IsSource)
}

// clearsTheWay reports whether a finding is about a sidecar that must be reloaded before a user of the target's
// source is restarted.
func clearsTheWay(target gate.Target, x index, p *repair.Progress) bool {
	if !slices.ContainsFunc(p.Finding.Repairs, repair.IsReload) && !p.Tried() {
		return false
	}
	return slices.ContainsFunc(x[p.Finding.Object], func(s *subject) bool {
		return s.object == p.Finding.Object && slices.ContainsFunc(s.names, target.IsSource)
	})
}

// Attends reports whether a workload has a finding within the run's target.
func (st *Store) Attends(workload checks.Object) bool {
	if st.Only == (gate.Target{}) {
		return true
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	return slices.ContainsFunc(st.index.membersOf(workload), func(m member) bool {
		return attends(st.Only, st.index, m.Progress)
	})
}
