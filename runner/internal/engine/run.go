package engine

import (
	"context"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/checks/parallel"
	"github.com/driftmend/driftmend/runner/internal/findings"
)

const (
	// fresh is how long a verdict may be reported without another observation.
	fresh = time.Second
	// progressInterval is the time between two calls of Options.Progress.
	progressInterval = time.Second
)

// Run makes a pass, and goes on until nothing is left that time could change.
func Run(ctx context.Context, options Options) Result {
	e := Start(ctx, options)
	e.Pass()
	// What is still unhealthy then is observed once more, unless nothing has happened since that was last done.
	for lastWrite, first := (time.Time{}), true; ; first = false {
		settled, waited := e.settle()
		if !settled || !first && !waited && e.store.LastWrite().Equal(lastWrite) || !e.store.RecheckUnhealthy(fresh) {
			break
		}
		lastWrite = e.store.LastWrite()
	}
	if e.Mode == DryRun && e.ctx.Err() == nil {
		e.dryRun()
	}
	e.Stop()
	return e.Result()
}

// Settle returns once nothing is left to do or to wait for. It reports false if the run has ended before that.
func (e *Engine) Settle() bool {
	settled, _ := e.settle()
	return settled
}

func (e *Engine) settle() (settled, waited bool) {
	progress := time.NewTicker(progressInterval)
	defer progress.Stop()
	passDue := e.nextPass()
	for e.ctx.Err() == nil {
		idle, changed := e.queue.state()
		if idle && e.awaiting() {
			if !waited {
				e.showProgress()
			}
			waited = true
		} else if stillIdle, same := e.queue.state(); idle && stillIdle && same == changed {
			return true, waited
		}
		select {
		case <-changed:
		case <-e.ctx.Done():
		case <-progress.C:
			e.showProgress()
		case <-passDue:
			passDue = e.nextPass()
			if e.awaiting() {
				e.Pass()
			}
		}
	}
	return false, waited
}

// nextPass returns nil, which never delivers, if the run has no schedule.
func (e *Engine) nextPass() <-chan time.Time {
	if e.NextPass == nil {
		return nil
	}
	return time.After(time.Until(e.NextPass(time.Now())))
}

// awaiting reports whether the run waits for a finding to change, for a restart, or for the ledger.
func (e *Engine) awaiting() bool { return e.restartStatus().Awaiting || e.store.Awaiting() }

func (e *Engine) showProgress() {
	if e.Progress != nil && e.awaiting() {
		e.Progress(e.store.Report(e.runFacts(e.restartStatus())))
	}
}

// Recheck has the ledger read again, and the findings about some objects observed again.
func (e *Engine) Recheck(objects []checks.Object) {
	e.rereadLedger(0)
	e.store.Recheck(objects...)
}

func (e *Engine) rereadLedger(delay time.Duration) {
	if e.restarts != nil {
		e.restarts.Reread(delay)
	}
}

// dryRun shows the first repair of every finding, and has the server validate
// it. What later steps would do depends on the first.
func (e *Engine) dryRun() {
	parallel.Each(e.store.FirstRepairs(), func(order *findings.Order) {
		order.DryRun(diffOf, carryOut(e.ctx, e.API, order.Repairs, true))
	})
	if e.restarts != nil {
		e.restarts.DryRun(e.ctx)
	}
}
