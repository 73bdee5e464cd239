package sidecar

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/driftmend/driftmend/checks"
)

var now = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func ago(d time.Duration) time.Time { return now.Add(-d) }

func pattern(t *testing.T, text string) *Pattern {
	t.Helper()
	var p Pattern
	require.NoError(t, p.UnmarshalText([]byte(text)))
	return &p
}

func keyed(value string) map[string][]byte { return map[string][]byte{"k": []byte(value)} }

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func TestMatchers(t *testing.T) {
	const value = "a: 1\nb: 2\n"
	contains, equals, hashes := Probe{ContainsKey: "k"}, Probe{EqualsKey: "k"}, Probe{SHA256OfKey: "k"}
	for name, c := range map[string]struct {
		probe  Probe
		output string
		want   bool
	}{
		"contains, among more":       {contains, "roots\na: 1\nb: 2\nmore", true},
		"contains, half":             {contains, "a: 1\n", false},
		"contains, nothing":          {contains, "", false},
		"equals, with CRLF":          {equals, "a: 1\r\nb: 2\r\n", true},
		"equals, no final newline":   {equals, "a: 1\nb: 2", true},
		"equals, among more":         {equals, value + "c: 3\n", false},
		"equals, a trailing space":   {equals, "a: 1\nb: 2 \n", false},
		"digest, as sha256sum has":   {hashes, digest(value) + "  /config\n", true},
		"digest, in capitals":        {hashes, strings.ToUpper(digest(value)), true},
		"digest, of a CRLF copy":     {hashes, digest("a: 1\r\nb: 2\r\n"), true},
		"digest, cut short":          {hashes, digest(value)[:63], false},
		"digest, the value itself":   {hashes, value, false},
		"matches, an inner line":     {Probe{Matches: pattern(t, "^a: 1$")}, "x\r\na: 1\r\ny", true},
		"matches, no line":           {Probe{Matches: pattern(t, "^1$")}, value, false},
		"lacks, absent":              {Probe{Lacks: pattern(t, "error")}, value, true},
		"lacks, present":             {Probe{Lacks: pattern(t, "b:")}, value, false},
		"no matcher takes any reply": {Probe{}, "", true},
	} {
		assert.Equal(t, c.want, c.probe.matcher(keyed(value))([]byte(c.output)), name)
	}
}

// Line ends never decide a comparison, in a reply or in a log, and any other
// changed byte always does.
func TestOnlyContentDecides(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	render := func(lines []string) string {
		end := []string{"\n", "\r\n"}[random.IntN(2)]
		return strings.Join(lines, end) + strings.Repeat(end, random.IntN(2))
	}
	for range 2000 {
		lines := make([]string, 1+random.IntN(5))
		for i := range lines {
			if i == 0 || i == len(lines)-1 || random.IntN(4) > 0 {
				lines[i] = fmt.Sprintf("%q: %d", rune(32+random.IntN(500)), random.IntN(100))
			}
		}
		data, same := keyed(render(lines)), render(lines)
		i := random.IntN(len(lines))
		lines[i] = "!" + lines[i][min(1, len(lines[i])):]
		for output, want := range map[string]bool{same: true, render(lines): false} {
			for shown, probe := range map[string]Probe{
				output:                       {EqualsKey: "k"},
				"head\n" + output + "\ntail": {ContainsKey: "k"},
				digest(output):               {SHA256OfKey: "k"},
			} {
				require.Equal(t, want, probe.matcher(data)([]byte(shown)), "%q in %q", data["k"], shown)
				probe.Log = &Log{}
				logged := feed(newLogScan(probe, data, now, now), strings.Split("before\n"+shown+"\nafter", "\n")...)
				require.Equal(t, want, logged.decided && logged.verdict, "%q in the log %q", data["k"], shown)
			}
		}
	}
}

// feed reuses one buffer for the lines, as a reader does.
func feed(scan *logScan, lines ...string) *logScan {
	buffer := make([]byte, 0, 1024)
	for _, line := range lines {
		if !scan.next(now, append(buffer, line...)) {
			break
		}
	}
	return scan
}

func TestLogs(t *testing.T) {
	started := ago(time.Hour)
	loaded := Probe{Log: &Log{}, Matches: pattern(t, "loaded")}
	quiet := Probe{Log: &Log{}, Lacks: pattern(t, "error")}
	set := Probe{Log: &Log{Last: pattern(t, "proxy")}, Matches: pattern(t, "Setting")}
	for name, c := range map[string]struct {
		probe                   Probe
		lines                   []string
		first, started, changed time.Time
		want                    result
	}{
		"a line matches": {probe: loaded, lines: []string{"loaded", "x"}, first: now, started: started, want: passed},
		"a whole log has no match": {
			probe: loaded, lines: []string{"x"}, first: started.Add(firstLine), started: started, want: mismatched,
		},
		"the log begins late": {
			probe: loaded, lines: []string{"x"}, first: ago(time.Minute), started: started, want: rotated,
		},
		"it still reaches the change": {
			probe: loaded, first: ago(time.Minute), started: started, changed: ago(time.Second), want: mismatched,
		},
		"it no longer reaches the change": {
			probe: loaded, first: ago(time.Minute), started: started, changed: ago(2 * time.Minute), want: rotated,
		},
		"a new container has said nothing": {probe: loaded, started: ago(time.Second), want: ambiguous},
		"an old container's log is empty":  {probe: loaded, started: started, want: rotated},
		"the last line counts": {
			probe: set, lines: []string{"Clearing proxy", "Setting proxy", "x"}, started: started, want: passed,
		},
		"an earlier line does not": {
			probe: set, lines: []string{"Setting proxy", "Clearing proxy"}, started: started, want: mismatched,
		},
		"a whole log lacks it": {probe: quiet, lines: []string{"x"}, first: started, started: started, want: passed},
		"a part of a log cannot lack it": {
			probe: quiet, lines: []string{"x"}, first: ago(time.Minute), started: started, want: rotated,
		},
		"a part of a log can still have it": {
			probe: quiet, lines: []string{"error", "x"}, first: ago(time.Minute), started: started, want: mismatched,
		},
	} {
		got, _ := feed(newLogScan(c.probe, nil, c.started, c.changed), c.lines...).conclude(c.first, c.started, now)
		assert.Equal(t, c.want, got, name)
	}
}

func TestLineLoggedBeforeTheRecordedStartCounts(t *testing.T) {
	probe := Probe{Log: &Log{}, Matches: pattern(t, "loaded")}
	assert.Zero(t, newLogScan(probe, nil, now, ago(time.Hour)).since)
	assert.Equal(t, now, newLogScan(probe, nil, ago(time.Hour), now).since)
}

func TestReplies(t *testing.T) {
	file, command, call := Probe{File: "/f"}, Probe{Exec: []string{"x"}}, Probe{HTTP: &Request{}}
	for _, c := range []struct {
		probe  Probe
		code   int
		stderr string
		want   result
	}{
		{file, 0, "", passed},
		{file, 1, "cat: /f: No such file or directory", mismatched},
		{file, 1, "cat: /f: Permission denied", unrunnable},
		{command, 1, "", mismatched},
		{command, 125, "", mismatched},
		{command, 126, "", unrunnable},
		{command, 137, "", unrunnable},
		{call, 204, "", passed},
		{call, 302, "", unrunnable},
		{call, 401, "", unrunnable},
		{call, 404, "", ambiguous},
		{call, 429, "", unrunnable},
		{call, 503, "", mismatched},
	} {
		reply := checks.Reply{Code: c.code, Body: []byte("private"), Stderr: []byte(c.stderr + " private")}
		got, detail := interpret(c.probe, reply, nil)
		assert.Equal(t, c.want, got, "code %d %s", c.code, c.stderr)
		assert.NotContains(t, detail, "private")
	}
}
