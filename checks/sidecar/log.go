package sidecar

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/driftmend/driftmend/checks/apps"
)

// firstLine is how soon after its start a container's first line must come for
// the log to count as whole. The API does not say whether a log was rotated.
const firstLine = 3 * time.Second

// logScan applies a probe to a log line by line, holding no more of it than the
// value that it looks for.
type logScan struct {
	probe   Probe
	accepts matcher
	// since is when lines begin to count. It is zero if all do.
	since time.Time
	// window holds the latest lines, up to height.
	window [][]byte
	height int
	// decided is set once a line has passed or failed the probe. verdict is true if it passed.
	decided, verdict bool
}

// newLogScan takes when the container started, and when the source last changed.
func newLogScan(probe Probe, data map[string][]byte, started, changed time.Time) *logScan {
	scan := &logScan{probe: probe, accepts: probe.matcher(data), height: 1}
	if probe.SHA256OfKey == "" {
		scan.height += bytes.Count(normalise(data[probe.key()]), []byte("\n"))
	}
	// Lines are never filtered by the container's start time, since the runtime may
	// record that time after the container has logged its first line.
	if probe.Lacks == nil && changed.After(started) {
		scan.since = changed
	}
	return scan
}

// next takes a line, and reports whether later ones could still matter.
func (s *logScan) next(_ time.Time, line []byte) bool {
	if last := s.probe.Log.Last; last != nil {
		if last.compiled.Match(normalise(line)) {
			s.decided, s.verdict = true, s.accepts(line)
		}
		return true
	}
	s.window = append(s.window, normalise(line))
	s.window = s.window[max(0, len(s.window)-s.height):]
	s.verdict = s.accepts(bytes.Join(s.window, []byte("\n")))
	s.decided = s.verdict == (s.probe.Lacks == nil)
	return !s.decided
}

// conclude gives the result. Where no line has decided it, that depends on how
// far back the log reaches: first is the time of its first line, if it has one.
func (s *logScan) conclude(first, started, now time.Time) (result, string) {
	switch {
	case s.decided && s.verdict:
		return passed, "passed"
	case s.decided:
		return mismatched, s.probe.describeMismatch()
	case first.IsZero() && now.Sub(started) >= startUp:
		return rotated, "is empty, so it may have been rotated"
	case first.After(s.since) && first.Sub(started) > firstLine:
		return rotated, fmt.Sprintf("begins %s after the container's start, so it may have been rotated",
			first.Sub(started).Round(time.Second))
	case s.probe.Lacks != nil:
		return passed, "passed"
	case first.IsZero():
		return ambiguous, "is empty"
	case s.probe.Log.Last != nil:
		return mismatched, fmt.Sprintf("has no line that matches %q", s.probe.Log.Last.text)
	}
	return mismatched, s.probe.describeMismatch()
}

func (o *observer) probeLog(ctx context.Context, probe Probe, s subject, running instance) outcome {
	pod, scan := apps.ObjectOf(running.pod), newLogScan(probe, s.content.Data, running.started, s.content.DataTime)
	var first time.Time
	err := o.env.Cluster.Log(ctx, pod, s.Container, scan.since, scan.next)
	if err == nil && !scan.decided {
		// The time of the first line shows whether the log was rotated. It is read after
		// the scan, so that a rotation during the scan is noticed too.
		err = o.env.Cluster.Log(ctx, pod, s.Container, time.Time{}, func(at time.Time, _ []byte) bool {
			first = at
			return false
		})
	}
	if err != nil {
		return failure(probe, "log", err)
	}
	result, detail := scan.conclude(first, running.started, time.Now())
	return outcome{probe: probe, result: result, detail: "log " + detail}
}
