package gate

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"

	"github.com/driftmend/driftmend/checks/conf"
)

// Window is a recurring span of time.
type Window struct {
	// Start is a cron expression with five fields.
	Start Schedule `json:"start"`
	// Duration is how long the window stays open.
	Duration time.Duration `json:"duration"`
	// TimeZone is an IANA name such as Europe/Berlin. The default is UTC.
	TimeZone TimeZone `json:"timeZone,omitempty"`
}

// Validate implements conf.Validator.
func (w Window) Validate() (problems []conf.Problem) {
	if w.Duration <= 0 {
		problems = append(problems, conf.Problem{Key: "duration", Message: "must be longer than 0s"})
	}
	if _, interval := w.Start.Schedule.(cron.ConstantDelaySchedule); interval {
		problems = append(problems, conf.Problem{Key: "start", Message: "@every has no fixed start: use five cron fields"})
	}
	return problems
}

// opening returns the start of the span that is open at now, or else of the next.
func (w Window) opening(now time.Time) time.Time {
	zone := w.TimeZone.location
	if zone == nil {
		zone = time.UTC
	}
	return w.Start.Next(now.Add(-w.Duration).In(zone))
}

// calendar follows some windows forward in time. It asks a schedule again only once a span has passed, since one that
// seldom fires is slow to answer.
type calendar struct {
	windows  []Window
	openings []time.Time
}

func newCalendar(windows []Window) calendar {
	return calendar{windows, make([]time.Time, len(windows))}
}

// closedUntil returns when the next window opens. It is zero if one is open now, or there are none.
func (c calendar) closedUntil(now time.Time) (next time.Time) {
	for i, window := range c.windows {
		if !c.openings[i].After(now.Add(-window.Duration)) {
			c.openings[i] = window.opening(now)
		}
		if !c.openings[i].After(now) {
			return time.Time{}
		}
		if next.IsZero() || c.openings[i].Before(next) {
			next = c.openings[i]
		}
	}
	return next
}

// nextOverlap returns the first time from now on at which a window of each list is open.
// Lists may never meet, so it gives up after a while, and returns how far it has looked.
func nextOverlap(lists [][]Window, now time.Time) (at time.Time, found bool) {
	// Each step goes to an opening, so daily windows are followed for over half a year.
	const maxSteps = 400
	calendars := make([]calendar, len(lists))
	for i, windows := range lists {
		calendars[i] = newCalendar(windows)
	}
	at = now
	for range maxSteps {
		from := at
		for _, c := range calendars {
			at = latest(at, c.closedUntil(from))
		}
		if at.Equal(from) {
			return at, true
		}
	}
	return at, false
}

// Schedule is a cron expression that is known to fire. It is read in the zone
// of the time that is passed to Next.
type Schedule struct{ cron.Schedule }

// UnmarshalText parses five cron fields, or a descriptor such as @daily.
func (s *Schedule) UnmarshalText(text []byte) error {
	expression := strings.TrimSpace(string(text))
	if strings.HasPrefix(expression, "TZ=") || strings.HasPrefix(expression, "CRON_TZ=") {
		return fmt.Errorf("%q: a cron expression cannot name a time zone; a window has timeZone for that", expression)
	}
	parsed, err := cron.ParseStandard(expression)
	if err != nil && strings.Contains(err.Error(), "(7) above maximum (6)") {
		err = errors.New("write Sunday as 0 or SUN")
	}
	if err != nil {
		return fmt.Errorf("%q is not a cron expression: %w", expression, err)
	}
	// The parser searches five years ahead, which from here includes a leap day.
	if parsed.Next(time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return fmt.Errorf("%q names a date that never comes", expression)
	}
	s.Schedule = parsed
	return nil
}

// TimeZone is an IANA time zone.
type TimeZone struct{ location *time.Location }

// UnmarshalText looks the zone up.
func (z *TimeZone) UnmarshalText(text []byte) (err error) {
	// Local would mean one thing on a laptop and another in a pod.
	z.location, err = time.LoadLocation(string(text))
	if err != nil || string(text) == "Local" {
		return fmt.Errorf("%q is not a time zone such as Europe/Berlin or UTC", text)
	}
	return nil
}
