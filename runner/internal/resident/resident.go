// Package resident repeats a run on a schedule, and serves its health and metrics.
package resident

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/robfig/cron/v3"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/gate"
	"github.com/driftmend/driftmend/runner/internal/metrics"
)

// ParseSchedule reads five cron fields, a descriptor such as @hourly, or @every DURATION.
func ParseSchedule(text string) (cron.Schedule, error) {
	// The library would take any pause under a second, 0s and -1h too, for one second.
	if length, isPause := strings.CutPrefix(strings.TrimSpace(text), "@every"); isPause {
		parsed, err := time.ParseDuration(strings.TrimSpace(length))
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

	mutex  sync.Mutex
	gauges metrics.Gauges
	// began is zero between runs.
	began time.Time
}

// Serve runs at once and then on the schedule, until ctx ends. The next time is
// taken when a run has ended, so runs neither overlap nor pile up.
func (l *Loop) Serve(ctx context.Context, listener net.Listener) error {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /healthz", l.health)
	routes.HandleFunc("GET /metrics", l.metrics)
	server := &http.Server{Handler: routes, ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()

	for ctx.Err() == nil {
		l.runOnce(ctx)
		// The process idles for most of its life, and should hold no more than it needs then.
		debug.FreeOSMemory()
		select {
		case <-time.After(time.Until(l.Schedule.Next(time.Now()))):
		case <-ctx.Done():
		case err := <-stopped:
			return errors.Join(fmt.Errorf("serve on %s: %w", listener.Addr(), err), server.Close())
		}
	}
	return server.Close()
}

func (l *Loop) runOnce(ctx context.Context) {
	l.mutex.Lock()
	l.began = time.Now()
	l.mutex.Unlock()

	running, ended := context.WithCancel(ctx)
	due := make(chan checks.Object)
	go l.keepSchedule(running, due)
	gauges := l.Run(ctx, due)
	ended()

	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.began, l.gauges = time.Time{}, gauges.After(l.gauges)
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

func (l *Loop) state() (began time.Time, gauges metrics.Gauges) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.began, l.gauges
}

// health ignores findings. A probe that failed on drift would kill this pod just
// when a broken webhook may keep another from being admitted.
func (l *Loop) health(w http.ResponseWriter, _ *http.Request) {
	if began, _ := l.state(); !began.IsZero() && time.Since(began) > l.StuckAfter {
		http.Error(w, "the run that began at "+began.Format(time.RFC3339)+" has not ended", http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok") // Only a client that has left can fail this.
}

func (l *Loop) metrics(w http.ResponseWriter, _ *http.Request) {
	var text bytes.Buffer
	_, gauges := l.state()
	if err := gauges.Write(&text); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	_, _ = text.WriteTo(w) // Only a client that has left can fail this.
}
