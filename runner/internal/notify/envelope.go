package notify

import (
	"encoding/json"
	"sort"
	"strings"

	"github.com/driftmend/driftmend/runner"
)

// maxChatChanges is about two screens. It is well within Slack's 50 blocks and Google Chat's 100 widgets.
const maxChatChanges = 20

// envelope is the payload that a service takes, and its limits.
type envelope struct {
	encode               func(message) ([]byte, error)
	maxChanges, maxBytes int
}

var envelopes = map[Format]envelope{
	// Slack documents limits only for each block, and has been seen to refuse about 13,000 characters in all.
	Slack: {encodeSlack, maxChatChanges, 12_000},
	// Teams allows 28 KB, and has been seen to count two bytes for each character.
	Teams:      {encodeTeams, maxChatChanges, 14_000},
	GoogleChat: {encodeGoogleChat, maxChatChanges, 32_000},
	JSON:       {encodeJSON, 1000, 1_000_000},
}

// encode returns the body of a request, with as many of the changes as fit.
func (f Format) encode(m message) ([]byte, error) {
	e := envelopes[f]
	fitting := sort.Search(min(len(m.changes), e.maxChanges), func(last int) bool {
		// An error comes again below.
		body, err := e.encode(m.first(last + 1))
		return err == nil && len(body) > e.maxBytes
	})
	return e.encode(m.first(fitting))
}

type jsonMessage struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Cluster    string   `json:"cluster"`
	Title      string   `json:"title"`
	Changes    []change `json:"changes"`
	Omitted    int      `json:"omitted,omitempty"`
	Notes      []string `json:"notes,omitempty"`
}

func encodeJSON(m message) ([]byte, error) {
	return json.Marshal(jsonMessage{
		APIVersion: runner.APIVersion, Kind: "Notification", Cluster: m.cluster, Title: m.title(),
		Changes: append([]change{}, m.changes...), Omitted: m.omitted, Notes: m.notes,
	})
}

// slackMessage is the payload of an incoming webhook, in Block Kit.
type slackMessage struct {
	// Text is what a phone's notification shows.
	Text        string       `json:"text"`
	Markdown    bool         `json:"mrkdwn"`
	UnfurlLinks bool         `json:"unfurl_links"`
	UnfurlMedia bool         `json:"unfurl_media"`
	Blocks      []slackBlock `json:"blocks"`
}

type slackBlock struct {
	Type string    `json:"type"`
	Text slackText `json:"text"`
}

type slackText struct {
	Type  string `json:"type"`
	Text  string `json:"text"`
	Emoji bool   `json:"emoji"`
}

// encodeSlack uses only plain_text, in which Slack reads no markup.
func encodeSlack(m message) ([]byte, error) {
	title, sections := m.render()
	block := func(kind, text string) slackBlock {
		return slackBlock{Type: kind, Text: slackText{Type: "plain_text", Text: text}}
	}
	blocks := []slackBlock{block("header", title)}
	for _, s := range sections {
		text := strings.Join(s.lines, "\n")
		if s.heading != "" {
			text = s.heading + "\n" + text
		}
		blocks = append(blocks, block("section", text))
	}
	return json.Marshal(slackMessage{Text: escapeHTML(title), Blocks: blocks})
}

// escapeHTML takes inert text, which has no angle brackets.
func escapeHTML(text string) string { return strings.ReplaceAll(text, "&", "&amp;") }

// teamsMessage is the payload of a workflow's webhook: one Adaptive Card.
type teamsMessage struct {
	Type        string            `json:"type"`
	Attachments []teamsAttachment `json:"attachments"`
}

type teamsAttachment struct {
	ContentType string    `json:"contentType"`
	Content     teamsCard `json:"content"`
}

type teamsCard struct {
	Schema  string       `json:"$schema"`
	Type    string       `json:"type"`
	Version string       `json:"version"`
	Body    []teamsBlock `json:"body"`
}

type teamsBlock struct {
	Type    string     `json:"type"`
	Spacing string     `json:"spacing,omitempty"`
	Inlines []teamsRun `json:"inlines"`
}

type teamsRun struct {
	Type   string `json:"type"`
	Text   string `json:"text"`
	Size   string `json:"size,omitempty"`
	Weight string `json:"weight,omitempty"`
}

// encodeTeams uses RichTextBlock, which unlike TextBlock reads no Markdown.
func encodeTeams(m message) ([]byte, error) {
	title, sections := m.render()
	card := teamsCard{Schema: "http://adaptivecards.io/schemas/adaptive-card.json", Type: "AdaptiveCard", Version: "1.2"}
	add := func(spacing string, run teamsRun) {
		run.Type = "TextRun"
		card.Body = append(card.Body, teamsBlock{Type: "RichTextBlock", Spacing: spacing, Inlines: []teamsRun{run}})
	}
	add("", teamsRun{Text: title, Size: "Medium", Weight: "Bolder"})
	for _, s := range sections {
		spacing := ""
		if s.heading != "" {
			add("", teamsRun{Text: s.heading, Weight: "Bolder"})
			spacing = "None"
		}
		for _, line := range s.lines {
			add(spacing, teamsRun{Text: line})
		}
	}
	attachment := teamsAttachment{ContentType: "application/vnd.microsoft.card.adaptive", Content: card}
	return json.Marshal(teamsMessage{Type: "message", Attachments: []teamsAttachment{attachment}})
}

// googleMessage is the payload of a space's webhook: one card.
type googleMessage struct {
	// FallbackText is what a phone's notification shows.
	FallbackText string           `json:"fallbackText"`
	Cards        []googleCardByID `json:"cardsV2"`
}

type googleCardByID struct {
	ID   string     `json:"cardId"`
	Card googleCard `json:"card"`
}

type googleCard struct {
	Header   googleHeader    `json:"header"`
	Sections []googleSection `json:"sections"`
}

type googleHeader struct {
	Title string `json:"title"`
}

type googleSection struct {
	Widgets []googleWidget `json:"widgets"`
}

type googleWidget struct {
	Paragraph googleParagraph `json:"textParagraph"`
}

type googleParagraph struct {
	HTML string `json:"text"`
}

// encodeGoogleChat uses a card, because the message's own text would read markup and mentions.
func encodeGoogleChat(m message) ([]byte, error) {
	title, sections := m.render()
	card := googleCard{Header: googleHeader{Title: title}}
	for _, s := range sections {
		html := strings.Join(s.lines, "<br>")
		if s.heading != "" {
			html = "<b>" + s.heading + "</b><br>" + html
		}
		widget := googleWidget{Paragraph: googleParagraph{HTML: escapeHTML(html)}}
		card.Sections = append(card.Sections, googleSection{Widgets: []googleWidget{widget}})
	}
	return json.Marshal(googleMessage{FallbackText: title, Cards: []googleCardByID{{ID: "driftmend", Card: card}}})
}
