package notify

import (
	"cmp"
	"slices"

	"github.com/driftmend/driftmend/checks"
)

// change is one item of a message. Its JSON is that of the json format.
type change struct {
	subject
	// Status and Reason are empty if there is no longer any finding.
	Status checks.Status `json:"status,omitempty"`
	Reason checks.Reason `json:"reason,omitempty"`
	// Previous is the status that was last told, if any.
	Previous checks.Status `json:"previousStatus,omitempty"`
	// Resolved is set if that fault is over.
	Resolved bool   `json:"resolved"`
	Message  string `json:"message"`
	Hint     string `json:"hint,omitempty"`
	// Alike counts the further findings about the object that have this status, such as those of other pods.
	Alike int `json:"alike,omitempty"`
}

// maxMessage and maxHint are in characters. Together with a heading they fit one block of any chat.
const maxMessage, maxHint = 800, 500

// newChange describes the first of a subject's findings.
func newChange(findings []*checks.Finding, previous checks.Status) change {
	first := findings[0]
	c := change{
		subject: subject{first.Check, first.Object, first.Part}, Status: first.Status, Reason: first.Reason,
		Previous: previous, Resolved: previous != "" && isWell(first.Status),
		Message: clip(first.Message, maxMessage), Hint: clip(first.Hint, maxHint),
	}
	for _, other := range findings[1:] {
		if other.Status == first.Status {
			c.Alike++
		}
	}
	return c
}

// repairsIn returns a change for each subject that was fixed.
func repairsIn(findings []checks.Finding) (repairs []change) {
	var fixed []checks.Finding
	for _, finding := range findings {
		if finding.Status == checks.Fixed {
			fixed = append(fixed, finding)
		}
	}
	v := newView(fixed)
	for _, s := range v.subjects {
		repairs = append(repairs, newChange(v.findings[s], ""))
	}
	return repairs
}

// comparison finds what one destination has not heard yet. It does no I/O.
type comparison struct {
	Destination
	view view
	// narrowing is Options.Narrowing.
	narrowing string
	// budget is this destination's share of recordBudget.
	budget int
}

// news is what a message has to say.
type news struct {
	changes []change
	// omitted counts further changes, whose details were not kept.
	omitted int
	// unfollowed counts the findings that the record has no room for.
	unfollowed int
}

// against returns the news since told, and the record that holds once they are delivered.
func (c comparison) against(told record) (n news, next record, isNews bool) {
	known := make(map[subject]bool, len(told.Open))
	for _, old := range told.Open {
		known[old.subject] = true
		current, changes := c.follow(old)
		if n.changes = append(n.changes, changes...); current != (entry{}) {
			next.Open, c.budget = append(next.Open, current), c.budget-current.size()
		}
	}

	var faults []change
	for _, s := range c.view.subjects {
		if wanted := c.wanted(s); len(wanted) > 0 && !known[s] && !c.view.unsteady.Has(s) {
			faults = append(faults, newChange(wanted, ""))
		}
	}
	for _, fault := range inTurns(faults) {
		current := entry{fault.whole(), verdict{fault.Status, fault.Reason}, c.narrowing}
		if current.size() > c.budget {
			n.unfollowed++
			continue
		}
		n.changes, next.Open, c.budget = append(n.changes, fault), append(next.Open, current), c.budget-current.size()
	}
	next.Full = n.unfollowed > 0

	n.changes, n.omitted = inTurns(withRepairs(n.changes, told.Repairs)), told.MoreRepairs
	return n, next, len(n.changes) > 0 || next.Full && !told.Full
}

// follow returns what has become of a fault that was told: its entry, unless it is
// to be forgotten, and a change if there is one.
func (c comparison) follow(old entry) (entry, []change) {
	all, wanted := c.view.findings[old.subject], c.wanted(old.subject)
	switch {
	case !c.wants(old.Status) && (c.Statuses != nil || old.Status != checks.Warning || !slices.Contains(checks.HolderKinds(), old.Object.Kind)):
		// The config has changed, and the fault has not.
		return entry{}, nil
	case c.view.unsteady.Has(old.subject):
		return old, nil
	case len(wanted) > 0:
		// Pods of one workload may have different faults, and which comes first is chance.
		if wanted[0].Status == old.Status && slices.ContainsFunc(wanted, func(f *checks.Finding) bool { return verdictOf(f) == old.verdict }) {
			return old, nil
		}
		return entry{old.subject, verdictOf(wanted[0]), c.narrowing}, []change{newChange(wanted, old.Status)}
	case slices.ContainsFunc(all, isUndecided):
		return old, nil
	case len(all) > 0 && verdictOf(all[0]) == old.verdict:
		return entry{}, nil
	case len(all) > 0:
		return entry{}, []change{newChange(all, old.Status)}
	case c.narrowing != "" && c.narrowing != old.Narrowing, c.view.mayHaveMissed(old.subject):
		return old, nil
	}
	return entry{}, []change{{subject: old.subject, Previous: old.Status, Resolved: true, Message: "this is no longer reported"}}
}

// wanted returns a subject's findings that the destination asks for. A repair is
// an event and not a state, so it takes another way: see repairsIn.
func (c comparison) wanted(s subject) (wanted []*checks.Finding) {
	for _, finding := range c.view.findings[s] {
		if finding.Status != checks.Fixed && (c.wants(finding.Status) || c.Statuses == nil && finding.RefusesRequests()) {
			wanted = append(wanted, finding)
		}
	}
	return wanted
}

// withRepairs adds repairs to changes. One that ended a fault stands for that end too.
func withRepairs(changes, repairs []change) []change {
	for _, repair := range repairs {
		i := slices.IndexFunc(changes, func(c change) bool {
			return c.Resolved && c.whole() == repair.whole()
		})
		if i < 0 {
			changes = append(changes, repair)
			continue
		}
		repair.Previous, repair.Resolved = changes[i].Previous, true
		changes[i] = repair
	}
	return changes
}

// inTurns puts the most urgent first, and lets namespaces take turns among equals.
// So where a list is cut short, one namespace's many faults do not hide another's.
func inTurns(changes []change) []change {
	type queue struct {
		urgency   int
		namespace string
	}
	type ranked struct {
		change
		urgency, turn int
	}
	statuses, turns, all := checks.Statuses(), map[queue]int{}, make([]ranked, len(changes))
	for i, c := range changes {
		q := queue{slices.Index(statuses, c.Status), c.Object.Namespace}
		if c.Resolved {
			q.urgency = len(statuses)
		}
		all[i] = ranked{c, q.urgency, turns[q]}
		turns[q]++
	}
	slices.SortStableFunc(all, func(a, b ranked) int { return cmp.Or(cmp.Compare(a.urgency, b.urgency), cmp.Compare(a.turn, b.turn)) })
	for i := range all {
		changes[i] = all[i].change
	}
	return changes
}
