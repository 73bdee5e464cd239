package notify

import (
	"slices"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/turns"
)

// filter decides what is news to one destination. It does no I/O.
type filter struct {
	Destination
	// narrowing is Options.Narrowing.
	narrowing string
	// budget is this destination's share of recordBudget.
	budget int
}

// difference is what a destination has not heard yet.
type difference struct {
	isNews  bool
	changes []change
	// moreRepairs counts further repairs, whose details were not kept.
	moreRepairs int
	// next is the record that holds once the changes are delivered.
	next record
}

// compare returns the difference between a record and a report. The repairs are those not yet in the record.
func (f filter) compare(told record, current report, repairs []change) difference {
	// What was sent comes first, so that it keeps its place in a record that is full.
	before := map[subject]entry{}
	var subjects []subject
	for _, old := range told.Open {
		before[old.subject] = old
		subjects = append(subjects, old.subject)
	}
	for _, s := range current.subjects {
		if _, known := before[s]; !known {
			subjects = append(subjects, s)
		}
	}

	var (
		open    []entry
		changes []change
	)
	for _, s := range subjects {
		after, changed := f.compareSubject(s, before[s], current)
		if after != (entry{}) {
			open = append(open, after)
		}
		changes = append(changes, changed...)
	}

	// A fault that cannot be recorded is only counted, or every run would send it again.
	open, overflow := f.fit(open)
	changes = slices.DeleteFunc(changes, func(c change) bool { return c.Previous == "" && overflow[c.withoutPod()] })
	changes = inTurn(withRepairs(changes, slices.Concat(told.Repairs, repairs)))
	return difference{
		isNews:      len(changes) > 0 || len(overflow) > told.Overflow,
		changes:     changes,
		moreRepairs: told.MoreRepairs,
		next:        record{Open: open, Overflow: len(overflow)},
	}
}

// compareSubject returns a subject's next entry, and a change if there is one. A zero entry stands for no fault.
func (f filter) compareSubject(s subject, old entry, current report) (entry, []change) {
	all := current.findings[s]
	faults := f.wanted(all)
	isAsSent := func(finding *checks.Finding) bool { return verdictOf(finding) == old.verdict }
	switch {
	case current.unsettled.Has(s):
		return old, nil
	case len(faults) > 0 && faults[0].Status == old.Status && slices.ContainsFunc(faults, isAsSent):
		// Pods of one workload may have different faults, and which comes first is chance.
		return old, nil
	case len(faults) > 0:
		return entry{s, verdictOf(faults[0]), f.narrowing}, []change{newChange(faults, old.Status)}
	case old == entry{}, slices.ContainsFunc(all, isUndecided):
		return old, nil
	case len(all) > 0 && isAsSent(all[0]):
		// The fault is the same, and the config no longer asks for its status.
		return entry{}, nil
	case len(all) > 0:
		return entry{}, []change{newChange(all, old.Status)}
	case f.narrowing != "" && f.narrowing != old.Narrowing, current.mayHaveMissed(s):
		return old, nil
	}
	return entry{}, []change{{subject: s, Previous: old.Status, Resolved: true, Message: "this is no longer reported"}}
}

// wanted returns the faults that the destination asks for. A repair is an event and not a state: see repairsIn.
func (f filter) wanted(findings []*checks.Finding) (faults []*checks.Finding) {
	for _, finding := range findings {
		asked := f.wants(finding.Status) || f.Statuses == nil && finding.RefusesRequests()
		if asked && finding.Status != checks.Fixed {
			faults = append(faults, finding)
		}
	}
	return faults
}

// fit returns the entries that the budget has room for, and the subjects of the others.
func (f filter) fit(entries []entry) (kept []entry, overflow map[subject]bool) {
	overflow = map[subject]bool{}
	used := 0
	for _, e := range turns.Interleave(entries, func(e entry) string { return e.Object.Namespace }) {
		used += e.size()
		if used <= f.budget {
			kept = append(kept, e)
		} else {
			overflow[e.subject] = true
		}
	}
	return kept, overflow
}

// repairsIn returns a change for each subject that was fixed.
func repairsIn(findings []checks.Finding) (repairs []change) {
	var fixed []checks.Finding
	for _, finding := range findings {
		if finding.Status == checks.Fixed {
			fixed = append(fixed, finding)
		}
	}
	r := newReport(fixed)
	for _, s := range r.subjects {
		repairs = append(repairs, newChange(r.findings[s], ""))
	}
	return repairs
}

// withRepairs adds repairs to changes. A repair that ended a fault takes the place of the change that says so.
func withRepairs(changes, repairs []change) []change {
	for _, repair := range repairs {
		i := slices.IndexFunc(changes, func(c change) bool { return c.Resolved && c.withoutPod() == repair.withoutPod() })
		if i < 0 {
			changes = append(changes, repair)
			continue
		}
		repair.Previous, repair.Resolved = changes[i].Previous, true
		changes[i] = repair
	}
	return changes
}

// inTurn has namespaces take turns, each with its most urgent changes first.
func inTurn(changes []change) []change {
	return turns.Interleave(byUrgency(changes), func(c change) string { return c.Object.Namespace })
}

func byUrgency(changes []change) []change {
	statuses := checks.Statuses()
	urgency := func(c change) int {
		if c.Resolved {
			return len(statuses)
		}
		return slices.Index(statuses, c.Status)
	}
	return slices.SortedStableFunc(slices.Values(changes), func(a, b change) int { return urgency(a) - urgency(b) })
}
