package findings

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/apps"
	"github.com/driftmend/driftmend/runner/internal/repair"
)

type subjectKey struct {
	check  string
	object checks.Object
}

// subject is one object as one check sees it. All of its findings come from one observation.
type subject struct {
	subjectKey
	key      Key
	findings []*repair.Progress
	// names holds the objects under which the index has it.
	names []checks.Object

	state state
	// floor is the generation of that observation, or of the last that began before a write of ours about it
	// ended. Only a later one counts, since an earlier one would show a repair as undone.
	floor int
	// writes counts those in flight.
	writes int
	// began and posted are when the observation began, and when its findings arrived.
	began, posted time.Time
	// snapshot holds the workloads and pods that it read, for as long as the gate may need them.
	snapshot *apps.Snapshot
	// heard is set once a View has had its findings.
	heard bool
	// sharesSnapshot is set while snapshot is that of its whole round, and not yet narrowed to its workload.
	sharesSnapshot bool

	// pollAt is set while the run waits for it to change. retryAt is when a run that stays
	// observes it with no such cause, and retries gives the pauses while it is not healthy.
	pollAt, retryAt time.Time
	retries         *wait.Backoff
	// event is when a watch told of what may be a new fault, until a write has answered that.
	event time.Time
	// evictionBlocked is set once a PodDisruptionBudget has refused to let one of its pods go.
	evictionBlocked bool
}

// state says whether a subject's findings can be acted on.
type state int

const (
	current state = iota
	// aged findings are to be observed again, since time may have changed them.
	aged
	// overtaken findings are to be observed again, since something that they rest on has changed.
	overtaken
	// abandoned findings are overtaken by a restart whose end this run does not wait for.
	abandoned
)

// keyOf returns the key that works on a finding. One about a whole kind says that a search has failed, or has found
// nothing, so only a pass can replace it.
func keyOf(check string, finding checks.Finding) Key {
	if finding.Object.Name == "" {
		return Key{Check: check}
	}
	return Key{check, unitOf(finding)}
}

func unitOf(finding checks.Finding) checks.Object {
	if finding.Object.Namespace != "" {
		return checks.NamespaceObject(finding.Object.Namespace)
	}
	for _, object := range finding.DependsOn {
		if object.Kind == checks.Service {
			return object
		}
	}
	return finding.Object
}

func (s *subject) accepts(r *round) bool { return s.writes == 0 && r.generation > s.floor }

func (s *subject) overtake() {
	s.state = max(s.state, overtaken)
	for _, p := range s.findings {
		p.Affect(time.Now())
	}
}

// replace takes an observation's findings. One that has vanished stays only if the report must tell of its
// repair. unseen, unless nil, says why it may have.
func (s *subject) replace(limits *repair.Limits, findings []checks.Finding, unseen *checks.Finding) {
	type part struct{ name, entry string }
	earlier := make(map[part]*repair.Progress, len(s.findings))
	for _, p := range s.findings {
		earlier[part{p.Finding.Part, p.Finding.Entry}] = p
	}
	s.findings = make([]*repair.Progress, len(findings))
	for i, finding := range findings {
		p, known := earlier[part{finding.Part, finding.Entry}]
		if !known {
			p = repair.New(limits)
		}
		delete(earlier, part{finding.Part, finding.Entry})
		hasNewInputs := !slices.EqualFunc(p.Finding.Inputs, finding.Inputs, sameVersion)
		p.Observe(finding, s.began)
		if hasNewInputs && !s.retryAt.IsZero() {
			// What failed was tried with other content.
			p.StartOver(s.began)
		}
		s.findings[i] = p
	}
	for _, p := range earlier {
		if p.Vanish(unseen, s.began) {
			s.findings = append(s.findings, p)
		}
	}
}

func sameVersion(a, b checks.Input) bool { return a.Source == b.Source && a.Version == b.Version }

func (s *subject) hasRepairs() bool {
	return slices.ContainsFunc(s.findings, func(p *repair.Progress) bool { return len(p.Finding.Repairs) > 0 })
}

func (s *subject) isHealthy() bool {
	return !s.hasRepairs() &&
		!slices.ContainsFunc(s.findings, func(p *repair.Progress) bool { return !p.Finding.Status.Healthy() })
}

// atRest reports whether there is nothing to do, to wait for or to tell the gate about it.
func (s *subject) atRest() bool {
	return s.state == current && s.pollAt.IsZero() && s.isHealthy() &&
		!slices.ContainsFunc(s.findings, func(p *repair.Progress) bool {
			return p.Tried() || p.Finding.Outage || len(p.Finding.UnwellWith) > 0
		})
}

// noteEvent leaves out a subject whose fault was known before.
func (s *subject) noteEvent(at time.Time) {
	if s.event.IsZero() && !s.hasRepairs() {
		s.event = at
	}
}

// isOutdated reports whether it is to be observed now.
func (s *subject) isOutdated() bool {
	return s.writes == 0 && (s.state == aged || s.state == overtaken)
}
