package runner

import (
	"time"

	"github.com/driftmend/driftmend/checks"
)

// board holds the latest finding on every subject, and what was done about it.
type board struct {
	cases  map[subject]*caseFile
	passes int
	// observed is when the latest pass began.
	observed time.Time
}

// subject identifies a finding from one observation to the next.
type subject struct {
	check       string
	object      checks.Object
	part, entry string
}

func subjectOf(f checks.Finding) subject { return subject{f.Check, f.Object, f.Part, f.Entry} }

// caseFile is one subject through a run.
type caseFile struct {
	finding checks.Finding
	// since is when the finding took its present reason.
	since time.Time
	// gone is set if the latest observation had nothing to say of the subject.
	gone bool
	// treatment is nil until a repair is tried.
	*treatment
}

// treatment is what was done about a case.
type treatment struct {
	// original is the finding that the first repair answered.
	original checks.Finding
	steps    map[string]*step
	// applied names the repairs that may have taken effect, in order.
	applied []string
	// unverified is set from a write until the next observation.
	unverified bool
	// confirmAt is when a patch has stood long enough to be believed, and
	// confirmed is set by an observation after that.
	confirmAt time.Time
	confirmed bool
	// restarted is the workload whose restart is to cure it, and restartDone is
	// set once that has ended well.
	restarted   checks.Object
	restartDone bool
}

func newBoard() *board { return &board{cases: map[subject]*caseFile{}} }

func (c *caseFile) treat() *treatment {
	if c.treatment == nil {
		c.treatment = &treatment{original: c.finding, steps: map[string]*step{}, confirmed: true}
	}
	return c.treatment
}

// inPlay reports whether the case should be observed again.
func (c *caseFile) inPlay() bool {
	if c.treatment != nil && (c.unverified || !c.confirmed) {
		return true
	}
	return !c.gone && (!c.finding.Status.Healthy() || c.finding.Await > 0 || len(c.finding.Repairs) > 0)
}

// post replaces the findings about the objects in focus, or all if it is nil.
func (b *board) post(findings []checks.Finding, focus map[checks.Object]bool, at time.Time) {
	b.passes, b.observed = b.passes+1, at
	posted := make(map[subject]bool, len(findings))
	// blind holds the findings that say an object, or a whole kind, was not seen.
	blind := map[subject]checks.Finding{}
	for _, finding := range findings {
		if finding.Part == "" && (finding.Object.Name == "" || finding.Status == checks.Unknown || finding.Status == checks.Failed) {
			blind[subject{check: finding.Check, object: finding.Object}] = finding
		}
		if focus != nil && finding.Object.Name == "" {
			continue
		}
		key := subjectOf(finding)
		posted[key] = true
		if b.cases[key] == nil {
			b.cases[key] = &caseFile{}
		}
		b.cases[key].update(finding, at)
	}

	for key, c := range b.cases {
		if posted[key] || focus != nil && !focus[key.object] {
			continue
		}
		cause, unseen := blindTo(blind, key)
		switch {
		case unseen && (c.treatment != nil || cause.Object.Name == "" && focus != nil):
			c.update(c.finding.With(checks.Unknown, cause.Reason, cause.Message).WithHint(cause.Hint), at)
		case c.treatment != nil && len(c.applied) > 0:
			c.update(c.finding.With(checks.Skipped, checks.ReasonNotFound, "it went away while it was being repaired"), at)
			c.gone = true
		default:
			delete(b.cases, key)
		}
	}
}

func (c *caseFile) update(finding checks.Finding, at time.Time) {
	if finding.Reason != c.finding.Reason {
		c.since = at
	}
	c.finding, c.gone = finding, false
	if c.treatment != nil {
		c.unverified, c.confirmed = false, !at.Before(c.confirmAt)
	}
}

func blindTo(blind map[subject]checks.Finding, key subject) (checks.Finding, bool) {
	for _, object := range []checks.Object{key.object, key.object.Sibling(key.object.Kind, ""), {Kind: key.object.Kind}} {
		if cause, found := blind[subject{check: key.check, object: object}]; found {
			return cause, true
		}
	}
	return checks.Finding{}, false
}
