package cli

import (
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner"
	"github.com/driftmend/driftmend/runner/internal/output"
)

func describeWaiting(waiting []checks.Finding) string {
	if len(waiting) == 0 {
		return "healthy; looking again to be sure"
	}
	more := ""
	if len(waiting) > 1 {
		more = fmt.Sprintf(" and %d more", len(waiting)-1)
	}
	return fmt.Sprintf("waiting for %s%s: %s", output.Subject(waiting[0]), more, waiting[0].Message)
}

// logWaiting logs when the cause of a wait changes and, with showsLife, now and then in between.
// It does not go by the message, which may count seconds.
func logWaiting(log zerolog.Logger, showsLife bool) func([]checks.Finding) {
	const heartbeat = 15 * time.Second
	var (
		lastCause string
		lastAt    time.Time
	)
	return func(waiting []checks.Finding) {
		cause := ""
		if len(waiting) > 0 {
			cause = output.Subject(waiting[0]) + string(waiting[0].Reason)
		}
		if cause != lastCause || showsLife && cause != "" && time.Since(lastAt) >= heartbeat {
			lastCause, lastAt = cause, time.Now()
			log.Info().Msg(describeWaiting(waiting))
		}
	}
}

// clusterProgress shows how many clusters are done, and to a person also what the others are doing.
type clusterProgress struct {
	// live is nil if progress goes to the log.
	live  *output.Live
	names []string

	mutex sync.Mutex
	// doing has an entry for each cluster that is under way.
	doing              map[string]string
	done, withProblems int
}

func newClusterProgress(console *console, names []string) *clusterProgress {
	return &clusterProgress{live: console.live, names: names, doing: map[string]string{}}
}

func (p *clusterProgress) waitingDisplay(c *cluster) func([]checks.Finding) {
	if p.live == nil {
		return logWaiting(c.log, true)
	}
	return func(waiting []checks.Finding) { p.show(c, describeWaiting(waiting)) }
}

func (p *clusterProgress) show(c *cluster, doing string) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.doing[c.name] = doing
	p.draw()
}

func (p *clusterProgress) end(c *cluster, code int) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	delete(p.doing, c.name)
	p.done++
	if code != runner.ExitHealthy {
		p.withProblems++
	}
	if p.live == nil {
		c.log.Info().Int("exit", code).Msgf("%d of %d clusters done", p.done, len(p.names))
	}
	p.draw()
}

func (p *clusterProgress) draw() {
	if p.live == nil {
		return
	}
	status := fmt.Sprintf("%d of %d clusters done", p.done, len(p.names))
	if p.withProblems > 0 {
		status += fmt.Sprintf(", %d with problems", p.withProblems)
	}
	var lines []string
	for _, name := range p.names {
		if p.doing[name] != "" {
			lines = append(lines, name+": "+p.doing[name])
		}
	}
	// What has scrolled off a small terminal cannot be erased.
	const maxLines = 8
	if len(lines) > maxLines {
		lines = append(lines[:maxLines-1], fmt.Sprintf("and %d more", len(lines)-maxLines+1))
	}
	p.live.Show(status, lines...)
}
