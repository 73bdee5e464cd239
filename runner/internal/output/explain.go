package output

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/reasons"
)

// maxListed keeps an explanation to one screen. Its JSON has everything.
const maxListed = 5

// Explanation tells of one workload in sentences: whether it is tracked, how it stands now, and then the details.
func (s Style) Explanation(w io.Writer, x runner.Explanation) error {
	var text strings.Builder
	s.writeSentence(&text, "", bold, headline(x))
	s.writeNow(&text, x)
	for _, tracking := range x.Tracking {
		s.writeSection(&text, "Sources", describeEach(tracking.Sources, describeSource))
		s.writeSection(&text, "Pods", describePods(tracking.Pods))
	}
	title, history, none := "Recent restarts", describeEach(x.Restarts, describeRestart), "There are none."
	if x.Ledger == nil {
		title, history = "Events, newest first", describeEach(x.Events, describeEvent)
		none += " They expire, by default after an hour."
	}
	if len(history) == 0 && x.Tracked {
		history = []string{none}
	}
	s.writeSection(&text, title, history)
	s.writeSection(&text, "Not known", describeEach(x.Unknown, sentence))
	_, err := io.WriteString(w, text.String())
	return err
}

func headline(x runner.Explanation) string {
	var reasons []string
	for _, tracking := range x.Tracking {
		if tracking.Tracked == x.Tracked || x.MayBeTracked {
			reasons = append(reasons, tracking.Why)
		}
	}
	why := strings.Join(reasons, "; ")
	switch {
	case x.Tracked:
		return fmt.Sprintf("%s is tracked: %s.", x.Workload, why)
	case x.MayBeTracked:
		return fmt.Sprintf("%s may be tracked: %s.", x.Workload, why)
	}
	why = cmp.Or(why, "the check revision is off, and no entry of the config covers it")
	return fmt.Sprintf("%s is not tracked: %s.", x.Workload, why)
}

// writeNow leaves out the findings that the headline has told.
func (s Style) writeNow(text *strings.Builder, x runner.Explanation) {
	isIgnored := func(f checks.Finding) bool { return f.Reason == checks.ReasonIgnored }
	findings := slices.DeleteFunc(slices.Clone(x.Findings), isIgnored)
	if len(findings) == 0 && x.WouldHold == nil {
		return
	}
	text.WriteString("\n" + s.paint(bold, "Now") + "\n")
	for _, finding := range findings[:min(len(findings), maxListed)] {
		message := finding.Message
		if finding.Object != x.Workload || finding.Part != "" {
			message = Subject(finding) + ": " + message
		}
		appearance := appearances[finding.Status]
		s.writeSentence(text, "  "+appearance.mark+" ", appearance.colour, sentence(message))
		s.writeSentence(text, "    → ", cyan, finding.Hint)
		s.writeSentence(text, "    ", "", describeUntil(finding))
	}
	s.writeRest(text, len(findings))
	if x.WouldHold != nil {
		s.writeSentence(text, "  … ", yellow, "No restart can begin: "+x.WouldHold.Message+".")
	}
}

// describeUntil is empty unless a hold ends by itself, at a time that the finding does not name.
func describeUntil(finding checks.Finding) string {
	if finding.Hold == nil || finding.Hold.Until.IsZero() {
		return ""
	}
	if strings.Contains(finding.Message+finding.Hint, finding.Hold.Until.Format(time.RFC3339)) {
		return ""
	}
	return "If nothing changes, this wait ends at " + finding.Hold.Until.UTC().Format(time.RFC3339) + "."
}

func (s Style) writeSection(text *strings.Builder, title string, lines []string) {
	if len(lines) == 0 {
		return
	}
	text.WriteString("\n" + s.paint(bold, title) + "\n")
	for _, line := range lines[:min(len(lines), maxListed)] {
		s.writeSentence(text, "  ", "", line)
	}
	s.writeRest(text, len(lines))
}

func (s Style) writeRest(text *strings.Builder, count int) {
	if count > maxListed {
		s.writeSentence(text, "  ", faint, fmt.Sprintf("-o json lists %d more.", count-maxListed))
	}
}

func describeSource(source checks.TrackedSource) string {
	var clauses []string
	switch {
	case source.Ignored:
	case len(source.Keys) == 0:
		clauses = append(clauses, "every key counts")
	case len(source.Keys) == 1:
		clauses = append(clauses, "key "+source.Keys[0]+" counts")
	default:
		clauses = append(clauses, "keys "+firstFew(source.Keys)+" count")
	}
	if !source.Changed.IsZero() && (source.Writer == "" || !source.Changed.Equal(source.Written)) {
		clauses = append(clauses, "the last change was at "+source.Changed.UTC().Format(time.RFC3339))
	}
	if source.Writer != "" {
		clauses = append(clauses, "it was last written by "+source.Writer+" at "+source.Written.UTC().Format(time.RFC3339))
	}
	if source.Note != "" {
		clauses = append(clauses, source.Note)
	}
	return fmt.Sprintf("%s %s: %s.", source.Source.Kind, source.Source.Name, strings.Join(clauses, "; "))
}

// podVerdicts has what is said of one pod and of several, the worst state first.
var podVerdicts = []struct {
	state        checks.PodState
	one, several string
}{
	{checks.PodStale, "is stale", "are stale"},
	{checks.PodSuspect, "may be stale", "may be stale"},
	{checks.PodUnknown, "cannot be judged", "cannot be judged"},
	{checks.PodCurrent, "has the current values", "have the current values"},
}

// describePods gives one line to the pods that are alike.
func describePods(pods []checks.TrackedPod) (lines []string) {
	for _, verdict := range podVerdicts {
		var reasons []string
		names := map[string][]string{}
		for _, pod := range pods {
			if pod.State != verdict.state {
				continue
			}
			if names[pod.Why] == nil {
				reasons = append(reasons, pod.Why)
			}
			names[pod.Why] = append(names[pod.Why], pod.Name)
		}
		for _, why := range reasons {
			predicate := verdict.several
			if len(names[why]) == 1 {
				predicate = verdict.one
			}
			lines = append(lines, strings.TrimSuffix(firstFew(names[why])+" "+predicate+": "+why, ": ")+".")
		}
	}
	return lines
}

// outcomes ends a sentence about a restart, by its state.
var outcomes = map[string]string{
	"intended": "It is about to begin",
	"rolling":  "It is under way",
	"done":     "It ended well",
	"halting":  "It failed, and halts its sources",
	"reverted": "Someone undid it",
	"closed":   "It was superseded, paused or resumed",
}

func describeRestart(restart runner.Restart) string {
	outcome := cmp.Or(outcomes[restart.State], restart.State)
	if restart.State == "closed" && restart.Failure != "" {
		outcome = "It failed, and halts nothing now"
	}
	detail := cmp.Or(restart.Failure, restart.Standstill)
	if detail != "" {
		outcome += ": " + detail
	}
	return fmt.Sprintf("At %s, since %s. %s.", restart.At.Format(time.RFC3339), restart.Message, outcome)
}

func describeEvent(event runner.RecordedEvent) string {
	return fmt.Sprintf("At %s, %s", event.At.Format(time.RFC3339), event.Message)
}

// sentence makes one of a clause. It leaves the case of our own name, and of a key of the config.
func sentence(clause string) string {
	first, _, _ := strings.Cut(clause, " ")
	if clause != "" && !strings.HasPrefix(first, "driftmend") && first == strings.ToLower(first) {
		initial, size := utf8.DecodeRuneInString(clause)
		clause = string(unicode.ToUpper(initial)) + clause[size:]
	}
	return strings.TrimSuffix(clause, ".") + "."
}

func firstFew(names []string) string {
	const shown = 3
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

func describeEach[T any](items []T, describe func(T) string) (lines []string) {
	for _, item := range items {
		lines = append(lines, describe(item))
	}
	return lines
}

// Reason tells what a reason code means.
func (s Style) Reason(w io.Writer, reason reasons.Reason) error {
	var text strings.Builder
	s.writeSentence(&text, "", bold, string(reason.Code))
	s.writeSentence(&text, "  ", "", reason.Meaning+".")
	s.writeSentence(&text, "  → ", cyan, reason.Cure+".")
	_, err := io.WriteString(w, text.String())
	return err
}
