package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/driftmend/driftmend/checks"
	"github.com/driftmend/driftmend/runner/internal/engine"
	"github.com/driftmend/driftmend/runner/internal/gate"
)

const (
	// healthyInARow keeps one good replica among bad ones from passing for all.
	healthyInARow = 3
	waitPause     = time.Second
)

// Wait observes until everything is healthy, and writes nothing. It observes the whole, then only what was
// unhealthy or has a backend, until that has been healthy twice in a row, and then confirms the whole once.
// If nothing was ever unhealthy, it passes with as many of those observations as the timeout has room for.
// Otherwise it returns false at the timeout, with the last findings that show a cause, or as soon as it meets
// a failed restart that only a person can end.
func (r *Runner) Wait(ctx context.Context) (report Report, passed bool) {
	deadline := time.Now().Add(r.options.Timeout)
	run := engine.Start(ctx, r.engineOptions(engine.Await))
	streak, wasUnhealthy := 0, false
	var focus []checks.Object
	run.Pass()
	for began := time.Now(); run.Settle(); began = time.Now() {
		all := run.Result().Findings
		waiting := unhealthy(all)
		streak++
		if len(waiting) > 0 {
			streak, wasUnhealthy, focus = 0, true, nil
		}
		outlastsWait := func(f checks.Finding) bool { return outlasts(f, deadline) }
		if streak == healthyInARow || slices.ContainsFunc(waiting, outlastsWait) {
			break
		}
		if r.options.Progress != nil {
			r.options.Progress(waiting)
		}
		if time.Until(deadline) < waitPause+min(time.Since(began), waitPause) || !sleep(ctx, waitPause) {
			break
		}
		for _, finding := range all {
			if !finding.Status.Healthy() || streak > 0 && len(finding.DependsOn) > 0 {
				focus = append(focus, finding.Object)
			}
		}
		if streak == healthyInARow-1 {
			run.Recheck(nil)
			run.Pass()
		} else {
			run.Recheck(focus)
		}
	}
	run.Stop()

	result := run.Result()
	healthy := len(unhealthy(result.Findings)) == 0
	if healthy && wasUnhealthy && streak < healthyInARow {
		message := fmt.Sprintf("everything became healthy, but %s ended after %d of the %d observations in a row "+
			"that must confirm it", r.options.Timeout, streak, healthyInARow)
		result.Findings = append(result.Findings,
			engine.AboutTheRun().With(checks.Unknown, checks.ReasonTimeout, message).WithHint("raise --timeout"))
		healthy = false
	}
	return r.report(result), healthy
}

// outlasts reports whether a finding is a halt that will not lift by itself before a deadline.
func outlasts(finding checks.Finding, deadline time.Time) bool {
	halts := finding.Reason == gate.ReasonRolloutFailed || finding.Reason == gate.ReasonHalted
	lifts := finding.Hold != nil && !finding.Hold.Until.IsZero() && finding.Hold.Until.Before(deadline)
	return finding.Status == checks.Failed && halts && !lifts
}

// sleep reports false if ctx ended first.
func sleep(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}

func unhealthy(findings []checks.Finding) []checks.Finding {
	findings = slices.DeleteFunc(slices.Clone(findings), func(f checks.Finding) bool { return f.Status.Healthy() })
	slices.SortFunc(findings, compareFindings)
	return findings
}
