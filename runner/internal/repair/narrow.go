package repair

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
)

// NarrowTo has only the findings about a target repaired, waited for and reported. The
// gate still learns of the others, since they may have halted its source, or have to go first.
func (t *Tracker) NarrowTo(target gate.Target) { t.only = target }

func (t *Tracker) attendsTo(f *trackedFinding) bool {
	return (t.only.Workload.Name == "" || f.bearsOn(t.only.Workload)) && (t.only.Source.Name == "" || f.mayRestOn(t.only) || t.clearsTheWay(f))
}

// clearsTheWay reports whether a finding is about a sidecar that must be reloaded before a user of the target's source is restarted.
func (t *Tracker) clearsTheWay(f *trackedFinding) bool {
	if !slices.ContainsFunc(f.finding.Repairs, mayBeRefused) && f.repairState == nil {
		return false
	}
	for check := range t.checks {
		if s := t.subjects[Subject{check, f.finding.Object}]; s != nil {
			for _, other := range s.findings {
				if RestsOn(other.finding, t.only) {
					return true
				}
			}
		}
	}
	return false
}

// Attended returns a test of whether a workload has a finding within the target.
func (t *Tracker) Attended() func(checks.Object) bool {
	if t.only == (gate.Target{}) {
		return func(checks.Object) bool { return true }
	}
	workloads := sets.New[checks.Object]()
	for _, s := range t.subjects {
		for _, f := range s.findings {
			if t.attendsTo(f) {
				workloads.Insert(f.workload())
			}
		}
	}
	return workloads.Has
}

func (f *trackedFinding) bearsOn(workload checks.Object) bool {
	// A list that failed may be why the workload has no finding.
	object := f.finding.Object
	return f.workload() == workload || object == checks.NamespaceObject(workload.Namespace) ||
		object.Name == "" && f.finding.Status == checks.Unknown && slices.Contains([]checks.Kind{workload.Kind, checks.Pod, checks.Namespace}, object.Kind)
}

// mayRestOn also holds where a fault has kept a check from seeing which sources a workload uses.
func (f *trackedFinding) mayRestOn(target gate.Target) bool {
	finding := f.finding
	unsure := finding.Status == checks.Unknown || finding.Status == checks.Failed && len(finding.Inputs)+len(finding.DependsOn) == 0
	return RestsOn(finding, target) || unsure && (finding.Object.Name == "" || slices.Contains(checks.WorkloadKinds(), finding.Object.Kind))
}

// RestsOn reports whether a finding is about a target's source, or about something that uses it.
func RestsOn(finding checks.Finding, target gate.Target) (rests bool) {
	eachNamed(finding, func(object checks.Object) { rests = rests || target.IsSource(object) })
	return rests
}
