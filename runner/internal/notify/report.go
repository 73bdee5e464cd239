package notify

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/engine"
)

// report is the findings of one run, by subject.
type report struct {
	// subjects come most urgent first, as do the findings of each.
	subjects []subject
	findings map[subject][]*checks.Finding
	// unseen holds the findings about what could not be observed.
	unseen []*checks.Finding
	// incomplete is set if the run as a whole failed to observe, as by a timeout.
	incomplete bool
	// unsettled holds the subjects whose verdict has only just changed.
	unsettled sets.Set[subject]
}

// newReport takes findings that come most urgent first.
func newReport(findings []checks.Finding) report {
	r := report{findings: map[subject][]*checks.Finding{}}
	for i := range findings {
		finding := &findings[i]
		s := subject{finding.Check, finding.Object, finding.Part}.withoutPod()
		if r.findings[s] == nil {
			r.subjects = append(r.subjects, s)
		}
		r.findings[s] = append(r.findings[s], finding)
		if isUnseen(finding) {
			r.unseen = append(r.unseen, finding)
		}
		if finding.Check == engine.Name && finding.Status == checks.Unknown {
			r.incomplete = true
		}
	}
	return r
}

func verdictOf(finding *checks.Finding) verdict { return verdict{finding.Status, finding.Reason} }

func isHealthy(status checks.Status) bool { return status.Healthy() && status != checks.Warning }

// isUnseen goes by the reason too, since the audit calls what it cannot see skipped.
func isUnseen(finding *checks.Finding) bool {
	switch finding.Reason {
	case checks.ReasonNotSeenLive, checks.ReasonForbidden, checks.ReasonTimeout, checks.ReasonUnreachable:
		return true
	}
	return finding.Status == checks.Unknown
}

// isUndecided reports whether a finding neither shows a fault nor shows that one is over.
func isUndecided(finding *checks.Finding) bool {
	return finding.Status == checks.Pending || isUnseen(finding)
}

// mayHaveMissed reports whether a subject could lack findings only because a read failed:
// that of its object, a list that would have led to it, or the run as a whole.
func (r report) mayHaveMissed(s subject) bool {
	return r.incomplete || slices.ContainsFunc(r.unseen, func(f *checks.Finding) bool {
		if f.Check != s.Check {
			return false
		}
		if f.Object.Name != "" {
			return f.Object == s.Object && f.Part == ""
		}
		coversNamespace := f.Object.Namespace == "" || f.Object.Namespace == s.Object.Namespace
		return coversNamespace && (f.Status == checks.Unknown || f.Object.Kind == s.Object.Kind)
	})
}

// worstFault is zero for a subject that is healthy, or has no findings.
func (r report) worstFault(s subject) verdict {
	findings := r.findings[s]
	if len(findings) == 0 || isHealthy(findings[0].Status) {
		return verdict{}
	}
	return verdictOf(findings[0])
}

// changedBetween returns the subjects on which two reports disagree.
func changedBetween(a, b report) sets.Set[subject] {
	changed := sets.New[subject]()
	for _, s := range slices.Concat(a.subjects, b.subjects) {
		if a.worstFault(s) != b.worstFault(s) {
			changed.Insert(s)
		}
	}
	return changed
}
