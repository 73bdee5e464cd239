package notify

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/prose"
)

// These limits are in characters. The title's is Slack's, and the next three together fit one block of any chat.
const (
	maxTitle       = 150
	maxHeading     = 700
	maxMessage     = 800
	maxHint        = 500
	maxClusterName = 60
)

// change is one item of a message. Its JSON is that of the json format.
type change struct {
	subject
	// Status and Reason are empty if there is no longer any finding.
	Status checks.Status `json:"status,omitempty"`
	Reason checks.Reason `json:"reason,omitempty"`
	// Previous is the status that was last sent, if any.
	Previous checks.Status `json:"previousStatus,omitempty"`
	// Resolved is set if that fault is over.
	Resolved bool   `json:"resolved"`
	Message  string `json:"message"`
	Hint     string `json:"hint,omitempty"`
	// Alike counts the further findings about the object that have this status, such as those of other pods.
	Alike int `json:"alike,omitempty"`
}

// newChange describes the first of a subject's findings.
func newChange(findings []*checks.Finding, previous checks.Status) change {
	first := findings[0]
	c := change{
		subject:  subject{first.Check, first.Object, first.Part},
		Status:   first.Status,
		Reason:   first.Reason,
		Previous: previous,
		Resolved: previous != "" && isHealthy(first.Status),
		Message:  clip(first.Message, maxMessage),
		Hint:     clip(first.Hint, maxHint),
	}
	for _, other := range findings[1:] {
		if other.Status == first.Status {
			c.Alike++
		}
	}
	return c
}

func (c change) word() string {
	if c.Resolved {
		return "resolved"
	}
	return string(c.Status)
}

// message is one notification, in no format yet.
type message struct {
	cluster string
	// counts sums up all changes, also those that are omitted: 2 failed, 1 resolved.
	counts  string
	changes []change
	omitted int
	notes   []string
}

func newMessage(cluster string, diff difference) message {
	m := message{cluster: cluster, counts: count(diff), changes: diff.changes, omitted: diff.moreRepairs}
	if diff.next.Overflow > 0 {
		const note = "There are too many findings to follow. %d more are told only as others end."
		m.notes = append(m.notes, fmt.Sprintf(note, diff.next.Overflow))
	}
	return m
}

func count(diff difference) string {
	var words []string
	numbers := map[string]int{string(Fixed): diff.moreRepairs}
	for _, c := range byUrgency(diff.changes) {
		if !slices.Contains(words, c.word()) {
			words = append(words, c.word())
		}
		numbers[c.word()]++
	}
	for i, word := range words {
		words[i] = fmt.Sprintf("%d %s", numbers[word], word)
	}
	return cmp.Or(strings.Join(words, ", "), "more findings")
}

func (m message) title() string {
	return fmt.Sprintf("driftmend in %s: %s", clip(m.cluster, maxClusterName), m.counts)
}

// first returns the message with only its first n changes.
func (m message) first(n int) message {
	m.omitted += len(m.changes) - n
	m.changes = m.changes[:n]
	return m
}

// section is a paragraph in a chat. The one that ends a message has no heading.
type section struct {
	heading string
	lines   []string
}

// render returns the text that every chat shows. All that it quotes is inert.
func (m message) render() (title string, sections []section) {
	for _, c := range m.changes {
		sections = append(sections, c.render())
	}
	var footer []string
	if m.omitted > 0 {
		footer = append(footer, fmt.Sprintf("%d more are not shown. driftmend check lists all that is wrong.", m.omitted))
	}
	footer = append(footer, m.notes...)
	if len(footer) > 0 {
		sections = append(sections, section{lines: footer})
	}
	return inert(m.title(), maxTitle), sections
}

// render names the object, then the cause, then the cure.
func (c change) render() section {
	heading := c.word() + ": " + c.Object.String()
	if c.Part != "" {
		heading += ", " + c.Part
	}
	if c.Alike > 0 {
		heading += fmt.Sprintf(" and %d more", c.Alike)
	}
	facts := []string{c.Check}
	if c.Reason != "" {
		facts = append(facts, string(c.Reason))
	}
	if c.Previous != "" && c.Previous != c.Status {
		facts = append(facts, "was "+string(c.Previous))
	}
	heading += " (" + strings.Join(facts, ", ") + ")"

	cause := c.Message
	if c.Status == checks.Fixed {
		// Such a finding keeps the words of its fault.
		cause = "repaired: " + cause
	}
	lines := []string{inert(cause, maxMessage)}
	if c.Hint != "" {
		lines = append(lines, "→ "+inert(c.Hint, maxHint))
	}
	return section{heading: inert(heading, maxHeading), lines: lines}
}

var (
	markup = strings.NewReplacer(
		// Slack's and Google Chat's mentions and links, Teams' mentions, and HTML.
		"<", "‹", ">", "›",
		// Markdown's links, and the functions of Adaptive Cards.
		"](", "] (", "{{", "{ { ",
		// Chats make a link of a bare URL.
		"://", "[:]//",
	)
	bareHost  = regexp.MustCompile(`(?i)\b(www)\.`)
	broadcast = regexp.MustCompile(`(?i)\B@(all|channel|everyone|here)\b`)
)

// inert returns text of at most limit characters, on one line, in which no chat finds a
// mention or a link. Anyone who can name an object or run a backend chooses some of it.
// Each format also uses its service's plain kind of text, so this is the second of two guards.
func inert(text string, limit int) string {
	text = markup.Replace(prose.Escape(text))
	text = bareHost.ReplaceAllString(text, "$1[.]")
	text = broadcast.ReplaceAllString(text, "(at)$1")
	return clip(text, limit)
}

// clip shortens text to limit characters.
func clip(text string, limit int) string {
	characters := []rune(text)
	if len(characters) > limit {
		return string(characters[:limit-1]) + "…"
	}
	return text
}
