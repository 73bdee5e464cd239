// Package resident repeats a run on a schedule, and serves the health and metrics of a process that stays.
package resident

import (
	"context"
	"fmt"
	"net"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/metrics"
)

// ParseSchedule reads five cron fields, a descriptor such as @hourly, or @every DURATION.
func ParseSchedule(text string) (cron.Schedule, error) {
	// The library would take any pause under a second, 0s and -1h too, for one second.
	if length, isPause := strings.CutPrefix(strings.TrimSpace(text), "@every"); isPause {
		parsed, err := checks.ParseDuration(strings.TrimSpace(length))
		if err != nil || parsed <= 0 {
			return nil, fmt.Errorf("%q: @every needs a duration such as 10s or 5m", text)
		}
		return pause(parsed), nil
	}
	var schedule gate.Schedule
	return &schedule, schedule.UnmarshalText([]byte(text))
}

type pause time.Duration

func (p pause) Next(now time.Time) time.Time { return now.Add(time.Duration(p)) }

// Loop is a process that stays.
type Loop struct {
	Schedule cron.Schedule
	// Run makes one run, and describes it. While a run waits for rollouts, the
	// schedule goes on: due gets the zero Object each time that all is to be looked at.
	Run func(ctx context.Context, due <-chan checks.Object) metrics.Gauges
	// StuckAfter is how long a run may last before /healthz fails.
	StuckAfter time.Duration

	// began is nil between runs.
	began atomic.Pointer[time.Time]
}

// Serve runs at once and then on the schedule, until ctx ends. The next time is
// taken when a run has ended, so runs neither overlap nor pile up.
func (l *Loop) Serve(ctx context.Context, listener net.Listener) error {
	server := &Server{Health: l.health}
	return server.During(ctx, listener, func(ctx context.Context) error {
		for ctx.Err() == nil {
			server.Show(l.runOnce(ctx))
			// The process idles for most of its life, and should hold no more than it needs then.
			debug.FreeOSMemory()
			select {
			case <-time.After(time.Until(l.Schedule.Next(time.Now()))):
			case <-ctx.Done():
			}
		}
		return nil
	})
}

func (l *Loop) runOnce(ctx context.Context) metrics.Gauges {
	l.began.Store(new(time.Now()))
	defer l.began.Store(nil)
	running, ended := context.WithCancel(ctx)
	defer ended()
	due := make(chan checks.Object)
	go l.keepSchedule(running, due)
	return l.Run(ctx, due)
}

func (l *Loop) keepSchedule(ctx context.Context, due chan<- checks.Object) {
	for {
		select {
		case <-time.After(time.Until(l.Schedule.Next(time.Now()))):
		case <-ctx.Done():
			return
		}
		select {
		case due <- checks.Object{}:
		case <-ctx.Done():
			return
		}
	}
}

func (l *Loop) health() error {
	if began := l.began.Load(); began != nil && time.Since(*began) > l.StuckAfter {
		return fmt.Errorf("the run that began at %s has not ended", began.Format(time.RFC3339))
	}
	return nil
}
