package notify

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
)

var update = flag.Bool("update", false, "write the payloads into the golden files")

var chats = []Format{Slack, Teams, GoogleChat}

func encoded(t *testing.T, format Format, m message) []byte {
	t.Helper()
	body, err := format.encode(m)
	require.NoError(t, err)
	return body
}

// texts returns the value of each key of a payload that a chat shows.
func texts(t *testing.T, body []byte) (all []string) {
	t.Helper()
	shown := regexp.MustCompile(`"(?:text|title|fallbackText)":("(?:[^"\\]|\\.)*")`)
	for _, match := range shown.FindAllSubmatch(body, -1) {
		var text string
		require.NoError(t, json.Unmarshal(match[1], &text))
		all = append(all, text)
	}
	require.NotEmpty(t, all)
	return all
}

func TestPayloads(t *testing.T) {
	m := newMessage("east", difference{changes: []change{
		{
			subject: subject{"revision", web, ""}, Status: checks.Failed, Reason: "RolloutFailed", Previous: checks.Drifted,
			Message: "Secret shop/db changed; container app of the new pod web-5d8c-x2x7k is crash-looping",
			Hint:    "correct the source, and the failed workload goes first",
		},
		{
			subject: subject{"sidecar", web.Sibling(checks.DaemonSet, "edge"), "edge-7hq4z"},
			Status:  checks.Drifted, Reason: "ProbeFailed", Alike: 2,
			Message: `the probe said "<!channel> Q&A at https://example.com"`,
		},
		{
			subject: subject{"ca-bundle", policy, "validate.example.com"},
			Status:  checks.Fixed, Reason: "EmptyBundle", Previous: checks.Failed, Resolved: true,
			Message: "caBundle is empty",
		},
		{
			subject:  subject{"revision", web.Sibling(checks.StatefulSet, "cache"), ""},
			Previous: checks.Failed, Resolved: true, Message: "this is no longer reported",
		},
	}})
	for format := range envelopes {
		var indented bytes.Buffer
		require.NoError(t, json.Indent(&indented, append(encoded(t, format, m), '\n'), "", "  "))
		path := filepath.Join("testdata", string(format)+".golden")
		if *update {
			require.NoError(t, os.WriteFile(path, indented.Bytes(), 0o644))
		}
		want, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, string(want), indented.String(), "if %s is meant to change, run this test with -update", path)
	}
}

func TestTextStaysText(t *testing.T) {
	active := regexp.MustCompile(
		`(?i)[<>\x00-\x09\x0b-\x1f\x{202e}]|://|www\.|\]\(|\{\{|@(all|channel|here|everyone)|&(#|lt)`,
	)
	for _, text := range []string{
		"<!channel>", "<@U012AB3CD>", "<users/all>", "<at>Everyone</at>", "@here", "(@Channel)",
		"<https://example.com|sign in>", "WWW.example.com", "[sign in](example.com)",
		`<a href="//example.com">sign in</a>`, "{{{DATE(2026-01-01T00:00:00Z)}}", "one\r\x1b[2Jtwo\u202e",
	} {
		c := change{subject: subject{"sidecar", deployment(text), text}, Status: checks.Failed, Message: text, Hint: text}
		for _, format := range chats {
			for _, shown := range texts(t, encoded(t, format, newMessage(text, difference{changes: []change{c}}))) {
				if format == GoogleChat {
					shown = strings.NewReplacer("<b>", "", "</b>", "", "<br>", "").Replace(shown)
				}
				assert.NotRegexp(t, active, shown, format)
			}
		}
	}

	entity := newMessage("east", difference{changes: []change{{Status: checks.Failed, Message: "&lt;a&gt;"}}})
	assert.Contains(t, texts(t, encoded(t, GoogleChat, entity))[2], "&amp;lt;a&amp;gt;")
	const command = `kubectl annotate -n shop deployment/web driftmend.io/resume="$(date +%s)" --overwrite; ` +
		`image app@sha256:ab`
	assert.Equal(t, command, inert(command, maxHint), "a cure can be copied")
}

func TestMessagesKeepToTheLimitsOfEachService(t *testing.T) {
	documented := map[Format]int{Slack: 40_000, Teams: 28_000, GoogleChat: 32_000, JSON: 1 << 20}
	for _, letter := range []string{"", "x", "&", "\x01", "語", "🙂", "://"} {
		var changes []change
		for i := range 1500 {
			name := fmt.Sprint(i, strings.Repeat("n", 240*min(1, len(letter))))
			finding := found(deployment(name), "", "failed/Halted")
			finding.Message, finding.Hint = strings.Repeat(letter, 2000)+".", strings.Repeat(letter, 2000)
			changes = append(changes, newChange([]*checks.Finding{&finding}, ""))
		}
		m := newMessage(strings.Repeat(letter, 300), difference{changes: changes})
		for format, limit := range documented {
			body := encoded(t, format, m)
			assert.LessOrEqual(t, len(body), limit, "%s with %q", format, letter)
			shown := bytes.Count(body, []byte("Halted"))
			assert.Positive(t, shown, "%s with %q", format, letter)
			omitted := strconv.Itoa(len(changes) - shown)
			assert.Contains(t, string(body), omitted, "%s with %q says how many are left out", format, letter)
		}

		var slack slackMessage
		require.NoError(t, json.Unmarshal(encoded(t, Slack, m), &slack))
		assert.LessOrEqual(t, len(slack.Blocks), 50)
		blockLimits := map[string]int{"header": 150, "section": 3000}
		for _, block := range slack.Blocks {
			assert.LessOrEqual(t, utf8.RuneCountInString(block.Text.Text), blockLimits[block.Type])
		}
		assert.LessOrEqual(t, bytes.Count(encoded(t, GoogleChat, m), []byte("textParagraph")), 100)
	}
}
